"""Other ways to predict virality, each fitted on a split's training posts and scored on its test posts.

AutoGluon runs if AUTOGLUON_PYTHON names an interpreter that has autogluon.tabular.
"""

import os
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from viralitynet import Config, Encoder
from viralitynet.config import MINILM, STATIC_ENCODER
from viralitynet.experiments import baselines
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings
from viralitynet.features.leakage import remove_leaky_fields
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.network.training import predict_logits, train_network
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.posts.splits import Split
from viralitynet.posts.urls import normalize_url

AUTOGLUON_SCRIPT = """
import sys, numpy, pandas
from autogluon.tabular import TabularPredictor
directory = sys.argv[1]
train, test = (pandas.read_parquet(f"{directory}/{name}.parquet") for name in ("train", "test"))
predictor = TabularPredictor("viral", eval_metric="average_precision", path=f"{directory}/fit", verbosity=2)
models = {"GBM": [{"extra_trees": True}, {}], "XGB": {}}
if len(train) < 25_000:  # On more rows, CatBoost takes several times as long as the rest.
    models["CAT"] = {}
predictor.fit(train, hyperparameters=models, num_cpus=int(sys.argv[2]))
numpy.save(f"{directory}/scores.npy", predictor.predict_proba(test)[True].to_numpy())
"""


class Peers:
    """Like the forecast, a peer sees no edit note, and cannot tell that an author was deleted."""

    def __init__(self, train_posts: pl.DataFrame, test_posts: pl.DataFrame, config: Config) -> None:
        posts, row_count = remove_leaky_fields(pl.concat([train_posts, test_posts])), len(train_posts)
        if posts["author"].null_count() < len(posts):
            posts = posts.with_columns(pl.col("author").fill_null(pl.format("new_{}", pl.row_index())))
        self.posts, self.train_count = posts, row_count
        self.labels = np.append(compute_corpus_labels(train_posts, config), np.zeros(len(test_posts), bool))
        # The peers stop early on a random 15%, so that they learn from the newest posts too.
        is_validation = np.random.default_rng(0).random(row_count) < 0.15
        test_rows = np.arange(row_count, len(posts))
        self.split = Split(np.flatnonzero(~is_validation), np.flatnonzero(is_validation), test_rows)
        self.metadata = MetadataEncoder.fit(posts.head(row_count))
        self.methods = {
            "TF-IDF logistic": self.score_tfidf,
            "LightGBM on embeddings": self.score_lightgbm,
            "Paper's network": self.score_network,
        }
        if "AUTOGLUON_PYTHON" in os.environ:
            self.methods["AutoGluon"] = self.score_autogluon

    @cached_property
    def inputs(self) -> NetworkInputs:
        """Titles by all of MiniLM, and bodies by the static encoder."""
        static = TextEmbeddings.encode(self.posts, Encoder(STATIC_ENCODER))
        titles = Encoder(MINILM).embed_texts(self.posts["title"].to_list())
        texts = TextEmbeddings(static.titles, static.bodies, titles)
        return NetworkInputs.build(self.posts, texts, None, self.metadata)

    def score_tfidf(self) -> np.ndarray:
        return baselines.score_tfidf_baseline(self.posts, self.labels, *self.split[:2])[self.split.test]

    def score_lightgbm(self) -> np.ndarray:
        titles = self.inputs.texts.title_features
        return baselines.score_lightgbm_baseline(self.posts, titles, self.labels, *self.split[:2])[
            self.split.test
        ]

    def score_network(self) -> np.ndarray:
        network, _ = train_network(self.inputs, self.labels, self.split, self.metadata, Config.paper())
        return predict_logits(network, self.inputs, self.split.test)

    def score_autogluon(self) -> np.ndarray:
        domains = pl.Series("domain", [normalize_url(url)[0] for url in self.posts["url"]], pl.String)
        numbers = pl.DataFrame(np.hstack([self.inputs.structure, self.inputs.texts.title_features[:]]))
        table = numbers.hstack(self.posts.select("subreddit", "author", "title", domains, viral=self.labels))
        with tempfile.TemporaryDirectory() as directory:
            table.head(self.train_count).write_parquet(Path(directory, "train.parquet"))
            table[self.split.test].drop("viral").write_parquet(Path(directory, "test.parquet"))
            core_count = os.environ.get("OMP_NUM_THREADS", str(os.cpu_count()))
            subprocess.run(
                [os.environ["AUTOGLUON_PYTHON"], "-c", AUTOGLUON_SCRIPT, directory, core_count], check=True
            )
            return np.load(Path(directory, "scores.npy"))

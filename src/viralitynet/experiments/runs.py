"""One run of one model on one fold: a network, a forecast or a baseline."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from viralitynet._typing import BoolArray, Float16Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.experiments import baselines
from viralitynet.experiments.config import (
    BASE_RATE,
    FORECAST_NO_TRENDS,
    FORECAST_PLACEBO,
    MAX_SEEDS,
    PLACEBO,
    TFIDF,
)
from viralitynet.experiments.corpus import EvaluationSplit, StudyCorpus
from viralitynet.experiments.folds import Fold
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.calibration import sigmoid
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.models.network import training

MAX_TSNE_POSTS = 2000


@dataclass(frozen=True)
class ModelRun:
    """One model's scores in [0, 1]. A network's are uncalibrated, as in the paper."""

    validation_labels: BoolArray
    validation: Float64Array
    test: Float64Array
    # (epochs, 3): training loss, validation loss, validation AUC-PR
    epochs: Float64Array = field(default_factory=lambda: np.empty((0, 3)))
    # (t-SNE rows, 256), of the full network on the random split only
    encodings: Float16Array = field(default_factory=lambda: np.empty(0, np.float16))


# By model, then fold, then seed. A baseline has one seed.
RunsByModel = dict[str, list[list[ModelRun]]]


@dataclass(frozen=True)
class TrainingJob:
    corpus: StudyCorpus
    split: EvaluationSplit
    model: str
    fold_index: int
    seed: int

    @property
    def fold(self) -> Fold:
        return self.split.folds[self.fold_index]

    @property
    def config(self) -> Config:
        """Models share their seeds, so that they are paired. Folds do not, so that they are independent."""
        seed = (self.seed + MAX_SEEDS * self.fold_index) % 2**31
        return self.corpus.settings.build_model_config(self.model, seed)


def sample_tsne_rows(split: EvaluationSplit) -> IndexArray:
    return np.random.default_rng(0).permutation(split.test_rows)[:MAX_TSNE_POSTS]


def build_network_inputs(job: TrainingJob) -> tuple[NetworkInputs, MetadataEncoder]:
    corpus = job.corpus
    metadata = MetadataEncoder.fit(corpus.posts[job.fold.rows.train])
    context = corpus.get_trend_context(job.split.evergreen, placebo=job.model == PLACEBO)
    return NetworkInputs.build(corpus.posts, corpus.embeddings, context, metadata), metadata


def run_network(job: TrainingJob, advance: Callable[[float], None] | None = None) -> ModelRun:
    (inputs, metadata), rows, labels = build_network_inputs(job), job.fold.rows, job.fold.labels
    network, epochs = training.train_network(inputs, labels, rows, metadata, job.config, advance=advance)
    run = ModelRun(
        labels[rows.validation],
        sigmoid(training.predict_logits(network, inputs, rows.validation)),
        sigmoid(training.predict_logits(network, inputs, rows.test)),
        np.array([astuple(epoch) for epoch in epochs]),
    )
    if job.split is not job.corpus.random_split or job.model != job.corpus.roles.full:
        return run
    encodings = training.encode_posts(network, inputs, sample_tsne_rows(job.split))
    return replace(run, encodings=encodings.astype(np.float16))


def run_forecast(job: TrainingJob) -> ModelRun:
    """Fit and score as `train` and `evaluate` do: a later post joins the history once its score is final."""
    corpus, rows, config, encoder = job.corpus, job.fold.rows, job.config, job.corpus.encoder
    trends = {FORECAST_NO_TRENDS: None, FORECAST_PLACEBO: corpus.placebo_trends}.get(job.model, corpus.trends)
    labeled_count = len(rows.train) + len(rows.validation)
    sample = StackingEnsemble.sample_posts(corpus.posts[:labeled_count], config)
    model, holdout = StackingEnsemble.fit(sample, trends, encoder, config)
    model = model.add_history(corpus.posts[labeled_count : int(rows.test[-1]) + 1], trends, encoder, config)
    posts = model.preprocess(corpus.posts[rows.test])
    context = TrendContext.build(posts, trends, encoder, model.evergreen)
    scores = model.score(posts, TextEmbeddings.encode(posts, encoder), context)
    return ModelRun(holdout.viral, holdout.scores.probability, scores.probability)


def run_baseline(job: TrainingJob) -> ModelRun:
    posts, labels, (train, validation, test) = job.corpus.posts, job.fold.labels, job.fold.rows
    if job.model == BASE_RATE:
        scores = baselines.score_base_rate_baseline(posts, labels, train)
    elif job.model == TFIDF:
        scores = baselines.score_tfidf_baseline(posts, labels, train, validation)
    else:
        titles = job.corpus.embeddings.titles
        scores = baselines.score_lightgbm_baseline(posts, titles, labels, train, validation, job.seed)
    return ModelRun(labels[validation], scores[validation], scores[test])

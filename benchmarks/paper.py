"""The paper's network: on real corpora compared with TF-IDF, and the two choices that its recipe leaves open.

Parts: politics, crypto, initial-weights.
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
import torch

from benchmarks.accuracy import CorpusSplit, print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, Encoder, Trends, metrics
from viralitynet.config import MINILM
from viralitynet.experiments.baselines import score_tfidf_baseline
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.network import training
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.posts.splits import Split, split_forward, split_stratified
from viralitynet.simulate import simulate

SEEDS = (0, 1, 2)


def run(context: BenchmarkContext) -> None:
    corpora = filter(context.is_selected, ("politics", "crypto") if context.data_directory else ())
    if rows := [row for name in corpora for row in evaluate_corpus(CorpusSplit.load(context, name))]:
        print_table(rows)
    if context.is_selected("initial-weights"):
        print_table([evaluate_initialization(effect) for effect in (0, 4)])


def build_inputs(posts: pl.DataFrame, trends: Trends, split: Split) -> tuple[NetworkInputs, MetadataEncoder]:
    encoder, metadata_encoder = Encoder(MINILM), MetadataEncoder.fit(posts[split.train])
    context = TrendContext.build(posts, trends, encoder, "all")
    inputs = NetworkInputs.build(posts, TextEmbeddings.encode(posts, encoder), context, metadata_encoder)
    return inputs, metadata_encoder


def evaluate_corpus(corpus_split: CorpusSplit) -> list[dict[str, str]]:
    """Return AUC-PR and AUC-ROC over three seeds, on the random split's test rows and on the later period."""
    config = Config.paper(encoder=MINILM, min_score=corpus_split.config.min_score)
    posts = pl.concat([corpus_split.train_posts, corpus_split.test_posts])
    labels = np.append(compute_corpus_labels(corpus_split.train_posts, config), corpus_split.labels)
    split = split_stratified(corpus_split.train_posts, labels[: len(corpus_split.train_posts)], config.seed)
    inputs, metadata_encoder = build_inputs(posts, corpus_split.trends, split)

    def predict_with_seeds(**options) -> list[np.ndarray]:
        configs = (replace(config, seed=seed) for seed in SEEDS)
        fits = (
            training.train_network(inputs, labels, split, metadata_encoder, seeded, **options)
            for seeded in configs
        )
        return [training.predict_logits(network, inputs) for network, _ in fits]

    models = {
        "Base rate": [np.zeros(len(posts))],
        "TF-IDF logistic": [score_tfidf_baseline(posts, labels, split.train, split.validation)],
        "ViralityNet": predict_with_seeds(),
    }
    if corpus_split.name == "politics":
        models["The same, each post drawn singly"] = predict_with_seeds(group=1)
    test_sets = {
        "random split": split.test,
        "later period": np.arange(len(corpus_split.train_posts), len(posts)),
    }
    return [
        {"Corpus": corpus_split.name, "Model": name}
        | {
            f"{label}, {test}": format_mean_and_std(
                [metric(labels[rows], scores[rows]) for scores in scores_by_seed]
            )
            for test, rows in test_sets.items()
            for label, metric in (("AUC-PR", metrics.compute_auc_pr), ("AUC-ROC", metrics.compute_auc_roc))
        }
        for name, scores_by_seed in models.items()
    ]


def format_mean_and_std(values: list[float]) -> str:
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def evaluate_initialization(effect: float) -> dict[str, str]:
    dataset, config = simulate(10_000, 365, effect), Config.paper(encoder=MINILM, min_score=10)
    posts, _ = select_usable_posts(dataset.posts)
    labels, split = compute_corpus_labels(posts, config), split_forward(posts)
    inputs, metadata_encoder = build_inputs(posts, Trends.from_views(dataset.views), split)
    build_original_network = training.build_network

    def build_with_default_weights(*arguments, **options) -> torch.nn.Module:
        network = build_original_network(*arguments, **options)
        attention = network.attention
        for layer in (
            network.community,
            network.year,
            attention.project_terms,
            attention.query,
            attention.key,
        ):
            layer.reset_parameters()
        return network

    def train_and_evaluate(initialization, **changes) -> str:
        with initialization:
            network, _ = training.train_network(
                inputs, labels, split, metadata_encoder, replace(config, **changes)
            )
        logits = training.predict_logits(network, inputs, split.test)
        return f"{metrics.compute_auc_pr(labels[split.test], logits):.3f}"

    return {
        "Simulated effect": f"{effect:g}",
        "Base rate": f"{labels[split.test].mean():.3f}",
        "Text + Year": train_and_evaluate(nullcontext(), use_trends=False),
        "Full": train_and_evaluate(nullcontext()),
        "Full, default weights": train_and_evaluate(
            patch.object(training, "build_network", build_with_default_weights)
        ),
    }

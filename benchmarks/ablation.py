"""The paper's Table 1 on hackernews-2024 with current-events: its four variants, its split and one seed.

This is the random split of `viralitynet study`, without the rest of the study.
Parts: short-schedule (four epochs at a higher learning rate), paper-schedule.
"""

import numpy as np

from benchmarks.accuracy import print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, Trends, metrics, read_posts
from viralitynet.config import STATIC_ENCODER
from viralitynet.experiments.config import (
    FULL,
    MIN_SHIFT_DAYS,
    MODEL_NAMES,
    PAPER_VARIANTS,
    TEXT_ONLY,
    TEXT_YEAR,
    build_study_config,
)
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.features.inputs import NetworkInputs
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.calibration import sigmoid
from viralitynet.models.network.training import predict_logits, train_network
from viralitynet.posts.splits import Split, split_stratified
from viralitynet.simulate import simulate

SCHEDULES = {"short-schedule": {"epochs": 4, "warmup_epochs": 0, "learning_rate": 3e-4}, "paper-schedule": {}}


def run(context: BenchmarkContext) -> None:
    for name in filter(context.is_selected, SCHEDULES):
        print(f"### {name}\n")
        print_ablation(context, Config.paper(encoder=STATIC_ENCODER, **SCHEDULES[name]))


def print_ablation(context: BenchmarkContext, config: Config) -> None:
    if context.data_directory:
        posts = read_posts(context.data_directory / "hackernews-2024.parquet")
        trends = Trends.read(context.data_directory / "current-events.parquet")
    else:
        dataset = simulate(2000)
        posts, trends = dataset.posts, Trends.from_views(dataset.views)
    settings = build_study_config(config, 1, MIN_SHIFT_DAYS, False)
    corpus = StudyCorpus(posts, trends, settings)
    split = split_stratified(corpus.posts, corpus.labels, corpus.config.seed)
    scores = {model: score_variant(corpus, split, model) for model in PAPER_VARIANTS}
    labels, days = corpus.labels[split.test], corpus.days[split.test]
    threshold = metrics.find_best_threshold(corpus.labels[split.validation], scores[FULL][split.validation])
    print(f"{len(corpus.posts):,} posts; {len(labels):,} test posts, base rate {labels.mean():.4f}\n")

    def format_gain(model: str, reference: str) -> str:
        gain = metrics.compute_paired_gain(
            labels, scores[model][split.test], scores[reference][split.test], days
        )
        return "{:+.4f} ({:+.4f} to {:+.4f})".format(*gain) if model != reference else ""

    print_table(
        [
            {
                "Model": MODEL_NAMES[model],
                "AUC-PR": f"{metrics.compute_auc_pr(labels, values[split.test]):.4f}",
                "AUC-ROC": f"{metrics.compute_auc_roc(labels, values[split.test]):.4f}",
                f"F1 at {threshold:.2f}": f"{metrics.compute_f1(labels, values[split.test], threshold):.4f}",
                "AUC-PR over Text Only": format_gain(model, TEXT_ONLY),
                "AUC-PR over Text + Year": format_gain(model, TEXT_YEAR),
            }
            for model, values in scores.items()
        ]
    )


def score_variant(corpus: StudyCorpus, split: Split, model: str) -> np.ndarray:
    metadata = MetadataEncoder.fit(corpus.posts[split.train])
    inputs = NetworkInputs.build(corpus.posts, corpus.embeddings, corpus.get_trend_context("all"), metadata)
    config = corpus.settings.build_model_config(model, corpus.config.seed)
    return sigmoid(predict_logits(train_network(inputs, corpus.labels, split, metadata, config)[0], inputs))

"""What each part adds to the forecast, by rolling-origin validation before each corpus's later period."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.accuracy import CorpusSplit, iter_corpus_splits, print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, metrics
from viralitynet.features.history import History
from viralitynet.features.inputs import ModelInputs, TextEmbeddings, TrendContext
from viralitynet.features.leakage import remove_leaky_fields
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.features.registry import FEATURE_GROUPS
from viralitynet.features.title_features import TitleScaler
from viralitynet.models.ensemble.base_scaling import BaseScaling
from viralitynet.models.ensemble.extractor import FeatureExtractor
from viralitynet.models.ensemble.meta_learner import MetaLearner
from viralitynet.models.ensemble.registry import BASE_MODELS
from viralitynet.models.ensemble.stacking import OutOfFoldFeatures, find_fold_starts, fit_forward_folds
from viralitynet.posts.finality import count_labeled_before
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.predictor.state import open_encoder

POST_COUNT = 24_000
SEEDS = (0, 1, 2)  # of the trees


def validate_parts(split: CorpusSplit) -> dict[str, float]:
    posts, config = remove_leaky_fields(split.train_posts.tail(POST_COUNT)), split.config
    encoder = open_encoder(config.encoder, config)
    texts = TextEmbeddings.encode(posts, encoder)
    texts = TitleScaler.fit(texts.hidden_states).transform(texts)
    trends = TrendContext.build(posts, split.trends, encoder, "earlier")
    inputs = ModelInputs(posts, texts, trends, MetadataEncoder.fit(posts))
    history = History.build(posts, inputs.group_keys, texts.titles, config)
    groups = {name: group.fit(posts, config) for name, group in FEATURE_GROUPS.items()}
    fold_starts = find_fold_starts(history.timestamps, config)
    features, extractor = fit_forward_folds(
        inputs, FeatureExtractor(history, groups, {}), BASE_MODELS, fold_starts, config
    )
    labels = [
        compute_corpus_labels(posts[start:stop], config)
        for start, stop in pairwise([*fold_starts[-2:], len(posts)])
    ]
    parts = {
        f"Without {name}": part
        for name, part in extractor.compute_groups(inputs.slice_rows(0, 1)).items()
        if part
    }
    return {
        name: np.mean(
            [compute_auc_pr(features, set(part), labels, replace(config, seed=seed)) for seed in SEEDS]
        )
        for name, part in {"The forecast": {}, **parts}.items()
    }


def compute_auc_pr(
    features: OutOfFoldFeatures, omitted: set[str], labels: list[np.ndarray], config: Config
) -> float:
    """Return the mean over the last two folds, each labeled by the paper's rule among its own posts."""
    moments = {name: value for name, value in features.scaling.moments.items() if name not in omitted}
    training = {name: values for name, values in features.training.items() if name not in omitted}
    holdout = replace(features, training=training, scaling=BaseScaling(moments)).predict_holdout(config)
    offset, *starts = features.holdout_starts
    timestamps, viral = (
        features.history.timestamps[offset:],
        features.history.table["viral"].to_numpy()[offset:],
    )
    results = []
    for start, fold_labels in zip(np.array(starts) - offset, labels, strict=True):
        earlier = viral[: count_labeled_before(timestamps, timestamps[start])]
        learner = MetaLearner.fit(
            holdout, ["community_rate", "gbdt", *moments], earlier, config.ensemble.stacking_penalty
        )
        results.append(
            metrics.compute_auc_pr(fold_labels, learner.predict_logits(holdout)[start:][: len(fold_labels)])
        )
    return float(np.mean(results))


def run(context: BenchmarkContext) -> None:
    results = {split.name: validate_parts(split) for split in iter_corpus_splits(context)}
    variants = list(next(iter(results.values()), ()))
    rows = []
    for variant in variants:
        ratios = [result[variant] / result[variants[0]] for result in results.values()]
        cells = {corpus: f"{result[variant]:.3f}" for corpus, result in results.items()}
        rows.append({"AUC-PR": variant, **cells, "Change": f"{np.exp(np.log(ratios).mean()) - 1:+.1%}"})
    if rows:
        print_table(rows)

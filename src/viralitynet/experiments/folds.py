"""Rolling-origin folds: each is trained on the posts before its origin, and tested up to the next origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.models.base import MIN_VIRAL_POSTS
from viralitynet.models.ensemble.stacking import find_fold_starts
from viralitynet.posts import labels as labeling
from viralitynet.posts.finality import count_labeled_before
from viralitynet.posts.splits import VALIDATION_SHARE, Split

ORIGINS = (0.25, 0.5, 0.75)  # as fractions of the posts


@dataclass(frozen=True)
class Fold:
    rows: Split
    labels: BoolArray  # one per post of the corpus


def build_forward_folds(posts: pl.DataFrame, config: Config) -> list[Fold]:
    """Return the folds of time-sorted `posts` that have enough earlier posts to train on."""
    timestamps = posts["created_utc"].to_numpy()
    splits = _iter_splits(timestamps)
    if config.preset == "paper":
        folds = [Fold(rows, _compute_forward_labels(posts, rows, config)) for rows in splits]
    else:
        labels = labeling.compute_trailing_outcomes(posts, config)["viral"].to_numpy()
        folds = [Fold(rows, labels) for rows in splits]
    return [fold for fold in folds if _is_trainable(fold, timestamps, config)]


def _iter_splits(timestamps: IndexArray) -> Iterator[Split]:
    """Training and validation rows are those whose score is final at the origin."""
    origins = np.searchsorted(timestamps, [timestamps[int(share * len(timestamps))] for share in ORIGINS])
    for start, stop in pairwise(np.unique([*origins, len(timestamps)])):
        labeled_count = count_labeled_before(timestamps, timestamps[start])
        if train_count := int((1 - VALIDATION_SHARE) * labeled_count):
            yield Split(np.arange(train_count), np.arange(train_count, labeled_count), np.arange(start, stop))


def _is_trainable(fold: Fold, timestamps: IndexArray, config: Config) -> bool:
    train, validation = fold.labels[fold.rows.train], fold.labels[fold.rows.validation]
    if not all(0 < labels.sum() < len(labels) for labels in (train, validation)):
        return False
    if config.preset == "paper":
        return True
    try:
        find_fold_starts(timestamps[: len(train) + len(validation)], config)
    except InputError:
        return False
    return bool(min(train.sum(), (~train).sum()) >= MIN_VIRAL_POSTS)


def _compute_forward_labels(posts: pl.DataFrame, parts: Split, config: Config) -> BoolArray:
    """Apply the paper's rule without leakage: a community's percentile is that of its earliest part."""
    if config.label:
        return labeling.compute_corpus_labels(posts, config)
    engagement = labeling.compute_engagement(labeling.get_comment_weight(config))
    thresholds = (
        engagement.filter(pl.col("index").is_between(part[0], part[-1]))
        .quantile(config.percentile / 100, "linear")
        .over("subreddit")
        for part in parts
        if len(part)
    )
    is_viral = (engagement > pl.coalesce(thresholds)) & (pl.col("score") >= config.min_score)
    return posts.with_row_index().select(is_viral.fill_null(False)).to_series().to_numpy()

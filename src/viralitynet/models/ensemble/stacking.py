"""Out-of-fold predictions for stacking. Folds run forward in time, so each is predicted from its past."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from viralitynet._typing import IndexArray
from viralitynet.config import Config
from viralitynet.console import track_progress
from viralitynet.errors import InputError
from viralitynet.features.base import Features
from viralitynet.features.history import MAX_HISTORY_AGE_DAYS, History
from viralitynet.features.inputs import ModelInputs
from viralitynet.models.ensemble.base_model import BaseModel
from viralitynet.models.ensemble.base_scaling import BaseScaling
from viralitynet.models.ensemble.extractor import FeatureExtractor, merge_features
from viralitynet.models.ensemble.tree_model import TreeModel
from viralitynet.models.network.training import seed_torch
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, count_labeled_before
from viralitynet.timeutils import DAY

_MIN_TRAINING_ROWS = 50
_BATCH_SIZE = 50_000
_BELOW_MIN_SCORE_FACTOR = 0.3  # lowers the trees' target, as the label does
# Drafts are scored long after the history ends, so most training rows see a truncated history too.
_CURRENT_HISTORY_RATE = 0.25


@dataclass(frozen=True)
class OutOfFoldFeatures:
    history: History
    training: Features  # of all rows, with feature dropout
    trainable_rows: IndexArray
    holdout: Features  # of the holdout folds' rows, with the history as it stood before each fold
    holdout_starts: list[int]
    scaling: BaseScaling
    groups: dict[str, list[str]]  # the feature names of each group

    def fit_gbdt(self, row_count: int, config: Config) -> TreeModel:
        rows = self.trainable_rows[self.trainable_rows < row_count]
        rows = rows if len(rows) else np.arange(row_count)
        rank, score = (self.history.table[name].to_numpy()[rows] for name in ("rank", "score"))
        is_eligible = (score >= config.min_score) | bool(config.label)
        targets = rank**config.ensemble.tree_target_power * np.where(is_eligible, 1, _BELOW_MIN_SCORE_FACTOR)
        return TreeModel.fit(self.training, rows, targets, self.scaling, config)

    def predict_holdout(self, config: Config) -> tuple[Features, TreeModel]:
        """Return the holdout features and meta-features, and the trees of the last fold.

        Each fold's trees are fitted on the rows before it.
        """
        timestamps, offset, batches = self.history.timestamps, self.holdout_starts[0], []
        with track_progress("Fitting trees", len(self.holdout_starts)) as advance:
            for start, stop in pairwise([*self.holdout_starts, len(timestamps)]):
                model = self.fit_gbdt(count_labeled_before(timestamps, timestamps[start]), config)
                fold = {name: values[start - offset : stop - offset] for name, values in self.holdout.items()}
                batches.append(model.compute_meta_features(fold))
                advance(1)
        return self.holdout | _concatenate_features(batches), model


def find_fold_starts(timestamps: IndexArray, config: Config) -> list[int]:
    fractions = config.ensemble.fold_starts
    if config.fine_tune:  # the encoder is tuned on the rows before the holdout folds
        fractions = fractions[-config.ensemble.holdout_fold_count :]
    start_times = sorted({timestamps[int(fraction * len(timestamps))] for fraction in fractions})
    start_times = [
        time for time in start_times if count_labeled_before(timestamps, time) >= _MIN_TRAINING_ROWS
    ]
    if len(start_times) < 2:
        post_count, days = len(timestamps), float(timestamps[-1] - timestamps[0]) / DAY
        alternative = t"" if config.features else t", or set `preset` to paper"
        raise InputError(
            "too_few_posts",
            t"A forecast is trained on posts 36 hours older than those it is tested on, and these "
            t"{post_count:,} posts span {days:.1f} days. Give 2,000 posts over a week or more"
            + alternative
            + t".",
        )
    return list(map(int, np.searchsorted(timestamps, start_times)))


def fit_forward_folds(
    inputs: ModelInputs,
    extractor: FeatureExtractor,
    model_classes: dict[str, type[BaseModel]],
    fold_starts: list[int],
    config: Config,
) -> tuple[OutOfFoldFeatures, FeatureExtractor]:
    """Return the out-of-fold features, and `extractor` with base models that are fitted on every post."""
    history, row_count = extractor.history, len(inputs.posts)
    timestamps, holdout_starts = history.timestamps, fold_starts[-config.ensemble.holdout_fold_count :]
    dropped_inputs, history_ends, trainable_rows = apply_feature_dropout(inputs, config)

    targets = history.table["rank"].to_numpy() ** config.ensemble.base_target_power

    def fit_base_models(previous: FeatureExtractor, count: int) -> FeatureExtractor:
        models = {
            name: model_class.fit(inputs, targets[:count], config, previous.base_models.get(name))
            for name, model_class in model_classes.items()
        }
        columns = tuple(column.fit_targets(inputs.posts, targets[:count]) for column in previous.user_columns)
        return replace(previous, base_models=models, user_columns=columns)

    training, holdout = [], []
    with seed_torch(config.seed), track_progress("Training", row_count + sum(fold_starts)) as advance:
        # No base model predicts the rows before the first fold.
        for start, stop in pairwise([0, *fold_starts, row_count]):
            if start:
                extractor = fit_base_models(extractor, count_labeled_before(timestamps, timestamps[start]))
            for first, last in pairwise([*range(start, stop, _BATCH_SIZE), stop]):
                groups = extractor.compute_groups(
                    dropped_inputs.slice_rows(first, last), history_ends[first:last]
                )
                training.append(_cast_to_float32(groups))
                if start in holdout_starts:
                    fold_ends = np.full(last - first, timestamps[start] - LABEL_DELAY_SECONDS)
                    holdout.append(
                        _cast_to_float32(extractor.compute_groups(inputs.slice_rows(first, last), fold_ends))
                    )
            advance(start)
        extractor = fit_base_models(extractor, row_count)

    lacks_trends = (
        np.random.default_rng(config.seed + 1).random(row_count) < config.ensemble.feature_dropout_rate
    )
    masks = {
        "trends": lacks_trends,
        "embeddings": np.arange(row_count) < (fold_starts[0] if config.fine_tune else 0),
    }
    training_features = _concatenate_features(training)
    for name, group in extractor.feature_groups.items():
        for dependency in group.dependencies:
            for feature in groups[name]:
                training_features[feature][masks[dependency]] = np.nan
    scaling = BaseScaling.fit(training_features, list(model_classes))
    training_features, holdout_features = map(
        scaling.standardize, (training_features, _concatenate_features(holdout))
    )
    feature_names = {name: list(features) for name, features in groups.items()}
    out_of_fold = OutOfFoldFeatures(
        history, training_features, trainable_rows, holdout_features, holdout_starts, scaling, feature_names
    )
    return out_of_fold, extractor


def apply_feature_dropout(inputs: ModelInputs, config: Config) -> tuple[ModelInputs, IndexArray, IndexArray]:
    """Return the inputs with some authors and URLs hidden, each row's history end, and the trainable rows."""
    posts = inputs.posts
    rng = np.random.default_rng(config.seed)
    hides_author, hides_url = rng.random((2, len(posts))) < config.ensemble.feature_dropout_rate
    dropped = inputs.hide_fields(hides_author, hides_url)
    ages = DAY * MAX_HISTORY_AGE_DAYS ** rng.random(len(posts))  # log-uniform from one day
    ages[rng.random(len(posts)) <= _CURRENT_HISTORY_RATE] = 0
    # Leakage: a missing author among named ones was deleted later, which signals failure. Such a row is used
    # only if dropout hid its author anyway, so that rows without an author are a random sample.
    is_deleted = pl.col("author").is_null() & (pl.col("author").is_null().mean().over("subreddit") < 0.5)
    trainable_rows = np.flatnonzero(hides_author | ~posts.select(is_deleted).to_series().to_numpy())
    return dropped, posts["created_utc"].to_numpy() - ages.astype(np.int64), trainable_rows


def _cast_to_float32(groups: dict[str, Features]) -> Features:
    return {name: values.astype(np.float32) for name, values in merge_features(groups).items()}


def _concatenate_features(batches: list[Features]) -> Features:
    """A feature that is in the last batch and not in an earlier one is NaN there."""
    columns = defaultdict(list)
    for batch in batches:
        missing = np.full(len(next(iter(batch.values()))), np.nan, np.float32)
        for name in batches[-1]:
            columns[name].append(batch.get(name, missing))
    return {name: np.concatenate(parts) for name, parts in columns.items()}

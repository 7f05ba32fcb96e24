"""Point-in-time target encoding of a post's community, author, domain, link, title and hour."""

from typing import NamedTuple

import numpy as np

from viralitynet._typing import Float64Array, IndexArray
from viralitynet.features.base import FeatureGroup, Features
from viralitynet.features.group_keys import GROUP_KEYS, NO_KEY
from viralitynet.features.history import MEAN_SOFT_TARGET, History, HistoryCutoff
from viralitynet.features.inputs import ModelInputs
from viralitynet.timeutils import DAY, HOUR

# Outcomes are summed in fixed point, so that the sum over a range does not depend on the rows before it.
_FIXED_POINT_SCALE = 1 << 16
_SHORT_WINDOW, _LONG_WINDOW = 10, 400  # posts
# Smoothing: each mean includes this many pseudo-posts with the average outcome.
_PRIOR_COUNT, _RECENT_PRIOR_COUNT = 3, 2
_MEANS = ("mean_rank", "mean_target", "viral_rate")
_PROFILE = (
    "count",
    "count_14d",
    *_MEANS,
    "mean_log_score",
    "recent_target",
    "last_post_age",
    "first_post_age",
)
_RECENT = ("recent_target", "recent_viral_rate", "recent_log_score")
_STATISTICS_BY_KEY = {
    "community": ("count_14d", *_RECENT, "count_24h", "count_1h"),
    "author": (*_PROFILE, "count_24h", "count_1h"),
    "author_in_community": _PROFILE,
    "domain": (*_PROFILE, "count_24h"),
    "domain_in_community": ("count", *_MEANS),
    "link": ("count", "count_14d", *_MEANS, "last_post_age", "count_24h"),
    "title": ("count", "mean_target", "last_post_age", "count_24h"),
    "hour_in_community": ("mean_rank", "mean_target"),
}


class TargetEncoding(FeatureGroup):
    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        return cutoff.history.get_index(TargetStatistics).look_up(inputs.group_keys, cutoff)


class _OutcomeSums(NamedTuple):
    posts: Float64Array
    rank: Float64Array  # centered, like the target
    target: Float64Array
    viral: Float64Array
    log_score: Float64Array


class TargetStatistics:
    """The history sorted by key and then time, with prefix sums, so a statistic is two binary searches."""

    def __init__(self, history: History) -> None:
        self._stride = len(history.keys) + 1
        rows, columns = np.nonzero(history.keys != NO_KEY)
        self._keys, key_indices = np.unique(history.keys[rows, columns], return_inverse=True)
        self._entries = np.sort(key_indices * self._stride + rows)
        rows = self._entries % self._stride
        self._timestamps = history.timestamps[rows]
        rank, viral, score = (history.table[name].to_numpy() for name in ("rank", "viral", "score"))
        target = history.soft_target - MEAN_SOFT_TARGET
        outcomes = np.stack([np.ones(len(rank)), rank - 0.5, target, viral, np.log1p(score.clip(0))], axis=1)
        fixed_point = (outcomes * _FIXED_POINT_SCALE).astype(np.int32) * history.is_score_final[:, None]
        self._prefix_sums = np.zeros((len(rows) + 1, outcomes.shape[1]), np.int64)
        np.cumsum(fixed_point[rows], axis=0, dtype=np.int64, out=self._prefix_sums[1:])

    def look_up(self, keys: IndexArray, cutoff: HistoryCutoff) -> Features:
        """Statistics are NaN where a post lacks the key, and recent counts where the history has ended."""
        timestamps, labeled_count = cutoff.history.timestamps, cutoff.labeled_count
        # Ages count from the newest labeled post, so that they do not drift as the history gets old.
        reference_time = np.where(labeled_count > 0, timestamps[labeled_count - 1], cutoff.timestamps)
        row_limits = [
            np.zeros_like(labeled_count),
            np.minimum(np.searchsorted(timestamps, reference_time - 14 * DAY), labeled_count),
            labeled_count,
            np.minimum(np.searchsorted(timestamps, cutoff.timestamps - DAY), cutoff.visible_count),
            np.minimum(np.searchsorted(timestamps, cutoff.timestamps - HOUR), cutoff.visible_count),
            cutoff.visible_count,
        ]
        key_indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        positions = np.searchsorted(
            self._entries, key_indices * self._stride + np.stack(row_limits)[..., None]
        )
        positions *= self._keys[key_indices] == keys  # (limits, posts, keys); zero for an unseen key
        start, start_14d, stop, start_24h, start_1h, visible_stop = positions

        total = self._sum_outcomes(start, stop)
        short = self._sum_outcomes(np.maximum(start, stop - _SHORT_WINDOW), stop)
        long = self._sum_outcomes(np.maximum(start, stop - _LONG_WINDOW), stop)
        nan_if_unseen = np.where(total.posts > 0, 0, np.nan)
        nan_if_ended = np.where(cutoff.is_current, 0, np.nan)[:, None]
        statistics = {
            "count": total.posts,
            "count_14d": stop - start_14d,
            "mean_rank": total.rank / (total.posts + _PRIOR_COUNT),
            "mean_target": total.target / (total.posts + _PRIOR_COUNT),
            "viral_rate": total.viral / (total.posts + _PRIOR_COUNT),
            "mean_log_score": total.log_score / total.posts.clip(1) + nan_if_unseen,
            "recent_target": short.target / (short.posts + _RECENT_PRIOR_COUNT),
            "recent_viral_rate": (long.viral + 0.1) / (long.posts + _RECENT_PRIOR_COUNT),  # never 0 or 1
            "recent_log_score": long.log_score / long.posts.clip(1),
            "last_post_age": reference_time[:, None] - self._timestamps[stop - 1] + nan_if_unseen,
            "first_post_age": reference_time[:, None]
            - self._timestamps.take(start, mode="clip")
            + nan_if_unseen,
            "count_24h": visible_stop - start_24h + nan_if_ended,
            "count_1h": visible_stop - start_1h + nan_if_ended,
        }
        nan_if_no_key = np.where(keys == NO_KEY, np.nan, 0)
        statistics = {name: values + nan_if_no_key for name, values in statistics.items()}
        features = {
            f"{key}_{name}": statistics[name][:, column]
            for column, key in enumerate(GROUP_KEYS)
            for name in _STATISTICS_BY_KEY[key]
        }
        return features | {"history_age": cutoff.timestamps - reference_time}

    def _sum_outcomes(self, start: IndexArray, stop: IndexArray) -> _OutcomeSums:
        sums = (self._prefix_sums[stop] - self._prefix_sums[start]) / _FIXED_POINT_SCALE
        return _OutcomeSums(*np.moveaxis(sums, -1, 0))

"""Nearest-neighbor features: the outcomes of similar earlier titles, and their number in the last day."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
import torch

from viralitynet._typing import Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.base import FeatureGroup, Features
from viralitynet.features.group_keys import COMMUNITY_COLUMN
from viralitynet.features.history import MEAN_SOFT_TARGET, History, HistoryCutoff
from viralitynet.features.inputs import ModelInputs
from viralitynet.features.ivf_index import IvfIndex
from viralitynet.timeutils import DAY

# The search is exact in the last two segments of this many rows that a post sees, and approximate before.
SEGMENT_SIZE = 8192
_SAME_COMMUNITY_BONUS = 0.1
_SAME_TOPIC_COSINE = 0.6
# A neighbor at this similarity has weight 1, and the prior counts as two such neighbors.
_UNIT_WEIGHT_SIMILARITY, _TEMPERATURE, _PRIOR_WEIGHT = 0.7, 0.1, 2
_BATCH_SIZE = 256


@dataclass(frozen=True)
class NeighborFeatures(FeatureGroup):
    dependencies = ("embeddings",)
    neighbor_count: int

    @classmethod
    def fit(cls, posts: pl.DataFrame, config: Config) -> Self:
        return cls(config.ensemble.neighbor_count)

    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        history, index = cutoff.history, cutoff.history.get_index(NeighborIndex)
        rows, similarity = index.search(inputs, cutoff, self.neighbor_count)
        targets = history.soft_target[rows]
        weights = np.exp((similarity - _UNIT_WEIGHT_SIMILARITY) / _TEMPERATURE)  # zero in the padding
        weighted_sum = (weights * (targets - MEAN_SOFT_TARGET)).sum(axis=1)
        features = {
            "neighbor_target": weighted_sum / (weights.sum(axis=1) + _PRIOR_WEIGHT),
            "nearest_cosine": similarity[:, 0],
            "nearest_target": targets[:, 0],
            "nearest_age": cutoff.timestamps - history.timestamps[rows[:, 0]],
            "neighbor_cosine": np.where(rows >= 0, similarity, 0).mean(axis=1),
        }
        features = {name: np.where(rows[:, 0] >= 0, values, np.nan) for name, values in features.items()}
        return features | {"topic_count_24h": index.count_recent_neighbors(inputs.texts.titles, cutoff)}


class NeighborIndex:
    def __init__(self, history: History) -> None:
        # The history caches this index. A reference cycle would keep each replaced history in memory.
        self.history: History = weakref.proxy(history)
        self._communities = history.keys[:, COMMUNITY_COLUMN].copy()
        # New posts search the end of the history, so that part is held as float32.
        self._tail_start = max(len(history.titles) - 3 * SEGMENT_SIZE, 0)
        self._tail = torch.from_numpy(history.titles[self._tail_start :])

    @cached_property
    def _ivf_index(self) -> IvfIndex:
        history = self.history
        cluster_ids = history.table["cluster_id"].to_numpy()
        return IvfIndex(
            history.titles, history.centroids, cluster_ids, np.flatnonzero(history.is_score_final)
        )

    def search(
        self, inputs: ModelInputs, cutoff: HistoryCutoff, count: int
    ) -> tuple[IndexArray, Float32Array]:
        """Return the nearest labeled rows and their similarity: the cosine, plus a bonus in one community.

        Both are (posts, count), nearest first, padded with -1 and -inf.
        """
        titles, communities = inputs.texts.titles, inputs.group_keys[:, [COMMUNITY_COLUMN]]
        # The first half of the columns holds the exact search's results, and the second the index's.
        rows = np.full((len(titles), 2 * count), -1)
        similarity = np.full(rows.shape, -np.inf, np.float32)
        starts = (cutoff.labeled_count // SEGMENT_SIZE - 1).clip(0) * SEGMENT_SIZE
        for batch, span, cosines in self._iter_cosines(titles, starts, cutoff.labeled_count):
            is_same = torch.from_numpy(communities[batch]) == torch.from_numpy(self._communities[span])
            cosines.add_(is_same, alpha=_SAME_COMMUNITY_BONUS)
            if not self.history.is_score_final[span].all():
                cosines.masked_fill_(torch.from_numpy(~self.history.is_score_final[span]), -np.inf)
            width = min(count, cosines.shape[1])
            top = cosines.topk(width)
            rows[batch, :width], similarity[batch, :width] = (
                top.indices.numpy() + span.start,
                top.values.numpy(),
            )
        for stop in np.unique(starts[starts > 0]).tolist():
            batch = np.flatnonzero(starts == stop)
            older_rows, older = self._ivf_index.search(titles[batch], stop, count)
            older[self._communities[older_rows] == communities[batch]] += _SAME_COMMUNITY_BONUS
            rows[batch, count:], similarity[batch, count:] = older_rows, older
        # Reposts tie. Rounding, then preferring the latest, breaks ties the same way in any batch.
        similarity = similarity.round(4)
        order = np.lexsort((-rows, -similarity))[:, :count]
        rows, similarity = np.take_along_axis(rows, order, 1), np.take_along_axis(similarity, order, 1)
        return np.where(np.isfinite(similarity), rows, -1), similarity

    def count_recent_neighbors(self, titles: Vectors, cutoff: HistoryCutoff) -> Float64Array:
        counts = np.where(cutoff.is_current, 0.0, np.nan)
        day_starts = np.searchsorted(self.history.timestamps, cutoff.timestamps - DAY)
        starts = np.maximum(day_starts, cutoff.visible_count - 2 * SEGMENT_SIZE)
        for batch, _, cosines in self._iter_cosines(titles, starts, cutoff.visible_count * cutoff.is_current):
            counts[batch] = (cosines > _SAME_TOPIC_COSINE).sum(dim=1).numpy()
        return counts

    def _iter_cosines(
        self, titles: Vectors, starts: IndexArray, stops: IndexArray
    ) -> Iterator[tuple[IndexArray, slice, torch.Tensor]]:
        """Yield a batch of posts, a span of history rows, and their cosines: -inf outside a post's range."""
        order = np.flatnonzero(starts < stops)
        if not len(order):
            return
        order = order[np.argsort(stops[order], kind="stable")]
        # Posts whose ranges end in one segment share one read of the history.
        for group in np.split(order, np.flatnonzero(np.diff(stops[order] // SEGMENT_SIZE)) + 1):
            offset, candidates = self._tail_start, self._tail
            if starts[group].min() < offset:
                offset = int(starts[group].min())
                candidates = torch.from_numpy(self.history.titles[offset : stops[group].max()])
            for batch in np.split(group, range(_BATCH_SIZE, len(group), _BATCH_SIZE)):
                first, last = int(starts[batch].min()), int(stops[batch].max())
                cosines = torch.from_numpy(titles[batch]) @ candidates[first - offset : last - offset].T
                for row, start, stop in zip(cosines.numpy(), starts[batch], stops[batch], strict=True):
                    row[: start - first] = row[stop - first :] = -np.inf
                yield batch, slice(first, last), cosines

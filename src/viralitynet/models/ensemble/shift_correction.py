"""Correct for a shift in what a community posts.

The label is a percentile, so it cannot rise for every post at once. When a kind of post that used to do well
floods a community, its mean prediction exceeds the rate that the label allows, and its logits are lowered.
"""

import numpy as np

from viralitynet._typing import Float64Array, IndexArray
from viralitynet.features.base import Features
from viralitynet.features.group_keys import COMMUNITY_COLUMN
from viralitynet.features.history import History, HistoryCutoff

_WINDOW_POSTS = 200
_PRIOR_POSTS = 15  # shrinks the offset of a community with few predictions
_OFFSETS = np.linspace(0, -3, 7)


def compute_logit_offsets(
    keys: IndexArray, cutoff: HistoryCutoff, features: Features, max_rate: float
) -> Float64Array:
    """Return an offset of at most 0 for each post, from the predictions for its community's latest posts."""
    count, totals = cutoff.history.get_index(_PredictionSums).sum_latest(keys[:, COMMUNITY_COLUMN], cutoff)
    allowed_total = count * np.maximum(features["community_recent_viral_rate"], max_rate)
    # Interpolate linearly for the offset at which the total falls to the allowed one.
    steps = (totals[:, :-1] - allowed_total[:, None]) / (totals[:, :-1] - totals[:, 1:]).clip(1e-9)
    return np.asarray(steps.clip(0, 1) @ np.diff(_OFFSETS) * count / (count + _PRIOR_POSTS))


class _PredictionSums:
    """Prefix sums of the history's probabilities at each of `_OFFSETS`, by community and then time."""

    def __init__(self, history: History) -> None:
        probabilities, self._stride = history.table["probability"].to_numpy(), len(history.keys) + 1
        rows = np.flatnonzero(~np.isnan(probabilities))
        self._communities = np.unique(history.keys[:, COMMUNITY_COLUMN])
        indices = np.searchsorted(self._communities, history.keys[rows, COMMUNITY_COLUMN])
        self._entries = np.sort(indices * self._stride + rows)
        scaled = probabilities[self._entries % self._stride, None] * np.exp(_OFFSETS)
        shifted = scaled / (scaled + 1 - scaled[:, :1])
        self._sums = np.vstack([np.zeros(len(_OFFSETS)), shifted.cumsum(axis=0)])

    def sum_latest(self, communities: IndexArray, cutoff: HistoryCutoff) -> tuple[IndexArray, Float64Array]:
        indices = np.searchsorted(self._communities, communities).clip(max=len(self._communities) - 1)
        visible_count = cutoff.visible_count * (self._communities[indices] == communities)
        start, stop = (
            np.searchsorted(self._entries, indices * self._stride + row) for row in (0, visible_count)
        )
        start = np.maximum(start, stop - _WINDOW_POSTS)
        return stop - start, self._sums[stop] - self._sums[start]

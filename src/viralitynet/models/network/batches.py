"""Turn rows of `NetworkInputs` into the network's batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from viralitynet._typing import IndexArray
from viralitynet.features.inputs import NetworkInputs
from viralitynet.models.network.attention import DayWindows, SharedTerms, compute_cost_ratio
from viralitynet.models.network.module import Batch

# Posts of one day share one read of their window. Eight keeps eight days or more in a batch of 64.
POSTS_PER_GROUP = 8
_READ_BATCH_SIZE = 4096
# A GPU is bound by the number of kernels, so it takes `SharedTerms` even at a higher cost.
MAX_COST_RATIOS = {"cpu": 1.0, "cuda": 32.0}


class BatchLoader:
    def __init__(
        self,
        inputs: NetworkInputs,
        device: torch.device,
        *,
        use_trends: bool,
        precision: torch.dtype = torch.float32,
    ) -> None:
        self.inputs, self.device = inputs, device
        self.trends = inputs.trends if use_trends else None
        if self.trends is not None:
            terms = self.trends.terms
            self.terms = torch.empty(len(terms), terms.dimension, dtype=precision, device=device)
            for start in range(0, len(terms), _READ_BATCH_SIZE):
                rows = slice(start, start + _READ_BATCH_SIZE)
                self.terms[rows] = torch.from_numpy(terms[rows])
            self.lengths = (self.trends.windows.index >= 0).sum(axis=1)

    def shuffle_rows(
        self, rows: IndexArray, rng: np.random.Generator, group: int = POSTS_PER_GROUP
    ) -> IndexArray:
        """A random order in which posts of one day come in runs of up to `group`.

        It does not depend on `use_trends`, so that variants with one seed see the same batches.
        """
        rows = rng.permutation(rows)
        if self.inputs.trends is None:
            return rows
        rows = self.sort_by_day(rows)
        run = _split_runs(self.inputs.trends.day[rows], group)
        return np.asarray(rows[np.argsort(rng.permutation(run[-1] + 1)[run], kind="stable")])

    def sort_by_day(self, rows: IndexArray) -> IndexArray:
        trends = self.inputs.trends
        return rows if trends is None else rows[np.argsort(trends.day[rows], kind="stable")]

    def iter_batches(self, rows: IndexArray, size: int) -> Iterator[tuple[IndexArray, Batch]]:
        """Batches of `size` in the order of `rows`."""
        inputs = self.inputs
        sources = (inputs.texts.title_features, inputs.structure, inputs.community, inputs.year)
        step = max(_READ_BATCH_SIZE // size, 1) * size
        for start in range(0, len(rows), step):
            read_rows = rows[start : start + step]
            columns = [self._to_device(source[read_rows]).split(size) for source in sources]  # type: ignore[no-untyped-call]
            for index, (title, *metadata) in enumerate(zip(*columns, strict=True)):
                batch_rows = read_rows[index * size : (index + 1) * size]
                structure, community, year = metadata
                bodies, trends = self._read_bodies(batch_rows), self._read_trends(batch_rows)
                yield batch_rows, Batch(title, *bodies, structure, community, year, trends)

    def _read_bodies(self, rows: IndexArray) -> tuple[Tensor, Tensor]:
        """A zero vector counts as no body."""
        indices = np.flatnonzero(self.inputs.texts.bodies.rows[rows] >= 0)
        bodies, body_index = self.inputs.texts.bodies[rows[indices]], np.zeros(len(rows), np.int64)
        body_index[indices] = np.arange(1, len(indices) + 1) * bodies.any(axis=1)
        return self._to_device(bodies), self._to_device(body_index)

    def _read_trends(self, rows: IndexArray) -> SharedTerms | DayWindows | None:
        if self.trends is None:
            return None
        day = self.trends.day[rows]
        starts = np.flatnonzero(np.diff(day, prepend=-1))
        post_counts, lengths = np.diff(starts, append=len(rows)), self.lengths[day]
        if not lengths.any():
            return None
        index, has_terms = self.trends.windows.index[day[starts]], self._to_device(lengths[:, None] > 0)
        distinct = np.unique(index[index >= 0])
        cost_ratio = compute_cost_ratio(len(rows), self.terms.shape[1], len(distinct), lengths.mean())
        if cost_ratio > MAX_COST_RATIOS[self.device.type]:
            windows = [self._gather_terms(window[window >= 0]) for window in index]
            return DayWindows(windows, post_counts.tolist(), has_terms)
        # Finite, so that an empty window gives no NaN. `has_terms` drops its result.
        bias = np.full((len(index), len(distinct)), -1e9, np.float32)
        bias[np.nonzero(index >= 0)[0], np.searchsorted(distinct, index[index >= 0])] = 0
        return SharedTerms(
            self._gather_terms(distinct), self._to_device(bias.repeat(post_counts, 0)), has_terms
        )

    def _gather_terms(self, indices: NDArray[Any]) -> Tensor:
        return self.terms.index_select(0, self._to_device(indices))

    def _to_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _split_runs(day: IndexArray, max_length: int) -> IndexArray:
    """Split consecutive posts of one day into runs, and return each post's run."""
    position = np.arange(len(day))
    day_start = np.maximum.accumulate(np.where(np.diff(day, prepend=-1) != 0, position, 0))
    return np.cumsum((position - day_start) % max_length == 0) - 1

"""Counts for each term and day, under packed keys that make a term's adjacent days adjacent integers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from viralitynet._typing import IndexArray

_DAY_OFFSET = 1 << 31  # keeps days before 1970 positive


@dataclass(frozen=True)
class DailyCounts:
    keys: IndexArray  # sorted by term and then by day; adding n to a key moves it by n days
    counts: IndexArray

    @classmethod
    def sum_rows(cls, term_indices: IndexArray, days: IndexArray, counts: IndexArray) -> Self:
        keys = term_indices << 32 | days + _DAY_OFFSET
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(keys[order[starts]], np.add.reduceat(counts[order], starts))

    def sum_days(self, keys: IndexArray, first_offset: int, last_offset: int) -> IndexArray:
        """Sum each key's term from `first_offset` to `last_offset` days after the key's day, inclusive."""
        totals = np.concatenate([[0], np.cumsum(self.counts)])
        start = np.searchsorted(self.keys, keys + first_offset)
        return np.asarray(totals[np.searchsorted(self.keys, keys + last_offset, "right")] - totals[start])


def unpack_keys(keys: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the term indices and the epoch days."""
    term_indices, days = np.divmod(keys, 1 << 32)
    return term_indices, days - _DAY_OFFSET

"""The limits on a table of posts in memory."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.memory import PARSE_MEMORY_FACTOR, get_free_address_space
from viralitynet.io.streams import CHUNK_BYTES

MAX_ROWS = 20_000_000
MAX_BYTES = 16 << 30
_STRING_VIEW_BYTES = 16  # per cell, which `estimated_size` leaves out
# The size of a partly read file is extrapolated, and must exceed a limit by this factor.
_EXTRAPOLATION_MARGIN = 1.5
_MIN_CHECKED_BYTES = 16 << 20  # A smaller table is neither extrapolated nor compared with the free memory.
_RESERVED_BYTES = PARSE_MEMORY_FACTOR * CHUNK_BYTES  # for the batches that are being parsed and normalized
_RESERVED_BYTES_PER_ROW = 400  # The audit takes about 300.


@dataclass
class TableSize:
    """The running size of the batches that are held."""

    row_count: int = 0
    byte_count: int = 0

    def add_batch(self, *tables: pl.DataFrame) -> None:
        """Count tables that share their rows."""
        self.row_count += max(map(len, tables))
        for column in chain(*tables):
            if column.count():
                view_bytes = _STRING_VIEW_BYTES * len(column) if column.dtype == pl.String else 0
                self.byte_count += int(column.estimated_size()) + view_bytes

    def check_limits(self, path: Path) -> None:
        self._check_scaled(path, 1)
        needed_bytes = _RESERVED_BYTES + _RESERVED_BYTES_PER_ROW * self.row_count
        if self.byte_count >= _MIN_CHECKED_BYTES and get_free_address_space() < needed_bytes:
            row_count = self.row_count
            raise InputError(
                "memory_limit",
                t"{path}: the memory limit of this process (ulimit) is reached after {row_count:,} posts. "
                t"Raise it, or select fewer posts with `subreddits`, `since` or `until`.",
            )

    def check_extrapolation(self, path: Path, read_fraction: float) -> None:
        """Refuse early if this is the size of `read_fraction` of a file that is far past a limit."""
        if self.byte_count >= _MIN_CHECKED_BYTES and read_fraction > 0:
            self._check_scaled(path, 1 / (read_fraction * _EXTRAPOLATION_MARGIN))

    def _check_scaled(self, path: Path, scale: float) -> None:
        if self.row_count * scale > MAX_ROWS:
            raise InputError(
                "too_many_rows",
                t"{path}: the input has over {MAX_ROWS:,} posts, which is the limit. "
                t"Select fewer with `subreddits`, `since` or `until`.",
            )
        if self.byte_count * scale > MAX_BYTES:
            raise InputError(
                "table_too_large",
                t"{path}: the posts take over {MAX_BYTES >> 30} GiB of memory, which is the limit. "
                t"Select fewer with `subreddits`, `since` or `until`.",
            )

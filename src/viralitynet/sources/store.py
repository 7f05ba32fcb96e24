"""The download cache: one Parquet file per final UTC day, so that any run can resume another."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from viralitynet.console import log, track_progress
from viralitynet.io.cache import get_cache_directory
from viralitynet.io.write import write_table
from viralitynet.sources.day_ranges import group_consecutive_days
from viralitynet.timeutils import format_day


class Download(NamedTuple):
    table: pl.DataFrame
    details: dict[str, Any]


class DayRows(NamedTuple):
    day: int
    rows: pl.DataFrame
    is_final: bool = True


class DayStore:
    def __init__(self, source: str, url: str, subdirectory: str) -> None:
        url_hash = hashlib.sha256(url.encode()).hexdigest()[:12]
        self.directory = get_cache_directory().joinpath("downloads", "v1", source, url_hash, subdirectory)

    def find_gaps(self, days: Sequence[int]) -> list[range]:
        return group_consecutive_days(day for day in days if not self._get_path(day).exists())

    def load_days(
        self, days: Sequence[int], fetch_gap: Callable[[range], Iterator[DayRows]], label: str
    ) -> tuple[pl.DataFrame, list[int]]:
        """Fetch the days that are not cached. Return the rows of `days`, and the days still missing."""
        tables = {day: rows for day in days if (rows := self._read_day(day)) is not None}
        gaps = group_consecutive_days(day for day in days if day not in tables)
        with track_progress(label, sum(map(len, gaps))) as advance:
            for gap in gaps:
                for day, rows, is_final in fetch_gap(gap):
                    if is_final:
                        write_table(rows, self._get_path(day))
                    if day in days:  # A monthly dump has other days too.
                        tables[day] = rows
                    if day in gap:
                        advance(1)
        ordered_tables = [tables[day] for day in sorted(tables)] or [pl.DataFrame()]
        table = pl.concat(ordered_tables, how="diagonal_relaxed", rechunk=True)
        return table, [day for day in days if day not in tables]

    def _read_day(self, day: int) -> pl.DataFrame | None:
        try:
            return pl.read_parquet(self._get_path(day).read_bytes())
        except FileNotFoundError:
            return None
        except pl.exceptions.PolarsError, OSError:
            log.warning("%s is corrupt, so it is fetched again.", self._get_path(day))
            return None

    def _get_path(self, day: int) -> Path:
        return self.directory / f"{format_day(day)}.parquet"

"""List the columns of the training posts that a model does not read."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import polars as pl

from viralitynet.console import log
from viralitynet.io.columns import SOURCE_PREFIX
from viralitynet.io.frames import records_to_frame, table_to_frame
from viralitynet.posts.normalization import PostNormalizer, list_unused_columns
from viralitynet.posts.options import Reading
from viralitynet.posts.read import iter_source_batches

_SAMPLE_ROW_COUNT = 1_000
_MAX_LISTED_COLUMNS = 30


def report_unused_columns(tables: Iterable[Any], reading: Reading) -> list[str]:
    """Log one warning for all `tables`, and return the names."""
    samples = [sample for table in tables if (sample := _sample_source(table, reading)).width]
    names = list(dict.fromkeys(chain(*(list_unused_columns(sample, reading) for sample in samples))))
    if names:
        surplus_count = len(names) - _MAX_LISTED_COLUMNS
        log.warning(
            "These columns are not used: %s%s. If one is known before posting, `features` can add it.",
            ", ".join(map(repr, names[:_MAX_LISTED_COLUMNS])),
            f" and {surplus_count:,} more" if surplus_count > 0 else "",
        )
    return names


def read_first_batches(paths: Iterable[str], reading: Reading) -> list[pl.DataFrame]:
    """Return the first rows of each path, with all their columns."""
    batches = (iter_source_batches(path, reading=reading, on_warning=lambda _: None) for path in paths)
    return [source.head(_SAMPLE_ROW_COUNT) for pairs in batches for source, _ in islice(pairs, 1)]


def _sample_source(data: Any, reading: Reading) -> pl.DataFrame:
    """Return the first rows of any in-memory table, as a polars table with the same column names."""
    selector = PostNormalizer(reading).selector.with_source()
    frame: pl.DataFrame | None
    if isinstance(data, Mapping):
        frame = records_to_frame([dict.fromkeys(data)], selector)
    elif isinstance(data, list | tuple):
        records = [row for row in data[:_SAMPLE_ROW_COUNT] if isinstance(row, Mapping)]
        frame = records_to_frame(records, selector)
    else:
        frame = table_to_frame(data.head(_SAMPLE_ROW_COUNT) if hasattr(data, "head") else data, selector)
    return pl.DataFrame(
        column.alias(column.name.removeprefix(SOURCE_PREFIX))
        for column in (() if frame is None else frame)
        if column.name.startswith(SOURCE_PREFIX)
    )

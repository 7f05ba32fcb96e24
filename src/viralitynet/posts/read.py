"""Read posts from files, directories and in-memory tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import polars as pl

from viralitynet.console import track_progress
from viralitynet.errors import InputError
from viralitynet.io.columns import BLANK_COLUMN, SOURCE_PREFIX, ColumnSelector
from viralitynet.io.frames import build_frame, concat_frames, records_to_frame, table_to_frame
from viralitynet.io.json_records import RowPredicates
from viralitynet.io.read import TABLE_NAME, find_table_files, iter_table_batches, log_warning, read_separator
from viralitynet.io.streams import ProgressCallback, WarningCallback
from viralitynet.platforms.communities import normalize_community
from viralitynet.posts.limits import TableSize
from viralitynet.posts.modification_time import fill_retrieval_times
from viralitynet.posts.normalization import PostNormalizer, is_normalized
from viralitynet.posts.options import Reading
from viralitynet.posts.schema import SCHEMA

__all__ = [
    "Reading",
    "convert_source_table",
    "find_separator",
    "iter_post_batches",
    "iter_source_batches",
    "normalize_posts",
    "read_posts",
    "read_source_table",
]

_MIN_PROGRESS_BYTES = 20 << 20
_MAX_BATCH_ROWS = 250_000  # bounds the memory that normalization needs
_NO_SOURCE = pl.DataFrame()
_TablePair = tuple[pl.DataFrame, pl.DataFrame]  # the user's table and the normalized posts, row for row
_FileReader = Callable[[Path, Path, ProgressCallback | None], Iterable[_TablePair]]  # file, root directory


def read_posts(
    *paths: Path | str, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> pl.DataFrame:
    """Read posts from files. Only a title column is required.

    Args:
        paths: Files, or directories of files.
        reading: Column names, parsing options and filters.
        on_warning: Receives a message about each skipped file, sheet or line, and about values that
            could not be parsed and became null. It logs them by default.

    Returns:
        Every row in input order, with the columns of `SCHEMA`.
    """
    return _read_tables(paths, reading or Reading(), on_warning, keep_source=False)[1]


def iter_post_batches(
    *paths: Path | str, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> Iterator[pl.DataFrame]:
    """Stream `read_posts`. A file is known to be complete only after its last batch."""
    read_file = partial(_iter_file_batches, reading or Reading(), on_warning, False)
    return (posts for _, posts in _iter_batches(paths, read_file, on_warning))


def read_source_table(
    *paths: Path | str, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> _TablePair:
    """Read files like `read_posts`, and also return the table as it was written.

    Args:
        paths: Files, or directories of files.
        reading: Column names, parsing options and filters.
        on_warning: Receives the same messages as in `read_posts`.

    Returns:
        The source table with its own names and values, and the normalized posts, row for row. A blank row,
        a repeated header, a row of totals and an invalid JSON line are posts with a blank title.
    """
    return _read_tables(paths, reading or Reading(), on_warning, keep_source=True)


def iter_source_batches(
    *paths: Path | str, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> Iterator[_TablePair]:
    """Stream `read_source_table`."""
    return _iter_batches(
        paths, partial(_iter_file_batches, reading or Reading(), on_warning, True), on_warning
    )


def convert_source_table(
    data: Any, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> _TablePair:
    """Return `data` as a polars table with its own columns, and `normalize_posts(data)`, row for row."""
    if _needs_no_conversion(data, reading):
        return data, data
    return _convert_data(data, reading or Reading(), on_warning, keep_source=True)


def find_separator(path: Path | str, reading: Reading | None = None) -> str | None:
    """Return the separator of a CSV file of posts; None for one column, another format or a directory."""
    reading = reading or Reading()
    return read_separator(Path(path).expanduser(), PostNormalizer(reading).selector, reading.encoding)


def _read_tables(
    paths: Iterable[Path | str], reading: Reading, on_warning: WarningCallback, *, keep_source: bool
) -> _TablePair:
    total_size = TableSize()
    is_filtered = reading.subreddits or reading.since is not None or reading.until is not None

    def read_file(file: Path, root: Path, on_progress: ProgressCallback | None) -> Iterable[_TablePair]:
        status, file_size, chunk_sizes = file.stat(), TableSize(), list[float]()

        def record_progress(byte_count: float) -> None:
            chunk_sizes.append(byte_count)
            if on_progress:
                on_progress(byte_count)

        sources, batches = [], []
        for source, posts in _iter_file_batches(
            reading, on_warning, keep_source, file, root, record_progress
        ):
            sources.append(source)
            batches.append(posts := _free_null_columns(posts))
            total_size.add_batch(source, posts)
            total_size.check_limits(file)
            if status.st_size and not is_filtered:
                file_size.add_batch(source, posts)
                file_size.check_extrapolation(file, sum(chunk_sizes) / status.st_size)
        return zip(sources, fill_retrieval_times(batches, int(status.st_mtime)), strict=True)

    pairs = list(_iter_batches(paths, read_file, on_warning))
    source = concat_frames([source for source, _ in pairs]) if keep_source else _NO_SOURCE
    posts = _free_null_columns(concat_frames([posts for _, posts in pairs] or [SCHEMA.to_frame()]))
    columns = posts.get_columns()
    del pairs, posts  # so that each column's chunks are freed as soon as it is merged
    return source, pl.DataFrame([column.rechunk(in_place=True) for column in columns])


def _free_null_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Let the columns that hold only nulls share one buffer of zero pages per dtype."""
    dtypes = {column.dtype for column in table if not column.count()}
    nulls = {dtype: pl.Series(dtype=dtype).clear(table.height) for dtype in dtypes}
    return pl.DataFrame(
        [column if column.count() else nulls[column.dtype].alias(column.name) for column in table]
    )


def _iter_batches(
    paths: Iterable[Path | str], read_file: _FileReader, on_warning: WarningCallback
) -> Iterator[_TablePair]:
    if not paths:
        raise InputError("no_input", t"Name at least one file or directory of posts.")
    inputs = [(Path(path).expanduser(), find_table_files(path, on_warning=on_warning)) for path in paths]
    size = sum(file.stat().st_size for _, files in inputs for file in files)
    progress = (
        track_progress("Reading posts (MB)", size >> 20) if size >= _MIN_PROGRESS_BYTES else nullcontext()
    )
    with progress as advance:
        on_progress = (lambda byte_count: advance(byte_count / 2**20)) if advance else None
        for root, files in inputs:
            skipped_count = 0
            for file in files:
                try:
                    yield from read_file(file, root, on_progress)
                except InputError as error:
                    skipped_count += 1
                    if skipped_count == len(files) or not _is_unrelated_file(file, error):
                        raise
                    on_warning(f"Skipped {file}, which is not a table with a title column.")


def normalize_posts(
    data: Any, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> pl.DataFrame:
    """Convert a data frame, a dict of columns, a list of dicts or titles, or one dict to `SCHEMA`."""
    if _needs_no_conversion(data, reading):
        return cast("pl.DataFrame", data)
    return _convert_data(data, reading or Reading(), on_warning, keep_source=False)[1]


def _needs_no_conversion(data: Any, reading: Reading | None) -> bool:
    """Whether `data` is normalized. Columns after those of `SCHEMA` are the user's features."""
    return (
        reading is None
        and isinstance(data, pl.DataFrame)
        and is_normalized(data if data.width <= len(SCHEMA) else data[:, : len(SCHEMA)])
    )


def _convert_data(
    data: Any, reading: Reading, on_warning: WarningCallback, *, keep_source: bool
) -> _TablePair:
    if isinstance(data, list | tuple) and not data:
        return pl.DataFrame(), SCHEMA.to_frame()
    normalizer, selector = _build_normalizer(reading, keep_source, isinstance(data, list | tuple | Mapping))
    pair = _normalize_batch(_convert_to_frame(data, selector), normalizer, reading, keep_source)
    for warning in normalizer.get_warnings():
        on_warning(warning)
    return pair


def _build_normalizer(
    reading: Reading, keep_source: bool, are_records: bool = False
) -> tuple[PostNormalizer, ColumnSelector]:
    if not keep_source:
        normalizer = PostNormalizer(reading, are_records=are_records)
        return normalizer, normalizer.selector
    # `_normalize_batch` applies the filters, to both tables.
    normalizer = PostNormalizer(
        replace(reading, subreddits=(), since=None, until=None), are_records=are_records
    )
    return normalizer, normalizer.selector.with_source()


def _normalize_batch(
    batch: pl.DataFrame, normalizer: PostNormalizer, reading: Reading, keep_source: bool
) -> _TablePair:
    if not keep_source:
        return _NO_SOURCE, normalizer.normalize(batch)
    names = [name for name in batch.columns if name.startswith(SOURCE_PREFIX)]
    source = batch.select(names).rename(lambda name: name.removeprefix(SOURCE_PREFIX))
    posts = normalizer.normalize(batch.drop(*names, BLANK_COLUMN, strict=False))
    conditions = []
    if reading.subreddits:
        conditions.append(pl.col("subreddit").is_in(list(map(normalize_community, reading.subreddits))))
    if reading.since is not None:
        conditions.append(pl.col("created_utc") >= reading.since)
    if reading.until is not None:
        conditions.append(pl.col("created_utc") < reading.until)
    if not conditions:
        return source, posts
    mask = posts.select(pl.all_horizontal(conditions)).to_series()
    return source.filter(mask), posts.filter(mask)


def _drop_final_blank_rows(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    blank_batches: list[pl.DataFrame] = []
    for batch in batches:
        if BLANK_COLUMN not in batch.columns:
            yield batch
            continue
        filled_rows = (~batch[BLANK_COLUMN]).arg_true()
        if end := filled_rows[-1] + 1 if len(filled_rows) else 0:
            yield from filter(len, blank_batches)
            blank_batches = []
        yield batch.head(end)
        blank_batches.append(batch.slice(end))


def _is_unrelated_file(file: Path, error: InputError) -> bool:
    is_not_text = error.code in ("unknown_encoding", "not_a_table", "too_many_columns", "line_too_long")
    return error.code in ("missing_title_column", "empty_file") or (
        is_not_text and not TABLE_NAME.search(file.name)
    )


def _iter_file_batches(
    reading: Reading,
    on_warning: WarningCallback,
    keep_source: bool,
    file: Path,
    root: Path,
    on_progress: ProgressCallback | None,
) -> Iterator[_TablePair]:
    # Hive partitioning moves a column into the path, as in subreddit=news/part-0.parquet.
    partitions = dict(part.split("=", 1) for part in file.relative_to(root).parent.parts if "=" in part)
    normalizer, selector = _build_normalizer(reading, keep_source)
    if keep_source:
        partitions |= {SOURCE_PREFIX + name: value for name, value in partitions.items()}
    batches = iter_table_batches(
        file,
        selector,
        encoding=reading.encoding,
        sheet=reading.sheet,
        predicates=_build_predicates(reading, normalizer.selector),
        on_progress=on_progress,
        on_warning=on_warning,
    )
    pending: list[pl.DataFrame] = []  # until a date shows whether the day or the month comes first
    for batch in chain(_drop_final_blank_rows(batches), [None]):
        if batch is not None:
            missing = {name: pl.lit(value) for name, value in partitions.items() if name not in batch.columns}
            starts = range(0, max(batch.height, 1), _MAX_BATCH_ROWS)
            pending += [batch.slice(start, _MAX_BATCH_ROWS).with_columns(**missing) for start in starts]
            normalizer.update_date_order(batch)
        try:
            while pending:
                yield _normalize_batch(pending[0], normalizer, reading, keep_source)
                del pending[0]
        except InputError as error:
            if batch is None or error.code != "ambiguous_date":
                raise InputError(error.code, t"{file}: {error}") from error
    for warning in normalizer.get_warnings():
        on_warning(f"{file}: {warning}")


def _build_predicates(reading: Reading, selector: ColumnSelector) -> RowPredicates:
    """Build cheap tests for a dump's lines, which reject only what normalization would filter out."""
    communities = set(map(normalize_community, reading.subreddits))
    since = float("-inf") if reading.since is None else reading.since
    until = float("inf") if reading.until is None else reading.until

    def is_in_community(name: Any) -> bool:
        if type(name) is not str:
            return True
        return (
            name.lower() if name.isalnum() and name.isascii() else normalize_community(name)
        ) in communities

    def is_in_period(time: Any) -> bool:
        # Numbers outside this range may be milliseconds or compact dates.
        return type(time) not in (int, float) or not 1e9 < time < 1.99e9 or since <= time < until

    predicates: dict[str, Callable[[Any], bool]] = {"subreddit": is_in_community} if communities else {}
    if reading.since is not None or reading.until is not None:
        predicates["created_utc"] = is_in_period
    return {name: test for field, test in predicates.items() for name in selector.aliases[field][:1]}


def _convert_to_frame(data: Any, selector: ColumnSelector) -> pl.DataFrame:
    if isinstance(data, Mapping):
        titles = next((value for key, value in data.items() if selector.is_key(str(key))), "")
        if isinstance(titles, str) or not hasattr(titles, "__len__"):
            return records_to_frame([data], selector)
        columns = list(data.values())

        def get_column(index: int) -> list[Any]:
            values = columns[index]
            if isinstance(values, str) or not hasattr(values, "__len__"):
                return [values] * len(titles)
            if len(values) != len(titles):
                raise InputError(
                    "unequal_columns", t"The columns differ in length. Give one value for each post."
                )
            return (
                values.tolist()
                if getattr(getattr(values, "dtype", None), "kind", "M") != "M"
                else list(values)
            )

        return build_frame(list(map(str, data)), get_column, selector)
    if isinstance(data, pl.Series) or (hasattr(data, "iloc") and not hasattr(data, "columns")):
        data = data.to_list()
    if isinstance(data, list | tuple):
        records = [{"title": item} if isinstance(item, str) else item for item in data]
        if all(isinstance(record, dict | Mapping) for record in records):
            return records_to_frame(records, selector)
    elif (frame := table_to_frame(data, selector)) is not None:
        return frame
    raise InputError(
        "not_a_table",
        t"Posts cannot be read from this {type(data).__name__}. Pass a polars, pandas or Arrow table or "
        t"a list of dicts. To read files, call read_posts().",
    )

"""Read and validate tables of A/B tests."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import find_unparsed_indices, parse_strings
from viralitynet.io.columns import ColumnSelector
from viralitynet.io.frames import build_frame
from viralitynet.io.numbers import parse_numbers
from viralitynet.io.read import log_warning
from viralitynet.io.streams import WarningCallback
from viralitynet.posts.columns import EXPERIMENT_ALIASES, remove_experiment_fields
from viralitynet.posts.options import Reading
from viralitynet.posts.read import convert_source_table, read_source_table
from viralitynet.posts.schema import HAS_TITLE
from viralitynet.summaries import describe_left_out
from viralitynet.timeutils import format_timestamp

MIN_TRAINING_EXPERIMENTS = 20
MAX_EXPERIMENT_TITLES = 200
_MAX_COUNT = 10**15
_MAX_LISTED_COLUMNS = 40
# Why a row is left out, in order of precedence.
_ROW_FILTERS = {
    "no_title": ~HAS_TITLE,
    "no_experiment_id": pl.col("experiment_id").is_null(),
    "no_count": pl.col("impressions").is_null() | pl.col("clicks").is_null(),
    "no_impressions": pl.col("impressions") == 0,
    "single_title": pl.col("title").n_unique().over("experiment_id") < 2,
    "no_clicks": pl.col("clicks").sum().over("experiment_id") == 0,
}


@dataclass(frozen=True)
class Experiments:
    # One row for each distinct title of each experiment: `experiment` (0, 1, ..., sorted), `title`,
    # `impressions` and `clicks`.
    table: pl.DataFrame
    summary: dict[str, Any]  # the `data` of a model card
    simulated: bool

    def check_trainable(self) -> None:
        if (experiment_count := self.summary["experiments"]) < MIN_TRAINING_EXPERIMENTS:
            raise InputError(
                "too_few_experiments",
                t"The table has {experiment_count} usable tests (rows left out: "
                t"{describe_left_out(self.summary['left_out'])}). Training needs at least "
                t"{MIN_TRAINING_EXPERIMENTS}, and a useful model needs hundreds.",
            )


def read_experiments(
    *paths: Path | str, reading: Reading | None = None, on_warning: WarningCallback = log_warning
) -> Experiments:
    """Read A/B tests from files with the columns `experiment_id`, `title`, `impressions` and `clicks`.

    Args:
        paths: Files, or directories of files, in any format that `read_posts` reads.
        reading: Column names, parsing options and filters.
        on_warning: Receives the same messages as in `read_posts`.

    Returns:
        The usable tests. The counts of a title that is repeated within a test are added.
    """
    reading = reading or Reading()
    source, posts = read_source_table(*paths, reading=_build_post_reading(reading), on_warning=on_warning)
    return _build_experiments(source, posts, reading.columns)


def convert_experiments(data: Any, reading: Reading | None = None) -> Experiments:
    """Like `read_experiments`, for a table or a list of dicts."""
    if isinstance(data, Experiments):
        return data
    reading = reading or Reading()
    return _build_experiments(*convert_source_table(data, _build_post_reading(reading)), reading.columns)


def _build_post_reading(reading: Reading) -> Reading:
    """Titles pass through the normalization of posts, as they do in `predict`."""
    return replace(reading, columns=remove_experiment_fields(reading.columns))


def _build_experiments(source: pl.DataFrame, posts: pl.DataFrame, columns: Mapping[str, str]) -> Experiments:
    if posts.is_empty():
        raise InputError("no_experiments", "The table has no rows. Give one row for each title of each test.")
    rows = posts.select("title", "created_utc", "simulated").hstack(_parse_fields(source, posts, columns))
    left_out = {}
    for reason, condition in _ROW_FILTERS.items():
        usable_rows = rows.filter(~condition)
        if len(usable_rows) < len(rows):
            left_out[reason] = len(rows) - len(usable_rows)
        rows = usable_rows
    if rows.is_empty():
        raise InputError(
            "no_experiments",
            t"No test has two different titles and a click (rows left out: {describe_left_out(left_out)}). "
            t"Give one row for each title, and the same 'experiment_id' to the titles of one test.",
        )
    # Sorting discards the order of the input, which may reveal the winner.
    keys = ("experiment_id", "title")
    table = rows.group_by(keys).agg(pl.sum("impressions", "clicks")).sort(keys)
    experiment_id, title_count = table["experiment_id"].value_counts(sort=True).row(0)
    if title_count > MAX_EXPERIMENT_TITLES:
        raise InputError(
            "too_many_titles",
            t"The test {experiment_id!r} has {title_count:,} titles; the limit is {MAX_EXPERIMENT_TITLES}. "
            t"Give the same 'experiment_id' only to titles that were tested for one story.",
        )
    table = table.with_columns(pl.col("experiment_id").rle_id().cast(pl.Int64))
    table = table.rename({"experiment_id": "experiment"})
    times = rows["created_utc"].drop_nulls().sort()
    summary = {
        "rows": len(posts),
        "experiments": table["experiment"].n_unique(),
        "titles": len(table),
        "impressions": int(table["impressions"].sum()),
        "clicks": int(table["clicks"].sum()),
        "pooled": len(rows) - len(table),
        "left_out": left_out,
        "first": format_timestamp(times[0]) if len(times) else None,
        "last": format_timestamp(times[-1]) if len(times) else None,
    }
    return Experiments(table, summary, bool(rows["simulated"].any()))


def _parse_fields(source: pl.DataFrame, posts: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """Return `experiment_id`, `impressions` and `clicks` for each row. A row without a title has nulls."""
    overrides = {field: name for field, name in columns.items() if field in EXPERIMENT_ALIASES}
    selector = ColumnSelector(EXPERIMENT_ALIASES, EXPERIMENT_ALIASES, overrides)
    frame, titles = build_frame(source.columns, source.to_series, selector), posts["title"]
    fields = {}
    for field in EXPERIMENT_ALIASES:
        if not (names := selector.find_columns(field, frame.columns)):
            column, found = overrides.get(field, field), ", ".join(source.columns[:_MAX_LISTED_COLUMNS])
            raise InputError(
                "missing_column",
                t"There is no column {column!r} (found: {found}). A table of A/B tests has the columns "
                t"experiment_id, title, impressions and clicks. Name it with `columns` {field}=NAME.",
            )
        cells = frame[names[0]].clone().scatter((titles == "").arg_true(), None)
        fields[field] = parse_strings(cells) if field == "experiment_id" else _parse_counts(cells, titles)
    if len(indices := (fields["clicks"] > fields["impressions"]).arg_true()):
        clicks, impressions = fields["clicks"][indices[0]], fields["impressions"][indices[0]]
        raise InputError(
            "invalid_count",
            t"{_describe_row(indices[0], titles)} has {clicks:,.0f} clicks and only {impressions:,.0f} "
            t"impressions. Correct the row, or check whether the two columns are swapped.",
        )
    return pl.DataFrame(fields)


def _parse_counts(cells: pl.Series, titles: pl.Series) -> pl.Series:
    counts = parse_numbers(cells, are_integers=True)
    is_invalid = ~counts.is_between(0, _MAX_COUNT) | (counts != counts.floor())
    if indices := [*find_unparsed_indices(cells, counts)[:1], *is_invalid.arg_true()[:1]]:
        column, value = cells.name, cells[min(indices)]
        raise InputError(
            "invalid_count",
            t"{_describe_row(min(indices), titles)} has {value!r} in the column {column!r}. Give a count, "
            t"which is a whole number from 0, and not a rate.",
        )
    return counts


def _describe_row(index: int, titles: pl.Series) -> str:
    return f"Data row {index + 1:,} ({titles[index][:60]!r})"

"""Append predictions to the caller's own columns and rows."""

from collections.abc import Callable, Collection, Mapping
from itertools import chain, count
from typing import Any

import polars as pl

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.cells import parse_strings
from viralitynet.io.columns import ColumnSelector
from viralitynet.io.streams import WarningCallback
from viralitynet.models.warnings import add_invalid_time_warnings
from viralitynet.platforms.communities import NO_COMMUNITY
from viralitynet.posts.columns import build_post_selector
from viralitynet.posts.options import Reading
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.user_columns import list_user_columns
from viralitynet.predictor.inference import POST_COLUMNS
from viralitynet.predictor.reading import ModelReader

_MAX_LISTED_COLUMNS = 10


def predict_table(
    score: Callable[[pl.DataFrame], pl.DataFrame],
    data: Any,
    reader: ModelReader,
) -> pl.DataFrame:
    """Return the table in `data`, with the columns that `score` gives for its normalized posts."""
    (source, posts), reading = reader.convert_source_table(data)
    if "title" in source and "probability" in source:
        _report_edited_fields(source, reading, reader.on_warning)
    has_undated_posts = posts["created_utc"].has_nulls()
    if source is posts or not (has_undated_posts or posts["subreddit"].first() == NO_COMMUNITY):
        return append_columns(source, score(posts))
    selector = build_post_selector(reading.columns, list_user_columns(reader.reading))
    is_date_reported = "created_utc" in _report_missing_fields(source, posts, selector, reader.on_warning)
    undated_count, indices, invalid_times = posts["created_utc"].null_count(), None, None
    if undated_count and (names := _find_source_columns(source, selector, "created_utc")):
        indices = (posts["created_utc"].is_null() & (posts["title"] != "")).arg_true()
        texts = [parse_strings(source[name].gather(indices)) for name in names]
        invalid_times = pl.select(pl.coalesce(texts)).to_series()
        undated_count = invalid_times.null_count()
    if undated_count and not is_date_reported:
        log.info(
            "%s of %s posts have no date, so are scored as posted now. To name a column of dates, give "
            "`columns` created_utc=NAME.",
            f"{undated_count:,}",
            f"{len(posts):,}",
        )
    predictions = score(posts)
    if indices is not None and invalid_times is not None and invalid_times.count():
        predictions = predictions.with_columns(
            add_invalid_time_warnings(predictions["note"], indices, invalid_times)
        )
    return append_columns(source, predictions)


def append_fields(record: Mapping[str, Any], prediction: Mapping[str, Any]) -> dict[str, Any]:
    """Combine one input record with its prediction, by the same rules as the columns of a table."""
    renames, added_names = _resolve_names(record, prediction)
    own_fields = {renames.get(name, name): value for name, value in record.items()}
    return own_fields | {name: prediction[name] for name in added_names}


def append_columns(source: pl.DataFrame, predictions: pl.DataFrame) -> pl.DataFrame:
    renames, added_names = _resolve_names(source.columns, predictions.columns)
    source = source.rename(renames) if renames else source
    return source.hstack([predictions.get_column(name) for name in added_names])


def _resolve_names(own_names: Collection[str], names: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Return new names for those of `own_names` that a result needs, and which of `names` to append."""
    renames = {}
    for name in names:
        if name in own_names and name not in POST_COLUMNS:
            candidates = chain([f"{name}_input"], (f"{name}_input_{number}" for number in count(2)))
            renames[name] = next(candidate for candidate in candidates if candidate not in own_names)
    return renames, [name for name in names if name in renames or name not in own_names]


def _find_source_columns(source: pl.DataFrame, selector: ColumnSelector, field: str) -> list[str]:
    indices = selector.select_columns(source.columns)
    return [source.columns[indices[name]] for name in selector.find_columns(field, indices)]


def _report_edited_fields(source: pl.DataFrame, reading: Reading, on_warning: WarningCallback) -> None:
    """Warn if a column that an earlier prediction appended disagrees with the user's own column."""
    selector = build_post_selector(reading.columns, list_user_columns(reading))
    for field in ("title", "subreddit", "created_utc"):
        names = _find_source_columns(source, selector, field)
        if field in reading.columns or len(names) < 2 or names[0] != field:
            continue
        options = Reading(date_order=reading.date_order, timezone=reading.timezone)
        tables = (source.select(**{"title": "title", field: name}) for name in names[:2])
        try:
            used, unused = (
                normalize_posts(table, reading=options, on_warning=lambda _: None)[field] for table in tables
            )
        except InputError:  # such as dates of unknown order, in the column that is not scored
            difference = "could not be compared"
        else:
            if not (row_count := (used != unused).sum()):
                continue
            difference = f"differ in {row_count:,} of {len(source):,} rows"
        on_warning(
            f"The columns {field!r} and {names[1]!r} {difference}, and {field!r} was scored. "
            f"To score {names[1]!r}, delete the column {field!r}."
        )


def _report_missing_fields(
    source: pl.DataFrame, posts: pl.DataFrame, selector: ColumnSelector, on_warning: WarningCallback
) -> Collection[str]:
    """Warn if an unused column may hold the community or the date, and return those fields."""
    parent_indices = selector.select_nested_fields(source.columns).values()
    unused_names = [
        name
        for index, name in enumerate(source.columns)
        if name not in selector and index not in parent_indices
    ]
    missing = {
        field: description
        for field, description, default in (
            ("subreddit", "the community", NO_COMMUNITY),
            ("created_utc", "the date", None),
        )
        if unused_names
        and not _find_source_columns(source, selector, field)
        and posts[field].eq_missing(pl.Series([default], dtype=posts[field].dtype)).all()
    }
    if missing:
        listed_names = ", ".join(map(repr, unused_names[:_MAX_LISTED_COLUMNS]))
        on_warning(
            f"No column was recognized as {' or '.join(missing.values())}"
            f"{', so the posts are scored as posted now' if 'created_utc' in missing else ''}. "
            f"These columns were not used: {listed_names}"
            f"{' and others' if len(unused_names) > _MAX_LISTED_COLUMNS else ''}. "
            f"To use one, name it {' or '.join(map(repr, missing))}."
        )
    return missing

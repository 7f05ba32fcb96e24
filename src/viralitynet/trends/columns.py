"""Normalize the column names and types of a table of views or of trends."""

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string, find_unparsed_indices, strip_cells
from viralitynet.io.columns import ColumnSelector
from viralitynet.io.numbers import parse_numbers
from viralitynet.io.timestamps import DateOrder, parse_timestamps
from viralitynet.timeutils import DAY, HOUR

FIELD_ALIASES = {
    "date": ("date", "day", "d", "refresh_date", "datehour", "timestamp", "datetime"),
    "article": ("article", "title", "page", "page_title", "article_title", "term"),
    "views": (
        "views",
        "pageviews",
        "page_views",
        "total_views",
        "view_count",
        "count_views",
        "total",
        "count",
    ),
    "term": ("term", "article", "title"),
    "weight": ("weight",),
}
FLAG_COLUMNS = ("simulated", "retracted")
OPTIONAL_COLUMNS = ("rank", "hours", *FLAG_COLUMNS, "source", "wiki", "project", "access", "agent")
SELECTOR = ColumnSelector(FIELD_ALIASES, ["article"])

_ENGLISH_WIKIPEDIA = ("en", "en.m", "en.wikipedia", "en.wikipedia.org")


def normalize_views(table: pl.DataFrame, date_order: DateOrder | None = None) -> pl.DataFrame:
    """Return 'date', 'article' and 'views', and any of 'rank', 'hours' and 'simulated'.

    An article may have several rows on a day, one for each hour or access method, which are to be summed.
    """
    is_hourly = SELECTOR.find_columns("date", table.columns)[:1] == ["datehour"]
    table = _select_english_user_views(_resolve_aliases(table, ("date", "article", "views")))
    dates = _parse_dates(
        table["date"], date_order, offset=-HOUR if is_hourly else 0
    )  # An hour is named by its end.
    extras = [
        parse_amounts(table[name]).cast(pl.Int64) for name in ("rank", "hours") if name in table.columns
    ]
    if is_hourly:
        extras = [table.select(hours=pl.col("date").n_unique().over(dates).cast(pl.Int64)).to_series()]
    views = parse_amounts(table["views"]).cast(pl.Int64)
    columns = [dates, cast_to_string(table["article"]), views, *extras, *_get_flags(table, "simulated")]
    return table.select(columns).drop_nulls(["article", "views"])


def normalize_trends(table: pl.DataFrame, date_order: DateOrder | None = None) -> pl.DataFrame:
    """Return one row for each source, day and term, sorted by day and then by descending weight."""
    table = _resolve_aliases(table, ("date", "term", "weight"))
    weights = parse_amounts(table["weight"])
    if row_count := weights.null_count():
        raise InputError(
            "missing_weight", t"There is no weight in {row_count:,} of the rows. Use 1 for equal weights."
        )
    source = [pl.col("source").cast(pl.String).fill_null("#1")] if "source" in table.columns else []
    dates = _parse_dates(table["date"], date_order)
    flags = _get_flags(table, *FLAG_COLUMNS)
    trends = table.select(dates, strip_cells(table["term"]), weights, *source, *flags)
    trends = trends.filter(pl.col("term") != "", pl.col("weight") > 0)
    key = pl.exclude("weight", *FLAG_COLUMNS)
    if may_have_duplicates(trends.select(key)):
        trends = (
            trends.group_by(key).agg(pl.max("weight", *(flag.name for flag in flags))).select(trends.columns)
        )
    return trends.sort("date", *source, -pl.col("weight"), "term")


def may_have_duplicates(table: pl.DataFrame) -> bool:
    """Compare row hashes, which is far cheaper than the grouping that it usually avoids."""
    return len(table) > 1 and table.hash_rows().n_unique() < len(table)


def parse_amounts(values: pl.Series) -> pl.Series:
    column = values.name
    amounts = parse_numbers(values, are_integers=column != "weight")
    invalid = pl.concat([find_unparsed_indices(values, amounts), (~amounts.is_between(0, 1e12)).arg_true()])
    if len(invalid):
        value = str(values[invalid[0]])[:60]
        raise InputError(
            "invalid_number", t"The column {column!r} holds {value!r}, not a number from 0 to 1e12."
        )
    return amounts.alias(column)


def _resolve_aliases(table: pl.DataFrame, fields: tuple[str, ...]) -> pl.DataFrame:
    for field in fields:
        if not (names := SELECTOR.find_columns(field, table.columns)):
            raise InputError(
                "missing_column",
                t"There is no column {field!r}. Daily views need date, article and views; a trend table "
                t"needs date, term and weight. To read another column, set `columns` {field}=NAME.",
            )
        table = table.with_columns(pl.col(names[0]).alias(field))
    return table.filter(pl.any_horizontal(pl.col(fields).is_not_null()))


def _select_english_user_views(table: pl.DataFrame) -> pl.DataFrame:
    """Where a table mixes wikis, bots with users, or totals with their parts, keep the preferred rows."""
    preferred = {
        "wiki": _ENGLISH_WIKIPEDIA,
        "project": _ENGLISH_WIKIPEDIA,
        "agent": ("user",),
        "access": ("all-access",),
    }
    for name, values in preferred.items():
        if name in table.columns:
            is_preferred = pl.col(name).cast(pl.String).str.to_lowercase().is_in(values)
            is_available = is_preferred.any()
            if name in ("agent", "access"):
                is_available = is_available.over("date", "article")
            table = table.filter(is_preferred | ~is_available)
    return table


def _parse_dates(values: pl.Series, date_order: DateOrder | None, offset: int = 0) -> pl.Series:
    if values.dtype != pl.Date:
        values = ((parse_timestamps(values, date_order) + offset) // DAY).cast(pl.Date)
    if row_count := values.null_count():
        raise InputError(
            "missing_date", t"There is no date in {row_count:,} of the rows. Fill it in or remove them."
        )
    return values.alias("date")


def _get_flags(table: pl.DataFrame, *names: str) -> list[pl.Series]:
    """Return the boolean columns among `names` that are true in some row."""
    texts = (table[name].cast(pl.String).str.to_lowercase() for name in names if name in table.columns)
    return [flags for text in texts if (flags := text.is_in(["true", "1"]).fill_null(False)).any()]

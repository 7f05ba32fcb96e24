"""Read views and trends from tables, saved API responses, pageview dumps and Google Trends files."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import PADDING
from viralitynet.io.columns import LINE_COLUMN, ColumnSelector
from viralitynet.io.read import TABLE_NAME, find_table_files, iter_table_batches, log_warning
from viralitynet.io.streams import iter_chunks, read_all_bytes
from viralitynet.io.timestamps import DateOrder
from viralitynet.trends import google
from viralitynet.trends.columns import (
    FIELD_ALIASES,
    OPTIONAL_COLUMNS,
    SELECTOR,
    may_have_duplicates,
    normalize_trends,
    normalize_views,
)
from viralitynet.trends.dumps import DUMP_LINE, DUMP_NAME, sum_dumps
from viralitynet.trends.responses import Pageviews, QueryResult, pageviews_to_frame, query_result_to_frame
from viralitynet.trends.spikes import MIN_VIEWS

# Of dumps above this total size, only the articles with enough views for a spike are kept.
_MAX_UNFILTERED_DUMP_BYTES = 1 << 20
_FILE_NAME = re.compile(rf"{TABLE_NAME.pattern}|\.(xml|rss)$|{DUMP_NAME.pattern}", re.I)


@dataclass(frozen=True)
class TrendInputs:
    views: pl.DataFrame | None  # daily views of all files, one row for each article and day
    tables: list[pl.DataFrame]  # one for each file that already holds trends


def read_trend_inputs(
    *paths: Path | str, columns: Mapping[str, str] | None = None, date_order: DateOrder | None = None
) -> TrendInputs:
    """Read files and directories. `columns` maps date, article, views, term or weight to a column name."""
    for field, column in (columns or {}).items():
        if not column or field not in FIELD_ALIASES:
            raise InputError(
                "unknown_field",
                t"`columns` maps date, article, views, term or weight to a name, not {field!r}.",
            )
    named_files = {Path(path).expanduser() for path in paths}
    views: list[pl.DataFrame] = []
    dumps, items, tables, errors = [], [], [], []
    for file in find_table_files(*paths, name_pattern=_FILE_NAME, on_warning=log_warning):
        start = next(iter_chunks(file), b"")[: 1 << 12].removeprefix(codecs.BOM_UTF8).lstrip()
        has_table_suffix = re.search(r"\.(csv|tsv|parquet|json\w*|ndjson|xlsx?)\b", file.name.lower())
        try:
            if DUMP_LINE.match(start) or (DUMP_NAME.search(file.name) and not has_table_suffix):
                dumps.append(file)
            elif start.startswith(b"<"):
                tables.append(google.parse_feed(_read_bytes(file)))
            elif re.match(rb'(\[\s*)?\{\s*"items"\s*:', start):
                items += [item for response in _read_pageviews(file) for item in response.items]
            else:
                table = _normalize_table(_read_table(file, start, columns or {}), date_order)
                (views if "views" in table.columns else tables).append(table)
        except (InputError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            code = getattr(error, "code", "corrupt_file")
            errors.append(InputError(code, t"{error}" if file.name in str(error) else t"{file}: {error}"))
            if code != "missing_column" or file in named_files:
                raise errors[-1] from error
            log_warning(f"Skipped {file}, which is not a table of views or trends.")
    if items:
        # Converted together, because each file may hold one access method. A repeated response counts once.
        distinct_items = {msgspec.json.encode(item): item for item in items}
        views.append(pageviews_to_frame(Pageviews(list(distinct_items.values()))))
    if dumps:
        is_small = sum(file.stat().st_size for file in dumps) <= _MAX_UNFILTERED_DUMP_BYTES
        # A day may be in two kinds of dump, and its more complete count comes first.
        summed = sum_dumps(dumps, 0 if is_small else MIN_VIEWS)
        views.append(summed.unique(["date", "article"], keep="first", maintain_order=True))
    if not views and not tables:
        names = ", ".join(map(str, paths))
        raise errors[0] if errors else InputError("no_trends", t"There are no views or trends in {names}.")
    return TrendInputs(_merge_views(views) if views else None, tables)


def find_trend_files(*paths: Path | str) -> list[Path]:
    return find_table_files(*paths, name_pattern=_FILE_NAME)


def _read_bytes(file: Path) -> bytes:
    return read_all_bytes(iter_chunks(file), file).removeprefix(codecs.BOM_UTF8)


def _read_pageviews(file: Path) -> list[Pageviews]:
    """Read one response of the REST API, an array of them, or one on each line."""
    values = msgspec.json.Decoder(Pageviews | list[Pageviews], strict=False).decode_lines(_read_bytes(file))
    return [response for value in values for response in (value if isinstance(value, list) else [value])]


def _read_table(file: Path, start: bytes, columns: Mapping[str, str]) -> pl.DataFrame:
    if start.startswith(b"{") and re.search(rb'"(jobComplete|jobReference)"\s*:', start):
        result = msgspec.json.decode(_read_bytes(file), type=QueryResult, strict=False)
        if not result.jobComplete or len(result.rows) < result.totalRows:
            raise InputError(
                "partial_query", t"It holds only a part of the query's rows. Export them as CSV."
            )
        table = query_result_to_frame(result)
    else:
        aliases = FIELD_ALIASES | {
            "optional": OPTIONAL_COLUMNS,
            "export": (*google.EXPORT_COLUMNS, google.END_COLUMN),
        }
        selector = ColumnSelector(aliases, ["article", "export", *columns], columns)
        table = pl.concat([pl.DataFrame(), *iter_table_batches(file, selector)], how="diagonal_relaxed")
        table = table.drop(LINE_COLUMN, strict=False)
        table = table.with_columns(pl.col(pl.String).str.strip_chars(PADDING).replace("", None))
    for column in columns.values():
        if column not in table.columns:
            raise InputError("missing_column", t"There is no column {column!r}, which `columns` names.")
    return table.with_columns(pl.col(column).alias(field) for field, column in columns.items())


def _normalize_table(table: pl.DataFrame, date_order: DateOrder | None) -> pl.DataFrame:
    names = set(table.columns)
    if names >= set(google.EXPORT_COLUMNS):
        return google.parse_export(table)
    for field in ("date", "article", "views"):
        for column in SELECTOR.find_columns(field, names)[:1]:
            if len(table) and table[column].is_null().all():
                raise InputError("empty_column", t"The column {column!r} is empty.")
    if "weight" in names or ("term" in names and not SELECTOR.find_columns("views", names)):
        is_ranking = "weight" not in names and names >= set(google.TOP_TERMS_COLUMNS)
        return google.parse_top_terms(table) if is_ranking else normalize_trends(table, date_order)
    return normalize_views(table.unique() if may_have_duplicates(table) else table, date_order)


def _merge_views(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Sum the rows within each table, and take the maximum where tables overlap."""
    key = ("date", "article")
    if len(tables) == 1 and not may_have_duplicates(tables[0].select(key)):
        return tables[0]
    article = pl.col("article").str.replace_all(" ", "_", literal=True)
    aggregates = pl.col("views").sum(), pl.exclude(*key, "views").max()
    sums = [table.group_by("date", article).agg(aggregates) for table in tables]
    if len(sums) == 1:
        return sums[0]
    sums = [table if "hours" in table.columns else table.with_columns(hours=24) for table in sums]
    return pl.concat(sums, how="diagonal_relaxed").group_by(key).max()

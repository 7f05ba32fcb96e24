"""Convert JSON responses of Wikimedia and BigQuery to tables."""

from typing import Any

import msgspec
import polars as pl

from viralitynet.errors import InputError
from viralitynet.trends.columns import normalize_views


class _RankedArticle(msgspec.Struct):
    article: str
    views: int
    rank: int


class _PageviewItem(msgspec.Struct):
    """One day's top list, or one day of one article."""

    project: str = "en.wikipedia"
    access: str = "all-access"
    year: str | int = ""
    month: str | int = ""
    day: str | int = ""
    articles: list[_RankedArticle] = []
    article: str | None = None
    agent: str = "user"
    granularity: str = "daily"
    timestamp: str = ""
    views: int | None = None

    def __post_init__(self) -> None:
        if self.day == "all-days" or self.granularity != "daily":
            raise InputError("monthly_views", t"These are views per month. Request daily views")


class Pageviews(msgspec.Struct):
    items: list[_PageviewItem]


class _Cell(msgspec.Struct):
    v: str | None


class _Row(msgspec.Struct):
    f: list[_Cell]


class _Field(msgspec.Struct):
    name: str


class _Schema(msgspec.Struct):
    fields: list[_Field] = []


class QueryResult(msgspec.Struct):
    jobComplete: bool
    jobReference: dict[str, str] = {}
    schema: _Schema | None = None
    rows: list[_Row] = []
    totalRows: int = 0  # sent as a string
    totalBytesProcessed: int = 0
    pageToken: str | None = None
    errors: list[dict[str, Any]] = []


def pageviews_to_frame(response: Pageviews) -> pl.DataFrame:
    """Return `date`, `article`, `views` and `rank`, which is null outside top lists."""
    rows: list[tuple[object, ...]] = []
    for item in response.items:
        scope = (item.project, item.access, item.agent)
        day = f"{item.year}-{item.month:0>2}-{item.day:0>2}"
        rows += [(day, entry.article, str(entry.views), str(entry.rank), *scope) for entry in item.articles]
        if item.article is not None and item.views is not None:
            rows.append((item.timestamp, item.article, str(item.views), None, *scope))
    names = ("date", "article", "views", "rank", "project", "access", "agent")
    return normalize_views(pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row"))


def query_result_to_frame(result: QueryResult) -> pl.DataFrame:
    """Convert one page of a query result to string columns."""
    names = [field.name for field in result.schema.fields] if result.schema else []
    if any(len(row.f) != len(set(names)) for row in result.rows):
        raise InputError("invalid_response", t"The rows of BigQuery's response do not match its schema.")
    rows = [[cell.v for cell in row.f] for row in result.rows]
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")

"""Build a trend table from files, with a summary of the input and the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from viralitynet.io.read import find_table_files
from viralitynet.io.timestamps import DateOrder
from viralitynet.io.write import check_not_input, check_table_path
from viralitynet.posts.options import Reading
from viralitynet.posts.read import read_posts
from viralitynet.trends.mentions import SURGE_RULE
from viralitynet.trends.read import find_trend_files
from viralitynet.trends.spikes import SPIKE_RULE, find_comparable_days
from viralitynet.trends.table import Trends, read_trends_and_views
from viralitynet.trends.titles import decode_titles, is_article
from viralitynet.trends.windows import find_evergreen_terms


@dataclass(frozen=True)
class ViewsSummary:
    rows: int
    articles: int
    days: int
    first: date
    last: date
    top: dict[str, Any] | None  # the article with the most views in one day


@dataclass(frozen=True)
class TrendSummary:
    rows: int
    terms: int
    days: int
    first: date | None
    last: date | None
    simulated: bool
    strongest: list[dict[str, Any]]
    evergreen: list[str]
    views: ViewsSummary | None
    notes: list[str]


def build_trends(
    *paths: Path | str,
    output_path: Path | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    top_list: bool = False,
) -> tuple[Trends, TrendSummary]:
    """Read trends as `Trends.read` does, but allow an empty result.

    Args:
        output_path: A file to write the table to. The other arguments are those of `Trends.read`.

    Returns:
        The trends and their summary.
    """
    if output_path:
        check_table_path(output_path)
        check_not_input(output_path, find_trend_files(*paths))
    trends, views = read_trends_and_views(paths, columns, date_order, top_list)
    if output_path:
        trends.write(output_path)

    views_summary, notes = None, []
    if views is not None and len(views):
        views_summary = _summarize_views(views)
        if (count := views_summary.days - len(find_comparable_days(views))) > 1:
            notes.append(f"{count:,} days have no spikes because the previous day is missing or incomplete.")
    if count := len(trends) - len(trends.confirmed_table):
        notes.append(
            f"{count:,} of the spikes vanished the next day, and are retracted as automated traffic."
        )
    if not trends:
        notes.append(f"There are no spikes. {SPIKE_RULE}")
    return trends, _summarize_trends(trends, views_summary, notes)


def build_post_trends(
    *paths: Path | str, output_path: Path | None = None, reading: Reading | None = None
) -> tuple[Trends, TrendSummary]:
    """Read files of posts, and find their trends as `Trends.from_posts` does.

    Args:
        output_path: A file to write the table to. The other arguments are those of `read_posts`.

    Returns:
        The trends and their summary.
    """
    if output_path:
        check_table_path(output_path)
        check_not_input(output_path, find_table_files(*paths))
    trends = Trends.from_posts(read_posts(*paths, reading=reading))
    if output_path:
        trends.write(output_path)
    return trends, _summarize_trends(trends, None, [] if trends else [f"There are no surges. {SURGE_RULE}"])


def _summarize_trends(trends: Trends, views_summary: ViewsSummary | None, notes: list[str]) -> TrendSummary:
    table = trends.table
    first, last = table.select(first=pl.min("date"), last=pl.max("date")).row(0)
    strongest = trends.confirmed_table.sort("weight", descending=True, maintain_order=True).head(5)
    return TrendSummary(
        rows=len(trends),
        terms=table["term"].n_unique(),
        days=len(trends.days),
        first=first,
        last=last,
        simulated=trends.simulated,
        strongest=strongest["date", "term", "weight"].to_dicts(),
        evergreen=find_evergreen_terms(trends),
        views=views_summary,
        notes=notes,
    )


def _summarize_views(views: pl.DataFrame) -> ViewsSummary:
    dates, titles = views["date"].unique().sort(), views["article"].unique()
    non_articles = titles.filter(~is_article(decode_titles(titles)))
    articles = views["date", "article", "views"].remove(pl.col("article").is_in(non_articles.implode()))
    top = next(articles.top_k(1, by=["views", "date"], reverse=[False, True]).iter_rows(named=True), None)
    return ViewsSummary(len(views), len(titles), len(dates), dates[0], dates[-1], top)

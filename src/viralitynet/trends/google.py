"""Convert Google Trends' RSS feed, CSV export and BigQuery rows to trend tables."""

from xml.etree import ElementTree

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.timestamps import parse_timestamps
from viralitynet.trends.columns import normalize_trends, parse_amounts

EXPORT_COLUMNS = ("trends", "search_volume", "started")
END_COLUMN = "ended"  # blank while a search is trending
MIN_VOLUME = 100  # the lowest that Google reports
TOP_TERMS_COLUMNS = ("refresh_date", "term", "rank")


def parse_feed(rss: bytes) -> pl.DataFrame:
    """Return each search on its UTC day, weighted by its volume."""
    if b"<!ENTITY" in rss:
        raise InputError("invalid_feed", t"This XML defines entities, which Google's feed never does.")
    try:
        root = ElementTree.fromstring(rss.strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError("invalid_feed", t"This is not a whole Google Trends feed ({error}).") from error
    if root.tag != "rss":
        raise InputError("invalid_feed", t"This is not a Google Trends feed.")
    tags = ("title", "{*}approx_traffic", "pubDate")
    rows = [[item.findtext(tag, "") for tag in tags] for item in root.findall("channel/item")]
    table = pl.DataFrame(rows, dict.fromkeys(EXPORT_COLUMNS, pl.String), orient="row")
    return parse_export(table.with_columns(ended="started"))  # The feed lists only searches that just began.


def parse_export(table: pl.DataFrame) -> pl.DataFrame:
    """Return each search on the UTC day on which it began to trend, and its volume on the day it was known.

    A volume grows until the trend ends or is exported, so on the first day it would leak later days.
    """
    table = table.drop_nulls("trends")
    terms, volumes, start_times = table.select(EXPORT_COLUMNS)
    volumes = volumes.cast(pl.String).str.replace_all(r"[,. ](\d{3})", "$1")  # always thousands
    try:
        searches = pl.DataFrame({"term": terms, "weight": parse_amounts(volumes)}).with_columns(
            date=parse_timestamps(start_times),
            ended=parse_timestamps(table[END_COLUMN])
            if END_COLUMN in table.columns
            else pl.lit(None, pl.Int64),
            source=pl.lit("google-trends"),
        )
    except InputError as error:
        raise InputError(error.code, t"{error} Export Google Trends in English.") from error
    export_time = pl.max_horizontal("date", "ended").max()  # the latest time that the file shows
    starts = searches.with_columns(pl.col("weight").clip(upper_bound=MIN_VOLUME))
    ends = searches.with_columns(date=pl.col("ended").fill_null(export_time))
    return normalize_trends(pl.concat([starts, ends]))  # On one day, the higher weight remains.


def parse_top_terms(table: pl.DataFrame) -> pl.DataFrame:
    """Convert BigQuery's top_terms, which have a rank but no volume, and so are a separate source."""
    if table.is_empty():
        raise InputError(
            "no_top_terms", t"There are no top terms for these days; Google keeps only the last 30."
        )
    weights = 1 / parse_amounts(table["rank"]).clip(1)
    return normalize_trends(
        table.select("refresh_date", "term", weight=weights, source=pl.lit("google-top-terms"))
    )

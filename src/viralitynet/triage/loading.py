"""Load a model's input from files and feeds, whether or not the scores are final."""

from collections.abc import Sequence

import polars as pl

from viralitynet.platforms.registry import find_feed
from viralitynet.posts.options import Reading
from viralitynet.predictor.reading import ModelReader
from viralitynet.sources.day_ranges import parse_day_range
from viralitynet.sources.feeds import fetch_feeds
from viralitynet.sources.load import check_feed_options, filter_period, is_feed
from viralitynet.timeutils import DAY, format_day, parse_day


def load_recent_posts(
    names: Sequence[str],
    reader: ModelReader,
    feed_start: float,
    since: str | None = None,
    until: str | None = None,
) -> pl.DataFrame:
    """Without `since`, files are read whole, and feeds from the day of the timestamp `feed_start`."""
    tables = []
    if paths := [name for name in names if not is_feed(name)]:
        start, stop = (parse_day(day) * DAY if day else None for day in (since, until))
        tables.append(filter_period(reader.read_posts(*paths), Reading(since=start, until=stop)))
    elif reader.options and not reader.options.date_order:  # The date order applies to trend files too.
        check_feed_options(reader.options)
    if feeds := [feed for name in names if name not in paths and (feed := find_feed(name))]:
        days = parse_day_range(since or format_day(int(feed_start // DAY)), until)
        tables.append(ModelReader(reader.reading).normalize_posts(fetch_feeds(feeds, days)))
    return pl.concat(tables, how="diagonal_relaxed")

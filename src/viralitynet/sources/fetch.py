"""The Python API of `viralitynet fetch`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.platforms.base import Feed, FeedPlatform
from viralitynet.platforms.communities import normalize_community
from viralitynet.platforms.registry import get_feed_platforms
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.options import Reading
from viralitynet.sources import services
from viralitynet.sources.day_ranges import parse_day_range
from viralitynet.sources.feeds import fetch_feeds
from viralitynet.sources.google_trends import fetch_rss
from viralitynet.sources.load import Sources, check_feed_options, filter_period, load_posts, select_feeds
from viralitynet.sources.store import Download
from viralitynet.sources.wikipedia import fetch_dumps, fetch_top_lists
from viralitynet.trends.read import read_trend_inputs
from viralitynet.trends.spikes import MIN_VIEWS
from viralitynet.trends.table import Trends

if TYPE_CHECKING:
    from viralitynet.sources.bigquery import BigQuery

PAPER_COMMUNITIES = (
    *("worldnews", "politics", "technology", "stocks", "wallstreetbets"),
    *("science", "futurology", "movies", "television", "gaming"),
)
PAPER_POSTS_PER_WEEK = 1000
_SERVICES = {"top": services.WIKIPEDIA, "rss": services.GOOGLE_TRENDS, "bigquery": services.BIGQUERY}


@dataclass(frozen=True)
class Downloader:
    """Downloads posts and trends through the download cache.

    Args:
        since, until: ISO dates in UTC. `until` is exclusive, and defaults to now.
        base_url, contact: Another URL for the service, and an email address or URL for the User-Agent.
        project, max_gb: The Google Cloud project that BigQuery bills, and the cap on billed gigabytes.
        dry_run: Only estimate what BigQuery would process, as `details["bytes"]` of the result.
    """

    since: str | None = None
    until: str | None = None
    base_url: str | None = None
    contact: str | None = None
    project: str | None = None
    max_gb: float = 100
    dry_run: bool = False

    def fetch_posts(
        self,
        platform: str,
        communities: Sequence[str] = (),
        preset: str | None = None,
        per_week: int | None = None,
        dumps: Sequence[Path | str] = (),
        reading: Reading | None = None,
    ) -> Download:
        """Download the posts of one platform.

        Args:
            platform: "reddit", "hackernews" or "bluesky".
            communities: Such as "r/science", "science" or "bsky/al.example". Hacker News needs none.
            preset: "paper" defaults to the paper's ten subreddits, 2021 to 2023, and 1,000 posts a week.
            per_week: The maximum number of posts per community and week.
            dumps, reading: Files or directories to read instead of the service, and how to read them.

        Returns:
            The posts as `table`, and `details["unsettled"]`, the number that are under 36 hours old.
        """
        self._check_route(platform, list(get_feed_platforms()))
        if per_week is not None and not 1 <= per_week <= 10**9:
            raise InputError("invalid_per_week", t"`per_week` must be from 1 to a billion, not {per_week}.")
        since, until = self.since, self.until
        if preset:
            if (preset, platform) != ("paper", "reddit"):
                raise InputError("invalid_preset", t"The only `preset` is paper, for reddit.")
            communities, per_week = communities or PAPER_COMMUNITIES, per_week or PAPER_POSTS_PER_WEEK
            since, until = (since, until) if since else ("2021-01-01", until or "2024-01-01")
        feeds = _parse_feeds(get_feed_platforms()[platform], communities)
        reading = reading or Reading()
        feeds = select_feeds(feeds, reading)
        if dumps:
            reading = replace(reading, subreddits=tuple(feed.community for feed in feeds))
            paths = tuple(str(Path(path).expanduser().absolute()) for path in dumps)
            posts = load_posts(Sources(paths, (), since, until, reading))
            posts = posts.with_columns(pl.col("platform").fill_null(platform))
        else:
            check_feed_options(reading)
            posts = fetch_feeds(feeds, parse_day_range(since, until), self.base_url, self.contact)
            posts = filter_period(posts, reading)
        if posts.is_empty():
            raise InputError("no_posts", t"There are no posts on these days. Check `since` and `until`.")
        posts = sample_per_week(posts, per_week) if per_week else posts
        if recent_count := (posts["created_utc"] > timeutils.get_current_time() - LABEL_DELAY_SECONDS).sum():
            log.warning("%d posts are under 36 hours old, so their scores are not final.", recent_count)
        return Download(posts, {"unsettled": recent_count})

    def fetch_pageviews(self, via: str = "top", min_views: int = MIN_VIEWS) -> Download:
        """Download the daily views of English Wikipedia.

        Args:
            via: "top" (about 1,000 articles a day); "hourly", "daily" or "monthly" (dumps); or "bigquery".
            min_views: The minimum daily views of an article from dumps or BigQuery, at most 3,000.

        Returns:
            A `table` of date, article and views, and `details["missing_days"]`, the unpublished dates.
        """
        self._check_route(via, ["top", "hourly", "daily", "monthly", "bigquery"])
        if not 0 <= min_views <= MIN_VIEWS:
            raise InputError("invalid_min_views", t"`min_views` must be from 0 to {MIN_VIEWS}.")
        days = parse_day_range(self.since, self.until)
        with Client(_SERVICES.get(via, services.WIKIPEDIA_DUMPS), self.base_url, self.contact) as client:
            if via == "bigquery":
                return self._connect_bigquery(client).fetch_pageviews(days, min_views)
            if via == "top":
                return fetch_top_lists(client, days)
            return fetch_dumps(client, days, via, min_views)

    def fetch_google_trends(
        self, table_path: Path | None = None, via: str = "rss", geo: str = "US", exports: Sequence[Path] = ()
    ) -> Download:
        """Download trending searches.

        Args:
            table_path: A trend table to merge with if it exists, because Google keeps no history.
            via: "rss" (the current searches) or "bigquery" (the US top 25 of each of the last 30 days).
            geo: The country or region of the RSS feed.
            exports: CSV exports or saved feeds to read instead of the service.

        Returns:
            The merged trends as `table`, and `details["fetched"]`, the number of downloaded rows.
        """
        self._check_route(via, ["rss", "bigquery"])
        existing = read_trend_inputs(table_path) if table_path and Path(table_path).exists() else None
        if existing and existing.views is not None:
            raise InputError("not_trends", t"{table_path} holds views, not trends. Name another file.")
        days = parse_day_range(self.since or "1970-01-01", self.until)
        with Client(_SERVICES[via], self.base_url, self.contact) as client:
            if via == "bigquery" and exports:
                raise InputError("invalid_route", t"Use either exported files or `via` bigquery.")
            if via == "bigquery":
                download = self._connect_bigquery(client).fetch_top_terms(days)
                if self.dry_run:
                    return download
                terms = download.table
            else:
                terms = Trends.read(*exports).table if exports else fetch_rss(client, geo)
        terms = terms.filter(pl.col("date").cast(pl.Int64).is_between(days.start, days.stop, closed="left"))
        if terms.is_empty():
            raise InputError("no_trends", t"No search trended on these days. Omit `since` and `until`.")
        merged = Trends.combine(None, *(existing.tables if existing else []), terms)
        return Download(merged.table, {"fetched": len(terms)})

    def _check_route(self, route: str, routes: list[str]) -> None:
        if route not in routes:
            raise InputError("invalid_route", t"Cannot fetch from {route!r}. Use one of {routes}.")
        if self.dry_run and route != "bigquery":
            raise InputError("invalid_dry_run", t"`dry_run` requires `via` bigquery; {route} is free.")

    def _connect_bigquery(self, client: Client) -> BigQuery:
        try:
            from viralitynet.sources.bigquery import BigQuery
        except ImportError as error:
            raise InputError("missing_extra", t"BigQuery needs `pip install '.[bigquery]'`.") from error
        return BigQuery(client, self.project, self.max_gb, self.dry_run)


def sample_per_week(posts: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Sample evenly in posting order, per community and ISO week. A partial week gets a prorated quota."""
    day = pl.col("created_utc") // timeutils.DAY
    monday = day - (day + 3) % 7  # The epoch began on a Thursday.
    day_count = (monday + 7).clip(upper_bound=day.max() + 1) - monday.clip(lower_bound=day.min())
    quota = (max_count * day_count + 6) // 7
    index = pl.int_range(pl.len()).over("subreddit", monday)
    total = pl.len().over("subreddit", monday).cast(pl.Int64)
    is_sampled = ((index + 1) * quota + total // 2) // total > (index * quota + total // 2) // total
    return posts.sort("created_utc", "id").filter(is_sampled)


def _parse_feeds(platform: FeedPlatform, names: Sequence[str]) -> list[Feed]:
    example = platform.format_feed("NAME")
    if not names and platform.feed_prefix:
        alternative = t", or use `preset` paper." if platform.name == "reddit" else t"."
        raise InputError("no_communities", t"Name the communities, as in {example}" + alternative)
    feeds = []
    for name in [names] if isinstance(names, str) else names or [platform.name]:
        bare_name = name.strip().removeprefix(platform.feed_prefix)
        community = platform.parse_feed(name) or platform.parse_feed(platform.feed_prefix + bare_name)
        if not community and (platform.default_community or not re.fullmatch(r"\w[\w.-]*", bare_name)):
            raise InputError("invalid_community", t"{name!r} is not a community. Write it like {example}.")
        feeds.append(Feed(platform, community or normalize_community(bare_name)))
    return feeds

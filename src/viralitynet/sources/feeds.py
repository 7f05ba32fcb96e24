"""Download the posts of feeds, and cache each day once it is complete and its scores are final."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, starmap
from typing import Any
from urllib.parse import quote

import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.io.http import Client
from viralitynet.io.service import ServiceError
from viralitynet.platforms.base import Feed, Page
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, is_score_final
from viralitynet.posts.options import Reading
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.schema import SCHEMA
from viralitynet.sources.store import DayRows, DayStore
from viralitynet.timeutils import DAY, format_day

# An archive can lag. Until a day is this old, its scores may still be updated.
_MAX_ARCHIVE_LAG_SECONDS = 30 * DAY


def fetch_feeds(
    feeds: Iterable[Feed], days: range, base_url: str | None = None, contact: str | None = None
) -> pl.DataFrame:
    """Return the posts of `days`, sorted by time. The feeds of a platform share one rate limit."""
    feeds, tables = list(dict.fromkeys(feeds)), []
    for platform in dict.fromkeys(feed.platform for feed in feeds):
        with Client(platform.service, base_url, contact) as client:
            tables += [_load_feed(client, feed, days) for feed in feeds if feed.platform is platform]
    return pl.concat(tables).sort("created_utc", "id")


def normalize_page(page: Page, feed: Feed) -> pl.DataFrame:
    records = [{"subreddit": feed.community, **post, "platform": feed.platform.name} for post in page]
    return _fill_retrieval_times(normalize_posts(records))


def _load_feed(client: Client, feed: Feed, days: range) -> pl.DataFrame:
    subdirectory = quote(feed.community, safe="") if feed.platform.feed_prefix else ""
    store = DayStore(feed.platform.name, client.url, subdirectory)
    posts, _ = store.load_days(days, lambda gap: _GapDownload(client, feed, gap).fetch_days(), str(feed))
    if posts.is_empty():
        log.warning("%s has no posts on these days. Is the name right?", feed)
        return SCHEMA.to_frame()
    # A day that was cached without a platform has the service's escaped text. No text is decoded twice.
    is_decoded = pl.col("platform").is_not_null() if "platform" in posts.columns else pl.lit(False)
    tables = [posts.filter(is_decoded)]
    if len(escaped := posts.filter(~is_decoded)):
        escaped = escaped.select(
            column for column in escaped if column.count()
        )  # without other days' columns
        tables.append(normalize_posts(escaped.with_columns(platform=pl.lit(feed.platform.name)), Reading()))
    return _fill_retrieval_times(pl.concat([SCHEMA.to_frame(), *tables], how="diagonal_relaxed"))


def _fill_retrieval_times(posts: pl.DataFrame) -> pl.DataFrame:
    """A fetched score without a retrieval time is current, and must not become final as its file ages."""
    return posts.with_columns(pl.col("retrieved_on").fill_null(timeutils.get_current_time()))


@dataclass
class _GapDownload:
    """The download of consecutive days.

    A service that is down or has stopped may return no posts, so a day needs a later post to be complete.
    """

    client: Client
    feed: Feed
    days: range
    _latest_time: int = 0  # of any post that the service is known to have
    _has_probed: bool = False

    def fetch_days(self) -> Iterator[DayRows]:
        """Yield each day as soon as the pages have passed it, so that an interrupted download keeps it."""
        newest_first = self.feed.platform.newest_first
        pending_days = deque(reversed(self.days) if newest_first else self.days)
        posts = self._fetch_posts(self.days.start * DAY, self.days.stop * DAY)
        passed_pages: dict[int, Page] = {}  # withheld from the cache until the next post confirms the order
        page: Page = []
        for day, day_posts in groupby(posts, lambda post: post["created_utc"] // DAY):
            if day not in pending_days:
                raise ServiceError(
                    f"{self.feed} returned a post of {format_day(day)} out of order or out of range."
                )
            self._latest_time = max(self._latest_time, day * DAY)
            yield from starmap(self._build_day, passed_pages.items())
            passed_pages = {empty_day: [] for empty_day in iter(pending_days.popleft, day)}
            passed_pages[day] = page = list(day_posts)
            self._latest_time = max(self._latest_time, *(post["created_utc"] for post in page))
        passed_pages |= {day: [] for day in pending_days}

        # No post confirms the end of the pages, so the service must still be up and must repeat it.
        self._latest_time, self._has_probed = 0, False
        last_days = list(starmap(self._build_day, passed_pages.items()))
        if final_days := [rows.day for rows in last_days if rows.is_final]:
            self._confirm_end(page, range(min(final_days), max(final_days) + 1))
        yield from last_days
        self._warn_if_stopped()

    def _fetch_posts(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(
            self.feed.platform.fetch_pages(self.client, self.feed.community, start, stop)
        )

    def _build_day(self, day: int, page: Page) -> DayRows:
        posts, end = normalize_page(page, self.feed), (day + 1) * DAY
        age = timeutils.get_current_time() - end
        if age < LABEL_DELAY_SECONDS or not self.feed.platform.has_history(self.feed.community):
            return DayRows(day, posts, is_final=False)
        if page and posts.select(is_score_final().all()).item():
            return DayRows(day, posts, self._has_post_since(end))
        # The missing scores or posts will never come if the service ran on for long enough to add them.
        is_final = age > _MAX_ARCHIVE_LAG_SECONDS and self._has_post_since(end + LABEL_DELAY_SECONDS)
        return DayRows(day, posts, is_final)

    def _has_post_since(self, timestamp: int) -> bool:
        if self._latest_time < timestamp and not self._has_probed:
            time = self.feed.platform.fetch_latest_time(
                self.client, self.feed.community, self.days.start * DAY
            )
            self._latest_time, self._has_probed = max(self._latest_time, time), True
        return self._latest_time >= timestamp

    def _confirm_end(self, last_page: Page, days: range) -> None:
        start, stop = days.start * DAY, days.stop * DAY
        if last_page and self.feed.platform.newest_first:
            stop = min(stop, last_page[-1]["created_utc"] + 1)
        elif last_page:
            start = max(start, last_page[-1]["created_utc"])
        known_ids = {post["id"] for post in last_page}
        if start < stop and any(post["id"] not in known_ids for post in self._fetch_posts(start, stop)):
            raise self.client.build_error(ServiceError(f"its list of {self.feed} ended early"))

    def _warn_if_stopped(self) -> None:
        stop = min(self.days.stop, (timeutils.get_current_time() - LABEL_DELAY_SECONDS) // DAY)
        has_old_days = stop > self.days.start and self.feed.platform.has_history(self.feed.community)
        if has_old_days and not self._has_post_since(stop * DAY):
            log.warning(
                "%s has no later post, so the days of %s from %s on may be incomplete. They are not cached.",
                self.client.service.name,
                self.feed,
                format_day(max(self.days.start, self._latest_time // DAY)),
            )

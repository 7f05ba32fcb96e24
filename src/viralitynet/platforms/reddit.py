"""Reddit, through the Arctic Shift archive."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.io.service import Response, RetryableError, Service, ServiceError
from viralitynet.platforms.base import FeedPlatform, Page

if TYPE_CHECKING:
    from viralitynet.io.http import Client

_MAX_PAGE_SIZE = 100  # the highest `limit`, and the lowest page size of `limit=auto`


class _ArchiveResponse(msgspec.Struct):
    data: Page | None = None
    error: str | None = None


class Reddit(FeedPlatform):
    """Reddit posts, from the Arctic Shift archive or its monthly dumps."""

    name, feed_prefix = "reddit", "r/"
    service = Service("Arctic Shift", "https://arctic-shift.photon-reddit.com", "VIRALITYNET_REDDIT_URL", 0.5)
    text_format: ClassVar = dict.fromkeys(("title", "selftext", "url"), "entities")
    initial_score = 1  # the author's own vote
    has_placeholder_scores = True  # An archive reports 0 or 1 until it retrieves a post again.
    column_aliases: ClassVar = {
        "id": ("submission_id",),
        "title": ("submission_title",),
        "subreddit": ("subreddit_name", "subreddit_name_prefixed"),
        "score": ("ups",),
        "num_comments": ("comms_num",),
        "removed": ("removed_by_category", "removed_by"),
    }

    def matches_columns(self, columns: Collection[str]) -> bool:
        # 'subreddit' is no evidence, because the schema has that column for every platform.
        return any(name in columns for name in ("subreddit_name_prefixed", "removed_by_category", "ups"))

    def fetch_pages(self, client: Client, community: str, start: int, stop: int) -> Iterator[Page]:
        search = _AdaptiveSearch(client, community)
        yielded_times: dict[str, int] = {}  # by id, for the posts that a later page may repeat
        cursor = start - 1
        while cursor < stop - 1 and (page := search.fetch_page(cursor, stop, "asc")):
            last_time = page[-1]["created_utc"]
            if len(page) >= search.last_page_size and page[0]["created_utc"] == last_time:
                page += search.fetch_second(last_time)
                cursor = max(last_time, cursor + 1)
            elif any(post["id"] not in yielded_times for post in page):
                cursor = max(last_time - 1, cursor)  # The last second may continue on the next page.
            else:
                cursor = max(last_time, cursor + 1)
            new_posts = {post["id"]: post for post in page if post["id"] not in yielded_times}
            yielded_times = {post_id: time for post_id, time in yielded_times.items() if time >= cursor}
            yielded_times |= {post["id"]: post["created_utc"] for post in page}
            yield [post for post in new_posts.values() if start <= post["created_utc"] < stop]

    def fetch_latest_time(self, client: Client, community: str, since: int) -> int:
        now = timeutils.get_current_time()

        def fetch_time(name: str | None) -> int:
            page = _AdaptiveSearch(client, name, page_size=1).fetch_page(since - 1, now + 1, "desc")
            return max((post["created_utc"] for post in page), default=0)

        latest_time = fetch_time(community)
        if latest_time < now - timeutils.HOUR:  # Either the community is quiet or the archive has stopped.
            # The search of all communities is the first to time out, and the community's time is a bound.
            with suppress(ServiceError):
                return max(latest_time, fetch_time(None))
        return latest_time

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        match = re.fullmatch(r"(?:t3_)?([a-z0-9]{5,8})", post["id"])
        return match and f"https://www.reddit.com/comments/{match[1]}"


@dataclass
class _AdaptiveSearch:
    """Searches for posts. The page size halves after a timeout and doubles after a success."""

    client: Client
    community: str | None  # None for all communities
    page_size: int = _MAX_PAGE_SIZE
    last_page_size: int = _MAX_PAGE_SIZE

    def fetch_page(self, after: int, before: int, sort: str) -> Page:
        limit = "auto" if self.page_size == _MAX_PAGE_SIZE else self.page_size
        params = {"after": after, "before": before, "sort": sort, "limit": limit}
        params |= {"subreddit": self.community} if self.community else {}

        def parse_page(response: Response) -> Page:
            result = response.decode_json(_ArchiveResponse) or _ArchiveResponse()
            error = (result.error or "").lower()
            if "maintenance" in error:
                raise ServiceError(str(response))
            if "timeout" in error or "timed out" in error or "slow down" in error:
                params["limit"] = self.page_size = max(1, self.page_size // 2)
                raise RetryableError(str(response))
            response.check_status()
            if result.data is None or error:
                raise RetryableError(str(response))
            try:
                for post in result.data:
                    post.update(id=str(post["id"]), created_utc=int(float(post["created_utc"])))
            except KeyError, TypeError, ValueError, OverflowError:
                raise RetryableError("a post without an id or a timestamp") from None
            if any(not after <= post["created_utc"] <= before for post in result.data):
                raise RetryableError("posts outside the requested time range")
            return sorted(result.data, key=lambda post: post["created_utc"])

        page = self.client.request("/api/posts/search", parse_page, params=params)
        self.last_page_size, self.page_size = self.page_size, min(_MAX_PAGE_SIZE, 2 * self.page_size)
        return page

    def fetch_second(self, timestamp: int) -> Page:
        """A cursor cannot point inside a second, so one that fills a page is read in both sort orders."""
        pages = []
        for sort in ("asc", "desc"):
            self.page_size = _MAX_PAGE_SIZE
            page = self.fetch_page(timestamp - 1, timestamp + 1, sort)
            pages.append({post["id"]: post for post in page if post["created_utc"] == timestamp})
        ascending, descending = pages
        if ascending.keys().isdisjoint(descending):
            log.warning("r/%s has over two pages at %d; some may be missing.", self.community, timestamp)
        return list((ascending | descending).values())

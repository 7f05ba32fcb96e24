"""Page through a Bluesky account or custom feed with the public API."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.io.atomic import atomic_file
from viralitynet.io.cache import get_cache_directory
from viralitynet.io.service import Response, RetryableError
from viralitynet.platforms.pollers import Page
from viralitynet.timeutils import DAY

if TYPE_CHECKING:
    from viralitynet.io.http import Client

_PAGE_SIZE = 100
MAX_CUSTOM_FEED_PAGES = 50  # A custom feed may be endless.
_MAX_CLOCK_SKEW_SECONDS = 600  # between the poster's `createdAt` and the service's `indexedAt`


class _ModerationLabel(msgspec.Struct):
    val: str
    neg: bool = False


class _Author(msgspec.Struct):
    did: str
    handle: str | None = None
    labels: list[_ModerationLabel] = []


class _Post(msgspec.Struct, rename="camel"):
    uri: str
    author: _Author
    indexed_at: datetime
    record: dict[str, Any]  # written by the poster, so it may hold anything
    like_count: int | None = None
    reply_count: int | None = None
    labels: list[_ModerationLabel] = []

    def get_trusted_time(self) -> int | None:
        """Return `createdAt` if it is close to `indexedAt`."""
        with suppress(ValueError, OverflowError):
            created = datetime.fromisoformat(str(self.record.get("createdAt")))
            if created.tzinfo and abs((created - self.indexed_at).total_seconds()) <= _MAX_CLOCK_SKEW_SECONDS:
                return int(created.timestamp())
        return None

    def get_time(self) -> int:
        return self.get_trusted_time() or int(self.indexed_at.timestamp())

    def build_post(self) -> dict[str, Any]:
        return {
            "id": self.uri,
            "created_utc": self.get_time(),
            "title": _get_string(self.record, "text") or "",
            "url": _get_string(self.record, "embed", "external", "uri")
            or _get_string(self.record, "embed", "media", "external", "uri"),
            "author": self.author.handle or self.author.did,
            "score": self.like_count,
            "num_comments": self.reply_count,
        }


class _Reason(msgspec.Struct, rename="camel"):
    type: str = msgspec.field(default="", name="$type")
    indexed_at: datetime | None = None


class _FeedItem(msgspec.Struct):
    post: _Post
    reason: _Reason | None = None  # a repost or a pin

    def get_sort_time(self) -> int | None:
        """Return the time at which the item has its position in an account's feed, if that is known."""
        if self.reason:
            return int(self.reason.indexed_at.timestamp()) if self.reason.indexed_at else None
        return self.post.get_trusted_time()

    def get_exclusion(self) -> str | None:
        if self.reason and not self.reason.type.endswith("#reasonPin"):
            return "reposts"
        if self.post.record.get("reply"):
            return "replies"
        labels = (*self.post.labels, *self.post.author.labels)
        is_restricted = any(label.val == "!no-unauthenticated" and not label.neg for label in labels)
        return "posts for logged-in readers only" if is_restricted else None


class _FeedPage(msgspec.Struct):
    feed: list[_FeedItem]
    cursor: str | None = None


class _Identity(msgspec.Struct):
    did: str


def fetch_feed_pages(client: Client, actor: str, key: str, start: int, stop: int) -> Iterator[Page]:
    """Yield the posts of an account, or of its custom feed if `key` is not empty, newest first."""
    pages = (
        _fetch_custom_feed(client, actor, key, start) if key else _fetch_account(client, actor, start, stop)
    )
    visited_uris: set[str] = set()
    excluded_counts: Counter[str] = Counter()
    pending_posts: Page = []
    yielded_time = stop
    for items, complete_time in pages:
        for item in items:
            time, exclusion = item.post.get_time(), item.get_exclusion()
            if not start <= time < stop or item.post.uri in visited_uris:
                continue
            # An account lists a backdated post at its `createdAt`, far from the time that it gets here.
            if exclusion := exclusion or ("backdated posts" if time > yielded_time else None):
                excluded_counts[exclusion] += 1
            else:
                visited_uris.add(item.post.uri)
                pending_posts.append(item.post.build_post() | {"retrieved_on": timeutils.get_current_time()})
        pending_posts.sort(key=lambda post: -post["created_utc"])
        if page := [post for post in pending_posts if post["created_utc"] > complete_time]:
            yielded_time, pending_posts = page[-1]["created_utc"], pending_posts[len(page) :]
            yield page
    yield pending_posts
    if excluded_counts:
        counts = ", ".join(f"{reason} ({count})" for reason, count in excluded_counts.items())
        log.info("Skipped in bsky/%s: %s.", f"{actor}/feed/{key}" if key else actor, counts)


def fetch_account_time(client: Client, actor: str) -> int:
    """Return the latest time at which the service indexed a post or repost of the account, or 0."""
    page = _fetch_account_page(client, actor, None)
    times = (item.get_sort_time() or item.post.get_time() for item in page.feed)
    return max(times, default=0)


def _fetch_account(
    client: Client, actor: str, start: int, stop: int
) -> Iterator[tuple[list[_FeedItem], int]]:
    """Yield each page with the time after which no later page has a post."""
    # The API cannot seek by time, so the last cursor of each day is saved for later runs to start from.
    digest = hashlib.sha256(f"{client.url} {actor}".encode()).hexdigest()[:24]
    path = get_cache_directory() / "downloads" / "v1" / "bluesky" / "cursors" / f"{digest}.json"
    cursors: dict[int, str] = {}  # day -> a cursor before which all posts are from that day or later
    with suppress(FileNotFoundError, msgspec.DecodeError):
        cursors = msgspec.json.decode(path.read_bytes(), type=dict[int, str])
    first_day = min((day for day in cursors if day * DAY >= stop), default=None)
    cursor, complete_time = None if first_day is None else cursors[first_day], stop
    visited_cursors = {cursor}
    while complete_time >= start:
        try:
            page = _fetch_account_page(client, actor, cursor, visited_cursors)
        except _RejectedCursorError:
            path.unlink(missing_ok=True)
            if len(visited_cursors) > 1:
                raise client.build_error(RetryableError("it rejected its own cursor")) from None
            yield from _fetch_account(client, actor, start, stop)
            return
        if times := [time for item in page.feed if (time := item.get_sort_time())]:
            complete_time = min(complete_time, min(times) + _MAX_CLOCK_SKEW_SECONDS)
            if page.cursor:
                cursors[(min(times) - _MAX_CLOCK_SKEW_SECONDS) // DAY] = page.cursor
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_file(path) as temporary_path:
                    temporary_path.write_bytes(msgspec.json.encode(cursors))
        yield page.feed, complete_time
        if not (cursor := page.cursor):
            return
        visited_cursors.add(cursor)


def _fetch_custom_feed(
    client: Client, actor: str, key: str, start: int
) -> Iterator[tuple[list[_FeedItem], int]]:
    """Yield all items as one page, because a custom feed may be in any order."""
    if not actor.startswith("did:"):
        path, params = "/com.atproto.identity.resolveHandle", {"handle": actor}
        actor = client.request(path, lambda reply: reply.require_json(_Identity), params=params).did
    query = {"feed": f"at://{actor}/app.bsky.feed.generator/{key}"}
    items: list[_FeedItem] = []
    visited_cursors: set[str | None] = set()
    cursor = None
    for _ in range(MAX_CUSTOM_FEED_PAGES):
        page = _fetch_page(client, "getFeed", query, cursor, visited_cursors)
        items += page.feed
        times = [time for item in items if (time := item.get_sort_time())]
        has_passed_start = len(times) > 2 and times[-1] < start and times == sorted(times, reverse=True)
        if not (cursor := page.cursor) or has_passed_start:
            break
        visited_cursors.add(cursor)
    else:
        log.warning("Only the first %d pages of the Bluesky feed %s were read.", MAX_CUSTOM_FEED_PAGES, key)
    yield items, start


class _RejectedCursorError(Exception):
    pass


def _fetch_account_page(
    client: Client, actor: str, cursor: str | None, visited_cursors: Collection[str | None] = ()
) -> _FeedPage:
    query = {"actor": actor, "filter": "posts_no_replies"}
    return _fetch_page(client, "getAuthorFeed", query, cursor, visited_cursors)


def _fetch_page(
    client: Client,
    method: str,
    query: dict[str, str],
    cursor: str | None,
    visited_cursors: Collection[str | None],
) -> _FeedPage:
    def parse_page(response: Response) -> _FeedPage:
        if cursor and response.status == 400 and method == "getAuthorFeed":
            raise _RejectedCursorError
        page = response.require_json(_FeedPage)
        if page.cursor and page.cursor in visited_cursors:
            if page.feed:
                raise RetryableError("a cursor that does not advance")
            page.cursor = None
        return page

    params = {**query, "limit": _PAGE_SIZE} | ({"cursor": cursor} if cursor else {})
    return client.request(f"/app.bsky.feed.{method}", parse_page, params=params)


def _get_string(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None

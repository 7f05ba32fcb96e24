"""Bluesky, through its public API or an export of post views."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from viralitynet import timeutils
from viralitynet.io.service import Service
from viralitynet.platforms.base import FeedPlatform, Page
from viralitynet.platforms.bluesky_api import fetch_account_time, fetch_feed_pages

if TYPE_CHECKING:
    from viralitynet.io.http import Client

# The part of a URL after bsky.app/profile/: a handle or a DID, and optionally the key of a custom feed.
_FEED = re.compile(
    r"/?bsky/@?((?:[a-z0-9-]+\.)+[a-z0-9-]+|did:[a-z]+:[\w.:%-]+)(?:/feed/([\w.:~-]+))?/?",
    re.ASCII | re.IGNORECASE,
)
_POST_URI = re.compile(r"at://([\w.:%-]+)/app\.bsky\.feed\.post/([\w.:~-]+)", re.ASCII)


class Bluesky(FeedPlatform):
    """Bluesky posts of accounts (bsky/HANDLE) and custom feeds (bsky/HANDLE/feed/KEY)."""

    name = default_community = "bluesky"
    feed_prefix = "bsky/"
    service = Service("Bluesky", "https://public.api.bsky.app/xrpc", "VIRALITYNET_BLUESKY_URL", 0.2)
    newest_first = True
    has_titles = False
    # An item of a feed nests its post under 'post'. The poster sets 'createdAt', so 'indexedAt' comes first.
    column_aliases: ClassVar = {
        "title": ("record.text", "post.record.text"),
        "author": ("author.handle", "post.author.handle"),
        "url": ("record.embed.external.uri", "post.record.embed.external.uri"),
    }
    generic_aliases: ClassVar = {
        "id": ("uri", "post.uri"),
        "created_utc": ("indexed_at", "post.indexed_at", "record.created_at", "post.record.created_at"),
        "score": ("like_count", "post.like_count"),
        "num_comments": ("reply_count", "post.reply_count"),
    }

    def matches_columns(self, columns: Collection[str]) -> bool:
        return any(
            f"{prefix}record.text" in columns and f"{prefix}uri" in columns for prefix in ("", "post.")
        )

    def parse_feed(self, text: str) -> str | None:
        match = _FEED.fullmatch(text)
        return match and match[1].lower() + (f"/feed/{match[2]}" if match[2] else "")  # A key has case.

    def fetch_pages(self, client: Client, community: str, start: int, stop: int) -> Iterator[Page]:
        actor, _, key = community.partition("/feed/")
        return fetch_feed_pages(client, actor, key, start, stop)

    def fetch_latest_time(self, client: Client, community: str, since: int) -> int:
        if self.has_history(community):
            return fetch_account_time(client, community)
        return timeutils.get_current_time()  # A custom feed has no past to catch up on.

    def has_history(self, community: str) -> bool:
        return "/feed/" not in community

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        match = _POST_URI.fullmatch(post["id"])
        return match and f"https://bsky.app/profile/{match[1]}/post/{match[2]}"

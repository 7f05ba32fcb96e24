"""Hacker News, through Algolia's search API and, for polling, its own API."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.io.service import Response, RetryableError, Service
from viralitynet.platforms.base import FeedPlatform, ModeratorTextRule, Page
from viralitynet.platforms.firebase import FIREBASE, FirebasePoller
from viralitynet.platforms.pollers import GetClient, Poller

if TYPE_CHECKING:
    from viralitynet.io.http import Client

_MAX_HITS = 1000  # per query, across all page numbers


class _Story(msgspec.Struct):
    id: str = msgspec.field(name="objectID")
    created_utc: int = msgspec.field(name="created_at_i")
    title: str | None = None
    selftext: str | None = msgspec.field(default=None, name="story_text")
    url: str | None = None
    author: str | None = None
    score: int | None = msgspec.field(default=None, name="points")
    num_comments: int | None = None


class _AlgoliaResponse(msgspec.Struct):
    hits: list[_Story]
    message: str | None = None


class HackerNews(FeedPlatform):
    """Hacker News stories, from Algolia."""

    name = default_community = "hackernews"
    service = Service("Algolia", "https://hn.algolia.com/api/v1", "VIRALITYNET_HACKERNEWS_URL", 0.4)
    newest_first = True
    text_format: ClassVar = {"title": "entities", "selftext": "html"}
    initial_score = 1
    # Moderators add text once a link is on the front page. Only announcements carry their author's text.
    moderator_text = ModeratorTextRule(r"news\.ycombinator\.com/item", r"(?i)^\s*(show|launch|ask|tell) hn")
    column_aliases: ClassVar = {
        "id": ("object_id", "item_id"),
        "selftext": ("story_text",),
        "author": ("by",),
        "created_utc": ("created_at_i",),
        "score": ("points",),
        "num_comments": ("descendants",),
        "removed": ("dead",),
    }

    def matches_columns(self, columns: Collection[str]) -> bool:
        is_algolia = "object_id" in columns and "points" in columns
        return is_algolia or ("by" in columns and "descendants" in columns)

    def fetch_pages(self, client: Client, community: str, start: int, stop: int) -> Iterator[Page]:
        previous_ids: set[str] = set()
        cursor = stop - 1
        while cursor >= start and (stories := _search_stories(client, start, cursor)):
            new_stories = {story.id: story for story in stories if story.id not in previous_ids}
            previous_ids = {story.id for story in stories}
            # The oldest second may continue on the next page, so it is repeated until it adds no story.
            cursor = stories[-1].created_utc
            if not new_stories:
                if len(stories) >= _MAX_HITS:
                    log.warning("Hacker News has over a page of posts at %d; some may be missing.", cursor)
                cursor -= 1
            now = timeutils.get_current_time()  # Algolia returns the current points.
            yield [msgspec.structs.asdict(story) | {"retrieved_on": now} for story in new_stories.values()]

    def fetch_latest_time(self, client: Client, community: str, since: int) -> int:
        stories = _search_stories(client, since, timeutils.get_current_time(), page_size=1)
        return stories[0].created_utc if stories else 0

    def create_poller(self, get_client: GetClient, community: str) -> Poller:
        search = super().create_poller(get_client, community)
        # Whoever redirects only the search, as to a mirror, expects no request to go elsewhere.
        if os.environ.get(self.service.url_variable) and not os.environ.get(FIREBASE.url_variable):
            return search
        return FirebasePoller(get_client(FIREBASE), search)

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        return f"https://news.ycombinator.com/item?id={post['id']}" if post["id"].isdecimal() else None


def _search_stories(
    client: Client, first_time: int, last_time: int, page_size: int = _MAX_HITS
) -> list[_Story]:
    def parse_stories(response: Response) -> list[_Story]:
        result = response.require_json(_AlgoliaResponse)
        if result.message and not result.hits:
            raise RetryableError(str(response))
        if any(not first_time <= story.created_utc <= last_time for story in result.hits):
            raise RetryableError("stories outside the requested time range")
        return sorted(result.hits, key=lambda story: -story.created_utc)

    filters = f"created_at_i>={first_time},created_at_i<={last_time}"
    params = {"tags": "story", "numericFilters": filters, "hitsPerPage": page_size}
    return client.request("/search_by_date", parse_stories, params=params)

"""Poll Hacker News's own API, which has each story and its votes at once but lists only the newest 500."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.io.service import Response, RetryableError, Service, ServiceError
from viralitynet.platforms.pollers import Page, Poller, is_sample_due

if TYPE_CHECKING:
    from viralitynet.io.http import Client

FIREBASE = Service(
    "Hacker News", "https://hacker-news.firebaseio.com/v0", "VIRALITYNET_HACKERNEWS_FIREBASE_URL", 0.05
)
_FALLBACK_SECONDS = 15 * 60


class _Item(msgspec.Struct):
    id: int
    type: str | None = None
    time: int | None = None
    by: str | None = None
    title: str | None = None
    text: str | None = None
    url: str | None = None
    score: int | None = None
    descendants: int | None = None
    dead: bool = False
    deleted: bool = False

    def build_post(self, retrieved_on: int) -> dict[str, Any] | None:
        """Return None for anything but a live story whose text is available."""
        is_story = self.type in ("story", None) and self.title and not (self.dead or self.deleted)
        if not is_story or "[delayed]" in (self.title, self.text):
            return None
        return {
            "id": str(self.id),
            "created_utc": self.time,
            "title": self.title,
            "selftext": self.text,
            "url": self.url or None,
            "author": self.by,
            "score": self.score,
            "num_comments": self.descendants,
            "retrieved_on": retrieved_on,
        }


@dataclass
class FirebasePoller:
    """Requests a story when it is new, and again whenever a sample of its votes is due."""

    client: Client
    search: Poller  # for stories older than the list, and for all stories if Firebase fails
    _created_times: dict[int, int] = field(default_factory=dict)  # by id
    _sampled_minutes: dict[int, float] = field(default_factory=dict)  # by id of a returned story
    _retry_time: int = 0  # before which Firebase is not requested

    def fetch_posts(self, start: int, stop: int) -> Page:
        if timeutils.get_current_time() < self._retry_time:
            return self.search.fetch_posts(start, stop)
        try:
            posts = self._fetch_listed_stories(start, stop)
        except ServiceError as error:
            log.warning("%s Algolia is polled instead for 15 minutes.", error)
            self._retry_time = timeutils.get_current_time() + _FALLBACK_SECONDS
            self._created_times.clear()
            return self.search.fetch_posts(start, stop)
        oldest_time = min(self._created_times.values(), default=stop)
        older_posts = []
        if oldest_time >= start:
            older_posts = self.search.fetch_posts(start, min(stop, oldest_time + 1))
            listed_ids = set(map(str, self._created_times))
            older_posts = [post for post in older_posts if post["id"] not in listed_ids]
            if self._created_times and self.search.fetch_latest_time(start) < min(stop, oldest_time):
                first = timeutils.format_timestamp(oldest_time)
                log.warning("Algolia's index has stalled, so stories before %s may be missing.", first)
        # Only after the last request that can fail, so that a failed poll loses no story.
        for post in posts:
            minutes = (post["retrieved_on"] - post["created_utc"]) / 60
            self._sampled_minutes[int(post["id"])] = minutes if is_sample_due(minutes, 0) else 0
        return older_posts + posts

    def fetch_latest_time(self, since: int) -> int:
        return max(self._created_times.values(), default=0) or self.search.fetch_latest_time(since)

    def _fetch_listed_stories(self, start: int, stop: int) -> Page:
        listed_ids = set(self.client.request("/newstories.json", lambda reply: reply.require_json(list[int])))
        for item_id in self._created_times.keys() - listed_ids:
            del self._created_times[item_id]
        for item_id in self._sampled_minutes.keys() - listed_ids:
            del self._sampled_minutes[item_id]
        posts = []
        for item_id in sorted(listed_ids, reverse=True):
            item = self._fetch_item(item_id) if self._is_due(item_id, start, stop) else None
            if item and item.time is not None:
                self._created_times[item_id] = item.time
                if start <= item.time < stop and (post := item.build_post(timeutils.get_current_time())):
                    posts.append(post)
            if self._created_times.get(item_id, start) < start:
                break
        return posts

    def _is_due(self, item_id: int, start: int, stop: int) -> bool:
        if (created_time := self._created_times.get(item_id)) is None:
            return True
        minutes = (timeutils.get_current_time() - created_time) / 60
        return start <= created_time < stop and (
            item_id not in self._sampled_minutes or is_sample_due(minutes, self._sampled_minutes[item_id])
        )

    def _fetch_item(self, item_id: int) -> _Item | None:
        def parse_item(response: Response) -> _Item | None:
            response.check_status()
            if response.body.strip() == b"null":  # The item is not available yet.
                return None
            item = response.require_json(_Item)
            if item.id != item_id:
                raise RetryableError(f"item {item.id} instead of {item_id}")
            return item

        return self.client.request(f"/item/{item_id}.json", parse_item)

"""The interface of a platform. Every command imports the platforms, so they import no heavy library."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from viralitynet import timeutils
from viralitynet.io.service import Service
from viralitynet.platforms.communities import normalize_community
from viralitynet.platforms.pollers import GetClient, Page, Poller

if TYPE_CHECKING:
    from viralitynet.io.http import Client

__all__ = ["Feed", "FeedPlatform", "ModeratorTextRule", "Page", "Platform", "TextFormat"]

TextFormat = Literal["plain", "entities", "html"]  # "entities": `&amp;` is escaped, but `<b>` is no tag


class ModeratorTextRule(NamedTuple):
    """The body of a link post is by moderators, unless the URL or the title matches its pattern."""

    own_url_pattern: str
    own_title_pattern: str


class Platform(ABC):
    """A site whose exports can be read."""

    name: ClassVar[str]  # the value of the `platform` column
    default_community: ClassVar[str | None] = None  # of an export that names none
    # Schema field -> the platform's column names. A nested field has a dotted name.
    column_aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # Names that an unrelated table may use too. They apply only where `matches_columns` is true.
    generic_aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    text_format: ClassVar[Mapping[str, TextFormat]] = {}  # by schema field; "plain" where absent
    has_titles: ClassVar[bool] = True  # If false, a post's text is its `title`.
    initial_score: ClassVar[int] = 0  # of a post that nobody has voted on
    has_placeholder_scores: ClassVar[bool] = False  # A score up to `initial_score` may be a stale reading.
    moderator_text: ClassVar[ModeratorTextRule | None] = None

    def matches_columns(self, columns: Collection[str]) -> bool:
        """Whether a table is from this platform. `columns` are spelled as in the aliases."""
        return False

    @abstractmethod
    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        """Return the URL of a normalized post that has an id, or None if the id is invalid."""


class FeedPlatform(Platform):
    """A platform with a service to download from. Without a `feed_prefix`, its only feed is its `name`."""

    service: ClassVar[Service]
    feed_prefix: ClassVar[str] = ""
    newest_first: ClassVar[bool] = False  # the order of `fetch_pages`

    def parse_feed(self, text: str) -> str | None:
        """Return the community that `text` names, or None if it is not a feed of this platform."""
        if not self.feed_prefix:
            return self.default_community if text.lower() == self.name else None
        match = re.fullmatch(rf"/?{re.escape(self.feed_prefix)}([\w-]+)/?", text, re.IGNORECASE)
        return match and normalize_community(match[1])

    def format_feed(self, community: str) -> str:
        return self.feed_prefix + community if self.feed_prefix else self.name

    @abstractmethod
    def fetch_pages(self, client: Client, community: str, start: int, stop: int) -> Iterator[Page]:
        """Yield each post with `start <= created_utc < stop` once, sorted by time."""

    def fetch_latest_time(self, client: Client, community: str, since: int) -> int:
        """Return the time up to which the service has posts. Any time before `since` may be given as 0."""
        pages = self.fetch_pages(client, community, since, timeutils.get_current_time() + 1)
        return max((post["created_utc"] for post in chain.from_iterable(pages)), default=0)

    def has_history(self, community: str) -> bool:
        """Whether the feed lists all posts of a past day, so that the day can be cached."""
        return True

    def create_poller(self, get_client: GetClient, community: str) -> Poller:
        return _PagePoller(self, get_client(self.service), community)


class _PagePoller(NamedTuple):
    platform: FeedPlatform
    client: Client
    community: str

    def fetch_posts(self, start: int, stop: int) -> Page:
        return list(chain.from_iterable(self.platform.fetch_pages(self.client, self.community, start, stop)))

    def fetch_latest_time(self, since: int) -> int:
        return self.platform.fetch_latest_time(self.client, self.community, since)


class Feed(NamedTuple):
    platform: FeedPlatform
    community: str

    def __str__(self) -> str:
        return self.platform.format_feed(self.community)

"""How `watch` reads the recent posts of one feed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from viralitynet.io.service import Service

if TYPE_CHECKING:
    from viralitynet.io.http import Client

Page = list[dict[str, Any]]  # posts, each with an `id` and an integer `created_utc`
GetClient = Callable[[Service], "Client"]

_MIN_SAMPLE_MINUTES = 10


class Poller(Protocol):
    def fetch_posts(self, start: int, stop: int) -> Page:
        """Return the posts with `start <= created_utc < stop`. Those returned before may be omitted."""

    def fetch_latest_time(self, since: int) -> int:
        """As `FeedPlatform.fetch_latest_time`."""


def is_sample_due(minutes: float, sampled_minutes: float) -> bool:
    """Votes are sampled from ten minutes on, whenever the age has doubled since `sampled_minutes`."""
    return minutes >= max(_MIN_SAMPLE_MINUTES, 2 * sampled_minutes)

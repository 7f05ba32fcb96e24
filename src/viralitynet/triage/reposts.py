"""Recently flagged posts, so that their reposts spend no budget."""

from dataclasses import dataclass, field
from typing import Any

from viralitynet._typing import Float32Array
from viralitynet.embeddings.encoder import Encoder
from viralitynet.features.duplicates import DUPLICATE_WINDOW_SECONDS, is_duplicate
from viralitynet.posts.urls import normalize_url

_MAX_POSTS, _MAX_TITLE_LENGTH = 2000, 1000


@dataclass(frozen=True)
class FlaggedPost:
    alert: int
    created_utc: int
    title: str
    link: str | None


@dataclass
class RepostIndex:
    posts: list[FlaggedPost]
    _vectors: dict[tuple[str, str], Float32Array] = field(default_factory=dict)  # by encoder and title

    def find_alert(self, post: dict[str, Any], encoder: Encoder) -> int | None:
        """Return the alert number of a flagged post that `post` duplicates."""
        _, url = normalize_url(post["url"])
        keys = [
            (encoder.identity, title) for title in (post["title"], *(other.title for other in self.posts))
        ]
        missing = [key for key in keys if key not in self._vectors]
        self._vectors |= zip(missing, encoder.encode([text for _, text in missing], store=False), strict=True)
        self._vectors = {key: self._vectors[key] for key in keys}
        query, *vectors = (self._vectors[key] for key in keys)
        for other, vector in zip(self.posts, vectors, strict=True):
            gap = post["created_utc"] - other.created_utc
            if is_duplicate(gap, query @ vector, same_url=url is not None and url == other.link):
                return other.alert
        return None

    def add_post(self, alert: int, post: dict[str, Any]) -> None:
        timestamp, (_, url) = post["created_utc"], normalize_url(post["url"])
        posts = [old for old in self.posts if abs(old.created_utc - timestamp) <= DUPLICATE_WINDOW_SECONDS]
        self.posts = [*posts, FlaggedPost(alert, timestamp, post["title"][:_MAX_TITLE_LENGTH], url)][
            -_MAX_POSTS:
        ]

"""Hashes of what posts can have in common. Saved models rely on these values."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.timeutils import DAY, HOUR

# Each key's name, and the prefix that is hashed with its values.
GROUP_KEYS = {
    "community": "community",
    "author": "author",
    "author_in_community": "author_here",
    "domain": "domain",
    "domain_in_community": "domain_here",
    "link": "link",
    "title": "title",
    "hour_in_community": "hour_here",
}
COMMUNITY_COLUMN, TITLE_COLUMN = map(list(GROUP_KEYS).index, ("community", "title"))
NO_KEY = 0


def hash_group_keys(posts: pl.DataFrame, urls: Iterable[tuple[str | None, str | None]]) -> IndexArray:
    """Return (posts, GROUP_KEYS). `urls` holds each post's `normalize_url`."""
    keys = np.empty((len(posts), len(GROUP_KEYS)), np.int64)
    columns = (posts[name].to_list() for name in ("subreddit", "author", "title", "created_utc"))
    for row, (community, author, title, timestamp, (domain, link)) in enumerate(
        zip(*columns, urls, strict=True)
    ):
        author = author and author.lower()
        values = (
            community,
            author,
            author and f"{author} {community}",
            domain,
            domain and f"{domain} {community}",
            link,
            " ".join(title.lower().split()),
            f"{timestamp % DAY // (3 * HOUR)} {community}",
        )
        keys[row] = list(map(_hash_key, GROUP_KEYS.values(), values, strict=True))
    return keys


def hide_group_keys(keys: IndexArray, hides_author: BoolArray, hides_url: BoolArray) -> IndexArray:
    is_author = np.array([name.startswith("author") for name in GROUP_KEYS])
    is_url = np.array([name.startswith(("domain", "link")) for name in GROUP_KEYS])
    return np.where(np.outer(hides_author, is_author) | np.outer(hides_url, is_url), NO_KEY, keys)


@lru_cache(maxsize=1 << 14)
def _hash_key(prefix: str, value: str | None) -> int:
    if not value:
        return NO_KEY
    return int.from_bytes(
        blake2b(f"{prefix} {value}".encode(), digest_size=8).digest(), "little", signed=True
    )

"""The URLs of a post. Only http and https URLs are returned."""

import re
from collections.abc import Mapping
from typing import Any

from viralitynet.platforms.registry import PLATFORMS

_HTTP_URL = re.compile(r"https?://[^\s\x00-\x1f\x7f-\x9f/][^\s\x00-\x1f\x7f-\x9f]*", re.IGNORECASE)
_REDDIT_PATH_START = re.compile(r"^\s*(?=/(r|u|user)/)")


def build_links(post: Mapping[str, Any]) -> dict[str, str | None]:
    """Return `discussion`, the permalink if it is known, and `link`, the post's URL or else the permalink."""
    permalink = _get_permalink(post)
    return {"link": _validate_url(post["url"]) or permalink, "discussion": permalink}


def _get_permalink(post: Mapping[str, Any]) -> str | None:
    """Without a known platform, an id may be the user's own key, so no URL is built from it."""
    if given_url := _validate_url(_REDDIT_PATH_START.sub("https://www.reddit.com", post["permalink"] or "")):
        return given_url
    platform = PLATFORMS.get(post["platform"]) if post["id"] and not post["simulated"] else None
    return _validate_url(platform.get_permalink(post)) if platform else None


def _validate_url(url: str | None) -> str | None:
    return url.strip() if url and _HTTP_URL.fullmatch(url.strip()) else None

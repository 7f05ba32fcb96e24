"""Mastodon, from exports of its API's statuses."""

import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from viralitynet.platforms.base import Platform


class Mastodon(Platform):
    """Mastodon statuses. Their text is in 'content'."""

    name = default_community = "mastodon"
    has_titles = False
    text_format: ClassVar = {"title": "html", "selftext": "html"}
    column_aliases: ClassVar = {"author": ("account.acct",)}
    generic_aliases: ClassVar = {"score": ("favourites_count",), "num_comments": ("replies_count",)}

    def matches_columns(self, columns: Collection[str]) -> bool:
        has_counts = "favourites_count" in columns and "replies_count" in columns
        return "account.acct" in columns or (has_counts and "content" in columns)

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        # An id is local to one server, and only the status's own 'url' names a server.
        match = re.fullmatch(r"https://[\w.-]+/(@[\w.@-]+|users/[\w.-]+/statuses)/\w+", post["url"] or "")
        return match and match[0]

"""X, from exports of API v2, API v1.1 or an account's archive."""

import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from viralitynet.platforms.base import Platform


class X(Platform):
    """Posts on X. Their text is in 'text' unless an alias names it. An archive nests each under 'tweet'."""

    name = default_community = "x"
    has_titles = False
    text_format: ClassVar = {"title": "entities", "selftext": "entities"}
    column_aliases: ClassVar = {
        "id": ("id_str", "tweet.id_str"),
        "title": ("tweet.full_text",),
        "author": ("user.screen_name",),
        "created_utc": ("tweet.created_at",),
        "score": ("public_metrics.like_count", "tweet.favorite_count"),
        "num_comments": ("public_metrics.reply_count",),
    }
    generic_aliases: ClassVar = {
        "title": ("full_text",),
        "author": ("author.username", "author_id"),
        "score": ("favorite_count",),
        "num_comments": ("reply_count",),
    }

    def matches_columns(self, columns: Collection[str]) -> bool:
        is_v1 = "favorite_count" in columns and any(
            name in columns for name in ("id_str", "full_text", "user.screen_name")
        )
        return is_v1 or "public_metrics.like_count" in columns or "tweet.favorite_count" in columns

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        return f"https://x.com/i/status/{post['id']}" if re.fullmatch(r"[0-9]+", post["id"]) else None

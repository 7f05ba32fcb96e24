"""YouTube, from exports of the Data API's videos.list."""

import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from viralitynet.platforms.base import Platform


class YouTube(Platform):
    """YouTube videos. The score is the number of views."""

    name = default_community = "youtube"
    column_aliases: ClassVar = {
        "title": ("snippet.title",),
        "selftext": ("snippet.description",),
        "author": ("snippet.channel_title", "snippet.channel_id"),
        "created_utc": ("snippet.published_at",),
        "score": ("statistics.view_count",),
        "num_comments": ("statistics.comment_count",),
    }

    def matches_columns(self, columns: Collection[str]) -> bool:
        return "snippet.title" in columns and (
            "snippet.published_at" in columns or "statistics.view_count" in columns
        )

    def get_permalink(self, post: Mapping[str, Any]) -> str | None:
        is_valid = re.fullmatch(r"[\w-]{11}", post["id"], re.ASCII)
        return f"https://www.youtube.com/watch?v={post['id']}" if is_valid else None

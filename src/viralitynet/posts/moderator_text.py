"""Remove the text that a platform's moderators add under a successful link, which reveals the outcome."""

import polars as pl

from viralitynet.platforms.registry import PLATFORMS


def remove_moderator_text(posts: pl.DataFrame) -> pl.DataFrame:
    """Blank each body that `Platform.moderator_text` attributes to moderators."""
    if not posts["url"].count():
        return posts
    for name in posts["platform"].drop_nulls().unique():
        if (platform := PLATFORMS.get(name)) and (rule := platform.moderator_text):
            is_added = (
                (pl.col("platform") == name)
                & (pl.col("url") != "")
                & ~pl.col("url").str.contains(rule.own_url_pattern)
                & ~pl.col("title").str.contains(rule.own_title_pattern)
            )
            posts = posts.with_columns(selftext=pl.when(is_added).then(pl.lit("")).otherwise("selftext"))
    return posts

"""The typed table of posts that every other part works on. All columns are always there."""

import polars as pl

SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "title": pl.String(),  # never null: a blank title is ""
        "selftext": pl.String(),  # never null: "" also where the body was removed
        "subreddit": pl.String(),  # lower case, without "r/"; never null
        "author": pl.String(),  # null where unknown or "[deleted]"
        "url": pl.String(),
        "created_utc": pl.Int64(),  # epoch seconds; null for a draft without a time
        "score": pl.Int64(),
        "num_comments": pl.Int64(),
        "subreddit_subscribers": pl.Int64(),
        "retrieved_on": pl.Int64(),  # epoch seconds at which `score` was recorded
        "early_score": pl.Int64(),
        "early_comments": pl.Int64(),
        "early_minutes": pl.Float64(),  # the post's age when the early votes were counted
        "removed": pl.Boolean(),  # removed or deleted; never null
        "is_comment": pl.Boolean(),  # never null
        "simulated": pl.Boolean(),  # made by `simulate`; never null
    }
)

# Normalization strips all whitespace from a title, so a blank title is the empty string.
HAS_TITLE = pl.col("title") != ""


def fill_missing_timestamps(posts: pl.DataFrame, timestamp: int) -> pl.DataFrame:
    timestamps = posts["created_utc"]
    return posts.with_columns(timestamps.fill_null(timestamp)) if timestamps.has_nulls() else posts

"""Viral labels: by a percentile over the corpus (as in the paper) or a trailing window, or the user's own."""

import math
from typing import Literal

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray
from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.timeutils import DAY

# The trailing window is a community's last 30 days, or its last 300 posts if those span a longer time.
TRAILING_DAYS = 30
MIN_TRAILING_POSTS = 300
# The `rank` of a post under the user's own label.
POSITIVE_RANK, NEGATIVE_RANK = 1.0, 0.25


def compute_engagement(comment_weight: float) -> pl.Expr:
    """Equation 1 of the paper. A missing comment count is zero."""
    return pl.col("score") + comment_weight * pl.col("num_comments").fill_null(0)


def get_comment_weight(config: Config) -> float:
    """The user's own expression is the whole engagement, so no comments are added to it."""
    return 0.0 if config.engagement else config.comment_weight


def compute_corpus_labels(posts: pl.DataFrame, config: Config) -> BoolArray:
    """Label posts that exceed their community's percentile over all of `posts` and reach `min_score`."""
    if config.label:
        return posts["label"].fill_null(False).to_numpy()
    engagement = compute_engagement(get_comment_weight(config))
    threshold = engagement.quantile(config.percentile / 100, "linear").over("subreddit")
    is_viral = (engagement > threshold) & (pl.col("score") >= config.min_score)
    return posts.select(is_viral).to_series().to_numpy()


def compute_trailing_outcomes(posts: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Return each post's percentile `rank` in (0, 1) and `viral` label within its trailing window.

    `posts` must be sorted by time. No outcome depends on a later post, so there is no leakage.
    """
    if config.label:
        label = pl.col("label").fill_null(False)
        rank = pl.when(label).then(POSITIVE_RANK).otherwise(NEGATIVE_RANK)
        return posts.select(rank=rank.cast(pl.Float32), viral=label)
    engagement, window = compute_engagement(get_comment_weight(config)), f"{TRAILING_DAYS * DAY}i"
    recent_count = pl.col("created_utc").is_not_null().cast(pl.Int64).rolling_sum_by("created_utc", window)

    def select_window(by_time: pl.Expr, by_count: pl.Expr) -> pl.Expr:
        return pl.when(recent_count >= MIN_TRAILING_POSTS).then(by_time).otherwise(by_count).over("subreddit")

    def compute_rank(method: Literal["min", "average"]) -> pl.Expr:
        return select_window(
            engagement.rolling_rank_by("created_utc", window, method=method),
            engagement.rolling_rank(MIN_TRAILING_POSTS, method=method, min_samples=1),
        )

    ranks = posts.select(
        "score",
        min_rank=compute_rank("min"),
        mean_rank=compute_rank("average"),
        window_size=select_window(recent_count, pl.int_range(1, pl.len() + 1).clip(1, MIN_TRAILING_POSTS)),
    )
    # Equivalent to engagement > the linearly interpolated percentile of the window.
    exceeds_percentile = (pl.col("min_rank") - 1) * 100 > config.percentile * (pl.col("window_size") - 1)
    return ranks.select(
        rank=((pl.col("mean_rank") - 0.5) / pl.col("window_size")).cast(pl.Float32),
        viral=exceeds_percentile & (pl.col("score") >= config.min_score),
    )


def require_viral_posts(labels: BoolArray, posts: pl.DataFrame, config: Config, min_count: int) -> None:
    viral_count, post_count = int(labels.sum()), len(posts)
    if config.label:
        if error := check_label_classes(config.label, viral_count, post_count, min_count):
            raise error
        return
    if viral_count >= min_count:
        return
    suggested_min_score = suggest_min_score(posts["score"], config)
    remedy = (
        t"Lower `min_score` (try {suggested_min_score}), or give more posts."
        if suggested_min_score < config.min_score
        else t"Give more posts, with scores that differ."
    )
    cause = t"Too few viral posts ({viral_count})" if viral_count else t"No viral post"
    max_score = posts.select(pl.max("score")).item()
    raise InputError(
        "too_few_viral_posts",
        t"{cause} among {post_count:,} posts; the minimum is {min_count}. "
        t"A viral post is in its community's top {100 - config.percentile:g}% with a score of "
        t"{config.min_score} or more; the highest score here is {max_score:,.12g}. {remedy}",
        viral_count=viral_count,
    )


def suggest_min_score(scores: pl.Series, config: Config) -> int:
    """The highest `min_score` that admits the top `config.percentile` of `scores`."""
    return math.floor(float(np.percentile(scores.to_numpy(), config.percentile)))


def check_label_classes(
    column: str, positive_count: int, post_count: int, min_count: int
) -> InputError | None:
    """Return an error if either class of the user's label has fewer than `min_count` posts."""
    if min(positive_count, post_count - positive_count) >= min_count:
        return None
    if positive_count in (0, post_count):
        return InputError(
            "constant_label",
            t"The label {column!r} has one class: it is {'true' if positive_count else 'false'} for all "
            t"{post_count:,} usable posts. Give posts of both classes, or name another column with `label`.",
        )
    return InputError(
        "too_few_viral_posts",
        t"The label {column!r} is true for {positive_count:,} of {post_count:,} usable posts, and each class "
        t"needs at least {min_count}. Give more posts.",
        viral_count=positive_count,
    )


def describe_corpus_label_rule(config: Config) -> str:
    return _describe_rule(config, "the corpus")


def describe_trailing_label_rule(config: Config) -> str:
    return _describe_rule(config, f"its last {TRAILING_DAYS} days (at least {MIN_TRAILING_POSTS} posts)")


def _describe_rule(config: Config, window: str) -> str:
    if config.label:
        return f"the column {config.label!r} is true"
    engagement = config.engagement or f"score + {config.comment_weight:g} x comments"
    return (
        f"{engagement} is above the community's {config.percentile:g}th percentile over {window}, "
        f"and {'it' if config.engagement else 'the score'} is {config.min_score} or more"
    )

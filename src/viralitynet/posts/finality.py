"""When a score is final, and so may be a label. Using it any earlier would be label leakage."""

import numpy as np
import polars as pl

from viralitynet import timeutils
from viralitynet._typing import IndexArray
from viralitynet.config import Config
from viralitynet.platforms.reddit import Reddit
from viralitynet.timeutils import DAY, HOUR

LABEL_DELAY_SECONDS = 36 * HOUR
# Reddit's archives refresh a score and keep the time of their first visit. A month's early retrieval times
# are taken to be stale if over 1% of the posts that were read within five minutes have ten points.
_STALE_AGE_SECONDS, _STALE_MIN_SCORE, _STALE_MIN_RATE = 300, 10, 0.01


def may_be_reddit_score(config: Config | None = None) -> pl.Expr:
    """Whether the rules about Reddit's archive apply: to its own scores, and to those of unknown origin."""
    has_own_outcome = config is not None and bool(config.label or config.engagement)
    return (pl.col("platform").fill_null(Reddit.name) == Reddit.name) & (not has_own_outcome)


def compute_score_age(config: Config | None = None) -> pl.Expr:
    """Seconds from posting to the retrieval of the score; null where that is unknown or stale."""
    created, retrieved = pl.col("created_utc"), pl.col("retrieved_on")
    age = pl.when(retrieved >= created).then(retrieved - created)
    is_reddit = may_be_reddit_score(config)
    is_implausible = pl.when(is_reddit, age < _STALE_AGE_SECONDS).then(pl.col("score") >= _STALE_MIN_SCORE)
    is_stale = (is_implausible.mean().over(created // (30 * DAY)) > _STALE_MIN_RATE).fill_null(False)
    return pl.when(~(is_reddit & is_stale) | (age >= LABEL_DELAY_SECONDS)).then(age)


def is_score_final(config: Config | None = None) -> pl.Expr:
    """Whether the score was read 36 hours or more after posting. Without a retrieval time, now is assumed."""
    if config is not None and config.label:  # The user's label replaces the score, and needs no delay.
        return pl.col("label").is_not_null()
    age = compute_score_age(config).fill_null(timeutils.get_current_time() - pl.col("created_utc"))
    return (pl.col("score").is_not_null() & (age >= LABEL_DELAY_SECONDS)).fill_null(False)


def count_labeled_before(timestamps: IndexArray, cutoff: int) -> int:
    """Count the posts, given their sorted `timestamps`, whose score is final at `cutoff`."""
    return int(np.searchsorted(timestamps, cutoff - LABEL_DELAY_SECONDS, side="right"))

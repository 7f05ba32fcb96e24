"""Detect change points in a daily rate, and gaps in the daily post counts."""

from typing import NamedTuple

import numpy as np
import polars as pl

# A change point is a two-proportion z-test between the windows before and after a day.
WINDOW_DAYS = 28  # counting only days with posts
MIN_WINDOW_DAYS, MIN_WINDOW_POSTS = 3, 100
MIN_Z_SCORE, MIN_ODDS_RATIO = 6, 2.5
MIN_GAP_DAYS, MIN_GAP_EXPECTED_POSTS = 2, 30


class ChangePoint(NamedTuple):
    day: int  # the first epoch day with `rate_after`
    rate_before: float
    rate_after: float


def find_change_points(
    posts: pl.DataFrame, indicator: pl.Expr, *, min_change: float, by_community: bool
) -> list[ChangePoint]:
    """Find the days on which the mean of `indicator` changes significantly, and by at least `min_change`.

    `by_community` centers each community's rate, so that a change in the mix of communities is ignored.
    """
    value = pl.col("value")
    posts = posts.select("day", "community", value=indicator.cast(pl.Float32)).drop_nulls("value")
    if by_community:
        posts = posts.with_columns(value - value.mean().over("community") + value.mean())
    daily = posts.group_by("day").agg(pl.len(), value.cast(pl.Float64).sum()).sort("day")
    totals = np.vstack([(0, 0), daily.select("len", "value").to_numpy().cumsum(axis=0)])

    splits = np.arange(MIN_WINDOW_DAYS, daily.height - MIN_WINDOW_DAYS + 1)
    left_count, left_sum = (totals[splits] - totals[np.maximum(splits - WINDOW_DAYS, 0)]).T
    right_count, right_sum = (totals[np.minimum(splits + WINDOW_DAYS, daily.height)] - totals[splits]).T
    pooled = (left_sum + right_sum) / (left_count + right_count)
    before, after, pooled = np.clip([left_sum / left_count, right_sum / right_count, pooled], 0.001, 0.999)
    z_scores = np.abs(after - before) / np.sqrt(pooled * (1 - pooled) * (1 / left_count + 1 / right_count))
    is_candidate = (
        (np.minimum(left_count, right_count) >= MIN_WINDOW_POSTS)
        & (z_scores >= MIN_Z_SCORE)
        & (np.abs(after - before) >= min_change)
        & (np.abs(np.log(after / (1 - after) * (1 - before) / before)) >= np.log(MIN_ODDS_RATIO))
    )
    changes = []
    while is_candidate.any():  # non-maximum suppression
        peak = int(np.where(is_candidate, z_scores, 0).argmax())
        changes.append(ChangePoint(daily["day"][int(splits[peak])], float(before[peak]), float(after[peak])))
        is_candidate[max(peak - WINDOW_DAYS, 0) : peak + WINDOW_DAYS] = False
    return sorted(changes)


def find_gaps(posts: pl.DataFrame) -> list[tuple[int, int, str | None]]:
    """Return the first day, last day and community (None for the corpus) of each gap, longest first."""
    count, day, day_index = pl.col("len"), pl.col("day"), pl.col("day_index")
    daily = posts.group_by("community", "day").len().sort("day")
    corpus = daily.group_by("day").agg(count.sum()).sort("day").with_columns(community=None, day_index=day)
    # A community's gap counts only the days on which the corpus has posts.
    communities = daily.with_columns(day_index=day.rank("dense").cast(pl.Int64))
    communities = communities.filter(count.sum().over("community") >= 2 * MIN_GAP_EXPECTED_POSTS)
    # The expected posts per day are the lower of the means over seven active days before and after the gap.
    mean = count.rolling_sum(7) / (day_index.diff(6) + 1)
    rate = pl.min_horizontal(mean.shift(1).fill_null(count.shift(1)), mean.shift(-6).fill_null(count))
    gap_days = day_index.diff() - 1
    is_gap = (gap_days >= MIN_GAP_DAYS) & (gap_days * rate >= MIN_GAP_EXPECTED_POSTS)
    gaps = []
    for table in (corpus, communities):
        table = table.with_columns(first=day.shift().over("community") + 1, last=day - 1)
        table = table.filter(is_gap.over("community")).sort(pl.col("first") - day, "first", "community")
        gaps += table["first", "last", "community"].rows()
    return gaps

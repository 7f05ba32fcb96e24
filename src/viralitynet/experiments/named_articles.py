"""The viral rate of the posts that name a trending article, by the age of its spike."""

import sys
from collections.abc import Sequence
from math import hypot, sqrt

import numpy as np
import polars as pl
from msgspec import Struct

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.metrics import Resamples
from viralitynet.posts.urls import normalize_url
from viralitynet.reporting.intervals import (
    MIN_CLASS_SIZE,
    MIN_DAYS,
    BootstrapStatistic,
    Estimate,
    compute_critical_value,
)
from viralitynet.timeutils import DAY
from viralitynet.trends.names import NameMatcher
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows, has_window

WEEK, SAME_DAY = (1, TREND_WINDOW_DAYS), (0, 0)
AGE_RANGES = ((1, 1), (2, 3), (4, TREND_WINDOW_DAYS))
_TOP_TERM_COUNT = 10


class NamedPosts(Struct, frozen=True):
    """`effect` is the percentage points by which the viral rate exceeds that of posts that name nothing."""

    posts: int
    viral: int
    terms: int
    effect: Estimate | None  # None with fewer than MIN_CLASS_SIZE posts or MIN_DAYS days


class AgeEffect(Struct, frozen=True):
    min_age: int  # days from the latest spike to the post
    max_age: int
    named: NamedPosts
    placebo: NamedPosts | None
    beyond_placebo: Estimate | None


class NamedTerm(Struct, frozen=True):
    term: str
    posts: int
    viral: int


class NamedArticleResults(Struct, frozen=True):
    posts: int  # with trends in their week
    viral_rate: float | None
    week: AgeEffect
    by_age: list[AgeEffect]  # partitions `week`; Bonferroni-corrected
    same_day: AgeEffect  # unknown at posting time, and a post may itself cause the spike
    top_terms: list[NamedTerm]  # named most often in `week`


class _Effect(Struct, frozen=True):
    summary: NamedPosts
    slope: BootstrapStatistic | None = None
    margins: tuple[float, float] = (0.0, 0.0)  # of the Wilson interval, below and above the viral rate


def analyze_named_articles(
    posts: pl.DataFrame, labels: BoolArray, trends: Trends, placebo: Trends | None, resamples: Resamples
) -> NamedArticleResults:
    """Compare posts within their community and week. `resamples` is `resample_days` of the posts' days."""
    posts = posts.select("title", "url", "subreddit", day=pl.col("created_utc") // DAY, viral=labels)
    named = _match_posts(posts, trends)
    shifted = None if placebo is None else _match_posts(posts, placebo)

    def estimate_ages(ages: tuple[int, int], test_count: int = 1) -> AgeEffect:
        actual = _estimate_effect(named, ages, resamples, test_count)
        if shifted is None:
            return AgeEffect(*ages, actual.summary, None, None)
        control, difference = _estimate_effect(shifted, ages, resamples, test_count), None
        if actual.slope and control.slope:
            margins = list(map(hypot, actual.margins, control.margins[::-1], strict=True))
            difference = _widen_interval(actual.slope - control.slope, margins, test_count)
        return AgeEffect(*ages, actual.summary, control.summary, difference)

    terms = named.drop_nulls("week_term").group_by("week_term").agg(pl.len(), pl.sum("viral"))
    terms = terms.sort("len", "week_term", descending=[True, False]).head(_TOP_TERM_COUNT)
    return NamedArticleResults(
        len(named),
        named.select(pl.mean("viral")).item(),
        estimate_ages(WEEK),
        [estimate_ages(ages, len(AGE_RANGES)) for ages in AGE_RANGES],
        estimate_ages(SAME_DAY),
        [NamedTerm(*row) for row in terms.rows()],
    )


def _match_posts(posts: pl.DataFrame, trends: Trends) -> pl.DataFrame:
    """Return the posts that have a window, with the newest term that each names in the week and the day."""
    posts = posts.with_row_index().filter(has_window(trends, posts["day"].to_numpy()))
    vocabulary, days = trends.arrays[0], posts["day"].unique().to_numpy()
    matcher = NameMatcher(vocabulary)
    matches = [
        (index, day, vocabulary[term])
        for index, day, title, url in posts["index", "day", "title", "url"].iter_rows()
        for term in matcher.find_terms(title, normalize_url(url)[0])
    ]
    mentions = pl.DataFrame(matches, {"index": pl.UInt32, "day": pl.Int64, "term": pl.String}, orient="row")
    for prefix, lags in (("week", WEEK), ("day", SAME_DAY)):
        windows = build_windows(trends, days, evergreen="earlier", size=sys.maxsize, lags=lags)
        rows, ranks = np.nonzero(windows.index >= 0)
        terms = pl.Series(windows.terms, dtype=pl.String).gather(windows.index[rows, ranks])
        spikes = pl.DataFrame(
            {"day": days[rows], "term": terms, "age": windows.age[rows, ranks], "rank": ranks}
        )
        newest = mentions.join(spikes, ["day", "term"]).sort("age", "rank").unique("index", keep="first")
        newest = newest.select("index", pl.col("term", "age").name.prefix(f"{prefix}_"))
        posts = posts.join(newest, "index", "left", maintain_order="left")
    return posts


def _estimate_effect(
    posts: pl.DataFrame, ages: tuple[int, int], resamples: Resamples, test_count: int
) -> _Effect:
    """Regress the label on naming a term of these `ages`, with fixed effects of community and week."""
    prefix = "day" if ages == SAME_DAY else "week"
    posts = posts.with_columns(is_named=pl.col(f"{prefix}_age").is_between(*ages).fill_null(False))
    posts = posts.filter(pl.col("is_named") | pl.col("week_age").is_null())
    named = posts.filter("is_named")
    counts = len(named), int(named["viral"].sum()), named[f"{prefix}_term"].n_unique()
    values = pl.col("is_named", "viral").cast(pl.Float64)
    week = (pl.col("day") + 3) // 7  # starts on Monday
    centered: Float64Array = posts.select(values - values.mean().over("subreddit", week)).to_numpy()
    products, squares = 100 * centered.prod(axis=1), centered[:, 0] ** 2
    if len(named) < MIN_CLASS_SIZE or named["day"].n_unique() < MIN_DAYS or not squares.any():
        return _Effect(NamedPosts(*counts, None))
    resamples = resamples.select_rows(posts["index"])
    denominators = resamples.sum_rows(squares)
    replicates = resamples.sum_rows(products) / np.where(denominators > 0, denominators, np.nan)
    slope = BootstrapStatistic(float(products.sum() / squares.sum()), replicates)
    margins = _compute_wilson_margins(*counts[:2], compute_critical_value(test_count))
    return _Effect(NamedPosts(*counts, _widen_interval(slope, margins, test_count)), slope, margins)


def _widen_interval(slope: BootstrapStatistic, margins: Sequence[float], test_count: int) -> Estimate:
    """With few viral posts the bootstrap is too narrow, and with none it has almost no width."""
    estimate = slope.to_estimate(test_count)
    low, high = min(estimate.low, slope.value - margins[0]), max(estimate.high, slope.value + margins[1])
    return Estimate(slope.value, low, high, estimate.standard_error)


def _compute_wilson_margins(post_count: int, viral_count: int, z: float) -> tuple[float, float]:
    rate = viral_count / post_count
    center = (viral_count + z**2 / 2) / (post_count + z**2)
    radius = z * sqrt(viral_count * (1 - rate) + z**2 / 4) / (post_count + z**2)
    return 100 * (rate - center + radius), 100 * (center + radius - rate)

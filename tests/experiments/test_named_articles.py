"""The effect of naming a trending article, on posts with known viral rates."""

import numpy as np
import polars as pl
import pytest

from viralitynet.experiments.named_articles import NamedTerm, analyze_named_articles
from viralitynet.experiments.placebo import shift_trends
from viralitynet.reporting.intervals import resample_days
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends

DAYS = range(19_000, 19_070)
TRENDS = Trends(
    pl.DataFrame(
        {"date": pl.Series(DAYS).cast(pl.Date), "term": [f"Comet {day}" for day in DAYS], "weight": 1}
    )
)


def analyze(groups, placebo=None, days=DAYS[7:]):
    """`groups` has a spike age (None for no name), a community, and its daily posts and viral posts."""
    rows = [
        ("No name" if age is None else f"Comet {day - age} seen", community, day * DAY, index < viral_count)
        for day in days
        for age, community, post_count, viral_count in groups
        for index in range(post_count)
    ]
    posts = pl.DataFrame(rows, ["title", "subreddit", "created_utc", "viral"], orient="row")
    posts = posts.with_columns(url=pl.lit(None, pl.String))
    resamples = resample_days(posts["created_utc"].to_numpy() // DAY, 100, seed=0)
    return analyze_named_articles(posts, posts["viral"].to_numpy(), TRENDS, placebo, resamples)


def test_analyze_named_articles_recovers_effect_by_age():
    groups = [(None, "a", 20, 2), (0, "a", 10, 1), (1, "a", 10, 5), (3, "a", 10, 1), (8, "a", 10, 1)]
    results = analyze(groups)
    assert (results.posts, results.week.named.posts, results.week.named.viral) == (63 * 60, 63 * 20, 63 * 6)
    assert results.week.named.effect.value == pytest.approx(20)
    yesterday, older, oldest = (age.named.effect for age in results.by_age)
    assert (yesterday.value, older.value, oldest) == (pytest.approx(40), pytest.approx(0, abs=1e-9), None)
    assert yesterday.low > 30
    assert older.low < 0 < older.high
    assert results.same_day.named.effect.value == pytest.approx(0, abs=1e-9)
    assert results.top_terms[0] == NamedTerm("Comet 19006", 20, 6)
    assert results.week.placebo is None


def test_analyze_named_articles_compares_within_community():
    groups = [(None, "a", 2, 1), (1, "a", 20, 10), (None, "b", 20, 0), (1, "b", 2, 0)]
    assert analyze(groups).week.named.effect.value == pytest.approx(0, abs=1e-9)


def test_placebo_cancels_effect_of_names_that_do_not_trend():
    groups = [(None, "a", 10, 0), (1, "a", 10, 5), (29, "a", 10, 5)]
    week = analyze(groups, shift_trends(TRENDS, 28), DAYS[35:]).week
    assert week.named.effect.low > 0
    assert week.beyond_placebo.value == pytest.approx(0, abs=1e-9)
    assert week.beyond_placebo.low < 0 < week.beyond_placebo.high


def test_interval_is_wide_without_viral_named_posts():
    effect = analyze([(None, "a", 20, 1), (1, "a", 1, 0)], days=DAYS[7:17]).week.named.effect
    assert effect.value == pytest.approx(-5)
    assert effect.high == pytest.approx(27.75 - 5, abs=0.01)  # Wilson's upper bound for 0 of 10


def test_analyze_named_articles_skips_posts_without_window():
    results = analyze([(None, "a", 5, 1)], days=np.arange(100, 110).tolist())
    assert (results.posts, results.viral_rate, results.week.named.effect) == (0, None, None)

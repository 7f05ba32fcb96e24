"""Evidence about wording, communities and times, on simulated data with planted effects."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from viralitynet import Config, Encoder
from viralitynet.advice.verdict import compare_times
from viralitynet.advice.wording import WinCurve, WordingModel, build_pairs
from viralitynet.config import STATIC_ENCODER
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.posts.read import normalize_posts
from viralitynet.timeutils import DAY, HOUR

MONDAY = 1_704_067_200  # 2024-01-01T00:00Z


def fit_curve(count, slope, order_effect=0.0, mean_gap=0.0, seed=0):
    rng = np.random.default_rng(seed)
    gaps = rng.normal(mean_gap, 1, count)
    return WinCurve.fit(gaps, rng.random(count) < expit(slope * gaps + order_effect))


def simulate_reposts(wording_effect, author_effect, story_count=1500):
    """Each URL is posted twice, with and without "Exclusive", by a popular and an unpopular author."""
    rng, rows = np.random.default_rng(0), []
    for story in range(story_count):
        topic = " ".join(f"w{index}" for index in rng.integers(5000, size=5))
        for order, (has_word, is_popular) in enumerate(
            zip(*rng.permuted([[0, 1], [0, 1]], axis=1), strict=True)
        ):
            log_score = 3 + wording_effect * has_word + author_effect * is_popular + order + rng.normal()
            rows.append(
                {"title": f"{'Exclusive' if has_word else 'Report'} {topic}", "subreddit": "news"}
                | {"author": f"author{is_popular}", "url": f"https://example.org/{story}"}
                | {"created_utc": MONDAY + story * HOUR + order * 600, "score": int(np.exp(log_score))}
            )
    return normalize_posts(rows)


def test_win_curve_recovers_planted_rate_despite_order_effect():
    curve = fit_curve(5000, slope=1.0, order_effect=1.5)
    assert curve.get_evidence(1.0).win_rate == pytest.approx(expit(1), abs=0.025)
    assert [curve.get_evidence(gap).is_clear for gap in (1.0, 0.05, -1.0)] == [True, False, False]


def test_win_curve_does_not_credit_order_effect_to_wording():
    """The second title usually has the higher score and wins 81% of the pairs, independently."""
    curve = fit_curve(5000, slope=0.0, order_effect=1.45, mean_gap=1.0)
    assert curve.get_evidence(1.0).win_rate == pytest.approx(0.5, abs=0.025)
    assert not curve.get_evidence(100.0).is_clear


def test_win_curve_without_skill_is_rarely_clear():
    assert sum(fit_curve(60, 0.0, seed=seed).get_evidence(100.0).is_clear for seed in range(100)) <= 8


def test_win_curve_needs_enough_pairs():
    assert fit_curve(29, 50.0).get_evidence(1.0) == (29, None, None)
    assert fit_curve(30, 50.0).get_evidence(1.0).is_clear


@pytest.mark.parametrize(("wording_effect", "author_effect"), [(1.0, 0.0), (0.0, 2.0)])
def test_wording_model_is_clear_only_if_wording_has_effect(wording_effect, author_effect):
    posts = simulate_reposts(wording_effect, author_effect)
    metadata = MetadataEncoder.fit(posts)
    model = WordingModel.fit(posts, metadata, Encoder(STATIC_ENCODER), Config())
    titles = pl.Series("title", ["Exclusive w1 w2 w3 w4 w5", "Report w1 w2 w3 w4 w5"])
    first, second = model.score_titles(posts.head(2).with_columns(titles), metadata)
    curve = model.curves["wording"]
    assert curve.pair_count > 600
    assert curve.get_evidence(float(first - second)).is_clear == bool(wording_effect)
    assert curve.get_evidence(np.inf).is_clear == bool(wording_effect)
    assert model.curves["community"].pair_count == 0


def test_build_pairs_varies_one_thing():
    rows = [
        (0, "Comet seen", "space", "https://a.org/1", 0.1),
        (0, "comet  SEEN", "space", "https://a.org/1", 0.9),  # the same wording
        (0, "Comet seen (2019)", "space", "https://a.org/1", 0.9),  # tagged by a moderator
        (0, "Comet is seen", "space", "https://b.org/1", 0.9),  # another source
        (0, "Look up", "science", "https://a.org/1", 0.05),
        (0, "Look up", "space", "https://www.a.org/1", 0.5),
        (1, "Tie", "space", None, 0.5),
        (1, "A tie", "space", None, 0.5),
        *((2, f"Daily thread {day}", "space", None, day / 20) for day in range(20)),
    ]
    pairs = build_pairs(pl.DataFrame(rows, ["story", "title", "subreddit", "url", "outcome"], orient="row"))
    assert pairs["wording"].rows() == [(0, 5, True), (8, 9, True), (10, 11, True), (12, 13, True)]
    assert pairs["community"].rows() == [(0, 4, False)]


def test_compare_times_finds_only_planted_hours():
    rng = np.random.default_rng(0)
    timestamps = MONDAY + rng.integers(70 * DAY, size=20_000)
    outcomes = rng.normal(size=len(timestamps)) + (timestamps % DAY // HOUR >= 18)

    def get_evidence(first_hour, second_hour):
        return compare_times(timestamps, outcomes, MONDAY + first_hour * HOUR, MONDAY + second_hour * HOUR)

    assert get_evidence(21, 6).is_clear
    assert get_evidence(21, 6).win_rate == pytest.approx(0.76, abs=0.03)  # Phi(1 / sqrt(2))
    assert not any(get_evidence(*hours).is_clear for hours in ((6, 21), (6, 12), (21, 24 + 21)))
    assert compare_times(timestamps[:50], outcomes[:50], MONDAY, MONDAY + HOUR).win_rate is None

"""Labels and splits against values computed independently."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.posts import splits
from viralitynet.posts.labels import (
    compute_corpus_labels,
    compute_trailing_outcomes,
    describe_corpus_label_rule,
    describe_trailing_label_rule,
    require_viral_posts,
)
from viralitynet.posts.splits import split_forward, split_stratified
from viralitynet.timeutils import DAY


def make_posts(scores, comments=None, community="a", times=None):
    columns = {
        "score": scores,
        "subreddit": community,
        "created_utc": range(len(scores)) if times is None else times,
    }
    return pl.DataFrame(columns).with_columns(
        num_comments=pl.Series(comments or [None] * len(scores), dtype=pl.Int64)
    )


def test_compute_corpus_labels_matches_worked_example():
    # Engagement 10, ..., 90, 200, 100 + 0.3 * 500: the 90th percentile is 200, which does not exceed itself.
    large = make_posts([*range(10, 100, 10), 200, 100], [0] * 10 + [500], "big")
    small = make_posts([1] * 10 + [99], community="small")
    posts = pl.concat([large, small])
    assert np.flatnonzero(compute_corpus_labels(posts, Config.paper())).tolist() == [10]
    assert np.flatnonzero(compute_corpus_labels(posts, Config.paper(min_score=99))).tolist() == [10, 21]
    assert np.flatnonzero(compute_corpus_labels(posts, Config.paper(comment_weight=0))).tolist() == [9]


@given(st.integers(0, 10_000), st.sampled_from([3, 40, 400]))
def test_compute_trailing_outcomes_matches_reference_loop(seed, days):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.choice(days * DAY, 900, replace=False))
    scores, community = rng.geometric(0.1, 900), rng.choice(["a", "b"], 900, p=[0.8, 0.2])
    outcomes = compute_trailing_outcomes(
        make_posts(scores, community=community, times=times), Config.forecast()
    )
    for row in rng.choice(900, 60).tolist():
        earlier = np.flatnonzero(community[: row + 1] == community[row])
        month = earlier[times[earlier] > times[row] - 30 * DAY]
        window_scores, score = scores[month if len(month) >= 300 else earlier[-300:]], scores[row]
        assert outcomes["viral"][row] == (score > np.percentile(window_scores, 90) + 1e-9 and score >= 10)
        assert outcomes["rank"][row] == pytest.approx(
            (window_scores < score).mean() + (window_scores == score).mean() / 2, abs=1e-6
        )


def test_compute_trailing_outcomes_is_robust_to_score_inflation():
    times = np.arange(20_000) * 3600
    scores = np.random.default_rng(0).lognormal(4 + 3 * times / times[-1]).astype(int)
    posts = make_posts(scores, times=times)
    assert compute_corpus_labels(posts, Config.paper())[-4000:].mean() > 0.25
    assert compute_trailing_outcomes(posts, Config.forecast())["viral"][-4000:].mean() == pytest.approx(
        0.1, abs=0.02
    )


def test_split_stratified_keeps_shares_in_each_stratum():
    rng = np.random.default_rng(0)
    times = np.repeat([1_620_000_000, 1_650_000_000], [3000, 1000])
    labels = rng.random(4000) < 0.1
    posts = make_posts([1] * 4000, times=times)
    split = split_stratified(posts, labels, 42)
    assert sorted(np.concatenate(split)) == list(range(4000))
    for stratum in (
        np.flatnonzero((times == time) & (labels == label)) for time in set(times) for label in (0, 1)
    ):
        counts = [np.isin(part, stratum).sum() for part in split]
        assert counts == pytest.approx(len(stratum) * np.array([0.7, 0.15, 0.15]), abs=2)
    assert np.array_equal(split_stratified(posts, labels, 42).test, split.test)
    assert not np.array_equal(split_stratified(posts, labels, 43).test, split.test)


def test_split_forward_leaves_36_hours_between_parts():
    split = split_forward(make_posts([1] * 1000, times=np.arange(1000) * 3600))
    assert [(part[0], part[-1]) for part in split] == [(0, 664), (700, 814), (850, 999)]


def test_split_stratified_assigns_released_rows_for_seed():
    order = np.random.default_rng(7).permutation(103)
    parts = np.resize([0, 1, 2, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0], 103)
    split = split_stratified(make_posts([1] * 103), np.zeros(103, bool), 7)
    assert [rows.tolist() for rows in split] == [sorted(order[parts == part]) for part in range(3)]


def test_split_stratified_follows_share_constants(monkeypatch):
    monkeypatch.setattr(splits, "TRAIN_SHARE", 0.5)
    monkeypatch.setattr(splits, "VALIDATION_SHARE", 0.2)
    split = split_stratified(make_posts([1] * 1000), np.zeros(1000, bool), 0)
    assert [len(rows) for rows in split] == [500, 200, 300]


def test_require_viral_posts_suggests_min_score():
    with pytest.raises(InputError) as raised:
        require_viral_posts(np.zeros(11, bool), make_posts(range(11)), Config.paper(), 1)
    assert (raised.value.code, raised.value.values["suggested_min_score"]) == ("too_few_viral_posts", 9)


def test_own_label_is_the_outcome():
    posts, config = (
        make_posts([500, None, 1]).with_columns(label=pl.Series([False, True, True])),
        Config(label="hit"),
    )
    assert compute_corpus_labels(posts, config).tolist() == [False, True, True]
    assert compute_trailing_outcomes(posts, config).rows() == [(0.25, False), (1.0, True), (1.0, True)]
    assert describe_trailing_label_rule(config) == "the column 'hit' is true"
    with pytest.raises(InputError) as raised:
        require_viral_posts(np.arange(50) > 1, make_posts([None] * 50), config, 5)
    assert (raised.value.code, raised.value.values["positive_count"]) == ("too_few_viral_posts", 48)


def test_own_engagement_ignores_comments_and_may_be_decimal():
    posts = make_posts([index / 20 for index in range(11)], [900] + [0] * 10)
    config = Config(engagement="likes / views", min_score=0)
    assert np.flatnonzero(compute_corpus_labels(posts, config)).tolist() == [10]
    assert compute_trailing_outcomes(posts, config)["viral"][1:].all()
    assert describe_corpus_label_rule(config).startswith("likes / views is above")
    with pytest.raises(InputError, match=r"highest score here is 0\.5\. ") as raised:
        require_viral_posts(np.zeros(11, bool), posts, Config(), 1)
    assert raised.value.values["suggested_min_score"] == 0

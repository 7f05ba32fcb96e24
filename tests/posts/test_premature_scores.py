"""Scores that are not final are excluded, and quiet communities are kept."""

import numpy as np
import polars as pl
import pytest

from tests.posts.corpus import CREATED, freeze_scores, make_corpus, select_period, select_random
from viralitynet import timeutils
from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.posts.audit import audit, select_usable_posts
from viralitynet.timeutils import DAY, HOUR

IN_ARCHIVE_MONTHS = select_period("2023-08-01", "2023-11-01") | (
    select_period("2023-07-01", "2023-08-01") & select_random(0.8)
)
IN_SPRING = select_period("2021-03-01", "2021-05-01")
FOUR_COMMUNITIES = ("a", "b", "c", "d")


def compute_error_rates(posts):
    """Return the share of frozen rows that are kept, and the share of valid rows that are excluded."""
    usable, _ = select_usable_posts(posts)
    frozen_count, undetected_count = (posts["title"] == "Frozen").sum(), (usable["title"] == "Frozen").sum()
    return undetected_count / frozen_count, 1 - (usable.height - undetected_count) / (
        posts.height - frozen_count
    )


@pytest.mark.parametrize(
    "mask",
    [
        IN_SPRING,
        select_period("2021-06-10T07:00", "2021-06-17T13:00"),
        select_period("2021-01-01", "2021-02-01") | select_period("2021-10-01", "2022-01-01"),
        select_period("2021-02-01", "2022-01-01"),
    ],
    ids=["two months", "a week", "both ends", "nearly all"],
)
def test_select_usable_posts_excludes_frozen_period(mask):
    false_negative_rate, false_positive_rate = compute_error_rates(freeze_scores(make_corpus(), mask))
    assert false_negative_rate == 0
    assert false_positive_rate < 0.03


def test_audit_reports_dates_of_frozen_period():
    report = audit(freeze_scores(make_corpus(30_000), IN_SPRING))
    assert [finding.kind for finding in report.findings] == ["frozen"]
    assert any(f"from {day}" in report.findings[0].message for day in ("2021-02-28", "2021-03-01"))


@pytest.mark.parametrize("stop", ["2024-03-01", "2023-08-01"])
@pytest.mark.parametrize("post_count", [1000, 10_000])
def test_select_usable_posts_excludes_archive_months_including_july(post_count, stop):
    false_negative_rate, false_positive_rate = compute_error_rates(
        freeze_scores(make_corpus(post_count, "2023-03-01", stop), IN_ARCHIVE_MONTHS)
    )
    assert false_negative_rate == 0
    assert false_positive_rate < 0.1


def test_audit_keeps_archive_months_with_valid_scores():
    assert audit(make_corpus(start="2023-07-01", stop="2023-11-01")).usable == 6000


def test_select_usable_posts_excludes_corpus_wide_partial_freeze():
    false_negative_rate, false_positive_rate = compute_error_rates(
        freeze_scores(make_corpus(12_000, communities=FOUR_COMMUNITIES), IN_SPRING & select_random(0.8))
    )
    assert false_negative_rate < 0.02
    assert false_positive_rate < 0.08


def test_select_usable_posts_exempts_only_voted_communities():
    quiet = make_corpus(500, communities=["quiet"], unvoted_share=0.97, seed=1)
    valid = make_corpus(300, communities=["valid"], seed=2)
    posts = pl.concat(
        [freeze_scores(pl.concat([make_corpus(30_000), quiet]), IN_SPRING).drop("is_frozen"), valid]
    )
    usable, _ = select_usable_posts(posts)
    assert (usable["title"] == "Frozen").sum() == 0
    assert (usable["subreddit"] == "valid").sum() == 300


@pytest.mark.parametrize("period", [IN_SPRING, pl.lit(True)], ids=["two months", "always"])
def test_select_usable_posts_excludes_single_frozen_community(period):
    false_negative_rate, false_positive_rate = compute_error_rates(
        freeze_scores(make_corpus(communities=FOUR_COMMUNITIES), period & (pl.col("subreddit") == "a"))
    )
    assert false_negative_rate == 0
    assert false_positive_rate < 0.01


@pytest.mark.parametrize("unvoted_share", [0.8, 0.93, 0.97, 0.995])
@pytest.mark.parametrize("start", ["2021-01-01", "2023-01-01"])
def test_audit_keeps_quiet_community(unvoted_share, start):
    quiet = make_corpus(3000, start, "2024-01-01", ["quiet"], unvoted_share, seed=3)
    assert audit(quiet).left_out == {}
    assert audit(pl.concat([quiet, make_corpus(3000, start, "2024-01-01")])).left_out == {}


def test_audit_keeps_spam_burst():
    spam = make_corpus(400, "2021-05-05T10:00", "2021-05-05T15:00", unvoted_share=1, seed=4)
    assert audit(pl.concat([make_corpus(), spam])).left_out == {}


@pytest.mark.parametrize(
    "posts",
    [
        freeze_scores(make_corpus(), pl.lit(True)),
        freeze_scores(make_corpus(start="2023-07-01", stop="2023-11-01"), IN_ARCHIVE_MONTHS),
        make_corpus(unvoted_share=0.99).with_columns(
            num_comments=pl.when(select_random(0.1)).then(40).otherwise(0)
        ),
    ],
    ids=["all ones", "only the archive months", "long threads at one point"],
)
def test_select_usable_posts_rejects_fully_frozen_corpus(posts):
    with pytest.raises(InputError, match="frozen") as raised:
        select_usable_posts(posts)
    assert (raised.value.code, raised.value.values["reason"]) == ("no_usable_posts", "frozen")


def test_select_usable_posts_excludes_rows_by_retrieval_time():
    posts = freeze_scores(make_corpus(), select_random(0.05))
    posts = posts.with_columns(retrieved_on=CREATED + pl.when("is_frozen").then(15).otherwise(2 * DAY))
    assert compute_error_rates(posts) == (0, 0)


def test_audit_ignores_stale_retrieval_times():
    assert audit(make_corpus().with_columns(retrieved_on=CREATED + 15)).left_out == {}


@pytest.mark.parametrize(("age", "expected"), [(36 * HOUR - 1, {"frozen": 300}), (36 * HOUR, {})])
def test_audit_requires_score_age_of_36_hours(age, expected):
    posts = make_corpus().with_columns(retrieved_on=CREATED + pl.when(select_random(0.05)).then(age))
    assert audit(posts).left_out == expected


def test_audit_excludes_recent_posts_without_retrieval_time(monkeypatch):
    posts = make_corpus()
    monkeypatch.setattr(timeutils, "get_current_time", lambda: posts["created_utc"][-11] + 36 * HOUR)
    report = audit(posts)
    assert report.left_out == {"frozen": 10}
    assert "under 36 hours old for 10 of them" in report.findings[0].message


@pytest.mark.parametrize("cause", ["read early", "unvoted"])
def test_frozen_finding_names_dates(cause):
    posts = make_corpus(3000, "2021-03-01", "2021-03-11")
    if cause == "unvoted":
        posts, expected = posts.with_columns(score=1), "2021-03-01 to 2021-03-10"
    else:
        age = pl.when(select_period("2021-03-04", "2021-03-06")).then(HOUR)
        posts, expected = posts.with_columns(retrieved_on=CREATED + age), "2021-03-04 to 2021-03-05"
    assert any(item.kind == "frozen" and expected in item.message for item in audit(posts).findings)


def test_select_usable_posts_excludes_last_36_hours_of_old_export():
    posts = make_corpus(6000, "2021-03-01", "2021-03-11")
    end = posts["created_utc"].max()
    posts = posts.with_columns(score=1 + (pl.col("score") * ((end - CREATED) / DAY).clip(0, 1)).cast(int))
    usable, _ = select_usable_posts(posts)
    assert usable.height == posts.filter(end - 36 * HOUR >= CREATED).height


@pytest.mark.parametrize("has_comments", [True, False])
def test_audit_warns_of_half_frozen_corpus(has_comments):
    posts = make_corpus(2000, unvoted_share=0)
    posts = posts.with_columns(num_comments=pl.when(has_comments).then(pl.col("score") // 2))
    posts = freeze_scores(posts, select_random(0.75))
    report = audit(posts)
    (finding,) = (finding for finding in report.findings if finding.kind == "partly_frozen")
    assert finding.severity == "warning"
    assert "75% of the scores are exactly 1 from 2021-01-01 to 2021-12-31" in finding.message
    assert report.left_out.get("frozen", 0) == posts.filter("is_frozen", pl.col("num_comments") >= 10).height


def test_select_usable_posts_excludes_partial_freeze_of_one_community():
    mask = IN_SPRING & select_random(0.8) & (pl.col("subreddit") == "a")
    false_negative_rate, false_positive_rate = compute_error_rates(
        freeze_scores(make_corpus(12_000, communities=FOUR_COMMUNITIES), mask)
    )
    assert false_negative_rate < 0.05
    assert false_positive_rate < 0.02


def test_audit_keeps_quiet_start_of_growing_community():
    start = make_corpus(150, "2020-01-01", "2021-01-01", unvoted_share=1, seed=5)
    assert audit(pl.concat([start, make_corpus()])).left_out == {}


@pytest.mark.parametrize(
    ("platform", "config"),
    [("Hacker News", Config()), ("Bluesky", Config()), (None, Config(engagement="score"))],
)
def test_archive_rules_apply_only_to_reddit(platform, config):
    rng = np.random.default_rng(0)
    posts = make_corpus(1000, "2023-08-01", "2023-11-01")
    for high_score in (4, 50):
        posts = posts.with_columns(score=rng.choice([1, high_score], 1000, p=[0.97, 0.03]))
        assert audit(posts).usable == 0
        assert audit(posts.with_columns(platform=pl.lit(platform, pl.String)), config=config).usable == 1000


def test_early_retrieval_time_is_trusted_outside_reddit():
    posts = make_corpus().with_columns(retrieved_on=CREATED + 15, platform=pl.lit("Bluesky"))
    assert audit(posts).left_out == {"frozen": 6000}

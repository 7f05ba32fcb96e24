"""The audit's findings, its row selection and its command."""

import numpy as np
import polars as pl
import pytest

from tests.posts.corpus import CREATED, make_corpus, parse_time, select_period, select_random
from viralitynet.cli.flags import format_option
from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.posts.audit import audit, select_usable_posts
from viralitynet.posts.read import normalize_posts
from viralitynet.timeutils import DAY, HOUR

FAULTY_CSV = """id,title,created_utc,score,url,selftext,retrieved_on
a,Second,2024-03-02,5,x,,2024-03-04
a,Second,2024-03-02,9,x,,2024-03-09
a,Second,2024-03-02,1,x,,2024-03-02
b,First,2024-03-01,20,x,,
c,No score,2024-03-03,,x,,
d,Gone,2024-03-03,900,x,[removed],
e,Comment,2024-03-05,3,,So true,
f,,2024-03-03,3,x,,
g,No time,,3,x,,
h,Too early,2024-03-04,1,x,,2024-03-04 00:00:20
"""


def get_messages(report):
    return {finding.kind: finding.message for finding in report.findings}


@pytest.fixture
def faulty_path(tmp_path):
    (tmp_path / "posts.csv").write_text(FAULTY_CSV)
    return tmp_path / "posts.csv"


def test_audit_reports_nothing_for_valid_corpus():
    report = audit(make_corpus(communities=["a", "b"]))
    assert (report.rows, report.usable, report.findings, report.boundaries) == (6000, 6000, [], [])


def test_audit_command_counts_rows_by_reason(cli, faulty_path):
    report = cli("audit", faulty_path, "--json").json
    assert (report["rows"], report["usable"], report["max_score"]) == (10, 2, 900)
    assert (report["first"], report["last"]) == ("2024-03-01T00:00:00Z", "2024-03-05T00:00:00Z")
    expected_counts = {
        "comment": 1,
        "no_title": 1,
        "no_time": 1,
        "no_score": 1,
        "duplicate": 2,
        "removed": 1,
        "frozen": 1,
    }
    assert report["left_out"] == expected_counts
    assert expected_counts.keys() <= {finding["kind"] for finding in report["findings"]}
    assert "2 of 10 rows can carry a label" in cli("audit", faulty_path).stdout
    assert (
        cli("audit", faulty_path, "--json", "--since", "2024-03-02", "--until", "2024-03-03").json["rows"]
        == 3
    )


def test_select_usable_posts_sorts_by_time_and_keeps_latest_duplicate(faulty_path):
    table = pl.read_csv(faulty_path)
    usable, report = select_usable_posts(table)
    assert usable.select("title", "score").rows() == [("First", 20), ("Second", 9)]
    assert report == audit(faulty_path) == audit([str(faulty_path)])


@pytest.mark.parametrize("text", ["title\n", "title\nA draft\n", "title,score\nHi,5\n"])
def test_audit_command_exits_0_for_unusable_corpus(cli, tmp_path, text):
    (tmp_path / "posts.csv").write_text(text)
    report = cli("audit", tmp_path, "--json").json
    assert (report["usable"], report["first"], report["findings"][0]["severity"]) == (0, None, "refusal")


def test_audit_command_applies_read_options(cli, tmp_path):
    (tmp_path / "posts.csv").write_text("teaser,date\nHi,03/04/2021 09:00\n")
    result = cli("audit", tmp_path, "--column", "title=teaser")
    assert result.code == 2
    assert "--date-order" in result.stderr
    options = ("--column", "title=teaser", "--date-order", "dmy", "--timezone", "Europe/Berlin", "--json")
    assert cli("audit", tmp_path, *options).json["first"] == "2021-04-03T07:00:00Z"
    assert "title=headline" in cli("audit", tmp_path, "--column", "title").stderr


@pytest.mark.parametrize("name", ["score", "created_utc"])
def test_select_usable_posts_names_missing_column(name):
    posts = make_corpus().rename({name: "other"})
    with pytest.raises(InputError) as raised:
        select_usable_posts(posts)
    assert (raised.value.code, raised.value.values["columns"]) == ("missing_column", [name])
    assert f"--column, as in {name}=NAME" in raised.value.render(format_option)
    assert "the columns option" in get_messages(audit(posts))["unusable"]


def test_select_usable_posts_rejects_constant_scores():
    with pytest.raises(InputError) as raised:
        select_usable_posts(make_corpus().with_columns(score=7))
    assert (raised.value.code, raised.value.values["score"]) == ("constant_score", 7)


def test_audit_does_not_count_reposts_or_shared_ids_as_duplicates():
    assert (
        audit(make_corpus().with_columns(id=pl.lit("1.2E+05"), created_utc=CREATED + pl.row_index())).usable
        == 6000
    )
    reposts = (
        make_corpus().drop("id").with_columns(title=pl.lit("Again"), created_utc=CREATED + pl.row_index())
    )
    assert audit(reposts, reposts.head(7)).left_out == {"duplicate": 7}


def test_audit_treats_zero_timestamp_as_missing():
    posts = make_corpus().with_columns(created_utc=pl.when(select_random(0.01)).then(0).otherwise(CREATED))
    assert audit(posts).left_out == {"no_time": 60}


@pytest.mark.parametrize(("post_count", "sort_column"), [(100_000, "created_utc"), (10_000, "score")])
def test_select_usable_posts_rejects_top_post_listing(post_count, sort_column):
    top_posts = make_corpus(post_count).top_k(1000, by="score").sort(sort_column, descending=True)
    with pytest.raises(InputError, match="winners-only") as raised:
        select_usable_posts(top_posts)
    assert (raised.value.code, raised.value.values["reason"]) == ("no_usable_posts", "winners_only")


@pytest.mark.parametrize("platform", ["Reddit", "Hacker News"])
def test_audit_rejects_short_listing_in_any_order(platform):
    posts = make_corpus(25).with_columns(score=np.arange(1500, 1000, -20), platform=pl.lit(platform))
    assert audit(posts).left_out == audit(posts.reverse()).left_out == {"winners_only": 25}


def test_audit_warns_of_score_floor():
    posts = make_corpus().filter(pl.col("score") >= 5)
    report = audit(posts)
    assert report.usable == posts.height
    assert "news: 5" in get_messages(report)["score_floor"]


def test_audit_finds_gaps_except_in_sparse_corpus():
    is_missing = select_period("2021-04-01", "2021-04-11") | (
        select_period("2021-09-01", "2021-10-01") & (pl.col("subreddit") == "b")
    )
    message = get_messages(audit(make_corpus(12_000, communities=["a", "b"]).filter(~is_missing)))["gap"]
    assert message.endswith(": 2021-04-01 to 2021-04-10; 2021-09-01 to 2021-09-30 in b.")
    assert "gap" not in get_messages(audit(make_corpus(200)))


def test_audit_reports_collection_changes_as_boundaries():
    posts = make_corpus(30_000).with_columns(
        retrieved_on=CREATED
        + pl.when(parse_time("2021-09-01") > CREATED).then(60 * DAY).otherwise(36 * HOUR),
        removed=pl.when(parse_time("2021-04-01") > CREATED)
        .then(select_random(0.1))
        .otherwise(select_random(0.6)),
    )
    report = audit(posts)
    assert report.boundaries == ["2021-04-01", "2021-09-01"]
    assert "from about 60 days to 36 hours" in get_messages(report)["score_age_change"]
    assert "2021-04-01" in get_messages(report)["removal_change"]


def test_audit_ignores_drift_and_new_community_for_boundaries():
    drifting = make_corpus().with_columns(removed=pl.int_range(6000).shuffle(0) < pl.int_range(6000) / 2)
    strict = make_corpus(start="2021-07-01", communities=["strict"], seed=1).with_columns(
        removed=select_random(0.8)
    )
    assert audit(drifting).boundaries == audit(make_corpus(), strict).boundaries == []


def test_audit_reports_transient_removal_change_without_boundary():
    report = audit(
        make_corpus().with_columns(
            removed=select_random(0.1) | (select_period("2021-04-01", "2021-05-15") & select_random(0.7))
        )
    )
    assert "removal_change" in get_messages(report)
    assert report.boundaries == []


def test_audit_counts_posts_without_trends():
    posts = make_corpus()
    days = np.arange(parse_time("2020-12-31"), parse_time("2021-11-24"), DAY) // DAY
    (finding,) = audit(posts, trend_days=days).findings
    assert finding.rows == posts.filter(parse_time("2021-12-01") <= CREATED).height
    assert "2021-12-01 to 2021-12-31" in finding.message


def test_audit_command_applies_date_order_to_trends(cli, tmp_path):
    (posts := tmp_path / "posts.csv").write_text("title,date,score\nHi,05/04/2021,3\n")
    (trends := tmp_path / "trends.csv").write_text("date,term,weight\n03/04/2021,Comet,1\n")
    for order, is_uncovered in (("dmy", False), ("mdy", True)):
        report = cli("audit", posts, "--trends", trends, "--date-order", order, "--json").json
        assert any(finding["kind"] == "trends_missing" for finding in report["findings"]) == is_uncovered


def test_audit_flags_simulated_corpus():
    report = audit(make_corpus().with_columns(simulated=True))
    assert report.simulated
    assert "simulated" in report.verdict


def test_audit_excludes_pinned_threads():
    assert audit(make_corpus().with_columns(stickied=select_random(0.01))).left_out == {"stickied": 60}


def test_only_forecast_keeps_posts_that_were_removed_later():
    posts = normalize_posts(make_corpus()).with_columns(
        removed=select_random(0.1), removed_later=select_random(0.04)
    )
    assert audit(posts).left_out == {"removed": 360}
    assert audit(posts, config=Config.paper()).left_out == {"removed": 600}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (CREATED // DAY * DAY, True),
        (
            CREATED // DAY * DAY
            - pl.when(select_period("2021-03-28", "2021-10-31")).then(7200).otherwise(3600),
            True,
        ),
        (CREATED // 10_000 * 10_000, True),
        (pl.when(select_random(0.3)).then(CREATED // DAY * DAY).otherwise(CREATED), True),
        (CREATED // HOUR * HOUR, False),
        (CREATED // 60 * 60, False),
    ],
    ids=["dates", "local dates", "scientific", "some dates", "hours", "minutes"],
)
def test_audit_reports_coarse_times(times, expected):
    report = audit(make_corpus(1000).with_columns(created_utc=times))
    assert report.has_coarse_times == ("coarse_times" in get_messages(report)) == expected


@pytest.mark.parametrize("sort_column", ["created_utc", "score"])
@pytest.mark.parametrize(("post_count", "sigma"), [(60, 1.5), (900, 0.4), (3000, 2)])
def test_audit_accepts_view_counts(post_count, sigma, sort_column):
    views = np.random.default_rng(0).lognormal(11, sigma, post_count).astype(int)
    report = audit(make_corpus(post_count).with_columns(score=views).sort(sort_column, descending=True))
    assert report.usable == post_count
    assert "score_floor" not in get_messages(report)


def test_audit_reports_min_score_above_decimal_scale():
    posts = make_corpus().with_columns(score=np.random.default_rng(0).beta(1, 30, 6000))
    report = audit(posts)
    assert (report.usable, report.max_score) == (6000, posts["score"].max())
    assert "none can be viral" in get_messages(report)["min_score_too_high"]
    assert audit(posts, config=Config(min_score=0)).findings == []


def test_own_label_needs_no_score():
    posts = make_corpus().with_columns(is_hit=pl.when(~select_random(0.1)).then(select_random(0.3, 2)))
    for table in (posts.drop("score"), posts.with_columns(score=1, retrieved_on=CREATED)):
        usable, report = select_usable_posts(table, config=Config(label="is_hit"))
        assert report.left_out == {"no_label": 600}
        assert usable["label"].to_list() == posts["is_hit"].drop_nulls().to_list()


def test_select_usable_posts_rejects_label_with_one_class():
    with pytest.raises(InputError) as raised:
        select_usable_posts(make_corpus().with_columns(is_hit=True), config=Config(label="is_hit"))
    assert (raised.value.code, raised.value.values["column"]) == ("constant_label", "is_hit")


def test_audit_command_flags_only_leaky_features(cli, tmp_path):
    rng = np.random.default_rng(0)
    posts = make_corpus(2000).rename({"score": "likes"})
    likes = pl.col("likes")
    features = {
        "reach": likes * rng.uniform(5, 10, 2000),
        "badge": pl.when(likes > likes.quantile(0.9)).then(pl.lit("gold")).otherwise(pl.lit("none")),
        "followers": likes * rng.lognormal(0, 4, 2000),
        "slug": "slug " + pl.col("title"),
    }
    posts.with_columns(**features, is_hit=likes > likes.quantile(0.9)).write_csv(tmp_path / "posts.csv")
    options = [f"--feature={name}" for name in features]
    for outcome in ("--engagement=2*likes", "--label=is_hit"):
        findings = cli("audit", tmp_path, outcome, *options, "--json").json["findings"]
        assert [(item["kind"], item["message"].split("'")[1]) for item in findings] == [
            ("leaky_feature", "reach"),
            ("leaky_feature", "badge"),
        ]

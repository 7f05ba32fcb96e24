"""Fetching posts from Reddit and Hacker News."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.mocks.posts import MAINTENANCE, TIMEOUT
from tests.mocks.server import BAD_GATEWAY, DISCONNECT, LOGIN_PAGE, STALL, TRUNCATE, Response
from viralitynet import audit, read_posts
from viralitynet.errors import InputError
from viralitynet.io.cache import get_cache_directory
from viralitynet.io.http import Client
from viralitynet.platforms.registry import PLATFORMS
from viralitynet.sources.fetch import Downloader, sample_per_week

MONDAY = 1709510400  # 2024-03-04
DAY = 86400
WEEK = ("--since", "2024-03-04", "--until", "2024-03-11")
REDDIT, HACKER_NEWS = ("reddit", "r/Science"), ("hackernews",)


def build_posts(times, subreddit="science"):
    indices = range(len(times))
    return pl.DataFrame(
        {
            "id": [f"{subreddit}{n:05}" for n in indices],
            "created_utc": pl.Series(times, dtype=pl.Int64),
            "subreddit": subreddit,
            "title": [f"Post {n}" for n in indices],
            "score": [n + 2 for n in indices],
        }
    )


def build_week(count):
    return build_posts(np.linspace(MONDAY, MONDAY + 7 * DAY - 1, count).astype(int))


@pytest.fixture
def run_fetch(cli, tmp_path):
    def run(*arguments):
        result = cli("fetch", *arguments, "--out", tmp_path / "posts.parquet", "--json")
        assert result.code == 0, result.stderr
        return pl.read_parquet(tmp_path / "posts.parquet")

    return run


def assert_posts_equal(actual, expected):
    columns = ("id", "created_utc", "title", "score")
    assert actual.select(columns).rows() == expected.sort("created_utc", "id").select(columns).rows()


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
def test_fetch_includes_since_and_excludes_until(internet, run_fetch, source):
    posts = build_posts([MONDAY - 1, MONDAY, MONDAY + 3 * DAY, MONDAY + 7 * DAY - 1, MONDAY + 7 * DAY])
    internet.set_data(posts)
    assert_posts_equal(run_fetch(*source, *WEEK), posts[1:4])


@pytest.mark.parametrize(("source", "page_size"), [(REDDIT, 100), (HACKER_NEWS, 1000)])
def test_fetch_deduplicates_second_across_page_boundary(internet, run_fetch, source, page_size):
    quiet = np.arange(page_size - 20)
    internet.set_data(
        posts := build_posts([*(MONDAY + quiet), *[MONDAY + DAY] * 60, *(MONDAY + 2 * DAY + quiet)])
    )
    assert_posts_equal(run_fetch(*source, *WEEK), posts)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.sampled_from([0, 1, 2, 60, 99, 100, 101, 199]), min_size=1, max_size=5), st.booleans())
def test_reddit_pages_are_complete_up_to_two_pages_per_second(internet, posts_per_second, inclusive):
    # Where the bounds are inclusive, a full adjacent second would fill the page instead.
    seconds = MONDAY + np.arange(len(posts_per_second)) * (3 if inclusive else 1)
    posts = (
        build_posts(np.repeat(seconds, posts_per_second)) if sum(posts_per_second) else build_posts([MONDAY])
    )
    internet.set_data(posts)
    internet.reddit.inclusive = inclusive
    with Client(PLATFORMS["reddit"].service) as client:
        pages = list(PLATFORMS["reddit"].fetch_pages(client, "science", MONDAY, MONDAY + DAY))
    assert sorted(post["id"] for page in pages for post in page) == posts["id"].to_list()


@pytest.mark.parametrize(("source", "posts_per_second"), [(REDDIT, 250), (HACKER_NEWS, 1100)])
def test_fetch_warns_about_overfull_second(internet, cli, tmp_path, source, posts_per_second):
    internet.set_data(posts := build_posts([MONDAY + 5, *[MONDAY + 9] * posts_per_second, MONDAY + 20]))
    result = cli("fetch", *source, *WEEK, "--out", tmp_path / "p.parquet")
    assert "some may be missing" in result.stderr
    ids = pl.read_parquet(tmp_path / "p.parquet")["id"]
    assert ids.is_unique().all() and (ids[0], ids[-1]) == (posts["id"][0], posts["id"][-1])


def test_fetch_halves_page_size_after_timeout(internet, run_fetch):
    internet.set_data(posts := build_week(450))
    internet.reddit.inject_faults(TIMEOUT, Response(200, {"data": None, "error": "Query timed out"}), after=1)
    assert_posts_equal(run_fetch(*REDDIT, *WEEK), posts)
    queries = [request.query for request in internet.reddit.requests]
    assert [query["limit"] for query in queries[:6]] == ["auto", "auto", "50", "25", "50", "auto"]
    assert queries[1]["after"] == queries[2]["after"] == queries[3]["after"] != queries[0]["after"]


def test_fetch_completes_second_with_reduced_page_size(internet, run_fetch):
    internet.set_data(posts := build_posts([MONDAY] * 80 + [MONDAY + 1]))
    internet.reddit.inject_faults(TIMEOUT, TIMEOUT)
    assert_posts_equal(run_fetch(*REDDIT, *WEEK), posts)


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
def test_fetch_retries_transient_faults(internet, run_fetch, source):
    internet.set_data(posts := build_week(1200))
    no_data = Response(200, {"data": [], "error": "Oops", "hits": [], "message": "Oops"})
    faults = BAD_GATEWAY, TRUNCATE, DISCONNECT, LOGIN_PAGE, Response(429), Response(200, {}), no_data
    getattr(internet, source[0]).inject_faults(*faults, after=1)
    assert_posts_equal(run_fetch(*source, *WEEK), posts)


@pytest.mark.parametrize(
    ("fault", "attempt_count", "expected_text"),
    [
        (MAINTENANCE, 1, "Under maintenance"),
        (Response(400, {"data": None, "error": "'x' is not a valid field"}), 1, "not a valid field"),
        (BAD_GATEWAY, 8, "failed 8 times"),
    ],
)
def test_fetch_resumes_after_permanent_fault(
    internet, cli, run_fetch, tmp_path, fault, attempt_count, expected_text
):
    internet.set_data(posts := build_week(700))
    internet.reddit.inject_faults(*[fault] * attempt_count, after=4)
    result = cli("fetch", *REDDIT, *WEEK, "--out", tmp_path / "posts.parquet")
    assert result.code == 2 and expected_text in result.stderr
    assert len(internet.reddit.requests) == 4 + attempt_count and not list(tmp_path.iterdir())
    assert_posts_equal(run_fetch(*REDDIT, *WEEK), posts)
    assert int(internet.reddit.requests[4 + attempt_count].query["after"]) == MONDAY + 3 * DAY - 1


@pytest.mark.parametrize(("source", "count"), [(REDDIT, 500), (HACKER_NEWS, 3000)])
def test_fetch_resumes_after_kill(internet, run_fetch, tmp_path, source, count):
    internet.set_data(posts := build_week(count))
    mock = getattr(internet, source[0])
    mock.inject_faults(STALL, after=2)
    command = [sys.executable, "-m", "viralitynet", "fetch", *source, *WEEK]
    with subprocess.Popen([*command, "--out", tmp_path / "posts.parquet"]) as process:
        stalled = mock.stalled.wait(300)
        process.kill()
    assert stalled and not list(tmp_path.iterdir())
    assert_posts_equal(run_fetch(*source, *WEEK), posts)
    assert mock.requests[0].query not in [request.query for request in mock.requests[1:]]


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
def test_fetch_caches_only_final_days(internet, run_fetch, source):
    posts = build_week(140)
    internet.set_data(pl.concat([posts, build_posts([MONDAY + 9 * DAY], "cats")]))
    internet.set_time("2024-03-08T18:00")
    early = run_fetch(*source, "--since", "2024-03-04")
    assert early["score"][-1] < posts["score"][len(early) - 1]
    internet.set_time("2024-03-20")
    mock = getattr(internet, source[0])
    mock.requests.clear()
    assert_posts_equal(run_fetch(*source, *WEEK), posts)
    # On Friday evening, only Monday to Wednesday had been over for 36 hours.
    assert str(MONDAY + 3 * DAY - (source == REDDIT)) in str(mock.requests[0].query)
    mock.requests.clear()
    assert_posts_equal(run_fetch(*source, *WEEK), posts)
    assert not mock.requests


def test_fetch_does_not_cache_scores_retrieved_before_36_hours(internet, run_fetch):
    internet.set_data(build_week(7))
    internet.reddit.rescore_delay = 30 * 3600
    internet.set_time("2024-03-20")
    run_fetch(*REDDIT, *WEEK)
    internet.reddit.requests.clear()
    run_fetch(*REDDIT, *WEEK)
    assert int(internet.reddit.requests[0].query["after"]) == MONDAY - 1


def test_fetch_does_not_cache_lagging_archive(internet, run_fetch):
    internet.set_data(posts := build_week(70))
    internet.reddit.rescore_delay = 10 * DAY
    internet.set_time("2024-03-13")
    assert set(run_fetch(*REDDIT, *WEEK)["score"]) == {1}
    internet.set_time("2024-03-23")
    assert_posts_equal(run_fetch(*REDDIT, *WEEK), posts)


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
@pytest.mark.parametrize("stop_day", [-1, 3.5])
def test_fetch_does_not_cache_stopped_service(internet, cli, run_fetch, tmp_path, source, stop_day):
    internet.set_data(posts := build_week(28))
    mock = getattr(internet, source[0])
    mock.stop_time = MONDAY + stop_day * DAY
    result = cli("fetch", *source, *WEEK, "--out", tmp_path / "p.parquet")
    assert f"from 2024-03-0{4 + max(0, int(stop_day))} on may be incomplete" in result.stderr
    mock.stop_time = internet.now
    assert_posts_equal(run_fetch(*source, *WEEK), posts)


@pytest.mark.parametrize(("source", "count"), [(REDDIT, 350), (HACKER_NEWS, 2500)])
@pytest.mark.parametrize(("after", "empty_count"), [(0, 1), (2, 1), (2, 9)])
def test_fetch_does_not_cache_false_empty_page(
    internet, cli, run_fetch, tmp_path, source, count, after, empty_count
):
    posts = build_week(count)
    internet.set_data(pl.concat([posts, build_posts([MONDAY + 20 * DAY], "cats")]))
    mock = getattr(internet, source[0])
    mock.inject_faults(*[Response(200, {"data": [], "hits": []})] * empty_count, after=after)
    result = cli("fetch", *source, *WEEK, "--out", tmp_path / "p.parquet")
    assert ("ended early" if empty_count == 1 else "may be incomplete") in result.stderr
    mock.clear_faults()
    assert_posts_equal(run_fetch(*source, *WEEK), posts)


def test_fetch_caches_quiet_community_and_frozen_days_of_running_archive(internet, run_fetch):
    internet.set_data(pl.concat([build_posts([MONDAY]), build_posts([MONDAY + 20 * DAY], "cats")]))
    internet.reddit.frozen_times = range(MONDAY, MONDAY + DAY)
    assert run_fetch(*REDDIT, *WEEK)["score"].to_list() == [1]
    internet.reddit.requests.clear()
    assert len(run_fetch(*REDDIT, *WEEK)) == 1 and not internet.reddit.requests


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
def test_audit_counts_young_posts_of_fetched_file(internet, run_fetch, tmp_path, source):
    internet.set_data(build_posts(MONDAY + np.arange(12) * 8 * 3600))
    internet.now = MONDAY + 4 * DAY
    assert run_fetch(*source, "--since", "2024-03-04")["retrieved_on"].null_count() == 0
    internet.now += 60 * DAY
    report = audit(read_posts(tmp_path / "posts.parquet"))
    assert (report.rows, report.usable) == (12, 8)


def test_sample_per_week_preserves_hourly_distribution():
    rng = np.random.default_rng(0)
    hours = rng.choice(24, 30_000, p=np.repeat([1, 5], 12) / 72)  # the afternoon is five times as busy
    busy = build_posts(
        MONDAY + rng.integers(0, 10, len(hours)) * DAY + hours * 3600 + rng.integers(0, 3600, len(hours))
    )
    quiet = build_posts(MONDAY + np.arange(40) * 3600, "quiet")
    sampled = sample_per_week(pl.concat([busy, quiet]), 1000)
    assert sampled.filter(subreddit="quiet").equals(quiet)

    def count_first_week_hours(posts):
        return Counter((time - MONDAY) // 3600 for time in posts["created_utc"] if time < MONDAY + 7 * DAY)

    population, sample = (
        count_first_week_hours(busy),
        count_first_week_hours(sampled.filter(subreddit="science")),
    )
    assert sample.total() == 1000
    assert all(abs(sample[hour] - 1000 * population[hour] / population.total()) <= 1 for hour in range(168))
    assert len(sampled) - 1040 == 429  # three days of the second week


def test_fetch_paper_preset_sets_communities_and_cap(internet, run_fetch):
    internet.set_data(
        pl.concat([build_week(1500), build_posts([MONDAY], "gaming"), build_posts([MONDAY], "cats")])
    )
    actual = run_fetch("reddit", "--preset", "paper", *WEEK)
    assert Counter(actual["subreddit"]) == {"science": 1000, "gaming": 1}
    assert len({request.query.get("subreddit") for request in internet.reddit.requests} - {None}) == 10


def test_fetch_filters_dump_by_community_and_date(internet, run_fetch, tmp_path):
    expected = build_week(30)
    rows = pl.concat(
        [build_posts([MONDAY - 1, MONDAY + 7 * DAY], "Science"), expected, build_posts([MONDAY], "cats")]
    )
    dump = tmp_path / "RS_2024-03.zst"
    dump.write_bytes(zstandard.compress("".join(json.dumps(row) + "\n" for row in rows.to_dicts()).encode()))
    assert_posts_equal(run_fetch(*REDDIT, *WEEK, "--dump", dump), expected)
    assert not internet.reddit.requests


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("r/science",), "--since"),
        (("r/science", "--since", "03/04/2024"), "YYYY-MM-DD"),
        (("r/science", "--since", "2024-03-04", "--until", "2024-03-04"), "must come after"),
        (("r/science", "--since", "2999-01-01"), "future"),
        (("../science", *WEEK), "not a community"),
        (("r/sceince", *WEEK), "Is the name right?"),
        (("r/science", *WEEK, "--base-url", "localhost"), "not a URL"),
        (WEEK, "--preset paper"),
        (("r/science", *WEEK, "--out", "posts.txt"), "selects the format"),
    ],
)
def test_fetch_reports_invalid_arguments(internet, cli, tmp_path, arguments, expected_text):
    internet.set_data(build_week(3))
    result = cli("fetch", "reddit", "--out", tmp_path / "posts.csv", *arguments)
    assert result.code == 2 and expected_text in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("communities", ["science", ["r/Science", "science", "/r/science/"]])
def test_fetch_posts_accepts_any_spelling_of_community(internet, communities):
    internet.set_data(posts := build_week(5))
    download = Downloader("2024-03-04", "2024-03-11").fetch_posts("reddit", communities)
    assert_posts_equal(download.table, posts)
    assert download.details == {"unsettled": 0}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"platform": "myspace"}, "invalid_route"),
        ({"platform": "hackernews", "communities": ["science"]}, "invalid_community"),
        ({"platform": "hackernews", "preset": "paper"}, "invalid_preset"),
        ({"platform": "hackernews", "per_week": 0}, "invalid_per_week"),
    ],
)
def test_fetch_posts_rejects_invalid_arguments(arguments, code):
    with pytest.raises(InputError) as caught:
        Downloader("2024-03-04").fetch_posts(**arguments)
    assert caught.value.code == code


@pytest.mark.parametrize("source", [REDDIT, HACKER_NEWS])
def test_fetch_decodes_text_exactly_once(internet, run_fetch, tmp_path, source):
    text = "Write &amp; for & in <b>"
    posts = build_posts([MONDAY, MONDAY + 20 * DAY]).with_columns(selftext=pl.lit(text))
    internet.set_data(posts.with_columns(title=pl.lit(text if source == REDDIT else "Q&A")))
    downloaded, cached = run_fetch(*source, *WEEK), run_fetch(*source, *WEEK)
    for table in (downloaded, cached, read_posts(tmp_path / "posts.parquet")):
        assert table["selftext"].to_list() == [text]


def test_fetch_reads_removal_marks(internet, run_fetch):
    posts = build_posts([MONDAY, MONDAY + 1, MONDAY + 2]).with_columns(
        removed=pl.Series([True, True, False]),
        removed_later=pl.Series([False, True, False]),
        restored=pl.Series([False, False, True]),
    )
    internet.set_data(posts)
    assert run_fetch(*REDDIT, *WEEK)["removed", "removed_later"].equals(posts["removed", "removed_later"])


def test_fetch_decodes_cached_day_without_platform_beside_others(internet, run_fetch):
    posts = build_posts([MONDAY, MONDAY + DAY, MONDAY + 20 * DAY]).with_columns(title=pl.lit("Type &amp;"))
    internet.set_data(posts)
    run_fetch(*REDDIT, *WEEK)
    (path,) = get_cache_directory().glob("downloads/**/2024-03-04.parquet")
    posts[0].with_columns(title=pl.lit("Type &amp;amp;")).write_parquet(path)
    assert run_fetch(*REDDIT, *WEEK).select("title", "platform").rows() == [("Type &amp;", "reddit")] * 2

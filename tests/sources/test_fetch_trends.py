"""Fetching pageviews and Google Trends."""

import math
import sys
from datetime import date, timedelta

import polars as pl
import pytest

from tests.mocks.attention import build_bigquery_error
from tests.mocks.server import BAD_GATEWAY, DISCONNECT, LOGIN_PAGE, TRUNCATE, Response
from viralitynet.io.cache import get_cache_directory
from viralitynet.trends.table import Trends

# Four days across the turn of a year, where the last hour of a day lies in another directory and table.
DAYS = [date(2021, 12, 30) + timedelta(days=n) for n in range(4)]
COUNTS = {"AC/DC": [4000, 4001, 20_005, 9000], "NaN": [5000, 5000, 5000, 15_000]}
VIEWS = pl.DataFrame(
    [(day, article, counts[n]) for n, day in enumerate(DAYS) for article, counts in COUNTS.items()],
    schema=["date", "article", "views"],
    orient="row",
)
DATE_RANGE = ("--since", "2021-12-30", "--until", "2022-01-03")
BIGQUERY = ("--via", "bigquery", "--project", "my-project")


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.parquet"


@pytest.fixture
def run_fetch(cli, internet, output_path):
    internet.set_data(views=VIEWS)
    return lambda *arguments: cli("fetch", *arguments, "--out", output_path, "--json")


def read_views(path):
    return sorted(pl.read_parquet(path).select(VIEWS.columns).rows())


@pytest.mark.parametrize("via", ["top", "hourly", "daily", "monthly", "bigquery"])
def test_fetch_pageviews_routes_agree_and_are_cached(internet, run_fetch, output_path, via):
    mock = internet.bigquery if via == "bigquery" else internet.wikimedia
    mock.inject_faults(Response(502), TRUNCATE, DISCONNECT, after=1)
    arguments = ("wikipedia", *DATE_RANGE, "--via", via, "--project", "my-project")
    assert run_fetch(*arguments).json["missing_days"] == []
    assert read_views(output_path) == VIEWS.rows()
    assert Trends.read(output_path).table.rows() == [
        (DAYS[2], "AC/DC", pytest.approx(5 * math.log(16_005))),
        (DAYS[3], "NaN", pytest.approx(3 * math.log(10_001))),
    ]
    mock.requests.clear()
    assert run_fetch(*arguments).json["rows"] == 8 and not mock.requests
    assert not list(get_cache_directory().glob("downloads/**/pageviews-*"))


@pytest.mark.parametrize("via", ["top", "hourly", "daily", "bigquery"])
def test_fetch_pageviews_reports_incomplete_day_and_retries_it(internet, run_fetch, output_path, via):
    arguments = ("wikipedia", *DATE_RANGE, "--via", via, "--project", "my-project")
    internet.set_time("2022-01-03T02:00")
    if via == "bigquery":  # its tables are three hours behind
        internet.bigquery.now = lambda: internet.now - 3 * 3600
    assert run_fetch(*arguments).json["missing_days"] == ["2022-01-02"]
    assert read_views(output_path) == VIEWS.rows()[:6]
    internet.set_time("2022-01-03T12:00")
    internet.wikimedia.requests.clear()
    assert run_fetch(*arguments).json["missing_days"] == []
    assert read_views(output_path) == VIEWS.rows()
    assert len(internet.wikimedia.requests) == {"hourly": 4, "bigquery": 0}.get(via, 1)


@pytest.mark.parametrize("via", ["hourly", "bigquery"])
def test_fetch_pageviews_does_not_cache_partial_day_of_stopped_service(internet, run_fetch, output_path, via):
    arguments = ("wikipedia", "--since", "2022-01-01", "--until", "2022-01-03", "--via", via)
    arguments += ("--project", "my-project")
    internet.set_time("2022-01-02T20:00")
    stop_time = internet.now
    internet.set_time("2023-01-01")
    internet.wikimedia.now = internet.bigquery.now = lambda: stop_time
    assert "2022-01-02 cover only" in run_fetch(*arguments).stderr
    stop_time = internet.now
    assert run_fetch(*arguments).code == 0 and read_views(output_path) == VIEWS.rows()[4:]


@pytest.mark.parametrize(
    "fault",
    [
        Response(404, {"detail": "invalid route"}),
        Response(404, b"<html>Not here</html>"),
        Response(400, {"detail": ["bad date"]}),
        Response(200, {"items": []}),
        LOGIN_PAGE,
    ],
)
def test_fetch_pageviews_does_not_treat_error_as_missing_day(internet, run_fetch, output_path, fault):
    internet.wikimedia.inject_faults(*[fault] * 8, after=2)
    assert run_fetch("wikipedia", *DATE_RANGE).code == 2 and not output_path.exists()


@pytest.mark.parametrize("route", [(), BIGQUERY])
def test_fetch_pageviews_fails_without_any_views(run_fetch, output_path, route):
    result = run_fetch("wikipedia", *route, "--since", "2020-01-01", "--until", "2020-01-03")
    assert result.code == 2 and "no pageviews" in result.stderr and not output_path.exists()


def test_fetch_dumps_resumes_partial_download(internet, run_fetch, output_path):
    internet.wikimedia.inject_faults(TRUNCATE, Response(403))
    assert run_fetch("wikipedia", *DATE_RANGE, "--via", "monthly").code == 2
    assert run_fetch("wikipedia", *DATE_RANGE, "--via", "monthly").code == 0
    assert read_views(output_path) == VIEWS.rows()
    assert "Range" in internet.wikimedia.requests[2].headers


def test_fetch_dumps_deletes_corrupt_dump(internet, run_fetch, output_path):
    internet.wikimedia.inject_faults(LOGIN_PAGE)
    assert "pageviews-20211230-user.bz2" in run_fetch("wikipedia", *DATE_RANGE, "--via", "daily").stderr
    assert (
        run_fetch("wikipedia", *DATE_RANGE, "--via", "daily").code == 0
        and read_views(output_path) == VIEWS.rows()
    )


def test_fetch_pageviews_replaces_corrupt_cache_file(run_fetch, output_path):
    run_fetch("wikipedia", *DATE_RANGE)
    next(get_cache_directory().glob("downloads/**/2022-01-01.parquet")).write_bytes(b"PAR1")
    assert run_fetch("wikipedia", *DATE_RANGE).code == 0 and read_views(output_path) == VIEWS.rows()


def test_bigquery_runs_dry_first_and_caps_each_job(internet, run_fetch):
    internet.bigquery.inject_faults(build_bigquery_error(403, "rateLimitExceeded"), TRUNCATE, after=2)
    assert "80.0 GB" in run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY).stderr
    configs = [request.body["configuration"] for request in internet.bigquery.requests if request.body]
    assert [config.get("dryRun") for config in configs[:2]] == [True, True]
    assert [int(config["query"]["maximumBytesBilled"]) // 10**9 for config in configs[2:]] == [
        100,
        100,
        100,
        60,
    ]
    assert len(internet.bigquery.billed_jobs) == 2  # The query that was sent three times is billed once.


def test_bigquery_bills_nothing_above_cap_or_on_dry_run(internet, run_fetch, output_path):
    result = run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY, "--max-gb", 79)
    assert result.code == 2 and "--max-gb" in result.stderr
    assert run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY, "--dry-run").json["bytes"] == 80 * 10**9
    assert not internet.bigquery.billed_jobs and not output_path.exists()


@pytest.mark.parametrize(("status", "reason"), [(403, "quotaExceeded"), (400, "bytesBilledLimitExceeded")])
def test_bigquery_does_not_retry_permanent_errors(internet, run_fetch, status, reason):
    internet.bigquery.inject_faults(build_bigquery_error(status, reason), after=2)
    assert run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY).code == 2
    assert len(internet.bigquery.requests) == 3


def test_bigquery_reports_missing_project_login_and_extra(run_fetch, monkeypatch, tmp_path):
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    assert "--project" in run_fetch("wikipedia", *DATE_RANGE, "--via", "bigquery").stderr
    monkeypatch.delenv("VIRALITYNET_BIGQUERY_TOKEN")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    assert "gcloud auth" in run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY).stderr
    monkeypatch.delitem(sys.modules, "viralitynet.sources.bigquery")
    monkeypatch.setitem(sys.modules, "google.auth.exceptions", None)
    assert ".[bigquery]" in run_fetch("wikipedia", *DATE_RANGE, *BIGQUERY).stderr


def test_fetch_pageviews_rejects_min_views_above_spike_threshold(run_fetch):
    result = run_fetch("wikipedia", *DATE_RANGE, "--via", "daily", "--min-views", 10_000)
    assert result.code == 2 and "3000" in result.stderr


def test_fetch_google_trends_merges_snapshots(internet, run_fetch, output_path):
    comet = ("comet", "2000+", "Tue, 3 Mar 2026 17:10:00 -0800")
    internet.google.items = [comet, ("R&B", "500+", "Tue, 3 Mar 2026 09:00:00 -0800")]
    internet.google.inject_faults(Response(429, b"<html>Too many</html>"), LOGIN_PAGE, TRUNCATE)
    run_fetch("google-trends")
    internet.google.items = [("comet", "20,000+", comet[2]), ("null", "200+", comet[2])]
    assert run_fetch("google-trends").json["rows"] == 3
    assert pl.read_parquet(output_path).select("date", "term", "weight").rows() == [
        (date(2026, 3, 3), "R&B", 500),
        (date(2026, 3, 4), "comet", 20_000),
        (date(2026, 3, 4), "null", 200),
    ]
    before = output_path.read_bytes()
    internet.google.outage = BAD_GATEWAY
    assert run_fetch("google-trends").code == 2 and output_path.read_bytes() == before


def test_fetch_google_trends_deduplicates_top_terms(internet, run_fetch, output_path):
    internet.bigquery.top_terms = [
        ("2026-03-03", "comet", 1),
        ("2026-03-03", "tax", 2),
        ("2026-03-04", "rain", 1),
    ]
    assert run_fetch("google-trends", *BIGQUERY, "--since", "2026-03-01", "--until", "2026-03-04").code == 0
    assert pl.read_parquet(output_path).select("term", "weight").rows() == [("comet", 1), ("tax", 0.5)]
    assert "last 30" in run_fetch("google-trends", *BIGQUERY, *DATE_RANGE).stderr


def test_fetch_google_trends_dry_run_writes_nothing(internet, run_fetch, output_path):
    assert run_fetch("google-trends", *BIGQUERY, "--dry-run").json == {"dry_run": True, "bytes": 40 * 10**9}
    assert "--via bigquery" in run_fetch("google-trends", "--dry-run").stderr
    assert not internet.bigquery.billed_jobs and not internet.google.requests and not output_path.exists()

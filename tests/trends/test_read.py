"""`viralitynet trends` on tables, saved responses and Google Trends files."""

import json
import math
from contextlib import suppress
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mocks.attention import build_feed
from viralitynet.errors import InputError
from viralitynet.trends.table import Trends

COUNTS = [("13", "AC/DC", 4000), ("13", "NaN", 5000), ("14", "AC/DC", 12_000), ("14", "NaN", 5500)]
SPIKE = [(date(2022, 3, 14), "AC/DC", pytest.approx(3 * math.log(8001)))]


def format_table(header, row):
    return header + "\n" + "".join(row(day, title, views) + "\n" for day, title, views in COUNTS)


def build_top_list(day):
    articles = [
        {"article": title, "views": views, "rank": 1} for row_day, title, views in COUNTS if row_day == day
    ]
    return {
        "items": [
            {"project": "en.wikipedia", "year": "2022", "month": "03", "day": day, "articles": articles}
        ]
    }


def build_article_response(access, share):
    kind = {"project": "en.wikipedia", "granularity": "daily", "access": access, "agent": "user"}
    return {
        "items": [
            {**kind, "article": t, "timestamp": f"202203{d}00", "views": v // share} for d, t, v in COUNTS
        ]
    }


QUERY = {
    "jobComplete": True,
    "schema": {"fields": [{"name": name} for name in ("d", "title", "total")]},
    "rows": [{"f": [{"v": f"2022-03-{d}"}, {"v": t}, {"v": str(v)}]} for d, t, v in COUNTS],
    "totalRows": "4",
}
PLAIN = format_table("date,article,views", "2022-03-{},{},{}".format)
VIEW_FILES = {
    "plain": [PLAIN],
    "spreadsheet": [
        "\ufeffViews in March\n\n" + format_table("Day;Page title;Pageviews", '{}/03/2022;{};"{:,}"'.format)
    ],
    "overlapping files": [PLAIN, PLAIN],
    "repeated rows": [format_table("date,article,views", "2022-03-{0},{1},{2}\n2022-03-{0},{1},{2}".format)],
    "ways of access": [
        format_table(
            "date,article,access,views",
            lambda d, t, v: f"202203{d},{t},desktop,{v // 2}\n202203{d},{t},app,{v // 2}",
        )
    ],
    "hours from BigQuery": [
        format_table(
            "datehour,wiki,title,views",
            lambda d, t, v: (
                f"2022-03-{d} 01:00:00 UTC,en,{t},{v - 1}\n2022-03-{d} 01:00:00 UTC,de,{t},99999\n"
                f"2022-03-{int(d) + 1} 00:00:00 UTC,en.m,{t},1"
            ),
        )
    ],
    "top lists": [
        json.dumps(build_top_list("13")),
        json.dumps(build_top_list("14"), indent=2),
        json.dumps(build_top_list("14")),
    ],
    "counts as text": [json.dumps([build_top_list("13"), build_top_list("14")]).replace("4000", '"4000"')],
    "top lists in one file": [json.dumps([build_top_list("13"), build_top_list("14")])],
    "top lists line by line": [f"{json.dumps(build_top_list('13'))}\n{json.dumps(build_top_list('14'))}\n"],
    "articles by access": [
        json.dumps(build_article_response(access, 2)) for access in ("desktop", "mobile-web")
    ],
    "articles with their total": [
        json.dumps(build_article_response("all-access", 1)),
        json.dumps(build_article_response("desktop", 2)),
    ],
    "BigQuery's reply": [json.dumps(QUERY)],
}
EXPORT = (
    '\ufeff"Trends","Search volume","Started","Ended","Trend breakdown","Explore link"\n'
    '"comet","200K+","March 3, 2026 at 1:50:00\u202fAM UTC+5:30",,"comet,comet tonight","./explore?q=comet"\n'
    '"2024","2M+","March 3, 2026 at 9:00:00 PM UTC-8","March 4, 2026 at 1:00:00 AM UTC-8","2024","./x"\n'
    '"null","500+","3 March 2026 at 12:10:00 UTC",,"null","./explore"\n'
)
EXPORT_STARTS = [(2, "comet", 100), (3, "null", 100)]
FEED = build_feed([("comet", "2000+", "Tue, 3 Mar 2026 17:10:00 -0800")]).decode()
TOP_TERMS = "refresh_date,term,rank,week,score,dma_id\n" + "".join(
    f"2026-03-03,{term},{rank},{week},50,{area}\n"
    for term, rank in (("comet", 1), ("tax", 4))
    for week in ("2021-01-03", "2026-03-01")
    for area in (500, 501)
)


@pytest.fixture
def run_trends(cli, tmp_path):
    def write_and_run(texts, *options):
        files = [tmp_path / f"file{number}" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, encoding="utf-8")
        result = cli("trends", *files, "--out", tmp_path / "out.parquet", *options)
        assert (tmp_path / "out.parquet").exists() == (result.code == 0)
        return result, pl.read_parquet(tmp_path / "out.parquet") if result.code == 0 else None

    return write_and_run


@pytest.mark.parametrize("kind", VIEW_FILES)
def test_trends_gives_same_spike_for_each_format(run_trends, kind):
    result, table = run_trends(VIEW_FILES[kind], "--json")
    assert result.json["views"]["top"] == {"date": "2022-03-14", "article": "AC/DC", "views": 12_000}
    assert table.columns == ["date", "term", "weight"] and table.rows() == SPIKE


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (EXPORT, [*EXPORT_STARTS, (4, "2024", 2_000_000), (4, "comet", 200_000), (4, "null", 500)]),
        (
            EXPORT.replace('12:10:00 UTC",', '12:10:00 UTC","3 March 2026 at 23:00:00 UTC"'),
            [(2, "comet", 100), (3, "null", 500), (4, "2024", 2_000_000), (4, "comet", 200_000)],
        ),
        (FEED.replace("2000+", "20,000+"), [(4, "comet", 20_000)]),
        ("".join(EXPORT.splitlines(keepends=True)[:2]), [(2, "comet", 200_000)]),
        (FEED, [(4, "comet", 2000)]),
        (TOP_TERMS, [(3, "comet", 1), (3, "tax", 0.25)]),
    ],
)
def test_trends_assigns_google_searches_to_utc_days(run_trends, text, rows):
    _, table = run_trends([text])
    assert table.select(pl.col("date").dt.day(), "term", "weight").rows() == rows


def test_trends_applies_column_and_top_list_options(run_trends):
    text = "when,what,hits\n01/02/2022,A,10000\n02/02/2022,B,30000\n"
    options = ("--column", "date=when", "--column", "article=what", "--column", "views=hits")
    assert "--date-order" in run_trends([text], *options)[0].stderr
    _, table = run_trends([text], *options, "--date-order", "dmy", "--top-list")
    assert table.rows() == [(date(2022, 2, 2), "B", pytest.approx(3 * math.log(20_001)))]


def test_trends_explains_why_one_day_has_no_spikes(run_trends, tmp_path):
    result, table = run_trends([json.dumps(build_top_list("14"))])
    assert table.is_empty() and "two days in a row" in result.stderr
    with pytest.raises(InputError, match="two days in a row"):
        Trends.read(tmp_path / "out.parquet")


def test_trends_read_accepts_views(tmp_path):
    (tmp_path / "views.csv").write_text(PLAIN)
    assert Trends.read(tmp_path / "views.csv").table.rows() == SPIKE


def test_trends_read_skips_unrelated_table_in_directory(tmp_path, caplog):
    (tmp_path / "views.csv").write_text(PLAIN)
    (tmp_path / "posts.csv").write_text("title,score\nHi,1\n")
    assert Trends.read(tmp_path).table.rows() == SPIKE
    assert "posts.csv" in caplog.text


def test_trends_refuses_to_overwrite_input(cli, tmp_path):
    (file := tmp_path / "views.csv").write_text(PLAIN)
    for source in (file, tmp_path):
        assert cli("trends", source, "--out", file).code == 2 and file.read_text() == PLAIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "empty"),
        ("date,article\n2022-03-01,A\n", "no column 'views'"),
        ("date,term\n2022-03-01,A\n", "no column 'weight'"),
        ("date,article,views\n2022-03-01,A,many\n", "'many'"),
        ("date,article,views\n2022-03-01,A,-5\n", "'-5'"),
        ("date,article,views\n,A,5\n2022-03-01,A,5\n", "no date"),
        ("date,term,weight\n2022-03-01,A,\n", "no weight"),
        (json.dumps(build_top_list("14"))[:-9], "file0"),
        (json.dumps(build_top_list("14")).replace('"14"', '"all-days"'), "per month"),
        (json.dumps(QUERY | {"totalRows": "9"}), "only a part"),
        (json.dumps(QUERY | {"totalRows": "{}4"}), "totalRows"),
        ("date,article,views\n2022-03-01,A,\n", "'views' is empty"),
        (EXPORT.replace("March 3, 2026 at 9", "3. März 2026 um 9"), "in English"),
        (FEED[:-20], "not a whole"),
        ('<!DOCTYPE x [<!ENTITY a "aaaa">]><rss>&a;</rss>', "entities"),
        ('{"items":' + "[" * 100_000, "file0"),
    ],
    ids=lambda value: value[:20],
)
def test_trends_reports_file_and_cause_of_error(run_trends, text, expected):
    result, _ = run_trends([text])
    assert result.code == 2 and expected in result.stderr and "file0" in result.stderr


SEEDS = {
    **{
        f"file{n}": text
        for n, text in enumerate([EXPORT, FEED, TOP_TERMS, *(f[0] for f in VIEW_FILES.values())])
    },
    "pageviews-20220301-010000": "en Cat 4000 0\nen.m Cat 5 0\nde Cat 1 0\n",
    "pageviews-20220301-user": "en.wikipedia Cat 6678 desktop 15 A3C12\nen.wikipedia Cat mobile-web 1 B1\n",
    "pageviews-202202-user": "en.wikipedia Cat 6678 desktop 9003 A3B9000\nen.wikipedia Cat mobile-web 1 [1\n",
}
INSERTIONS = st.sampled_from(
    [b"", b" ", b"\n", b"\r", b'"', b",", b"-", b"0", b"9" * 25, b"null", b"\xff", b"\0", b"[]"]
)


@settings(max_examples=150)
@given(
    name=st.sampled_from(sorted(SEEDS)),
    edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), INSERTIONS), max_size=3),
)
def test_trends_read_never_crashes_on_mutated_file(tmp_path_factory, name, edits):
    data = SEEDS[name].encode()
    for offset, length, insertion in edits:
        start = offset % (len(data) + 1)
        data = data[:start] + insertion + data[start + length :]
    (file := tmp_path_factory.getbasetemp() / name).write_bytes(data)
    with suppress(InputError):
        table = Trends.read(file).table
        assert table["weight"].is_finite().all() and not table["term"].has_nulls()

"""The files of each source give the same typed table."""

import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.io.tables import assert_input_error
from viralitynet.io import streams
from viralitynet.io.write import SUFFIXES, write_table
from viralitynet.posts.read import Reading, normalize_posts, read_posts
from viralitynet.posts.schema import SCHEMA
from viralitynet.timeutils import DAY

START = 1_709_251_200  # 2024-03-01


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **options):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / "posts").write_bytes(zstandard.compress(text.encode()))
        return read_posts(tmp_path / "posts", reading=Reading(**options))

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        [
            {
                "id": "a",
                "title": "Hi",
                "created": START + 28_800,
                "created_utc": START,
                "score": 7,
                "num_comments": 2,
            }
        ],
        [{"id": "a", "title": "Hi", "created_utc": str(START), "score": 7.0, "ups": 9, "num_comments": 2}],
        [{"hits": [{"objectID": "a", "title": "Hi", "created_at_i": START, "points": 7, "num_comments": 2}]}],
        [{"id": "a", "title": "Hi", "time": START, "score": 7, "descendants": 2, "type": "story"}],
        f"title,score,id,url,comms_num,created,body,timestamp\nHi,7,a,,2,{START}.0,,2024-03-01 02:00:00\n",
        f"id,title,up_votes,comments,date,time\na,Hi,7,2,2024-02-29,{START}\n",
        "id,title,num_points,num_comments,created_at\na,Hi,7,2,2024-03-01 0:00\n",
        f'"","created_utc","score","ups","title","id","num_comments","url"\n"1",{START},7,NA,"Hi","a",2,NA\n',
        "Post ID;Headline;Date;Time;Upvotes;# Comments\na;Hi;1 Mar 2024;12:00 am;7;2\n",
    ],
)
def test_read_posts_resolves_column_aliases(read_content, content):
    posts = read_content(content)
    assert posts.schema == SCHEMA
    assert posts.select("id", "title", "created_utc", "score", "num_comments", "url").rows() == [
        ("a", "Hi", START, 7, 2, None)
    ]


def test_read_posts_joins_date_and_time_columns(read_content):
    assert read_content("title,date,time\na,2024-03-01,01:30\nb,2024-03-01,\n")["created_utc"].to_list() == [
        START + 5400,
        START,
    ]


def test_read_posts_keeps_invalid_score_null(read_content, caplog):
    assert read_content([{"title": "a", "score": None, "ups": 0}, {"title": "b"}])["score"].to_list() == [
        None,
        None,
    ]
    assert read_content("title,comments\na,NA\nb,Vote\nc,0.5\nd,0\n")["num_comments"].to_list() == [
        None,
        None,
        None,
        0,
    ]
    assert "in 2 of the rows, where it counts as empty: 'Vote' (line 3), '0.5' (line 4)" in caplog.text


def test_read_posts_keeps_titles_as_text(read_content):
    titles = ["null", "NaN", "2024", "NA", "true", "007", "=1+1", "AT&T"]
    assert (
        read_content("title,score\n" + "".join(f"{title},1\n" for title in titles))["title"].to_list()
        == titles
    )


def test_read_posts_normalizes_unicode_and_line_ends(read_content):
    posts = read_content([{"title": " Cafe\u0301\xa0opens", "selftext": "a\r\nb", "subreddit": "/r/News/ "}])
    assert posts.select("title", "selftext", "subreddit").row(0) == ("Café opens", "a\nb", "news")


@pytest.mark.parametrize(
    ("fields", "removed"),
    [
        ({"selftext": "[removed]"}, True),
        ({"title": "[deleted by user]"}, True),
        ({"removed_by_category": "moderator"}, True),
        ({"_meta": {"was_deleted_later": True}}, True),
        ({"_meta": "{'was_deleted_later': True}"}, True),
        ({"dead": True}, True),
        ({"author": "[deleted]"}, False),
        ({"selftext": "Why was it [removed]?"}, False),
        ({"removed_by_category": "NA", "deleted": "False"}, False),
    ],
)
def test_read_posts_marks_removed_posts(read_content, fields, removed):
    post = read_content([{"title": "Hi", **fields}]).row(0, named=True)
    assert post["removed"] is removed
    assert post["author"] is None
    assert post["selftext"] != "[removed]"


def test_read_posts_prefers_latest_retrieval_time(read_content):
    first = {"title": "a", "retrieved_on": START + 15}
    rows = [
        first | {"_meta": {"retrieved_2nd_on": START + DAY}},
        first,
        {"title": "b", "retrieved_utc": START + 5},
    ]
    assert read_content(rows)["retrieved_on"].to_list() == [START + DAY, START + 15, START + 5]


def test_read_posts_marks_comments(read_content):
    praw = "title,score,url\nComment,3,\nComment,3,https://example.org\nOn a Comment,3,\n"
    assert read_content(praw)["is_comment"].to_list() == [True, False, False]
    assert read_content([{"body": "So true", "link_id": "t3_a", "score": 1}])["is_comment"].to_list() == [
        True
    ]
    assert (
        read_content([{"title": None, "_tags": ["comment"]}, {"title": "a", "_tags": ["story"]}])[
            "is_comment"
        ].sum()
        == 1
    )


def test_read_posts_applies_and_validates_options(read_content):
    text = "Title,Text,My Likes\nDr,Hello,3\n"
    posts = read_content(text, columns={"title": "text", "score": "my likes"})
    assert posts.select("title", "selftext", "score").rows() == [("Hello", "", 3)]
    with assert_input_error("missing_title_column", r"\(found: Teaser, score\).*`columns` title="):
        read_content("Teaser,score\nHi,1\n")
    with assert_input_error("missing_column", "score=liks"):
        read_content(text, columns={"score": "liks"})
    with assert_input_error("unknown_field", "'headline'"):
        read_content(text, columns={"headline": "title"})
    with assert_input_error("unknown_time_zone", "Mars/Olympus"):
        read_content(text, timezone="Mars/Olympus")
    with assert_input_error("invalid_encoding", "zlib"):
        read_content(text, encoding="zlib")


def test_read_posts_infers_date_order_from_later_batch(read_content, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 100)
    early = "title,date\n" + "a,01/03/2024\n" * 30
    assert read_content(early + "b,31/03/2024\n")["created_utc"].to_list() == [START] * 30 + [
        START + 30 * DAY
    ]
    with assert_input_error("ambiguous_date", "posts: .*`date_order`"):
        read_content(early)


def test_read_posts_keeps_rows_with_invalid_times(read_content, caplog):
    posts = read_content(f'title,body,created_utc\nOne,"a\nb",{START}\nTwo,,#VALUE!\nThree,,NA\nFour,,1800\n')
    assert posts["created_utc"].to_list() == [START, None, None, None]
    assert (
        "not a time in 2 of the rows, where it counts as empty: '#VALUE!' (line 4), '1800' (line 6)"
        in caplog.text
    )
    assert read_content("Headline,Time\na,5 min\nb,3 min\n")["title"].to_list() == ["a", "b"]


def test_normalize_posts_reports_invalid_time_by_row():
    warnings = []
    table = pl.DataFrame(
        {"title": ["a", "b", "c"], "sub": ["x", "y", "y"], "date": ["TBD", "2024-03-01", "TBD"]}
    )
    posts = normalize_posts(table, Reading(subreddits=("y",)), warnings.append)
    assert posts["created_utc"].to_list() == [START, None]
    assert warnings == ["'date' is not a time in 1 of the rows, where it counts as empty: 'TBD' (row 3)."]


def test_read_posts_reports_unknown_flag(read_content, caplog):
    assert read_content("title,removed\na,FALSCH\nb,TRUE\nc,NA\n")["removed"].to_list() == [
        False,
        True,
        False,
    ]
    assert (
        "'removed' is not true or false in 1 of the rows, where it counts as empty: 'FALSCH'" in caplog.text
    )


@pytest.mark.parametrize("token", ["NA", "n/a", "null", "-"])
def test_read_posts_treats_missing_tokens_as_null(read_content, token):
    posts = read_content(f"title,id,url,author,body\n{token},{token},{token},{token},{token}\n")
    assert posts.select("title", "id", "url", "author").rows() == [(token, None, None, None)]
    assert posts["selftext"][0] == ("-" if token == "-" else "")


@pytest.mark.parametrize("title", ["\x1f", "\u2028 \u205f", "\u200b"])
def test_normalize_posts_empties_blank_titles(title):
    posts = normalize_posts([title])
    assert posts["title"][0] == normalize_posts(posts.with_columns(title=pl.lit(title)))["title"][0] == ""


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("all", None)),
        ({"objectID": "1", "points": 2}, ("hackernews", "hackernews")),
        ({"subreddit": "hackernews"}, ("hackernews", "hackernews")),
        ({"subreddit": "hackernews", "ups": 2}, ("hackernews", "reddit")),
        ({"subreddit": "news", "Platform": "Reddit"}, ("news", "reddit")),
        ({"subreddit": "news", "platform": "iOS"}, ("news", None)),
        ({"subreddit": "hackernews", "platform": 7}, ("hackernews", "hackernews")),
    ],
)
def test_read_posts_detects_platform(read_content, fields, expected):
    assert (
        read_content([{"title": "Hi", **fields}] * 150).select("subreddit", "platform").rows()
        == [expected] * 150
    )


def test_read_posts_reads_mixed_directory_and_names_skipped_files(tmp_path):
    contents = {
        "RS_2024-03": b'{"title": "One"}\n',
        "february.txt": b"title\nTwo\n",
        "january.csv": b"title\nThree\n",
        "LICENSE": b'Free, for "all\nand, for, any, use\n',
        "program": bytes(range(256)),
        "plot.png": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    warnings = []
    assert read_posts(tmp_path, on_warning=warnings.append)["title"].to_list() == ["One", "Two", "Three"]
    assert [name for name in contents if name in " ".join(warnings)] == ["LICENSE", "program", "plot.png"]


def test_commands_accept_encoding_and_sheet(cli, tmp_path):
    (tmp_path / "posts.csv").write_bytes(b"title\n" + "Привет мир как дела".encode("cp1251"))
    assert "--encoding" in cli("audit", tmp_path / "posts.csv").stderr
    assert cli("audit", tmp_path / "posts.csv", "--encoding", "cp1251", "--json").json["rows"] == 1
    with xlsxwriter.Workbook(tmp_path / "posts.xlsx") as workbook:
        workbook.add_worksheet("New").write_column(0, 0, ["title", "a"])
        workbook.add_worksheet("Old").write_column(0, 0, ["title", "a", "b"])
    assert cli("audit", tmp_path / "posts.xlsx", "--sheet", "Old", "--json").json["rows"] == 2


ROW = st.tuples(
    st.sampled_from(["News", "news", "r/news", "newsy", "ask_me", None]),
    st.integers(0, 4),
    st.sampled_from([int, float, str, lambda seconds: seconds * 1000]),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ROW, min_size=1, max_size=20))
def test_read_posts_filters_dump_by_community_and_period(read_content, monkeypatch, rows):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 300)
    dump = [
        {
            "crosspost": {"subreddit": "news"},
            "title": str(n),
            "subreddit": name,
            "created_utc": convert(START + day * DAY),
        }
        for n, (name, day, convert) in enumerate(rows)
    ]
    posts = read_content(dump, subreddits=("r/NEWS", "ask_me"), since=START + DAY, until=START + 3 * DAY)
    expected = [
        str(n) for n, (name, day, _) in enumerate(rows) if name not in ("newsy", None) and day in (1, 2)
    ]
    assert posts["title"].to_list() == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_posts_round_trips_written_tables(tmp_path, suffix):
    post = {
        "id": "007",
        "title": "=1+1",
        "selftext": "- a\n- b",
        "subreddit": "null",
        "author": "-x-",
        "score": -3,
    }
    post |= {"created_utc": START, "retrieved_on": START + DAY, "early_minutes": 7.5, "simulated": True}
    posts = normalize_posts([post, {"title": "", "removed": True}])
    write_table(posts, tmp_path / f"posts{suffix}")
    write_table(
        pl.DataFrame({"date": ["2024-03-01"], "article": ["Cat"], "views": [5]}), tmp_path / "views.parquet"
    )
    assert read_posts(tmp_path).equals(posts)


def test_read_posts_reads_hive_partitions(tmp_path):
    for name in ("news", "space"):
        write_table(pl.DataFrame({"title": ["Hi"]}), tmp_path / f"subreddit={name}" / "part-0.parquet")
    assert read_posts(tmp_path)["subreddit"].to_list() == ["news", "space"]


DRAFTS = {
    "Title": ["Hi", None],
    "created_utc": [datetime(2024, 3, 1), None],
    "score": [7.0, None],
    "x": [1, 2],
}


@pytest.mark.parametrize(
    "data",
    [
        DRAFTS,
        pl.DataFrame(DRAFTS),
        pl.LazyFrame(DRAFTS),
        pl.DataFrame(DRAFTS).to_arrow(),
        pl.DataFrame(DRAFTS).to_arrow().to_batches()[0],
        pd.DataFrame(DRAFTS),
        pd.DataFrame(DRAFTS).set_index("Title"),
        pd.DataFrame(DRAFTS).astype(object),
        pd.DataFrame(DRAFTS).astype({"Title": "category"}),
        pd.DataFrame(DRAFTS).to_dict("records"),
        [
            {"headline": "Hi", "created_at": "2024-03-01", "score": np.int64(7)},
            {"title": " ", "created_utc": None},
        ],
    ],
    ids=lambda data: type(data).__name__,
)
def test_normalize_posts_accepts_in_memory_tables(data):
    posts = normalize_posts(data)
    assert posts.select("title", "created_utc", "score").rows() == [("Hi", START, 7), ("", None, None)]
    assert normalize_posts(posts) is posts
    assert normalize_posts(posts.with_columns(subreddit=pl.lit("r/News")))["subreddit"][0] == "news"
    assert normalize_posts(posts.to_dicts()).equals(posts)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ("posts.csv", "not_a_table"),
        (5, "not_a_table"),
        ([5], "not_a_table"),
        ({"teaser": "Hi"}, "missing_title_column"),
        ({"title": ["a"], "score": [1, 2]}, "unequal_columns"),
        ([{"title": "a", "date": "soon"}], "invalid_time"),
    ],
)
def test_normalize_posts_rejects_other_objects(data, code):
    with assert_input_error(code):
        normalize_posts(data)


def test_read_posts_imports_no_heavy_library(tmp_path):
    (tmp_path / "drafts.csv").write_text("title,date\nHi,1 March 2024\n")
    script = (
        "import sys; from viralitynet.posts.read import *;"
        "normalize_posts({'title': 'Hi'}); read_posts(sys.argv[1]);"
        "print(*{'pandas', 'pyarrow', 'torch', 'fastexcel'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == ""

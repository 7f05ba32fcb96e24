"""The user's own table comes back unchanged beside the posts, and nested fields are found by dotted name."""

import json
from datetime import date, datetime, time
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from tests.io.tables import assert_input_error
from tests.io.test_read import write_workbook
from viralitynet.io import delimited, json_records, streams
from viralitynet.posts.read import (
    Reading,
    convert_source_table,
    find_separator,
    normalize_posts,
    read_posts,
    read_source_table,
)


@pytest.mark.parametrize("chunk_size", [48, 1000])
def test_csv_source_keeps_names_text_and_rows(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
    monkeypatch.setattr(delimited, "_BLOCKS_PER_BATCH", 1)
    text = "Headline;Code;Code;;;*\n Café ;007;1,50;a;b;c\n" + ";;;;;\n" * 20 + "\nLast;;NA;;;\n;;;;;\n\n"
    (path := tmp_path / "plan.csv").write_text(text)
    source, posts = read_source_table(path)
    assert source.columns == ["Headline", "Code", "Code_2", "", "column_2", "*"]
    assert source.rows() == [
        (" Café ", "007", "1,50", "a", "b", "c"),
        *[(None,) * 6] * 21,
        ("Last", None, "NA", None, None, None),
    ]
    assert posts["title"].to_list() == ["Café", *[""] * 21, "Last"]
    assert find_separator(path) == ";"


def test_repeated_header_and_totals_stay_in_source_and_are_not_posts(tmp_path):
    (path := tmp_path / "plan.csv").write_text("title,score\na,1\ntitle,score\nb,2\nTotal,3\n")
    source, posts = read_source_table(path)
    assert source["title"].to_list() == ["a", "title", "b", "Total"]
    assert posts.select("title", "score").rows() == [("a", 1), ("", None), ("b", 2), ("", None)]


def test_workbook_source_keeps_cell_types(tmp_path):
    header = ["Title", "Date", "Due", "Slot", "Count", "Price", "Code", "Done", "Mixed"]
    first = ["a", datetime(2024, 3, 4, 5, 6), date(2024, 3, 5), time(9, 30), 7, 1.5, "007", True]
    second = ["b", datetime(2024, 3, 5), date(2024, 3, 6), time(10), 8, 2.0, "008", False]
    rows = [[], ["Plan"], header, [*first, 1], [], [*second, "NA"]]
    source, posts = read_source_table(path := write_workbook(tmp_path / "plan.xlsx", Plan=rows))
    assert source.columns == header
    assert source.rows() == [(*first, "1"), (None,) * 9, (*second, "NA")]
    assert source["Count"].dtype == pl.Int64
    assert posts.select("title", "created_utc").rows() == [("a", 1709528760), ("", None), ("b", 1709596800)]
    assert find_separator(path) is None


def test_json_source_keeps_values_and_a_row_for_an_invalid_line(tmp_path):
    records = [{"key": 1, "title": "a", "ok": True, "tags": ["x"]}, {"key": 2, "title": "b", "ok": False}]
    (path := tmp_path / "drafts.jsonl").write_text("\n{oops\n".join(map(json.dumps, records)))
    source, posts = read_source_table(path)
    assert source.rows() == [(1, "a", True, ["x"]), (None,) * 4, (2, "b", False, None)]
    assert posts["title"].to_list() == ["a", "", "b"]


def test_sources_with_conflicting_types_are_stacked_and_filtered(tmp_path):
    (tmp_path / "a.csv").write_text("title,subreddit,tags\na,News,x\nb,space,y\n")
    (tmp_path / "b.json").write_text('[{"title": "c", "subreddit": "news", "tags": ["z"], "extra": 1}]')
    source, posts = read_source_table(tmp_path, reading=Reading(subreddits=("news",)))
    assert source.rows() == [("a", "News", "x", None), ("c", "news", '["z"]', 1)]
    assert posts["title"].to_list() == ["a", "c"]


TABLE = pl.DataFrame(
    {"id": [7, 8], "Title": [" a", None], "day": [date(2024, 3, 1), None], "price": [Decimal("1.50"), None]}
)


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        TABLE.lazy(),
        TABLE.to_arrow(),
        TABLE.to_dicts(),
        TABLE.to_dict(),
        pd.DataFrame(TABLE.to_dicts()),
    ],
)
def test_in_memory_source_keeps_types(data):
    source, posts = convert_source_table(data)
    assert source.to_dicts() == TABLE.to_dicts()
    assert posts.select("id", "title").rows() == [("7", "a"), ("8", "")]


def test_pandas_source_keeps_duplicate_columns():
    source, _ = convert_source_table(pd.DataFrame([["a", 1, 2]], columns=["title", "x", "x"]))
    assert source.to_dicts() == [{"title": "a", "x": 1, "x_2": 2}]


def test_normalized_table_with_features_is_returned_as_is():
    posts = normalize_posts(["a"]).with_columns(budget=5)
    assert normalize_posts(posts) is posts


NESTED = [
    {"uri": "a", "record": {"text": "First"}, "links": [{"linkTo": "https://a.org"}]},
    {"uri": "b", "record": {"text": "Second"}, "links": []},
]
NESTED_READING = Reading(columns={"title": "record.text", "url": "links.0.link_to"})
NESTED_ROWS = [("First", "https://a.org"), ("Second", None)]


@pytest.mark.parametrize(
    "write",
    [
        pl.DataFrame(NESTED).write_parquet,
        pl.DataFrame(NESTED).write_ndjson,
        lambda path: path.write_text("record.text,links.0.linkTo\nFirst,https://a.org\nSecond,\n"),
        *(
            lambda path, document=document: path.write_text(json.dumps(document))
            for document in (
                NESTED,
                {"feed": [{"post": post, "reply": {"root": NESTED[0]}} for post in NESTED], "cursor": "1"},
                {"posts": NESTED},
                {"data": NESTED, "includes": {"users": [{"id": "1"}]}, "meta": {"result_count": 2}},
                {"kind": "list", "items": NESTED, "pageInfo": {"totalResults": 2}},
            )
        ),
    ],
)
def test_nested_fields_are_read_from_files(tmp_path, monkeypatch, write):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 100)
    monkeypatch.setattr(json_records, "_BATCH_ROWS", 1)
    write(path := tmp_path / "posts")
    assert read_posts(path, reading=NESTED_READING).select("title", "url").rows() == NESTED_ROWS


@pytest.mark.parametrize("convert", [list, pl.DataFrame, pd.DataFrame])
def test_nested_fields_are_read_from_memory(convert):
    assert normalize_posts(convert(NESTED), NESTED_READING).select("title", "url").rows() == NESTED_ROWS
    with assert_input_error("missing_title_column", r"record\.txet"):
        normalize_posts(convert(NESTED), Reading(columns={"title": "record.txet"}))

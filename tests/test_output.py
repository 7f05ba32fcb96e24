"""`predict` returns the caller's table with its results appended, and notes what the model cannot judge."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import fastexcel
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from viralitynet import Predictor
from viralitynet.models.relevance.scripts import list_title_scripts
from viralitynet.models.warnings import summarize_warnings
from viralitynet.posts.options import Reading
from viralitynet.timeutils import DAY

MODELS = Path(__file__).with_name("released") / "format1"
TITLES = ["Astronomers land a rover on Mars", " Café owners protest ", "=1+1", "", None]


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(MODELS / "forecast")


@pytest.fixture(scope="module")
def training_post(predictor):
    return predictor.model.extractor.history.table.select("title", "subreddit", "created_utc").row(
        -1, named=True
    )


@pytest.fixture(scope="module")
def draft(training_post):
    return training_post | {"created_utc": training_post["created_utc"] + 1}


@given(
    titles=st.lists(st.sampled_from(TITLES), min_size=1, max_size=6),
    names=st.lists(st.sampled_from(["id", "Ref", "note", "note_input", "probability", "Lift"]), unique=True),
    convert=st.sampled_from([pl.DataFrame.clone, pl.DataFrame.to_dicts, pl.DataFrame.to_arrow]),
)
def test_output_rows_match_input_rows(predictor, draft, titles, names, convert):
    table = pl.DataFrame({name: range(index, index + len(titles)) for index, name in enumerate(names)})
    table = pl.DataFrame([*table, pl.Series("Headline", titles, pl.String)])
    table = table.with_columns(
        Community=pl.lit(draft["subreddit"]), Date=pl.lit(draft["created_utc"], pl.Int64)
    )
    scored = predictor.predict(convert(table), store=False)
    assert scored[:, : table.width].rows() == table.rows()
    for name, actual_name in zip(table.columns, scored.columns, strict=False):
        assert (
            actual_name.startswith(f"{name}_input")
            if name in ("note", "probability")
            else actual_name == name
        )
    expected = [predictor.predict([draft | {"title": title}])["probability"][0] for title in titles]
    assert scored["probability"].to_list() == pytest.approx(expected, abs=1e-3)
    assert scored["created_utc"].to_list() == [draft["created_utc"]] * len(titles)


def test_predict_keeps_key_type_for_join(predictor):
    table = pl.DataFrame(
        {"id": pl.Series([7, 3], dtype=pl.UInt16), "title": TITLES[:2], "subreddit": "r/Space"}
    )
    table = table.with_columns(created_utc=datetime(2021, 9, 1, tzinfo=UTC))
    assert_frame_equal(predictor.predict(table)[:, :4], table)
    scored = predictor.predict(pd.DataFrame({"id": [7, 3], "title": TITLES[:2]}))
    assert scored.schema["id"] == pl.Int64


def test_predict_keeps_each_earlier_result(predictor, draft):
    scored = predictor.predict(predictor.predict([draft | {"probability": "high"}]))
    assert scored["probability_input"].to_list() == ["high"]
    assert scored["probability_input_2"].equals(scored["probability"])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"When": "soon", "subreddit": "a"}, ["'When'", "'created_utc'"]),
        ({"Forum": "a", "date": "2021-09-01"}, ["'Forum'", "'subreddit'"]),
        ({"Forum": "a"}, ["'Forum'", "'subreddit' or 'created_utc'"]),
        ({}, []),
        ({"Desk": "news", "subreddit": None, "date": None}, []),
    ],
)
def test_predict_names_unused_columns_once_if_field_is_missing(predictor, fields, expected):
    warnings = []
    predictor.predict([{"title": "A comet", **fields}] * 2, on_warning=warnings.append)
    assert len(warnings) == bool(expected)
    assert all(text in warnings[0] for text in expected)


def test_predict_notes_each_invalid_time(predictor):
    table = pl.DataFrame({"title": "A comet", "Slot": ["2021-09-01", "TBD", None, "later"]})
    scored = predictor.predict(table, reading=Reading({"created_utc": "Slot"}))
    assert scored["note"].str.extract("time '(.*)' was not").to_list() == [None, "TBD", None, "later"]
    assert sum("2 of 4 posts: The time was not" in line for line in summarize_warnings(scored)) == 1


@pytest.mark.parametrize(("days", "is_old"), [(179, False), (181, True)])
def test_predict_notes_model_age(predictor, draft, days, is_old):
    note = predictor.predict([draft | {"created_utc": draft["created_utc"] + days * DAY}])["note"][0]
    assert ("The model is old" in (note or "")) == is_old


def test_predict_notes_title_in_other_script(predictor, draft):
    drafts = [
        draft | {"title": title}
        for title in ["参议院通过了一项新法案", "Привет мир", "Zoë on \u03b1 rays", "🎉"]
    ]

    def find_notes(model):
        return model.predict(drafts)["note"].fill_null("").str.contains("another script").to_list()

    assert find_notes(predictor) == [True, True, False, False]
    relevance = predictor.state.relevance
    relevance = replace(relevance, parameters=replace(relevance.parameters, scripts=["Han", "Cyrillic"]))
    assert find_notes(Predictor()._set_state(replace(predictor.state, relevance=relevance))) == [
        False,
        False,
        True,
        False,
    ]


def test_list_title_scripts_needs_one_percent_of_titles():
    titles = ["A comet"] * 196 + ["Привет мир"] * 2 + ["参议院", "🎉"]
    assert list_title_scripts(pl.Series(titles)) == ["Latin", "Cyrillic"]


def test_predict_notes_training_posts(predictor, training_post, draft):
    posts = [training_post, training_post | {"title": "Another title"}, draft]
    notes = predictor.predict(posts, history=[draft | {"score": 5}])["note"].fill_null("")
    assert notes.str.contains("was trained on this post").to_list() == [True, False, False]


def test_paper_preset_notes_posts_of_training_period(training_post, draft):
    posts = [training_post, training_post | {"subreddit": "nowhere"}, draft]
    notes = Predictor.load(MODELS / "paper").predict(posts)["note"].fill_null("")
    assert notes.str.contains("may have been trained").to_list() == [True, False, False]


def test_predict_command_returns_workbook_with_blank_row(cli, tmp_path):
    time = datetime.fromisoformat("2027-01-08 09:00")
    rows = [("Ref", "Headline", "Publish date"), (1, "=Café", time), (None, None, None), (2, "A comet", time)]
    options = {"default_date_format": "yyyy-mm-dd hh:mm", "strings_to_formulas": False}
    with xlsxwriter.Workbook(tmp_path / "plan.xlsx", options) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    result = cli(
        "predict", MODELS / "forecast", tmp_path / "plan.xlsx", "--out", tmp_path / "out.xlsx", "--json"
    )
    assert result.json["rows"] == 3
    scored = fastexcel.read_excel(tmp_path / "out.xlsx").load_sheet(0).to_polars()
    assert [tuple(scored.columns[:3]), *scored[:, :3].rows()] == rows
    assert scored["probability"].is_null().to_list() == [False, True, False]


def test_predict_command_checks_excel_limits_before_scoring(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Predictor, "predict", lambda *_, **__: pytest.fail("The posts were scored."))
    (tmp_path / "posts.csv").write_text(f"title,memo\nA comet,{'a' * 40_000}\n")
    result = cli("predict", MODELS / "forecast", tmp_path / "posts.csv", "--out", tmp_path / "out.xlsx")
    assert result.code == 2
    assert "32,767" in result.stderr


@pytest.mark.parametrize(
    ("column", "value"), [("Headline", "A new title"), ("Community", "other"), ("Date", "2022-03-04 10:00")]
)
def test_predict_reports_column_edited_after_scoring(predictor, column, value):
    drafts = {"Headline": [" A comet", "A rover"], "Community": "r/Space", "Date": "2022-01-02 09:00"}
    scored, warnings = predictor.predict(pl.DataFrame(drafts)), []
    predictor.predict(scored, on_warning=warnings.append)
    assert warnings == []
    predictor.predict(
        scored.with_columns(scored[column].clone().scatter(1, value)), on_warning=warnings.append
    )
    assert [f"{column!r} differ in 1 of 2 rows" in warning for warning in warnings] == [True]


def test_predict_rescores_table_whose_unused_dates_are_ambiguous(predictor):
    drafts = pl.DataFrame({"title": ["A comet"], "subreddit": "space", "Date": "03/04/2021"})
    scored, warnings = predictor.predict(drafts, reading=Reading(date_order="dmy")), []
    rescored = predictor.predict(scored, on_warning=warnings.append)
    assert rescored["probability"].to_list() == pytest.approx(scored["probability"].to_list())
    assert ["'Date' could not be compared" in warning for warning in warnings] == [True]

import polars as pl
import pytest

from viralitynet.errors import InputError
from viralitynet.headlines.table import convert_experiments, read_experiments
from viralitynet.posts.read import Reading, normalize_posts

COLUMNS = ["experiment_id", "title", "impressions", "clicks"]


def build_records(*rows):
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def test_repeated_titles_are_pooled_within_one_experiment():
    rows = [("b", "Two", 50, 1), ("a", "One", 100, 3), ("b", "One", 10, 2), ("a", "Two", 100, 4)]
    experiments = convert_experiments(build_records(*rows, ("a", " One ", 200, 5)))
    expected_rows = [(0, "One", 300, 8), (0, "Two", 100, 4), (1, "One", 10, 2), (1, "Two", 50, 1)]
    assert experiments.table.rows() == expected_rows
    assert (experiments.summary["pooled"], experiments.summary["clicks"]) == (1, 15)


def test_every_unusable_row_is_counted():
    records = build_records(
        *[(1, "One", 100, 3), (1, "Two", 100, 0), (1, "", 100, 3), (1, "Three", None, 3), (1, "Four", 0, 0)],
        *[(None, "One", 100, 3), (2, "One", 100, 3), (2, "One", 100, 4), (3, "One", 9, 0), (3, "Two", 9, 0)],
    )
    summary = convert_experiments(records).summary
    assert (summary["rows"], summary["experiments"], summary["titles"]) == (10, 1, 2)
    assert summary["left_out"] == {
        **{"no_title": 1, "no_experiment_id": 1, "no_count": 1, "no_impressions": 1},
        **{"single_title": 2, "no_clicks": 2},
    }


def test_read_experiments_maps_columns_of_spreadsheet_export(tmp_path):
    path = tmp_path / "tests.csv"
    path.write_text("Run;Teaser;Seen;Clicks;Date\n7;One;1.200;12;2024-05-01\n7;Two;1.300;20;2024-05-02\n")
    reading = Reading({"experiment_id": "Run", "title": "Teaser", "impressions": "Seen"})
    experiments = read_experiments(path, reading=reading)
    assert experiments.table.rows() == [(0, "One", 1200, 12), (0, "Two", 1300, 20)]
    assert experiments.summary["last"].startswith("2024-05-02")


@pytest.mark.parametrize("clicks", [-1, 0.03, "3%", "many", 101])
def test_invalid_count_names_its_row(clicks):
    with pytest.raises(InputError, match=r"row 2 \('Two'\)") as error:
        convert_experiments(build_records((1, "One", 100, 3), (1, "Two", 100, clicks)))
    assert error.value.code == "invalid_count"


@pytest.mark.parametrize("field", ["experiment_id", "impressions", "clicks"])
def test_missing_column_is_named(field):
    table = pl.DataFrame(build_records((1, "One", 100, 3), (1, "Two", 100, 4)))
    with pytest.raises(InputError) as error:
        convert_experiments(table.drop(field))
    assert (error.value.code, error.value.values["field"]) == ("missing_column", field)


def test_table_with_one_title_per_experiment_is_refused():
    with pytest.raises(InputError, match="2 single title") as error:
        convert_experiments(build_records((1, "One", 100, 3), (2, "Two", 100, 4)))
    assert error.value.code == "no_experiments"


def test_posts_have_no_experiment_fields():
    with pytest.raises(InputError, match="headlines") as error:
        normalize_posts([{"title": "One", "hits": 3}], Reading({"clicks": "hits"}))
    assert error.value.code == "unknown_field"

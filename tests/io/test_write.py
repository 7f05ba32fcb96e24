"""Written tables are safe to open in a spreadsheet, and round-trip."""

import csv
import io
import zipfile
from datetime import date, datetime

import fastexcel
import polars as pl
import pytest

from tests.io.tables import assert_input_error, read_table
from viralitynet.io.write import SUFFIXES, check_table_size, encode_csv, write_table

FORMULAS = ['=HYPERLINK("x")', "+1 for this", "-5 degrees", "@home", " =1+1", "\t=1"]
TITLES = [*FORMULAS, "'=escaped already", "'Tis the season", "null", "2024", 'a,"b"\tc\nd']


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_table_round_trips_text(tmp_path, suffix):
    path = tmp_path / "new" / f"table{suffix}"
    write_table(pl.DataFrame({"title": TITLES, "row": range(len(TITLES))}), path)
    assert read_table(path)["title"].to_list() == TITLES
    assert list(path.parent.iterdir()) == [path]


def test_encode_csv_escapes_formulas():
    table = pl.DataFrame({"=name": FORMULAS, "kind": pl.Series(FORMULAS, dtype=pl.Categorical), "n": -3})
    header, *rows = csv.reader(io.StringIO(encode_csv(table).decode()))
    assert header == ["'=name", "kind", "n"]
    assert rows == [[f"'{formula}", f"'{formula}", "-3"] for formula in FORMULAS]


def test_encode_csv_keeps_signed_numbers_in_text_columns():
    table = pl.DataFrame({"change": ["-5", "+1.5", "-", "-1+1"]})
    assert encode_csv(table) == b"change\n-5\n+1.5\n-\n'-1+1\n"
    assert table["change"][3] == "-1+1"


def test_write_table_keeps_cell_types_in_workbook(tmp_path):
    time = datetime.fromisoformat("2027-01-08 09:00")
    row = {"text": "=1+1", "markup": "<r>a & b</r>", "day": date(2027, 1, 8), "time": time, "flag": True}
    table = pl.DataFrame([row | {"zoned": time, "iso": "2027-01-08 09:00:00", "key": 2**60, "Key": -1.5}])
    path = tmp_path / "table.xlsx"
    write_table(table.with_columns(pl.col("zoned").dt.replace_time_zone("Asia/Tokyo")), path)
    midnight = time.replace(hour=0)
    expected = row | {"day": midnight, "zoned": midnight, "iso": time, "key": str(2**60), "Key": -1.5}
    assert fastexcel.read_excel(path).load_sheet(0).to_polars().to_dicts() == [expected]
    assert b"<f>" not in zipfile.Path(path, "xl/worksheets/sheet1.xml").read_bytes()


@pytest.mark.parametrize(
    ("values", "limit"), [(range(1_048_576), "1,048,575"), (["a" * 32_768], "32,767")], ids=["rows", "cell"]
)
def test_table_past_excel_limit_is_rejected(tmp_path, values, limit):
    table = pl.DataFrame({"a": values})
    check_table_size(table, tmp_path / "table.csv")
    for function in (check_table_size, write_table):
        with assert_input_error("workbook_too_large", limit):
            function(table, tmp_path / "table.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_encode_csv_writes_lists_as_json():
    assert encode_csv(pl.DataFrame({"terms": [["a"]]})) == b'terms\n"[""a""]"\n'


@pytest.mark.parametrize(
    ("name", "code"), [("a.txt", "unknown_suffix"), ("", "path_is_directory"), ("file/a.csv", "not_writable")]
)
def test_write_table_rejects_unwritable_path(tmp_path, name, code):
    (tmp_path / "file").touch()
    with assert_input_error(code, name or None):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / name)

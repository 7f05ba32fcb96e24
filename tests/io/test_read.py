"""Workbooks, Parquet and directories."""

import gzip
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from tests.io.tables import assert_input_error, read_table
from viralitynet.io import read
from viralitynet.io.read import find_table_files

TABLE = pl.DataFrame({"Post Title": ["a", "b", "c"], "score": [1, 2, 3]})


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


def test_workbook_reads_first_sheet_with_titles(tmp_path):
    path = write_workbook(
        tmp_path / "posts.xlsx",
        Notes=[["Read me first"]],
        March=[
            ["My posts"],
            [],
            ["Title", "When"],
            [2024, datetime(2024, 3, 4, 5, 6)],
            [],
            ["null", 1709251200],
        ],
        Empty=[],
        April=[["When", "Title"], [None, "N/A"]],
    )
    warnings = []
    table = read_table(path, ["title", "when"], keep_lines=True, on_warning=warnings.append)
    assert table.rows() == [("2024", "2024-03-04 05:06:00", 4), ("null", "1709251200", 6)]
    assert warnings == [f"{path}: read the sheet 'March' and not 'Notes', 'Empty', 'April'."]
    assert read_table(path, ["title", "when"], sheet="April").rows() == [(None, "N/A")]
    with assert_input_error("unknown_sheet", "'May'.*'April'"):
        read_table(path, sheet="May")


def test_workbook_keeps_blank_cell_of_single_column(tmp_path):
    path = write_workbook(tmp_path / "drafts.xlsx", Drafts=[["title"], ["a"], [], ["b"]])
    assert read_table(path, ["title"])["title"].to_list() == ["a", None, "b"]


def test_parquet_is_read_in_batches_and_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "PARQUET_BATCH_ROWS", 2)
    plain, compressed = tmp_path / "posts [1].parquet", tmp_path / "posts.gz"
    TABLE.write_parquet(plain)
    compressed.write_bytes(gzip.compress(plain.read_bytes()))
    assert read_table(plain, ["post_title", "score"]).equals(TABLE.rename({"Post Title": "post_title"}))
    assert read_table(compressed, ["score"]).equals(TABLE.select("score"))


@pytest.mark.parametrize("write", [TABLE.write_parquet, TABLE.write_excel])
def test_truncated_binary_file_raises(tmp_path, write):
    path = tmp_path / "posts.bin"
    write(path)
    path.write_bytes(path.read_bytes()[:-30])
    with assert_input_error("corrupt_file", r"posts\.bin is cut short or damaged"):
        read_table(path)


def test_workbook_with_invalid_zip_index_raises(tmp_path):
    path = write_workbook(tmp_path / "posts.xlsx", Posts=[["title"], ["a"]])
    content = path.read_bytes()
    path.write_bytes(content[:-6] + (50_000).to_bytes(4, "little") + content[-2:])
    with assert_input_error("corrupt_file", r"posts\.xlsx is cut short or damaged"):
        read_table(path)


def test_find_table_files_sorts_naturally_and_names_skipped_files(tmp_path):
    tables = ["RS_2024-03", "more/a.CSV", "notes.txt", "part-2.jsonl.gz", "part-10.jsonl.gz"]
    outputs = ["model/viralitynet.json", "model/history.json", "study/.viralitynet-study", "study/scores.csv"]
    for name in [
        *tables,
        *outputs,
        "README.md",
        "_state.json",
        ".a.csv.1f.part",
        "~$open.xlsx",
        ".git/x.json",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    warnings = []
    assert find_table_files(tmp_path, on_warning=warnings.append) == [tmp_path / name for name in tables]
    assert warnings == [f"Skipped in {tmp_path}: model, study, README.md."]
    with assert_input_error("file_not_found", "missing.csv"):
        find_table_files(tmp_path / "missing.csv")

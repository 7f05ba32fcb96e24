"""Which sheet of a workbook is read."""

import pytest
import xlsxwriter

from viralitynet import read_posts


@pytest.mark.parametrize(("second_header", "expected"), [("Title", "second"), ("Budget", "first")])
def test_read_posts_prefers_sheet_with_titles_to_one_with_text(tmp_path, second_header, expected):
    with xlsxwriter.Workbook(path := tmp_path / "plan.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["Text", "first"])
        workbook.add_worksheet().write_column(0, 0, [second_header, "second"])
    assert read_posts(path)["title"].to_list() == [expected]

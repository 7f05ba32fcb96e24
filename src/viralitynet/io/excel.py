"""Write a table as an Excel workbook."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits.
_MIN_YEAR = 1900
_COLUMN_WIDTH_RANGE = (11, 60)
_NUMBER_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
# Dates arrive as text from a CSV file, and from a worksheet's column that also holds text.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")


def check_workbook_limits(frame: pl.DataFrame) -> None:
    sizes = {"rows": (frame.height, MAX_ROWS), "columns": (frame.width, MAX_COLUMNS)}
    if frame.height <= MAX_ROWS:
        for column in _convert_columns(frame).select(cs.string()):
            length = column.str.len_chars().to_frame().max().item() or 0
            sizes[f"characters in a cell of {column.name!r}"] = (length, MAX_CELL_CHARACTERS)
    for unit, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(
                "workbook_too_large",
                t"The table has {size:,} {unit}, and Excel's limit is {limit:,}. Write CSV or Parquet.",
            )


def write_workbook(frame: pl.DataFrame, target: Path | BytesIO) -> None:
    """Write one worksheet. Text never becomes a formula or a link, and zoned times are written in UTC."""
    import xlsxwriter  # type: ignore[import-untyped]

    check_workbook_limits(frame)
    frame = _convert_columns(frame)
    # A file is streamed row by row. A buffer may hold private drafts, so it uses no temporary file.
    workbook = xlsxwriter.Workbook(
        target, {"in_memory" if isinstance(target, BytesIO) else "constant_memory": True}
    )
    sheet = workbook.add_worksheet()
    formats = {kind: workbook.add_format({"num_format": code}) for kind, code in _NUMBER_FORMATS.items()}
    sheet.freeze_panes(1, 0)
    sheet.set_row(0, None, workbook.add_format({"bold": True}))
    for index, column in enumerate(frame):
        length = max(len(str(value)) for value in [column.name, *column.head(100)])
        sheet.set_column(index, index, min(max(length + 2, _COLUMN_WIDTH_RANGE[0]), _COLUMN_WIDTH_RANGE[1]))
        _write_text(sheet, 0, index, column.name)
    for row, values in enumerate(frame.iter_rows(), 1):
        for index, value in enumerate(values):
            if value is not None and value != "":
                _write_cell(sheet, row, index, value, formats)
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError, as from the other writers


def _convert_columns(frame: pl.DataFrame) -> pl.DataFrame:
    other_columns = frame.select(~(cs.numeric() | cs.temporal() | cs.boolean()))
    in_utc = cs.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return frame.with_columns(in_utc, cs.float().fill_nan(None), *map(cast_to_string, other_columns))


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict[Any, Any]) -> None:
    if isinstance(value, str) and (match := _ISO_DATE.fullmatch(value)):
        with suppress(ValueError):
            value = (datetime if match[1] else date).fromisoformat(value)
    match value:
        case bool():
            sheet.write_boolean(row, column, value)
        case float() if math.isfinite(value):
            sheet.write_number(row, column, value)
        case int() | Decimal() if abs(float(value)) < _MAX_EXACT_INTEGER:
            sheet.write_number(row, column, value)
        case date() | time() | timedelta() if getattr(value, "year", _MIN_YEAR) >= _MIN_YEAR:
            sheet.write_datetime(row, column, value, formats[type(value)])
        case _:
            _write_text(sheet, row, column, str(value))


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would emit such a string as raw XML.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)

"""Encode a result so that the spreadsheet program that wrote the upload opens it."""

import base64
import codecs
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Self

import polars as pl
import polars.selectors as cs

from viralitynet.io import streams
from viralitynet.io.excel import write_workbook
from viralitynet.io.workbooks import WORKBOOK_SIGNATURES
from viralitynet.io.write import encode_csv
from viralitynet.posts.options import Reading
from viralitynet.posts.read import find_separator
from viralitynet.server.schemas import EncodedFile

_WORKBOOK_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class DownloadFormat:
    is_workbook: bool = False
    separator: str = ","
    decimal_comma: bool = False

    @classmethod
    def from_upload(cls, path: Path, reading: Reading, source: pl.DataFrame) -> Self:
        """`source` is the table that was read from `path`."""
        if next(streams.iter_chunks(path)).startswith(WORKBOOK_SIGNATURES):
            return cls(is_workbook=True)
        if (separator := find_separator(path, reading) or ",") == ",":
            return cls()
        # Three digits after the mark may be a group of thousands, so they are no evidence.
        text_columns = source.head(_SAMPLE_ROWS).select(cs.string())
        comma_count, point_count = (
            sum(column.str.contains(rf"^-?\d+[{mark}](\d\d?|\d{{4,}})$").sum() for column in text_columns)
            for mark in ",."
        )
        # Excel separates with semicolons in the locales whose decimal mark is a comma.
        decimal_comma = comma_count > point_count or (separator == ";" and comma_count == point_count)
        return cls(False, separator, decimal_comma)

    def encode_table(self, table: pl.DataFrame) -> EncodedFile:
        if self.is_workbook:
            write_workbook(table, buffer := BytesIO())
            suffix, media_type, content = ".xlsx", _WORKBOOK_TYPE, buffer.getvalue()
        else:  # Without the byte-order mark, Excel decodes with the system's code page.
            content = codecs.BOM_UTF8 + encode_csv(table, self.separator, decimal_comma=self.decimal_comma)
            is_tabbed = self.separator == "\t"
            suffix, media_type = (".tsv", "text/tab-separated-values") if is_tabbed else (".csv", "text/csv")
        return EncodedFile(suffix, media_type, base64.b64encode(content).decode())

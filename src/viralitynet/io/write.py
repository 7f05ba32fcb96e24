"""Write a table atomically, in the format that the file's suffix names."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import polars.selectors as cs

from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_file
from viralitynet.io.cells import cast_to_string
from viralitynet.io.excel import check_workbook_limits, write_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json")
# The start of a spreadsheet formula. Text that looks escaped is escaped again, so that reading restores it.
_FORMULA_PATTERN = r"'*(?:[\t\r]|\s*[=+\-@])"
# A signed number or a lone dash in a column of text is no formula, and must keep its value.
_LITERAL_PATTERN = r"^\s*[+-](\d[\d.,]*([eE][+-]?\d+)?%?)?\s*$"


def check_table_path(path: Path | str) -> None:
    """Raise, before a long job, if `write_table` could not write to `path`."""
    path = Path(path)
    if path.is_dir():
        raise InputError("path_is_directory", t"{path} is a directory. Name a file, such as table.csv.")
    if path.suffix.lower() not in SUFFIXES:
        suffixes = ", ".join(SUFFIXES)
        raise InputError("unknown_suffix", t"The suffix of {path} selects the format. Use one of {suffixes}.")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(
            "not_writable", t"{path} cannot be written: {directory} is not a writable directory."
        )


def check_table_size(frame: pl.DataFrame, path: Path) -> None:
    """Raise, before a long job, if the format of `path` cannot hold `frame`."""
    if path.suffix.lower() == ".xlsx":
        check_workbook_limits(frame)


def check_not_input(output_path: Path, inputs: Iterable[Path]) -> None:
    """Raise if `output_path` is one of `inputs`, or an existing file below one."""
    if not output_path.exists():
        return
    for path in filter(Path.exists, inputs):
        if output_path.samefile(path) or output_path.resolve().is_relative_to(path.resolve()):
            raise InputError(
                "output_is_input",
                t"{output_path} is also an input, and would be lost. Write to another file.",
            )


def write_table(frame: pl.DataFrame, path: Path | str) -> None:
    path = Path(path)
    check_table_path(path)
    with atomic_file(path) as temporary_path:
        match path.suffix.lower():
            case ".parquet":
                frame.write_parquet(temporary_path)
            case ".xlsx":
                write_workbook(frame, temporary_path)
            case ".json":
                _decode_binary(frame).write_json(temporary_path)
            case ".jsonl" | ".ndjson":
                _decode_binary(frame).write_ndjson(temporary_path)
            case suffix:
                _escape_formulas(frame).write_csv(temporary_path, separator="\t" if suffix == ".tsv" else ",")


def encode_csv(frame: pl.DataFrame, separator: str = ",", *, decimal_comma: bool = False) -> bytes:
    return _escape_formulas(frame).write_csv(separator=separator, decimal_comma=decimal_comma).encode()


def unescape_formulas(text: pl.Series) -> pl.Series:
    indices = text.str.starts_with("'").arg_true()
    if indices.is_empty():
        return text
    return text.scatter(indices, text.gather(indices).str.replace(f"^'({_FORMULA_PATTERN})", "$1"))


def _decode_binary(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(map(cast_to_string, frame.select(cs.binary())))


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    text_columns = frame.select(~(cs.numeric() | cs.temporal() | cs.boolean()) | cs.duration())
    frame = frame.with_columns(_escape_cells(cast_to_string(column)) for column in text_columns)
    return frame.rename(lambda name: f"'{name}" if re.match(_FORMULA_PATTERN, name) else name)


def _escape_cells(text: pl.Series) -> pl.Series:
    indices = text.str.contains(f"^{_FORMULA_PATTERN}").arg_true()
    indices = indices.filter(~text.gather(indices).str.contains(_LITERAL_PATTERN))
    return text.clone().scatter(indices, "'" + text.gather(indices)) if len(indices) else text

"""Read CSV and TSV with polars, block by block.

polars needs RFC 4180, so stray quotes are escaped first. A field counts as quoted only if it is quoted from
end to end: `"Heroes" is back` keeps its quotes and cannot swallow the rows below it.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from viralitynet._typing import IndexArray
from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.io.columns import LINE_COLUMN, MAX_COLUMNS, MAX_HEADER_ROW, ColumnSelector
from viralitynet.io.grids import clean_grid
from viralitynet.io.write import unescape_formulas

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x02"  # for a single column, in which commas belong to the value
_QUOTE, _LF, _CR = b'"\n\r'
# Large enough to amortize the fixed cost of normalizing a batch.
_BLOCKS_PER_BATCH, _BATCH_ROWS = 4, 200_000
_TAIL_BYTES = 256
_MAX_CELLS_PER_BYTE = 4  # Short rows are padded to the header's width, which costs memory.
_MAX_HEADER_BYTES = 1 << 17
# In a file with more lines, a short last row without a line end was truncated and not typed.
_MAX_TYPED_LINES = 30


def iter_delimited_batches(
    chunks: Iterable[bytes], path: Path, selector: ColumnSelector
) -> Iterator[pl.DataFrame]:
    blocks = streams.align_to_lines(chunks, path)
    first_block = next(blocks)
    header, separator, header_lines = _find_header(first_block, path, selector)
    if not any(map(selector.is_key, header)):
        yield pl.DataFrame(schema=dict.fromkeys(selector.select_columns(header), pl.String))
        return
    blocks = chain([first_block.removeprefix(b"".join(header_lines))], blocks)
    # A lone \r ends rows only if it ends the header, because some writers leave it unquoted in text.
    if header_lines[-1].endswith(b"\r"):
        blocks = (re.sub(rb"\r\n?", b"\n", block) for block in blocks)
    grids = _GridParser(path, separator, len(header), len(header_lines) + 1).iter_grids(blocks)
    # The next batch is parsed while the caller normalizes this one.
    for grid in streams.prefetch_items(_merge_grids(grids), 1):
        yield _unescape_table(clean_grid(grid, header, selector))


def _merge_grids(grids: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    group = []
    for grid in grids:
        group.append(grid)
        if len(group) >= _BLOCKS_PER_BATCH or sum(map(len, group)) >= _BATCH_ROWS:
            yield pl.concat(group, rechunk=True)
            group = []
    if group:
        yield pl.concat(group, rechunk=True)


def _unescape_table(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        [unescape_formulas(column) if column.dtype == pl.String else column for column in table]
    )


def detect_separator(chunks: Iterable[bytes], path: Path, selector: ColumnSelector) -> str | None:
    """Return the separator of the header, or None for a single column."""
    separator = _find_header(next(iter(chunks)), path, selector)[1]
    return None if separator == _NO_SEPARATOR else separator


def _find_header(block: bytes, path: Path, selector: ColumnSelector) -> tuple[list[str], str, list[bytes]]:
    """Return the first row with the most known names, its separator, and the lines up to its end."""
    matches = re.finditer(rb"[^\r\n]*(?:\r{0,2}\n|\r)|[^\r\n]+", block[:_MAX_HEADER_BYTES])
    lines = [match[0] for match in islice(matches, 2 * MAX_HEADER_ROW)]
    texts = [line.decode(errors="replace") for line in lines]
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
        for row in islice(reader, MAX_HEADER_ROW):
            rank = selector.score_header(row), -reader.line_num, len(row)
            candidates.append((rank, row, separator, lines[: reader.line_num]))
    _, header, separator, lines = max(candidates, key=lambda candidate: candidate[0])
    if len(header) > MAX_COLUMNS or sum(map(len, lines)) == _MAX_HEADER_BYTES:
        raise InputError(
            "too_many_columns",
            t"{path} has over {MAX_COLUMNS:,} columns or an overlong header. Check that it is a table.",
        )
    return header, separator if len(header) > 1 else _NO_SEPARATOR, lines


@dataclass
class _GridParser:
    """Parse consecutive blocks of lines to grids of `width` text columns and a column of line numbers."""

    path: Path
    separator: str
    width: int
    line_number: int  # of the first row that has not been parsed

    def iter_grids(self, blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
        pending = b""
        for block in blocks:
            grid, pending = self._parse_complete_rows(pending + block)
            if len(pending) > streams.MAX_LINE_BYTES:
                raise streams.build_long_line_error(self.path)
            yield grid
        if not pending.strip(b"` \t\r\n"):
            return
        if self.width == 1:
            pending = self._escape_stray_quotes(pending.rstrip(), is_final=True)
        grid, unclosed = self._parse_complete_rows(pending + b"\n")
        if unclosed:
            line = self.line_number + unclosed.count(b"\n", 0, unclosed.index(b'"'))
            raise InputError(
                "unclosed_quote",
                t"{self.path}, line {line:,}: a quote opens and never closes. "
                t"Close it, or get the file again if it was cut short.",
            )
        last_row = self._escape_stray_quotes(pending.lstrip(b"\r\n"))
        if (line := grid[LINE_COLUMN][-1]) > _MAX_TYPED_LINES and not self._match_fields(
            last_row, self.width - 1
        ):
            raise streams.build_corrupt_error(self.path, f"line {line:,} has fewer than {self.width} fields")
        yield grid

    def _parse_complete_rows(self, text: bytes) -> tuple[pl.DataFrame, bytes]:
        """Return the grid of the complete rows, and the remaining text."""
        quotes = _find_byte(text, _QUOTE)
        if not self._are_quotes_regular(text, quotes):
            text = self._escape_stray_quotes(text)
            quotes = _find_byte(text, _QUOTE)
        line_ends = _find_byte(text, _LF) + 1
        last_lines = np.flatnonzero(np.searchsorted(quotes, line_ends) % 2 == 0)  # of each row
        row_starts = np.append(0, line_ends[last_lines])
        # Blank lines and a closing Markdown fence are held back: at the end of the file they are no rows.
        content_end = _find_content_end(text, int(row_starts[-1]))
        row_count = np.searchsorted(row_starts, content_end)
        if row_count * self.width > _MAX_CELLS_PER_BYTE * len(text) + streams.CHUNK_BYTES:
            raise streams.build_corrupt_error(self.path, f"most rows lack most of the {self.width} fields")
        line_numbers = self.line_number + np.append(0, last_lines[:row_count] + 1)
        self.line_number, end = int(line_numbers[-1]), row_starts[row_count]

        header = self.separator.join(map(str, range(self.width))).encode()
        source = b"\n".join((header, memoryview(text)[:end]))
        try:
            grid = pl.read_csv(source, separator=self.separator, infer_schema=False)
        except pl.exceptions.ComputeError:
            for (start, stop), line in zip(pairwise(row_starts), line_numbers[:-1], strict=False):
                self._check_extra_fields(text[start:stop], int(line))
            try:
                grid = pl.read_csv(
                    source, separator=self.separator, infer_schema=False, truncate_ragged_lines=True
                )
            except pl.exceptions.ComputeError as error:
                raise streams.build_encoding_error(self.path) from error
        return grid.with_columns(pl.Series(LINE_COLUMN, line_numbers[:-1])), text[end:]

    def _are_quotes_regular(self, text: bytes, quotes: IndexArray) -> bool:
        """Whether each quote starts a field, ends one, or is doubled."""
        if not text.endswith(b"\n"):
            text += b"\n"
        octets = np.frombuffer(text, np.uint8)  # Index -1 is a line end, like the byte before a block.
        after = quotes[1::2] + 1
        after += (octets[after] == _CR) & (octets.take(after + 1, mode="clip") == _LF)
        neighbors = octets[np.append(quotes[::2] - 1, after)]
        return bool(((neighbors == ord(self.separator)) | (neighbors == _LF) | (neighbors == _QUOTE)).all())

    def _match_fields(self, row: bytes, count: int) -> re.Match[bytes] | None:
        """Match the first `count` fields and the separator after each."""
        separator = re.escape(self.separator)
        return re.match(f'(?:(?:"[^"]*+"|[^"{separator}]++)*+{separator}){{{count}}}'.encode(), row)

    def _check_extra_fields(self, row: bytes, line: int) -> None:
        match = self._match_fields(row, self.width)
        if match and row[match.end() :].strip(b'" \r\n' + self.separator.encode()):
            raise InputError(
                "too_many_fields",
                t"{self.path}, line {line:,}, has more fields than the header's {self.width}. "
                t"Put double quotes around text that contains {self.separator!r}.",
            )

    def _escape_stray_quotes(self, text: bytes, *, is_final: bool = False) -> bytes:
        """Quote each field that has a stray quote. A quote that later text may close is left open."""
        boundary, inner = re.escape(self.separator) + r"\n", '(?:[^"]++|"")*+'
        quoted = rf' *+(?P<quoted>"{inner}")[ \r]*+(?![^{boundary}])'
        unclosed = "(?!)" if is_final else rf' *+"{inner}\Z'
        pattern = rf'(?<![^{boundary}])(?:{quoted}|{unclosed}|(?P<stray>[^"{boundary}]*+"[^{boundary}]*+))'

        def escape_field(match: re.Match[bytes]) -> bytes:
            if stray := match["stray"]:
                return b'"%s"' % stray.replace(b'"', b'""')
            return match["quoted"] or match[0]

        return re.sub(pattern.encode(), escape_field, text)


def _find_content_end(text: bytes, end: int) -> int:
    """Return the length of `text[:end]` without its final blank space and Markdown fence."""
    start = max(end - _TAIL_BYTES, 0)  # avoids copies of the whole block
    if len(text[start:end].strip(b"` \t\r\n")) == 0:
        start = 0
    return start + len(text[start:end].rstrip().removesuffix(b"```").rstrip())


def _find_byte(text: bytes, value: int) -> IndexArray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == value)

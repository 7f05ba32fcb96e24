"""Follow files of posts that a collector appends to, rewrites or rotates."""

import csv
import os
import re
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BufferedReader
from itertools import islice
from pathlib import Path

import polars as pl

from viralitynet.bisection import bisect_failures
from viralitynet.errors import InputError
from viralitynet.io.frames import concat_frames
from viralitynet.io.json_records import decode_json_line
from viralitynet.io.read import find_table_files
from viralitynet.io.streams import CHUNK_BYTES
from viralitynet.posts.modification_time import fill_retrieval_times
from viralitynet.posts.read import find_separator
from viralitynet.posts.schema import SCHEMA
from viralitynet.predictor.reading import ModelReader

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_DELIMITED_SUFFIXES = (".csv", ".tsv")
_CUT_ROW_CODES = ("unclosed_quote", "too_many_fields", "corrupt_file")
_MAX_RECORD_STARTS = 20  # tried in a line that is not JSON
_MAX_LEADING_ERRORS = 10  # this many invalid records at the start show that the file has other columns
_MAX_CHUNK_COUNT = 64  # of a table that grows by appends


@dataclass(frozen=True)
class _FileState:
    signature: tuple[int, int, int] | None = None
    posts: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    offset: int = 0  # JSON lines: the bytes that `posts` were read from
    checksum: int = 0  # of those bytes
    skipped_count: int = 0
    error: InputError | None = None  # if set, `posts` are those of the last valid version


def compute_signature(file: Path) -> tuple[int, int, int]:
    return (status := file.stat()).st_ino, status.st_size, status.st_mtime_ns


class FollowedFiles:
    """Reads only the files that changed, and only the appended lines of JSON lines."""

    def __init__(self, paths: Sequence[Path], reader: ModelReader) -> None:
        self.paths, self.reader = paths, reader
        self._files: dict[Path, _FileState] = {}
        self.errors: list[InputError] = []

    @property
    def posts(self) -> pl.DataFrame:
        """The rows that are in the files."""
        return _concat_posts([state.posts for state in self._files.values()])

    @property
    def row_count(self) -> int:
        return sum(len(state.posts) for state in self._files.values())

    def list_warnings(self) -> list[str]:
        return [
            f"{file.name}: left out {state.skipped_count:,} of the lines, which are cut or are not posts."
            for file, state in self._files.items()
            if state.skipped_count
        ]

    def read_changes(self) -> pl.DataFrame:
        """Return the appended rows, and all rows of a new or rewritten file. Set `errors`."""
        files, changes, errors = dict[Path, _FileState](), [], []
        for path in self.paths:
            try:
                table_files = find_table_files(path)
            except InputError as error:
                table_files = []
                if error.code != "no_table_files":
                    errors.append(error)
                    files |= {file: state for file, state in self._files.items() if file.is_relative_to(path)}
            for file in table_files:
                with suppress(FileNotFoundError):  # rotated since it was listed
                    files[file], posts = self._read_file(file, is_named=file == path.expanduser())
                    changes.append(posts)
        self._files, self.errors = files, errors + [state.error for state in files.values() if state.error]
        return _concat_posts(changes)

    def _read_file(self, file: Path, *, is_named: bool) -> tuple[_FileState, pl.DataFrame]:
        state, signature = self._files.get(file, _FileState()), compute_signature(file)
        if signature == state.signature:
            return state, state.posts.clear()
        try:
            if file.suffix.lower() in _JSON_LINES_SUFFIXES and not (
                self.reader.options and self.reader.options.encoding
            ):
                return self._read_appended_lines(file, replace(state, signature=signature, error=None))
            posts, skipped_count = self._read_table(file)
        except InputError as error:
            is_unrelated = not is_named and error.code == "missing_title_column"
            if error.code != "empty_file" and not is_unrelated:
                return replace(state, signature=signature, error=error), state.posts.clear()
            posts, skipped_count = SCHEMA.to_frame(), 0
        # `retrieved_on` may come from the modification time, which says nothing of the earlier rows.
        old_count, old_posts = len(state.posts), state.posts.drop("retrieved_on")
        has_grown = len(posts) > old_count or skipped_count > state.skipped_count
        if has_grown and posts.head(old_count).drop("retrieved_on").equals(old_posts):
            added = posts.slice(old_count)
            return _FileState(signature, _concat_posts([state.posts, added]), 0, 0, skipped_count), added
        return _FileState(signature, posts, 0, 0, skipped_count), posts

    def _read_table(self, file: Path) -> tuple[pl.DataFrame, int]:
        """Return the posts, and the number of cut lines that were skipped."""
        try:
            return self.reader.read_posts(file), 0
        except InputError as error:
            if error.code not in _CUT_ROW_CODES or file.suffix.lower() not in _DELIMITED_SUFFIXES:
                raise
        with file.open("rb") as stream:
            lines = stream.readlines()
        complete_lines = _select_complete_rows(lines, find_separator(file, self.reader.options) or ",")
        with tempfile.TemporaryDirectory() as directory:
            (copy := Path(directory, file.name)).write_bytes(b"".join(complete_lines))
            os.utime(copy, (modified_at := file.stat().st_mtime, modified_at))
            return self.reader.read_posts(copy), len(lines) - len(complete_lines)

    def _read_appended_lines(self, file: Path, state: _FileState) -> tuple[_FileState, pl.DataFrame]:
        batches, errors = [], list[InputError]()
        with file.open("rb") as stream:
            if _compute_checksum(stream, state.offset) != state.checksum:
                state = _FileState(state.signature)
            offset, checksum, skipped_count = stream.seek(state.offset), state.checksum, state.skipped_count
            while lines := stream.readlines(CHUNK_BYTES):
                is_writing = not lines[-1].endswith(b"\n") and _decode_record(lines[-1]) is None
                records = []
                for line in lines[:-1] if is_writing else lines:
                    offset, checksum = offset + len(line), zlib.crc32(line, checksum)
                    if line.strip() and (record := _decode_record(line)) is None:
                        skipped_count, record = skipped_count + 1, _recover_last_record(line)
                    if line.strip() and record is not None:
                        records.append(record)
                for _, result in bisect_failures(self.reader.normalize_posts, records, (InputError,)):
                    if isinstance(result, InputError):
                        errors.append(result)
                    elif isinstance(result, pl.DataFrame) and len(result):
                        batches.append(result)
                    if len(errors) >= _MAX_LEADING_ERRORS and not batches and not state.offset:
                        raise InputError(errors[0].code, t"{file}: {errors[0]}")
                if is_writing:
                    break
        added = _concat_posts(fill_retrieval_times(batches, int(file.stat().st_mtime)))
        posts = _concat_posts([state.posts, added])
        return _FileState(state.signature, posts, offset, checksum, skipped_count + len(errors)), added


def _concat_posts(tables: list[pl.DataFrame]) -> pl.DataFrame:
    posts = concat_frames([table for table in tables if len(table)] or [SCHEMA.to_frame()])
    return posts.rechunk() if posts.n_chunks() > _MAX_CHUNK_COUNT else posts


def _select_complete_rows(lines: list[bytes], separator: str) -> list[bytes]:
    """Keep the lines of the CSV rows that have as many fields as the first."""
    texts, selected, index, width = [line.decode("latin-1") for line in lines], [], 0, 0
    while index < len(lines):
        reader = csv.reader(
            map(texts.__getitem__, range(index, len(lines))), delimiter=separator, strict=True
        )
        try:
            field_count = len(next(reader))
        except csv.Error:
            field_count = -1
        if field_count == (width := width or field_count):
            selected += lines[index : index + reader.line_num]
            index += reader.line_num
        else:
            index += 1
    return selected


def _compute_checksum(stream: BufferedReader, byte_count: int) -> int:
    checksum = 0
    for start in range(0, byte_count, CHUNK_BYTES):
        checksum = zlib.crc32(stream.read(min(CHUNK_BYTES, byte_count - start)), checksum)
    return checksum


def _decode_record(line: bytes) -> object:
    try:
        return decode_json_line(line)
    except InputError:
        return None


def _recover_last_record(line: bytes) -> object:
    """A collector that restarts after a cut line writes its next record onto the same line."""
    starts = (match.start() for match in islice(re.finditer(rb'\{\s*"', line), _MAX_RECORD_STARTS))
    return next(filter(None, (_decode_record(line[start:]) for start in starts)), None)

"""Read JSON lines and JSON documents, including API responses that wrap their records in an envelope."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.io.columns import LINE_COLUMN, MAX_COLUMNS, ColumnSelector, normalize_column_name
from viralitynet.io.frames import build_frame, concat_frames, extract_field, records_to_frame

# A line whose value for a key fails the predicate is skipped without being decoded in full.
RowPredicates = Mapping[str, Callable[[Any], bool]]
Record = dict[str, Any]
_NumberedValues = tuple[list[Any], list[int | None]]  # JSON values, and the line of each if known

JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[\]{"])')
_JSON_LINES_START = re.compile(rb"\s*\{[^\n]*[^\s\[{,:]\s*?\n")
_BATCH_ROWS = 30_000
_MAX_ENVELOPE_DEPTH = 12
# Only these keys make an envelope of an object with a title. A story's `children` are its comments.
_COLLECTION_KEYS = ("posts", "submissions")
_ENVELOPE_KEYS = (
    *("data", "children", "hits", *_COLLECTION_KEYS, "items", "articles", "results", "records"),
    *("feed", "post", "statuses"),
)
_DECODER = msgspec.json.Decoder()


def decode_json_line(line: bytes) -> Record:
    """Decode one JSON object, unwrapping Reddit's {"kind": ..., "data": {...}}."""
    match _decode_values(line):
        case [{"kind": _, "data": dict(record)}] | [dict(record)]:
            return record
    raise InputError("not_an_object", t"The line is not one JSON object.")


def iter_json_batches(
    chunks: Iterator[bytes],
    path: Path,
    selector: ColumnSelector,
    predicates: RowPredicates,
    on_warning: streams.WarningCallback,
) -> Iterator[pl.DataFrame]:
    first_chunk = next(chunks)
    chunks = chain([first_chunk], chunks)
    parser = _RecordParser(path, selector)
    if _JSON_LINES_START.match(first_chunk):
        blocks = parser.iter_line_frames(chunks, predicates, on_warning)
    else:
        blocks = (parser.convert_values(values, repeat(None)) for values in _decode_document(chunks, path))
    frames: list[pl.DataFrame] = []
    for frame in filter(len, blocks):
        frames.append(frame)
        if sum(map(len, frames)) >= _BATCH_ROWS:
            yield (batch := concat_frames(frames).rechunk())
            frames = [pl.DataFrame(schema=dict.fromkeys(batch.columns, pl.Null))]  # keeps nested fields
    if any(map(len, frames)):
        yield concat_frames(frames).rechunk()


class _RecordParser:
    """Convert consecutive blocks of one file to tables."""

    def __init__(self, path: Path, selector: ColumnSelector) -> None:
        self.path, self.selector = path, selector
        self.keys: dict[str, None] = {}  # of all records so far, so that every batch resolves aliases alike
        self.invalid_lines: list[int] = []

    def iter_line_frames(
        self, chunks: Iterable[bytes], predicates: RowPredicates, on_warning: streams.WarningCallback
    ) -> Iterator[pl.DataFrame]:
        invalid_lines = self.invalid_lines
        for lines, line_numbers, line_count in _select_lines(chunks, self.path, predicates):
            if (frame := self._parse_known_records(lines)) is not None:
                yield frame.with_columns(pl.Series(LINE_COLUMN, line_numbers, pl.Int64))
                continue
            values, value_lines = self._decode_lines(lines, line_numbers)
            if 2 * len(invalid_lines) > line_count:
                cause = f"most lines are not JSON, from line {invalid_lines[0]:,}"
                raise streams.build_corrupt_error(self.path, cause)
            yield self.convert_values(values, value_lines)
        if invalid_lines:
            examples = ", ".join(f"line {number}" for number in invalid_lines[:3])
            on_warning(
                f"{self.path}: left out {len(invalid_lines):,} of the lines, which are not JSON: {examples}."
            )

    def convert_values(self, values: list[Any], value_lines: Iterable[int | None]) -> pl.DataFrame:
        records, line_numbers = _extract_records(values, value_lines, self.path, self.selector)
        if not set().union(*records) <= self.keys.keys():
            self.keys.update(dict.fromkeys(chain.from_iterable(records)))
        if len(self.keys) > MAX_COLUMNS:
            raise InputError(
                "too_many_columns",
                t"{self.path} has over {MAX_COLUMNS:,} different keys. Check that it is a table.",
            )
        frame = records_to_frame(records, self.selector, list(self.keys))
        return frame.with_columns(pl.Series(LINE_COLUMN, line_numbers, pl.Int64))

    def _parse_known_records(self, lines: list[bytes]) -> pl.DataFrame | None:
        """Decode only the selected values. Return None unless each line has a title and no new key."""
        keys, selector = tuple(self.keys), self.selector
        title_index = next((index for index, key in enumerate(keys) if selector.is_key(key)), None)
        has_variants = len(set(map(normalize_column_name, keys))) < len(keys)
        if title_index is None or has_variants or not self.keys.keys().isdisjoint(_COLLECTION_KEYS):
            return None
        used = {*selector.select_columns(keys).values(), *selector.select_nested_fields(keys).values()}
        types = [Any if index in used or selector.keep_source else msgspec.Raw for index in range(len(keys))]
        try:
            rows = list(map(_build_decoder(keys, tuple(types), is_strict=True).decode, lines))
        except ValueError, RecursionError:
            return None

        def get_column(index: int) -> list[Any]:
            return list(map(attrgetter(f"value_{index}"), rows))

        has_titles = set(map(type, get_column(title_index))) == {str}
        return build_frame(keys, get_column, selector) if has_titles else None

    def _decode_lines(self, lines: list[bytes], line_numbers: list[int]) -> _NumberedValues:
        with suppress(ValueError, RecursionError):
            return list(map(_DECODER.decode, lines)), [*line_numbers]
        values: list[Any] = []
        value_lines: list[int | None] = []
        for line, line_number in zip(lines, line_numbers, strict=True):
            try:
                values += _decode_values(line)
            except InputError as error:
                if not line.endswith(b"\n"):
                    raise streams.build_corrupt_error(self.path, f"line {line_number:,}") from error
                self.invalid_lines.append(line_number)
                values += [{}] if self.selector.keep_source else []
            value_lines += [line_number] * (len(values) - len(value_lines))
        return values, value_lines


@lru_cache(maxsize=8)
def _build_decoder(
    keys: tuple[str, ...], types: tuple[Any, ...], *, is_strict: bool
) -> msgspec.json.Decoder[Any]:
    """Build a decoder of objects with the attributes value_0, value_1, ... `is_strict` rejects other keys."""
    names = {f"value_{index}": key for index, key in enumerate(keys)}
    fields = list(zip(names, types, repeat(None)))
    return msgspec.json.Decoder(
        msgspec.defstruct("Values", fields, rename=names, gc=False, forbid_unknown_fields=is_strict)
    )


def _decode_values(data: bytes) -> list[Any]:
    """Decode consecutive JSON values."""
    with suppress(ValueError, RecursionError):
        return _DECODER.decode_lines(data)
    # Real exports contain NaN and lone surrogates, which only the standard library accepts.
    values, decoder, padding = [], json.JSONDecoder(strict=False), re.compile(r"[\s\ufeff]*+")
    try:
        text, index = data.decode(), 0
        while (index := padding.match(text, index).end()) < len(text):  # type: ignore[union-attr]
            value, index = decoder.raw_decode(text, index)
            values.append(value)
    except (ValueError, RecursionError) as error:
        cause = "too deeply nested" if isinstance(error, RecursionError) else str(error)
        raise InputError("invalid_json", t"The text is not valid JSON ({cause}).") from error
    return values


def _select_lines(
    chunks: Iterable[bytes], path: Path, predicates: RowPredicates
) -> Iterator[tuple[list[bytes], list[int], int]]:
    """Yield a few megabytes of lines that may pass `predicates`, their numbers, and the total so far."""
    selected_lines: list[bytes] = []
    line_numbers: list[int] = []
    line_count = 0
    for block in streams.align_to_lines(chunks, path):
        lines = io.BytesIO(block).readlines()
        indices = _filter_lines(lines, predicates)
        selected_lines += map(lines.__getitem__, indices)
        line_numbers += map((line_count + 1).__add__, indices)
        line_count += len(lines)
        if sum(map(len, selected_lines)) >= streams.CHUNK_BYTES // 2:
            yield selected_lines, line_numbers, line_count
            selected_lines, line_numbers = [], []
    if selected_lines:
        yield selected_lines, line_numbers, line_count


def _filter_lines(lines: list[bytes], predicates: RowPredicates) -> Sequence[int]:
    """Return the indices of the lines to decode, building only the tested values."""
    indices: Sequence[int] = range(len(lines))
    with suppress(ValueError, RecursionError):  # A block with an irregular line is not filtered.
        decoder = _build_decoder(tuple(predicates), (Any,) * len(predicates), is_strict=False)
        rows = list(map(decoder.decode, lines)) if predicates else []
        for index, predicate in enumerate(predicates.values()):
            passed = list(map(predicate, map(attrgetter(f"value_{index}"), rows)))
            indices, rows = list(compress(indices, passed)), list(compress(rows, passed))
    return indices


def _decode_document(chunks: Iterable[bytes], path: Path) -> Iterator[list[Any]]:
    """Yield an array in slices, because its objects take far more memory than its text."""
    document = streams.read_all_bytes(streams.align_to_lines(chunks, path, (b"}", b",")), path)
    slices: Iterable[bytes] = [document]
    with suppress(msgspec.DecodeError, RecursionError):
        items = msgspec.json.decode(document, type=list[msgspec.Raw])
        if max(map(len, items), default=0) > streams.MAX_LINE_BYTES:
            raise streams.build_long_line_error(path)
        step = max(1, len(items) * streams.CHUNK_BYTES // len(document))
        slices = (b"\n".join(items[start : start + step]) for start in range(0, len(items), step))
    try:
        yield from map(_decode_values, slices)
    except InputError as error:
        raise streams.build_corrupt_error(path, error.values["cause"]) from error


def _extract_records(
    values: list[Any], value_lines: Iterable[int | None], path: Path, selector: ColumnSelector, depth: int = 0
) -> _NumberedValues:
    """Flatten arrays and envelopes to the records inside them."""
    if depth > _MAX_ENVELOPE_DEPTH:
        raise streams.build_corrupt_error(path, "too deeply nested")
    records, line_numbers = [], []
    title_key = None  # of an earlier record, so that similar objects skip the search for an envelope
    for value, line in zip(values, value_lines, strict=False):
        if type(value) is dict:
            is_similar = type(value.get(title_key)) is str and value.keys().isdisjoint(_COLLECTION_KEYS)
            if is_similar or (contents := _unwrap_envelope(value, path, selector)) is None:
                title_key = title_key or next(filter(selector.is_key, value), None)
                records.append(value)
                line_numbers.append(line)
                continue
            value = contents
        if isinstance(value, list):
            inner_records, inner_lines = _extract_records(value, repeat(line), path, selector, depth + 1)
            records += inner_records
            line_numbers += inner_lines
        elif value is not None:
            text = str(value)[:40]
            raise InputError("not_an_object", t"{path} holds {text!r} where an object with a title belongs.")
    return records, line_numbers


def _unwrap_envelope(value: Record, path: Path, selector: ColumnSelector) -> list[Any] | None:
    """Return the contents of an envelope, or None if `value` is a record."""
    nested = {key: part for key, part in value.items() if isinstance(part, dict | list)}
    scalar_keys = value.keys() - nested.keys()
    collections = {key: part for key, part in nested.items() if _contains_records(part, selector)}
    if any(map(selector.is_key, scalar_keys)) or _has_nested_key(value, selector):
        return [collections[key] for key in _COLLECTION_KEYS if key in collections] or None
    match value:
        case {"error": error} if error and not value.get("data"):
            text = str(error)[:200]
            raise InputError("saved_error", t"{path} holds a service's error: {text!r}. Download it again.")
        case {"columns": list(names), "data": list(rows)}:  # pandas' orient="split"
            return [dict(zip(map(str, names), row, strict=False)) for row in rows if isinstance(row, list)]
    if key := next((key for key in _ENVELOPE_KEYS if key in nested), None):
        return [nested[key]]
    if collections and not any(key in selector for key in scalar_keys):  # records by id or by community
        return list(collections.values())
    if not scalar_keys and any(map(selector.is_key, nested)):  # pandas' orient="columns"
        columns = {
            key: part if isinstance(part, dict) else dict(enumerate(part)) for key, part in nested.items()
        }
        labels = dict.fromkeys(chain.from_iterable(columns.values()))
        return [{key: column.get(label) for key, column in columns.items()} for label in labels]
    return None


def _contains_records(part: Any, selector: ColumnSelector) -> bool:
    first = part[0] if isinstance(part, list) and part else part
    return isinstance(first, dict) and (
        any(key == "data" or selector.is_key(key) for key in first) or _has_nested_key(first, selector)
    )


def _has_nested_key(value: Record, selector: ColumnSelector) -> bool:
    return any(path[0] in value and extract_field([value], path) is not None for path in selector.key_paths)

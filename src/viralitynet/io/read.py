"""Find table files, and read each in the format that its content shows."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.io.columns import ColumnSelector
from viralitynet.io.delimited import detect_separator, iter_delimited_batches
from viralitynet.io.frames import build_frame
from viralitynet.io.json_records import JSON_START, RowPredicates, iter_json_batches
from viralitynet.io.output_directory import MARKER_PATTERNS
from viralitynet.io.workbooks import WORKBOOK_SIGNATURES, read_worksheet

PARQUET_BATCH_ROWS = 1_000_000
TABLE_NAME = re.compile(r"\.(csv|tsv|parquet|pq|json|jsonl|ndjson|xls[xmb]?|ods|zst|gz|bz2|xz|zip)$", re.I)
# Text files and files without a suffix, such as an unpacked dump, may be tables too.
_CANDIDATE_NAME = re.compile(rf"{TABLE_NAME.pattern}|\.txt$|^[^.]*$", re.I)
_UNSUPPORTED_FORMATS = {
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page or XML, not a table. Download the data itself",
    rb"(?s).{257}ustar[\0 ][0 ]": "a tar archive. Unpack it, and name the directory",
    rb'(```|//|/\*|#).*\n\s*(\[\s*)?\{\s*"': "JSON under a comment or a code fence. Delete those lines",
    rb"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the data",
}


def log_warning(message: str) -> None:
    log.warning("%s", message)


def iter_table_batches(
    path: Path,
    selector: ColumnSelector,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    predicates: RowPredicates | None = None,
    on_progress: streams.ProgressCallback | None = None,
    on_warning: streams.WarningCallback = log_warning,
) -> Iterator[pl.DataFrame]:
    """Yield the table in bounded memory. `predicates` only save time: rows that fail them may still come.

    Cells of CSV and workbooks are untrimmed text. JSON keeps its numbers, and Parquet all its types.
    """
    if path.is_file():
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if is_parquet:
            yield from _iter_parquet_batches(path, path, selector, on_progress)
            return
    start, chunks = _peek_chunk(streams.iter_chunks(path, on_progress))
    if start.startswith(WORKBOOK_SIGNATURES):
        yield read_worksheet(streams.read_all_bytes(chunks, path), path, selector, sheet, on_warning)
        return
    if start.startswith(b"PAR1"):
        yield from _iter_parquet_batches(streams.read_all_bytes(chunks, path), path, selector, None)
        return
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, start):
            raise InputError("not_a_table", t"{path} is {description}.")
    start, chunks = _peek_chunk(streams.transcode_to_utf8(chunks, path, encoding, on_warning))
    if not start.strip():
        if len(start) >= streams.CHUNK_BYTES:
            raise InputError("not_a_table", t"{path} starts with megabytes of blank space. Check the file.")
        raise InputError("empty_file", t"{path} is empty. Export or download it again.")
    if JSON_START.match(start):
        yield from iter_json_batches(chunks, path, selector, predicates or {}, on_warning)
    else:
        yield from iter_delimited_batches(chunks, path, selector)


def read_separator(path: Path, selector: ColumnSelector, encoding: str | None = None) -> str | None:
    """Return the separator of a readable CSV file with several columns, and None for any other table."""
    if not path.is_file():
        return None
    start, chunks = _peek_chunk(streams.iter_chunks(path))
    if start.startswith((b"PAR1", *WORKBOOK_SIGNATURES)):
        return None
    start, chunks = _peek_chunk(streams.transcode_to_utf8(chunks, path, encoding, lambda _: None))
    return None if JSON_START.match(start) else detect_separator(chunks, path, selector)


def find_table_files(
    *paths: Path | str,
    name_pattern: re.Pattern[str] = _CANDIDATE_NAME,
    on_warning: streams.WarningCallback | None = None,
) -> list[Path]:
    """Replace each directory by the matching files below it, in natural order. `on_warning` names the rest.

    Names that start with `.`, `_` or `~` are temporary files, manifests and locks, and are ignored.
    """
    files = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError("file_not_found", t"{path} does not exist. Check the path.")
        if not path.is_dir():
            files.append(path)
            continue
        outputs = {marker.parent for pattern in MARKER_PATTERNS for marker in path.rglob(pattern)} - {path}
        tables: list[Path] = []
        skipped = sorted(outputs)
        for file in sorted(path.rglob("*"), key=_get_natural_sort_key):
            is_hidden = any(part.startswith((".", "_", "~")) for part in file.relative_to(path).parts)
            if file.is_file() and not is_hidden and outputs.isdisjoint(file.parents):
                (tables if name_pattern.search(file.name) else skipped).append(file)
        if not tables:
            raise InputError(
                "no_table_files", t"The directory {path} holds no CSV, Excel, Parquet or JSON file."
            )
        if skipped and on_warning:
            on_warning(f"Skipped in {path}: {', '.join(str(file.relative_to(path)) for file in skipped)}.")
        files += tables
    return files


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _peek_chunk(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first_chunk = next(chunks, b"")
    return first_chunk, chain([first_chunk], chunks)


def _iter_parquet_batches(
    source: Path | bytes, path: Path, selector: ColumnSelector, on_progress: streams.ProgressCallback | None
) -> Iterator[pl.DataFrame]:
    try:
        table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        header = table.collect_schema().names()
        used = {*selector.select_columns(header).values(), *selector.select_nested_fields(header).values()}
        row_count = table.select(pl.len()).collect().item()
        table = table if selector.keep_source else table.select(pl.nth(sorted(used)))
        for start in range(0, max(row_count, 1), PARQUET_BATCH_ROWS):
            batch = table.slice(start, PARQUET_BATCH_ROWS).collect()
            if on_progress:
                on_progress(path.stat().st_size * batch.height / max(row_count, 1))
            yield build_frame(batch.columns, batch.to_series, selector)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise streams.build_corrupt_error(path, error) from error

"""Read an uploaded file as posts, within the size limits."""

import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.frames import concat_frames
from viralitynet.io.streams import WarningCallback, iter_chunks
from viralitynet.posts.options import Reading
from viralitynet.posts.read import iter_source_batches
from viralitynet.posts.schema import SCHEMA
from viralitynet.predictor.reading import ModelReader
from viralitynet.server.downloads import DownloadFormat
from viralitynet.server.errors import ApiError, convert_input_error
from viralitynet.server.limits import MIB, Limits
from viralitynet.server.schemas import ReadingQuery
from viralitynet.workspace.validation import extract_suffixes


@dataclass(frozen=True)
class Upload:
    source: pl.DataFrame  # the file's own table
    posts: pl.DataFrame  # the same rows, normalized
    reading: Reading | None = None
    warnings: list[str] = field(default_factory=list)
    download_format: DownloadFormat = field(default_factory=DownloadFormat)


@contextmanager
def save_upload(content: bytes, name: str, limits: Limits) -> Iterator[tuple[Path, Callable[[str], str]]]:
    """Yield a temporary file, and a function that replaces its path in a message by `name`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "upload" + extract_suffixes(name))
        path.write_bytes(content)

        def redact_path(text: str) -> str:
            return text.replace(str(path), name).replace(directory, "")

        try:
            # Reject a decompression bomb before parsing it. A workbook is a zip archive too.
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                _check_unpacked_size(sum(member.file_size for member in archive.infolist()), limits)
            for byte_count in accumulate(map(len, iter_chunks(path))):
                _check_unpacked_size(byte_count, limits)
            yield path, redact_path
        except InputError as error:
            if error.code == "missing_title_column":  # The reader's remedy names a Python parameter.
                message = t"{path}: the title column was not found. Name it with `title_column`."
                error = InputError(error.code, message, **error.values)
            raise convert_input_error(error, redact_path) from None


def read_upload(content: bytes, query: ReadingQuery, model_reading: Reading, limits: Limits) -> Upload:
    """Read with the model's features and remembered columns. The file is on disk only during the call."""
    options = Reading(
        {"title": query.title_column} if query.title_column else {}, query.date_order, sheet=query.sheet
    )
    warnings: list[str] = []
    with save_upload(content, query.name, limits) as (path, redact_path):
        reader = ModelReader(model_reading, options, "optional", warnings.append)
        (source, posts), reading = reader.run(partial(_read_tables, path, limits))
        download_format = DownloadFormat.from_upload(path, reading, source)
    return Upload(source, posts, options, list(map(redact_path, warnings)), download_format)


def _read_tables(
    path: Path, limits: Limits, reading: Reading | None, on_warning: WarningCallback
) -> tuple[pl.DataFrame, pl.DataFrame]:
    sources, batches, row_count, byte_count = [], [], 0, 0
    for source, posts in iter_source_batches(path, reading=reading, on_warning=on_warning):
        sources.append(source)
        batches.append(posts)
        row_count += len(posts)
        byte_count += max(_count_text_bytes(source), _count_text_bytes(posts))
        _check_table_size(row_count, byte_count, limits)
    return concat_frames(sources), concat_frames(batches or [SCHEMA.to_frame()]).rechunk()


def check_table_batches(batches: Iterable[pl.DataFrame], limits: Limits) -> None:
    row_count = byte_count = 0
    for batch in batches:
        row_count, byte_count = row_count + len(batch), byte_count + _count_text_bytes(batch)
        _check_table_size(row_count, byte_count, limits)


def _check_table_size(row_count: int, byte_count: int, limits: Limits) -> None:
    if row_count > (limit := limits.max_file_rows):
        detail = f"The file has more than {limit:,} rows. Upload it in parts."
        raise ApiError(413, "too_many_rows", detail, limit=limit)
    _check_unpacked_size(byte_count, limits)


def _count_text_bytes(table: pl.DataFrame) -> int:
    text_columns = (column for column in table if column.dtype == pl.String)
    return sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in text_columns)


def _check_unpacked_size(byte_count: int, limits: Limits) -> None:
    if byte_count > (limit := limits.max_unpacked_bytes):
        detail = f"The file unpacks to more than {limit / MIB:g} MiB. Upload it in parts."
        raise ApiError(413, "file_too_large", detail, limit=limit)

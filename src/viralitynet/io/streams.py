"""Stream a file's decompressed bytes. A truncated or corrupt file is an error, never a short read."""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import charset_normalizer
from isal import isal_zlib
from xopen import xopen

from viralitynet.errors import InputError
from viralitynet.io.memory import check_parse_memory

CHUNK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
MAX_DOCUMENT_BYTES = 512 << 20  # for what cannot be streamed: a JSON document, a workbook, compressed Parquet
CORRUPTION_ERRORS: tuple[Any, ...] = (
    *(EOFError, OSError, zlib.error, isal_zlib.error),
    *(lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile),
)
ProgressCallback = Callable[[float], None]
WarningCallback = Callable[[str], None]


def iter_chunks(path: Path, on_progress: ProgressCallback | None = None) -> Iterator[bytes]:
    """Yield the decompressed bytes. `on_progress` receives each chunk's size in the file."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError("unreadable_file", t"{path} cannot be opened: {error.strerror}.") from error
    try:
        with file, _open_decompressed(file, path) as stream:

            def read_chunks() -> Iterator[tuple[bytes, int]]:
                while chunk := stream.read(CHUNK_BYTES):
                    yield chunk, file.tell() if file.seekable() else 0

            previous_offset = 0
            with closing(prefetch_items(read_chunks(), 2)) as chunks:
                for index, (chunk, offset) in enumerate(chunks):
                    if index == 0:
                        check_parse_memory(path, len(chunk))
                    if on_progress:
                        on_progress(offset - previous_offset)
                    previous_offset = offset
                    yield chunk
    except CORRUPTION_ERRORS as error:
        raise build_corrupt_error(path, error) from error


def prefetch_items[T](items: Iterator[T], count: int) -> Generator[T]:
    """Compute up to `count` items ahead of the caller, in a second thread. No item may be None."""
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(count))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, items, None))
            yield item


def iter_line_blocks(path: Path, on_progress: ProgressCallback | None = None) -> Iterator[bytes]:
    return align_to_lines(iter_chunks(path, on_progress), path)


def align_to_lines(
    chunks: Iterable[bytes], path: Path, terminators: tuple[bytes, ...] = (b"\n", b"\r")
) -> Iterator[bytes]:
    """Yield blocks that end with a terminator: the first of `terminators` that occurs in the chunk."""
    pending = b""
    for chunk in chunks:
        stop = len(chunk) - chunk.endswith(b"\r")  # which may be the first half of \r\n
        terminator = next((option for option in terminators if chunk.find(option, 0, stop) >= 0), b"")
        if len(pending) + (chunk.find(terminator) if terminator else len(chunk)) > MAX_LINE_BYTES:
            raise build_long_line_error(path)
        end = chunk.rfind(terminator, 0, stop) + 1 if terminator else 0
        if end:
            yield b"".join((pending, memoryview(chunk)[:end]))
            pending = b""
        pending += chunk[end:]
    if pending:
        yield pending


def transcode_to_utf8(
    chunks: Iterator[bytes], path: Path, encoding: str | None, on_warning: WarningCallback
) -> Iterator[bytes]:
    """Yield the text as UTF-8 without a byte-order mark. The first chunk determines an unnamed encoding."""
    first_chunk = next(chunks, b"")
    if encoding is None:
        encoding = _detect_encoding(first_chunk, path)
        if encoding == "cp1252":
            on_warning(f"{path} is not UTF-8, and was read as Windows-1252.")
    if codecs.lookup(encoding).name == "utf-8":
        yield from chain([first_chunk.removeprefix(codecs.BOM_UTF8)], chunks)
        return
    try:
        yield from map(str.encode, codecs.iterdecode(chain([first_chunk], chunks), encoding))
    except UnicodeError as error:
        raise build_encoding_error(path, encoding) from error


def read_all_bytes(chunks: Iterable[bytes], path: Path) -> bytes:
    content = io.BytesIO()
    for chunk in chunks:
        content.write(chunk)
        check_document_size(content.tell(), path)
    return content.getvalue()


def check_document_size(size: int, path: Path) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            "file_too_large",
            t"{path} unpacks to over {MAX_DOCUMENT_BYTES >> 20} MiB, the limit for a format that cannot be "
            t"streamed. Save it as JSON lines, CSV or uncompressed Parquet.",
        )


def build_corrupt_error(path: Path, cause: object) -> InputError:
    cause = str(cause).partition("\n")[0]
    return InputError(
        "corrupt_file", t"{path} is cut short or damaged ({cause}). Download or export it again."
    )


def build_long_line_error(path: Path) -> InputError:
    return InputError(
        "line_too_long",
        t"{path} has a line or field of over {MAX_LINE_BYTES >> 20} MiB, which is the limit. "
        t"Check that it is a table, and that every quote in it is closed.",
    )


def build_encoding_error(path: Path, encoding: str = "UTF-8") -> InputError:
    return InputError(
        "unknown_encoding",
        t"{path} is not {encoding} text. Save it as UTF-8, or set `encoding`, for example to cp1251.",
    )


def _detect_encoding(start: bytes, path: Path) -> str:
    # charset_normalizer prefers cp1252 for some short texts that are valid UTF-8, such as "repay €13B".
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(start, "strict", len(start) < CHUNK_BYTES)
        return "utf-8"
    if match := charset_normalizer.from_bytes(start, cp_isolation=["utf_8", "utf_16", "cp1252"]).best():
        return match.encoding
    raise build_encoding_error(path)


def _open_decompressed(file: io.BufferedReader, path: Path) -> IO[bytes]:
    start = file.peek(4)
    if not start.startswith(b"PK\x03\x04"):
        # xopen trusts a suffix over the content, so it must not see the name.
        file.raw.name = None  # type: ignore[attr-defined]
        has_skippable_frame = re.match(rb"[\x50-\x5f]\x2a\x4d\x18", start)  # written by parallel zstd
        return xopen(file, "rb", threads=0, format="zst" if has_skippable_frame else None)
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
        if {"[Content_Types].xml", "mimetype"} & set(names):  # a workbook
            file.seek(0)
            return file
        if len(names) == 1:
            return archive.open(names[0])
    except (RuntimeError, ValueError) as error:  # a password, or an unsupported compression method
        raise InputError("invalid_archive", t"{path} cannot be read ({error}). Unpack it first.") from error
    raise InputError(
        "invalid_archive", t"{path} holds {len(names)} files. Unpack it, and name the directory."
    )

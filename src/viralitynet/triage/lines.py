"""Read JSON lines into batches of normalized posts, without waiting for a batch to fill."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BufferedIOBase
from itertools import batched, count

import polars as pl

from viralitynet.bisection import bisect_failures
from viralitynet.errors import InputError
from viralitynet.io.json_records import decode_json_line
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.schema import HAS_TITLE

MAX_LINE_BYTES = 1 << 20
MAX_BATCH_SIZE = 1024


def read_batches(
    source: BufferedIOBase,
    on_error: Callable[[int, BaseException], None],
    normalize_records: Callable[[list[object]], pl.DataFrame] = normalize_posts,
) -> Iterator[pl.DataFrame]:
    """Yield posts with their `line` numbers. `on_error` receives those of invalid lines."""
    line_numbers = count(1)
    for lines in _iter_available_lines(source):
        for batch in batched(zip(lines, line_numbers, strict=False), MAX_BATCH_SIZE, strict=False):
            records, errors, tables = [], dict[int, BaseException](), []
            for line, number in batch:
                try:
                    if len(line) > MAX_LINE_BYTES:
                        raise InputError("line_too_long", t"It is longer than {MAX_LINE_BYTES >> 20} MiB.")
                    if line.strip():
                        records.append((number, decode_json_line(line)))
                except InputError as error:
                    errors[number] = error
            normalize = partial(_normalize_lines, normalize_records)
            for part, result in bisect_failures(normalize, records, (InputError,)):
                if isinstance(result, BaseException):
                    errors[part[0][0]] = result
                    continue
                tables.append(result.filter(HAS_TITLE))
                for number in result.filter(~HAS_TITLE)["line"]:
                    errors[number] = InputError("blank_title", "It has no title to score.")
            for number in sorted(errors):
                on_error(number, errors[number])
            if any(map(len, tables)):
                yield pl.concat(tables, how="vertical_relaxed", rechunk=True)


def _iter_available_lines(source: BufferedIOBase) -> Iterator[list[bytes]]:
    remainder = b""
    while chunk := source.read1(MAX_LINE_BYTES):
        *lines, remainder = (remainder + chunk).split(b"\n")
        remainder = remainder[: MAX_LINE_BYTES + 1]  # enough to detect an oversized line
        yield lines
    yield [remainder]


def _normalize_lines(
    normalize: Callable[[list[object]], pl.DataFrame], records: Sequence[tuple[int, object]]
) -> pl.DataFrame:
    posts = normalize([record for _, record in records])
    if len(posts) != len(records):
        raise InputError("not_one_post", "It does not hold exactly one post.")
    return posts.with_columns(pl.Series("line", [number for number, _ in records], pl.Int64))

"""Sum Wikimedia's pageview dumps into daily views of English Wikipedia, in bounded memory."""

import re
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import polars as pl

from viralitynet.console import track_progress
from viralitynet.errors import InputError
from viralitynet.io.streams import ProgressCallback, iter_line_blocks

DUMP_NAME = re.compile(r"pageviews-(\d{6}|\d{8})-(\d\d0000|user|automated|spider)\b")
_HOURLY_LINE = re.compile(rb'^[a-z"][\w."-]* \S+ \d+ 0\r?$', re.M)
_COMPLETE_LINE = re.compile(rb"^[a-z][\w.-]* \S+ (\S+ )?(desktop|mobile-web|mobile-app) \d+ \S+\r?$", re.M)
DUMP_LINE = re.compile(_HOURLY_LINE.pattern + b"|" + _COMPLETE_LINE.pattern, re.M)
_SCHEMA = pl.Schema({"date": pl.Date(), "article": pl.String(), "views": pl.Int64()})
_DATE, _ARTICLE, _VIEWS = map(pl.col, _SCHEMA)
_BITMAP_SIZE = 1 << 22


class _DumpPeriod(NamedTuple):
    first: date
    last: date
    is_hourly: bool


def sum_dumps(paths: Sequence[Path], min_views: int) -> pl.DataFrame:
    """Return `date`, `article`, `views` and `hours` (the hours counted on that day).

    Only rows with at least `floor` views are kept, and the same articles on the previous day.
    """
    groups: dict[_DumpPeriod, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        name, period = _parse_dump_name(path)
        groups[period][name] = path  # copies of a dump count once
    tables = [_SCHEMA.to_frame().with_columns(hours=pl.lit(0, pl.Int64))]
    popular_titles: dict[date, pl.Series] = defaultdict(lambda: pl.Series(dtype=pl.String))
    size = sum(path.stat().st_size for files in groups.values() for path in files.values())
    with track_progress("Summing pageviews", size) as advance:
        # In reverse order, because a day's popular titles are required on the previous day.
        for period in sorted(groups, reverse=True):
            files = list(groups[period].values())
            required = popular_titles[period.last + timedelta(days=1)]
            if period.is_hourly:
                views = _sum_hourly_dumps(files, period.first, min_views, required, advance)
            else:
                views = _sum_complete_dump(files[0], period, min_views, required, advance)
            popular_titles[period.first] = views.filter(_VIEWS.ge(min_views), date=period.first)["article"]
            hours = len(files) if period.is_hourly else 24
            tables.append(_unquote_titles(views).with_columns(hours=pl.lit(hours, pl.Int64)))
    return pl.concat(tables).sort("date", "views", "article", descending=[False, True, False])


def _parse_dump_name(path: Path) -> tuple[str, _DumpPeriod]:
    if match := DUMP_NAME.search(path.name):
        digits, suffix = match.groups()
        if suffix in ("automated", "spider"):
            raise InputError("bot_pageviews", t"{path} counts bots. Use the file that ends in -user.bz2.")
        with suppress(ValueError, OverflowError):
            if len(digits) == 6:
                day = date.fromisoformat(f"{digits}01")
                return match[0], _DumpPeriod(day, day.replace(day=monthrange(day.year, day.month)[1]), False)
            day = date.fromisoformat(digits)
            if suffix == "000000":  # An hourly dump is named after the end of its hour.
                day -= timedelta(days=1)
            return match[0], _DumpPeriod(day, day, suffix != "user")
    raise InputError(
        "invalid_dump_name",
        t"{path} is a pageview dump without a valid date in its name. Restore the original name, such as "
        t"pageviews-20240803-060000.gz or pageviews-20240803-user.bz2.",
    )


def _sum_hourly_dumps(
    paths: list[Path], day: date, min_views: int, required: pl.Series, advance: ProgressCallback
) -> pl.DataFrame:
    """Collect candidate titles while spilling hashed rows to disk, then sum the candidates' rows."""
    # A title has two rows per file, `en` and `en.m`, so one of them reaches this if their sum is `min_views`.
    min_row_views = min_views / (2 * len(paths))
    candidates = required
    block_sizes = []
    with TemporaryFile() as spill:
        for path in paths:
            titles = [candidates]
            for rows in _iter_english_rows(path, advance, is_hourly=True):
                views = _parse_counts(rows["views"], path)
                titles.append(_copy_titles(rows["article"].filter(views >= min_row_views)))
                spill.write(rows["article"].hash().to_numpy().data)
                spill.write(views.to_numpy().data)
                block_sizes.append(len(rows))
            candidates = _copy_titles(pl.concat(titles).unique())

        candidates = candidates.gather(candidates.hash().arg_sort())
        keys, totals = candidates.hash().to_numpy(), np.zeros(len(candidates), np.int64)
        # A bitmap of the low hash bits rejects most other titles before the binary search.
        bitmap = np.zeros(_BITMAP_SIZE, np.bool_)
        bitmap[keys % _BITMAP_SIZE] = True
        spill.seek(0)
        for size in block_sizes:
            hashes = np.frombuffer(spill.read(8 * size), np.uint64)
            counts = np.frombuffer(spill.read(4 * size), np.uint32)
            selected = np.flatnonzero(bitmap[hashes.view(np.int64) & (_BITMAP_SIZE - 1)])
            indices = np.searchsorted(keys, hashes[selected]).clip(max=len(keys) - 1)
            is_match = keys[indices] == hashes[selected]
            np.add.at(totals, indices[is_match], counts[selected[is_match]].astype(np.int64))
    table = pl.DataFrame({"article": candidates, "views": totals}).select(pl.lit(day).alias("date"), pl.all())
    return table.filter(_VIEWS.ge(min_views) | _ARTICLE.is_in(required.implode()), _VIEWS > 0)


def _sum_complete_dump(
    path: Path, period: _DumpPeriod, min_views: int, required: pl.Series, advance: ProgressCallback
) -> pl.DataFrame:
    """Sum a daily or monthly "pageview complete" dump block by block, which needs its order by title."""
    is_required = _ARTICLE.is_in(required.implode())
    # Old files lack the page ID, which shifts the later fields to the left.
    is_shifted = pl.col("counts").is_null() & pl.col("access").str.contains("^[0-9]")
    total = pl.when(is_shifted).then("access").otherwise("total")
    is_popular_next_day = (
        (_ARTICLE.shift(-1) == _ARTICLE)
        & (_DATE.shift(-1) == _DATE + pl.duration(days=1))
        & (_VIEWS.shift(-1) >= min_views)
    ) | (_DATE.eq(period.last) & is_required)
    tables = [_SCHEMA.to_frame()]
    for rows in _align_blocks(_iter_english_rows(path, advance, is_hourly=False)):
        rows = rows.select("article", views=total, counts=pl.coalesce("counts", "total"), date=period.first)
        rows = rows.with_columns(_parse_counts(rows["views"], path).cast(pl.Int64))
        rows = rows.filter((_VIEWS.sum().over("article") >= min_views) | is_required)
        if period.first != period.last:
            rows = _expand_month(rows, period, path)
        daily = rows.group_by("date", "article").agg(_VIEWS.sum()).sort("article", "date")
        daily = daily.filter(_VIEWS.ge(min_views) | is_popular_next_day)
        tables.append(daily.with_columns(_copy_titles(daily["article"])))
    return pl.concat(tables)


def _expand_month(rows: pl.DataFrame, period: _DumpPeriod, path: Path) -> pl.DataFrame:
    """Decode a month's counts: `A3C12` is 3 views on the 1st and 12 on the 3rd."""
    dates = {chr(ord("A") + offset): period.first + timedelta(offset) for offset in range(period.last.day)}
    counts = pl.col("counts").str
    rows = rows.select("article", counts.extract_all("[^0-9][0-9]{1,10}")).explode("counts")
    rows = rows.select(
        "article",
        date=counts.head(1).replace_strict(dates, default=None, return_dtype=pl.Date),
        views=counts.slice(1).cast(pl.Int64),
    )
    if rows["date"].has_nulls():
        raise InputError(
            "invalid_dump_name", t"{path} has days that are not in {period.first:%Y-%m}. Check its name."
        )
    return rows


def _iter_english_rows(path: Path, advance: ProgressCallback, *, is_hourly: bool) -> Iterator[pl.DataFrame]:
    if is_hourly:
        pattern, sites, header = _HOURLY_LINE, ["en", "en.m"], "site article views"
    else:
        pattern, sites, header = _COMPLETE_LINE, ["en.wikipedia"], "site article page_id access total counts"
    for index, block in enumerate(iter_line_blocks(path, advance)):
        if index == 0 and block.strip() and not pattern.search(block, 0, 1 << 16):
            raise InputError(
                "invalid_dump", t"{path} has the wrong format for its name; it starts with {block[:60]!r}."
            )
        block = f"{header}\n".encode() + block
        if b"\nen" not in block:
            continue
        rows = pl.read_csv(
            block,
            separator=" ",
            quote_char=None,
            schema={name: pl.UInt32 if name == "views" else pl.String for name in header.split()},
            encoding="utf8-lossy",
            ignore_errors=True,  # _parse_counts rejects the resulting nulls in English rows
            truncate_ragged_lines=True,
        )
        is_english = pl.any_horizontal(pl.col("site") == site for site in sites)
        if len(rows := rows.filter(is_english, _ARTICLE.is_not_null())):
            yield rows


def _align_blocks(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Move the block boundaries so that no title spans two blocks."""
    if (pending := next(blocks, None)) is None:
        return
    for rows in blocks:
        is_continued = pending["article"] == rows["article"][0]
        yield pending.filter(~is_continued)
        pending = pl.concat([pending.filter(is_continued), rows])
    yield pending


def _parse_counts(column: pl.Series, path: Path) -> pl.Series:
    if (counts := column.cast(pl.UInt32, strict=False)).has_nulls():
        raise InputError("corrupt_dump", t"{path} has lines without a view count. Download it again.")
    return counts


def _copy_titles(titles: pl.Series) -> pl.Series:
    """Copy the strings, so that the buffers of their blocks can be freed."""
    return pl.Series("article", titles.to_list(), pl.String)


def _unquote_titles(views: pl.DataFrame) -> pl.DataFrame:
    r"""Dumps may write the title `"Heroes"` as `"\"Heroes\""`."""
    unquoted = _ARTICLE.str.extract(r'^"(.*\\".*)"$').str.replace_all('\\"', '"', literal=True)
    return views.group_by("date", pl.coalesce(unquoted, _ARTICLE)).agg(_VIEWS.sum())

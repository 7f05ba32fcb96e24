"""Daily views of English Wikipedia, from Wikimedia's top lists or its dumps."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.io.service import Response, RetryableError, ServiceError
from viralitynet.sources.day_ranges import group_consecutive_days
from viralitynet.sources.store import DayRows, DayStore, Download
from viralitynet.timeutils import EPOCH, day_to_date, format_day, get_current_day, parse_day
from viralitynet.trends.dumps import sum_dumps
from viralitynet.trends.responses import Pageviews, pageviews_to_frame

_FIRST_TOP_LIST_DATE = "2015-07-01"
_MAX_PUBLICATION_LAG_DAYS = 7


def fetch_top_lists(client: Client, days: Sequence[int]) -> Download:
    """Fetch the lists of those of the sorted `days` that can have one."""
    first_day = parse_day(_FIRST_TOP_LIST_DATE)
    if days[-1] < first_day:
        raise InputError("before_top_lists", t"Top lists start on {_FIRST_TOP_LIST_DATE}. Use later days.")
    published_days = clip_to_past(range(max(days[0], first_day), days[-1] + 1))
    days = [day for day in days if day in published_days]
    store = DayStore("wikipedia", client.url, "top")
    minutes = sum(map(len, store.find_gaps(days))) * client.interval_seconds / 60
    if not client.contact and minutes > 1:
        log.info(
            "Wikimedia allows 10 requests a minute, so this takes about %.0f minutes. It allows 200 if you"
            " set VIRALITYNET_CONTACT to your email address.",
            minutes,
        )

    def fetch_gap(gap: range) -> Iterator[DayRows]:
        for day in gap:
            path = f"/top/en.wikipedia/all-access/{day_to_date(day):%Y/%m/%d}"
            if (views := client.request(path, partial(_parse_top_list, day_to_date(day)))) is not None:
                yield DayRows(day, views)

    return load_views(store, days, fetch_gap, client)


def fetch_dumps(client: Client, days: range, period: str, min_views: int) -> Download:
    """Sum the "hourly", "daily" or "monthly" dumps, deleting each one afterwards."""
    store = DayStore("wikipedia", client.url, f"{period}-{min_views}")

    def fetch_gap(gap: range) -> Iterator[DayRows]:
        for paths, _ in groupby(gap, lambda day: _build_dump_paths(day, period)):
            directory = store.directory / Path(paths[0]).stem
            files = [file for path in paths if client.download(path, file := directory / Path(path).name)]
            try:
                views = sum_dumps(files, min_views=min_views) if files else pl.DataFrame()
            except InputError as error:
                shutil.rmtree(directory)
                raise client.build_error(error) from error
            usable_days = list(split_usable_days(views, min_views))
            yield from usable_days
            # The hourly files of an incomplete day are kept for the next run.
            if any(rows.is_final for rows in usable_days) or len(files) in (0, len(paths)):
                shutil.rmtree(directory)

    store.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(store.directory / ".lock"):  # Two runs must not append to one partial file.
        return load_views(store, clip_to_past(days), fetch_gap, client)


def clip_to_past(days: range) -> range:
    if days.start >= get_current_day():
        raise InputError("day_not_over", t"Pageviews are published after a day ends. Use an earlier `since`.")
    return range(days.start, min(days.stop, get_current_day()))


def split_usable_days(views: pl.DataFrame, min_views: int) -> Iterator[DayRows]:
    """Yield the days that have 24 hours, and older partial ones, which are final only before a later day."""
    for rows in views.partition_by("date") if len(views) else ():
        day, hour_count = (rows["date"][0] - EPOCH).days, rows["hours"].max()
        if hour_count != 24:
            if get_current_day() - day <= _MAX_PUBLICATION_LAG_DAYS:
                continue
            log.warning("The pageviews of %s cover only %s of its 24 hours.", format_day(day), hour_count)
        is_final = bool(hour_count == 24 or (views["date"] > day_to_date(day)).any())
        yield DayRows(day, rows.filter(pl.col("views") >= min_views), is_final)


def load_views(
    store: DayStore, days: Sequence[int], fetch_gap: Callable[[range], Iterator[DayRows]], client: Client
) -> Download:
    views, missing_days = store.load_days(days, fetch_gap, "Wikipedia pageviews")
    if views.is_empty():
        raise ServiceError(f"{client.service.name} at {client.url} has no pageviews for these days yet.")
    for gap in group_consecutive_days(missing_days):
        dates = format_day(gap[0]), format_day(gap[-1])
        log.warning("There are no pageviews yet for %s to %s. The next run requests them again.", *dates)
    return Download(views, {"missing_days": list(map(day_to_date, missing_days))})


def _parse_top_list(expected_date: date, response: Response) -> pl.DataFrame | None:
    """Return None for the 404 response that means an unpublished day."""
    problem = response.decode_json(dict[str, Any]) if response.status == 404 else None
    if problem and "detail" in problem and "invalid route" not in str(problem["detail"]).lower():
        return None
    views = pageviews_to_frame(response.require_json(Pageviews))
    if views["date"].unique().to_list() != [expected_date]:
        raise RetryableError(f"a response without the list of {expected_date}")
    return views.select("date", "article", "views", "rank")


def _build_dump_paths(day: int, period: str) -> list[str]:
    if period == "monthly":
        return [f"/pageview_complete/monthly/{day_to_date(day):%Y/%Y-%m/pageviews-%Y%m}-user.bz2"]
    if period == "daily":
        return [f"/pageview_complete/{day_to_date(day):%Y/%Y-%m/pageviews-%Y%m%d}-user.bz2"]
    # A file is named for the end of its hour, so the last one of a day has the next day's date.
    ends = ((day_to_date(day + hour // 24), hour % 24) for hour in range(1, 25))
    return [f"/pageviews/{end:%Y/%Y-%m/pageviews-%Y%m%d}-{hour:02}0000.gz" for end, hour in ends]

"""Load a model's posts and trends from files and services."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from viralitynet import timeutils
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.platforms.base import Feed
from viralitynet.platforms.communities import normalize_community
from viralitynet.platforms.registry import find_feed, format_feed_examples
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.options import Reading
from viralitynet.posts.read import read_posts
from viralitynet.sources import services
from viralitynet.sources.day_ranges import parse_day_range
from viralitynet.sources.feeds import fetch_feeds
from viralitynet.sources.wikipedia import fetch_top_lists
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends

_FILTER_OPTIONS = ("subreddits", "since", "until")  # the reading options that apply to feeds too
_PARSING_OPTIONS = ("columns", "date_order", "timezone", "encoding", "sheet")  # those that describe a file


@dataclass(frozen=True)
class Sources:
    posts: tuple[str, ...]  # feeds such as "r/science", files or directories
    trends: tuple[str, ...] = ()  # "wikipedia", files or directories
    since: str | None = None  # an ISO date in UTC, inclusive
    until: str | None = None  # exclusive
    reading: Reading = field(default_factory=Reading)

    def build_file_reading(self) -> Reading:
        """Return `reading`, limited to the period from `since` to `until`."""
        dates = {"since": self.since, "until": self.until}
        bounds: dict[str, Any] = {key: timeutils.parse_day(day) * DAY for key, day in dates.items() if day}
        return replace(self.reading, **bounds)

    def to_dict(self) -> dict[str, Any]:
        """Serialise for the model card, with absolute paths."""
        posts = [name if is_feed(name) else str(Path(name).absolute()) for name in self.posts]
        trends = [name if _is_wikipedia(name) else str(Path(name).absolute()) for name in self.trends]
        return {**msgspec.to_builtins(asdict(self)), "posts": posts, "trends": trends}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Sources:
        try:
            sources = msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise InputError("corrupt_sources", t"Corrupt sources ({error}). Retrain the model.") from None
        # A card may hold parsing options that apply to none of its sources.
        unused_options = set(_PARSING_OPTIONS) - set(_list_applicable_options(sources))
        defaults = {name: getattr(Reading(), name) for name in unused_options}
        return replace(sources, reading=replace(sources.reading, **defaults))


def is_feed(name: str) -> bool:
    """Whether `name` is a feed. A file of that name takes precedence; a directory needs ./ in front."""
    return find_feed(str(name)) is not None and not Path(name).is_file()


def load_posts(sources: Sources) -> pl.DataFrame:
    """Return the posts of the files in order, then those of the feeds. The audit excludes young ones."""
    if not sources.posts:
        raise InputError("no_post_sources", t"Name a file, a directory or a feed ({format_feed_examples()}).")
    if any(map(is_feed, sources.posts)):
        check_feed_options(sources.reading, _list_applicable_options(sources))
    tables = []
    if paths := [name for name in sources.posts if not is_feed(name)]:
        tables.append(read_posts(*paths, reading=sources.build_file_reading()))
    feeds = [feed for name in sources.posts if name not in paths and (feed := find_feed(str(name)))]
    if feeds := select_feeds(feeds, sources.reading, required=not paths):
        posts = filter_period(
            fetch_feeds(feeds, parse_day_range(sources.since, sources.until)), sources.reading
        )
        if not (posts["created_utc"] <= timeutils.get_current_time() - LABEL_DELAY_SECONDS).any():
            names = ", ".join(map(str, feeds))
            raise InputError("no_posts", t"No post of {names} is 36 hours old. Check `since` and `until`.")
        tables.append(posts)
    return pl.concat(tables, how="diagonal")


def check_feed_options(reading: Reading, applicable_options: Collection[str] = _FILTER_OPTIONS) -> None:
    """Refuse a reading option that would have no effect on a feed."""
    for name in (option.name for option in fields(Reading) if option.name not in applicable_options):
        if getattr(reading, name) != getattr(Reading(), name):
            message = f"`{name}` applies to files, and not to feeds. Omit it, or pass a file."
            raise InputError("option_needs_file", message, option=name)


def select_feeds(feeds: list[Feed], reading: Reading, *, required: bool = True) -> list[Feed]:
    """Return the feeds whose communities `reading` keeps."""
    communities = set(map(normalize_community, reading.subreddits))
    selected = [
        feed for feed in feeds if not communities or normalize_community(feed.community) in communities
    ]
    if required and not selected:
        names, subreddits = ", ".join(map(str, feeds)), ", ".join(reading.subreddits)
        raise InputError(
            "no_matching_feed", t"`subreddits` {subreddits} matches none of the feeds ({names}). Omit it."
        )
    for feed in feeds:
        if feed not in selected:
            log.info("%s is skipped, because `subreddits` does not name it.", feed)
    return selected


def filter_period(posts: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    if reading.since is not None:
        posts = posts.filter(pl.col("created_utc") >= reading.since)
    return posts if reading.until is None else posts.filter(pl.col("created_utc") < reading.until)


def _list_applicable_options(sources: Sources) -> tuple[str, ...]:
    if not all(map(is_feed, sources.posts)):
        return _FILTER_OPTIONS + _PARSING_OPTIONS
    return _FILTER_OPTIONS if all(map(_is_wikipedia, sources.trends)) else (*_FILTER_OPTIONS, "date_order")


def load_trends(sources: Sources, posts: pl.DataFrame) -> Trends | None:
    """Return the trends of the files, and those of Wikipedia for the trend windows of `posts`."""
    paths = [name for name in sources.trends if not _is_wikipedia(name)]
    if "google-trends" in paths and not Path("google-trends").exists():
        raise InputError(
            "no_trend_history",
            t"Google Trends has no lists of past days. Collect them with `viralitynet fetch google-trends`,"
            t" and pass that file.",
        )
    file_trends = Trends.read(*paths, date_order=sources.reading.date_order) if paths else None
    if len(paths) == len(sources.trends):
        return file_trends

    today = timeutils.get_current_day()
    post_days = [day for day in (posts["created_utc"] // DAY).drop_nulls().unique() if day <= today]
    if not post_days:
        raise InputError("no_timestamps", t"No post has a past time. Add times, or use a file of trends.")
    # A model that is trained up to today scores drafts next, and those need the newest days.
    if sources.until is None and any(map(is_feed, sources.posts)):
        post_days.append(today)
    # The extra day is the baseline of a window's first spikes.
    days = sorted({day - lag for day in post_days for lag in range(TREND_WINDOW_DAYS + 2)})
    with Client(services.WIKIPEDIA) as client:
        trends = Trends.from_views(fetch_top_lists(client, days).table)
    return trends.extend(file_trends) if file_trends else trends


def _is_wikipedia(name: str) -> bool:
    return str(name).lower() == "wikipedia" and not Path(name).is_file()

"""Poll feeds for new posts, and pass them to a watcher."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import chain, pairwise

import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.io.service import ServiceError
from viralitynet.platforms.base import Feed
from viralitynet.platforms.registry import find_feed, format_feed_examples
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, is_score_final
from viralitynet.posts.schema import SCHEMA
from viralitynet.sources.feeds import normalize_page
from viralitynet.triage.lines import MAX_BATCH_SIZE
from viralitynet.triage.votes import MAX_EARLY_MINUTES
from viralitynet.triage.watch import Watcher

# Each poll overlaps the last by the period of early votes, which also finds the posts that arrived late.
OVERLAP_SECONDS = MAX_EARLY_MINUTES * 60
MAX_BACKFILL_SECONDS = 7 * timeutils.DAY
# The margin gives an archive time to replace its placeholder scores.
OUTCOME_DELAY_SECONDS = LABEL_DELAY_SECONDS + 2 * timeutils.HOUR


def normalize_feed_names(names: Sequence[str]) -> list[str]:
    """Return the distinct canonical names, sorted."""
    return sorted({str(_parse_feed(name)) for name in names})


class FeedPoller(ExitStack):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._feeds = {name: _parse_feed(name) for name in normalize_feed_names(names)}
        get_client = cache(lambda service: self.enter_context(Client(service)))  # one rate limit per service
        self._get_client = get_client
        self._warning_times: dict[str, int] = {}  # by empty feed
        self.problems: list[str] = []  # of the last poll
        self.last_poll_time: int | None = None
        self._pollers = {
            name: feed.platform.create_poller(get_client, feed.community)
            for name, feed in self._feeds.items()
        }

    def poll(self, watcher: Watcher) -> list[ServiceError]:
        """Fetch each feed from its cursor. Return the errors; a feed that fails does not stop the others."""
        now, errors = timeutils.get_current_time(), {}
        cursors = dict.fromkeys(self._feeds, now) | watcher.state.read_value("cursors", dict[str, int])
        _save_cursors(watcher, cursors)
        starts = {
            name: max(min(cursors[name], now) - OVERLAP_SECONDS, now - MAX_BACKFILL_SECONDS)
            for name in self._feeds
        }
        post_times = starts | watcher.state.read_value("post_times", dict[str, int])
        # Equal steps of one to two overlaps, so that a backfill takes no more memory than a poll.
        earliest = min(starts.values())
        step_count = (now - earliest) // OVERLAP_SECONDS
        edges = [earliest + (now + 1 - earliest) * step // step_count for step in range(step_count + 1)]
        probed_times: dict[str, int] = {}  # by feed, the time of the service's latest post
        for start, stop in pairwise(edges):
            tables = [SCHEMA.to_frame()]
            for name, feed in self._feeds.items():
                next_start = stop - 1 - OVERLAP_SECONDS
                if name in errors or starts[name] >= stop or probed_times.get(name, start) < start:
                    continue
                try:
                    page = self._pollers[name].fetch_posts(max(start, starts[name]), stop)
                    tables.append(normalize_page(page, feed))
                    latest_time = max((post["created_utc"] for post in page), default=0)
                    post_times[name] = max(post_times[name], latest_time)
                    if latest_time < next_start and name not in probed_times:
                        probed_times[name] = self._pollers[name].fetch_latest_time(next_start)
                    # A stalled service returns no posts, so the cursor passes a time only after a later post.
                    if max(latest_time, probed_times.get(name, 0)) >= next_start:
                        cursors[name] = max(cursors[name], stop - 1)
                except ServiceError as error:
                    errors[name] = error
            for posts in pl.concat(tables).sort("created_utc", "id").iter_slices(MAX_BATCH_SIZE):
                watcher.see(posts, polled=True)
            _save_cursors(watcher, cursors)
        with watcher.state.transaction():
            watcher.state.write_value("post_times", post_times)
        if watcher.uses_live_history:
            errors |= self._fetch_outcomes(
                watcher, {n: starts[n] for n in self._feeds if n not in errors}, now
            )
        empty_feeds = [
            name for name in self._feeds if name not in errors and now - post_times[name] >= OVERLAP_SECONDS
        ]
        for name in empty_feeds:
            if now - self._warning_times.get(name, 0) >= timeutils.DAY:
                since, self._warning_times[name] = timeutils.format_timestamp(post_times[name]), now
                log.warning("%s has had no posts since %s. Check its name.", name, since)
        self.problems = [f"{name} fails" for name in errors] + [f"{name} is empty" for name in empty_feeds]
        self.last_poll_time = now
        return list(errors.values())

    def _fetch_outcomes(self, watcher: Watcher, starts: dict[str, int], now: int) -> dict[str, ServiceError]:
        """Add the scores that have become final to the live history, once an hour for each feed."""
        due_time, errors = (now - OUTCOME_DELAY_SECONDS) // timeutils.HOUR * timeutils.HOUR, {}
        # By feed: the time up to which the scores are final, and the `due_time` of the last request.
        cursors = watcher.state.read_value("outcome_cursors", dict[str, tuple[int, int]])
        for name, first_start in starts.items():
            feed, (cursor, requested_time) = self._feeds[name], cursors.get(name, (first_start, 0))
            if requested_time == due_time or not feed.platform.has_history(feed.community):
                continue
            cursor, client = max(cursor, now - MAX_BACKFILL_SECONDS), self._get_client(feed.platform.service)
            try:
                for start in range(cursor, due_time, OVERLAP_SECONDS):
                    stop = min(start + OVERLAP_SECONDS, due_time)
                    pages = feed.platform.fetch_pages(client, feed.community, start, stop)
                    posts = normalize_page(list(chain.from_iterable(pages)), feed)
                    final_posts = posts.filter(is_score_final()).sort("created_utc", "id")
                    if 2 * len(final_posts) < len(
                        posts
                    ):  # The archive lags, so the next request repeats this.
                        break
                    watcher.add_history(final_posts)
                    cursor = stop
                requested_time = due_time
            except ServiceError as error:
                errors[name] = error
            cursors[name] = cursor, requested_time
        with watcher.state.transaction():
            watcher.state.write_value("outcome_cursors", cursors)
        return errors

    def poll_forever(self, watcher: Watcher, interval_seconds: float) -> None:
        while True:
            for error in self.poll(watcher):
                log.warning("%s The next poll retries.", error)
            time.sleep(interval_seconds)


def _parse_feed(name: str) -> Feed:
    if feed := find_feed(name):
        return feed
    raise InputError("invalid_feed", t"Cannot poll {name!r}. Name a feed: {format_feed_examples()}.")


def _save_cursors(watcher: Watcher, cursors: dict[str, int]) -> None:
    with watcher.state.transaction():
        watcher.state.write_value("cursors", cursors)

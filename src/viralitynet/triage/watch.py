"""Score a stream of posts, rescore them as votes arrive, and flag the best within a budget."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.options import Reading
from viralitynet.posts.schema import HAS_TITLE, SCHEMA, fill_missing_timestamps
from viralitynet.predictor import Predictor
from viralitynet.triage.filters import PostFilter, Terms
from viralitynet.triage.lines import read_batches
from viralitynet.triage.links import build_links
from viralitynet.triage.live_history import LiveHistory
from viralitynet.triage.notifier import Notifier, parse_targets
from viralitynet.triage.outbox import Outbox, Record, check_outputs
from viralitynet.triage.ranking import IS_REVIEWABLE, PRIORITY, score_posts
from viralitynet.triage.rate_limiter import AlertRateLimiter, TokenBucketState, check_budget
from viralitynet.triage.reasons import list_reasons
from viralitynet.triage.reposts import FlaggedPost, RepostIndex
from viralitynet.triage.state import WatchState
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.votes import EARLY_VOTE_COLUMNS, IDENTITY_COLUMNS, compute_post_key, update_post

DEFAULT_MIN_LIFT = 1.0
_RESULT_COLUMNS = (
    "line",
    "id",
    "title",
    "subreddit",
    "created_utc",
    "probability",
    "lift",
    "expected_reach",
    *EARLY_VOTE_COLUMNS,
    "note",
)
_NO_ALERT = {"flagged": False, "alert": None, "repost_of": None, "reasons": None}
_PRIOR_SAMPLE_SIZE = 2000
_MAX_EXPLAINED_ALERTS = 10  # for each batch, so that a backlog clears quickly


class Watcher(AbstractContextManager["Watcher"]):
    """Scores posts in order of arrival. Alerts do not depend on batch boundaries.

    Args:
        predictor: A fitted predictor, or a function that returns the one for the next batch.
        budget: The target number of alerts a day. Default: no alerts.
        state: The file from which a later watcher resumes. Default: a temporary one.
        out: A .jsonl file that receives each result exactly once.
        record: A .jsonl file that receives snapshots of early votes.
        stream: Receives the results as they are produced.
        alerts_only: Write only alerts to `out` and `stream`.
        subreddits: As in `PostFilter`. A post that fails a filter gets no result, but is still history.
        match: As in `PostFilter`.
        topics: As in `PostFilter`.
        exclude: As in `PostFilter`.
        min_lift: As in `PostFilter`. By default, a post with a lift below 1 gets a result but no alert.
        live_history: Add the posts and their final scores to the model's history.
        notify: Apprise URLs that receive each alert at least once. Leaving the `with` block flushes them.
    """

    def __init__(
        self,
        predictor: Predictor | Callable[[], Predictor],
        budget: float | None = None,
        *,
        state: WatchState | str | Path | None = None,
        out: str | Path | None = None,
        record: str | Path | None = None,
        stream: ResultStream | None = None,
        alerts_only: bool = False,
        subreddits: Terms = None,
        match: Terms = None,
        topics: Terms = None,
        exclude: Terms = None,
        min_lift: float | None = None,
        live_history: bool = True,
        notify: str | Sequence[str] = (),
    ) -> None:
        self._get_predictor = predictor if callable(predictor) else lambda: predictor
        self.predictor = self._get_predictor()
        _ = self.predictor.model  # raises if the predictor has no model of posts
        self.counts = Counter(scored=0, alerts=0, known=0, skipped=0, snapshots=0, filtered=0, undelivered=0)
        self.last_batch_time: int | None = None
        self._budget, self._stream, self._alerts_only = budget, stream, alerts_only
        self._filter = PostFilter(subreddits, match, topics, exclude, min_lift)
        self._is_history_enabled, self._is_busy, self._is_stopping = live_history, False, False
        self._out, self._record = (None if path is None else Path(path) for path in (out, record))
        check_outputs(self._out, self._record)
        if notify and budget is None:
            raise InputError("missing_budget", "`notify` needs a `budget`, such as 20.")
        targets = parse_targets(notify)
        for path in filter(None, (self._out, self._record)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        if self._out and self._record and self._out.samefile(self._record):
            raise InputError("same_file", t"`out` and `record` are the same file, {out}. Give two files.")
        if budget is not None:
            check_budget(budget)
        self.state = state if isinstance(state, WatchState) else WatchState(state)
        self._load_state()
        self._outbox.flush()
        self._notifier = Notifier(self.state, targets)

    def __exit__(self, *_: object) -> None:
        try:
            self.flush_notifications()
        finally:
            self.state.close()

    @property
    def uses_live_history(self) -> bool:
        return self._history is not None and self.predictor.model.history_end is not None

    def process_lines(self, source: BufferedIOBase, reading: Reading | None = None) -> None:
        """Process JSON lines until `source` ends. Invalid lines are logged and skipped."""
        for posts in read_batches(source, self._report_line, partial(self._normalize_records, reading)):
            self._process_batch(posts, polled=False)

    def see(self, posts: Any, *, polled: bool = False) -> list[Record]:
        """Process a batch.

        Args:
            posts: A table or a list of dicts.
            polled: The posts were just fetched, so unchanged ones get no result.

        Returns:
            A dict for each post that has a title and passes the filters. `alert` is a number when a post is
            first flagged.
        """
        return self._process_batch(self._get_predictor().normalize(posts).filter(HAS_TITLE), polled)

    def add_history(self, posts: Any) -> None:
        """Add posts, or the final scores of known ones, to the live history. They get no results."""
        if self._history is not None:
            self._history.add_posts(self.predictor, self.predictor.normalize(posts))

    def get_status(self) -> dict[str, Any]:
        """Return the counts and the failing `notify` URLs. Another thread waits here during a batch."""
        with self.state.transaction():
            return {
                **self.counts,
                "undelivered": self._notifier.count_undelivered(),
                "last_batch_utc": self.last_batch_time,
                "problems": [f"{name} fails" for name in list(self._notifier.failing_targets)],
            }

    def flush_notifications(self) -> None:
        """Deliver the pending notifications for a bounded time, and then stop delivering."""
        if not self._notifier.is_closed:
            self.counts["undelivered"] = self._notifier.close()

    def request_exit(self) -> None:
        """Raise SystemExit, for a signal handler. The first call lets a batch in progress finish."""
        was_stopping, self._is_stopping = self._is_stopping, True
        if was_stopping or not self._is_busy:
            raise SystemExit(0)

    def _normalize_records(self, reading: Reading | None, records: list[Any]) -> pl.DataFrame:
        predictor = self._get_predictor()
        # A table hides that one line lacks a feature, so such a batch is split by this error.
        if len({tuple(name in record for name in predictor.config.features) for record in records}) > 1:
            raise InputError("missing_feature", "Some of the lines lack a feature of the model.")
        return predictor.normalize(records, reading)

    def _report_line(self, line_number: int, error: BaseException) -> None:
        self.counts["skipped"] += 1
        log.warning("Skipped line %d. %s", line_number, error)

    def _load_state(self) -> None:
        self._outbox = Outbox(self.state, self._stream)
        self._reposts = RepostIndex(self.state.read_value("stories", list[FlaggedPost]))
        self._history = LiveHistory(self.state) if self._is_history_enabled else None
        self._limiter = self._build_limiter(self._budget) if self._budget else None

    def _build_limiter(self, budget: float) -> AlertRateLimiter:
        """The model's holdout posts are the prior."""
        sample = self.predictor.score_distribution.score_holdout_posts(_PRIOR_SAMPLE_SIZE)
        sample = sample.with_columns(PRIORITY, self.predictor.held_out["subreddit"].tail(_PRIOR_SAMPLE_SIZE))
        sample = sample.filter(self._filter.matches_lift(sample, DEFAULT_MIN_LIFT))
        community_priors = dict(sample.group_by("subreddit").agg("priority").iter_rows())
        bucket = self.state.read_value("budget", TokenBucketState)
        return AlertRateLimiter(budget, sample["priority"].to_list(), bucket, community_priors)

    def _process_batch(self, posts: pl.DataFrame, polled: bool) -> list[Record]:
        counts, now, self._is_busy = self.counts.copy(), timeutils.get_current_time(), True
        try:
            with self.state.transaction():
                self.predictor = self._get_predictor()
                results = self._enqueue_results(self._update_posts(posts, polled, now), polled, now)
        except BaseException:
            self.counts, self._is_busy = counts, False
            self._load_state()  # roll back the in-memory state too
            raise
        self._outbox.flush()
        self.last_batch_time, self._is_busy = now, False
        if self._is_stopping:
            raise SystemExit(0)
        return results

    def _update_posts(self, posts: pl.DataFrame, polled: bool, now: int) -> pl.DataFrame:
        """Record the posts, and return them with their votes, `_key` and `_has_changed`."""
        rows, snapshots = [], []
        for post in posts.to_dicts():
            key = compute_post_key(post)
            update = update_post(post, self.state.load_post(key), now, polled)
            if update.has_changed:
                self.state.save_post(key, update.state)
            if update.snapshot:
                identity = {name: post[name] for name in (*IDENTITY_COLUMNS, "simulated")}
                snapshots.append(identity | update.snapshot._asdict())
            rows.append((*update.votes, key, update.has_changed))
        self.state.evict_old_posts()
        if self._record is not None:
            self._outbox.enqueue_for_file(self._record, snapshots)
            self.counts["snapshots"] += len(snapshots)
        schema = {name: SCHEMA[name] for name in EARLY_VOTE_COLUMNS} | {
            "_key": pl.Int64(),
            "_has_changed": pl.Boolean(),
        }
        posts = fill_missing_timestamps(posts, now).with_columns(pl.DataFrame(rows, schema, orient="row"))
        self.counts["known"] += len(posts) - int(posts["_has_changed"].sum())
        return posts

    def _score_posts(self, posts: pl.DataFrame, polled: bool) -> Iterator[tuple[Predictor, Record]]:
        """Yield each post that needs a result, in order. One that fails the content filters has no scores."""
        skips_known = polled or (self._out and not self._stream)
        slices = (
            self._history.split_batch(self.predictor, posts) if self._history else [(self.predictor, posts)]
        )
        for predictor, all_posts in slices:
            part = all_posts.filter("_has_changed") if skips_known else all_posts
            if part.is_empty():
                continue
            is_match, rows = self._filter.matches_content(predictor, part), list[Record]()
            if is_match.any():
                scores = score_posts(predictor, part.filter(is_match))
                passes_lift = self._filter.matches_lift(scores, DEFAULT_MIN_LIFT)
                rows = scores.with_columns(
                    _is_eligible=IS_REVIEWABLE & passes_lift,
                    _is_filtered=~passes_lift & (self._filter.min_lift is not None),
                ).to_dicts()
            scored_rows = iter(rows)
            for matches, clock_row in zip(
                is_match, part["created_utc", "_has_changed"].to_dicts(), strict=True
            ):
                yield predictor, next(scored_rows) if matches else clock_row | {"_is_filtered": True}

    def _enqueue_results(self, posts: pl.DataFrame, polled: bool, now: int) -> list[Record]:
        results, alerts, stream_rows, file_rows = [], [], [], []
        data_ends = self.predictor.data_ends
        for predictor, post in self._score_posts(posts, polled):
            if self._limiter and post["_has_changed"] and not post.get("_is_eligible"):
                self._limiter.advance_watermark(post["created_utc"])
            if post["_is_filtered"]:
                self.counts["filtered"] += 1
                continue
            result = {name: post[name] for name in _RESULT_COLUMNS if name in post} | build_links(post)
            result |= _NO_ALERT | {
                "decided_utc": _get_decision_time(post, polled, now),
                "data_ends": data_ends,
            }
            result |= self._decide_alert(post, self._limiter) if self._limiter else {}
            if result["alert"]:
                alerts.append(result)
                reasons = list_reasons(predictor, post, with_effects=len(alerts) <= _MAX_EXPLAINED_ALERTS)
                result["reasons"] = "; ".join(reasons)
            results.append(result)
            if result["alert"] or not self._alerts_only:
                stream_rows.append(result)
                if post["_has_changed"]:
                    file_rows.append(result)
        if self._limiter:
            self.state.write_value("budget", self._limiter.state)
        if alerts:
            self.state.write_value("stories", self._reposts.posts)
            self._notifier.enqueue(alerts)
        self.counts.update(scored=len(results), alerts=len(alerts))
        if self._out:
            self._outbox.enqueue_for_file(self._out, file_rows)
        if self._stream:
            self._outbox.enqueue_for_stream(stream_rows)
        return results

    def _decide_alert(self, post: Record, limiter: AlertRateLimiter) -> Record:
        if self.state.is_flagged(post["_key"]):
            return {"flagged": True}
        is_eligible = post["_has_changed"] and post["_is_eligible"]
        if not (
            is_eligible and limiter.should_alert(post["created_utc"], post["priority"], post["subreddit"])
        ):
            return {}
        if earlier_alert := self._reposts.find_alert(post, self.predictor.encoder):
            limiter.refund_token()
            return {"repost_of": earlier_alert}
        alert = self.state.add_alert(post["_key"])
        self._reposts.add_post(alert, post)
        return {"flagged": True, "alert": alert}


def _get_decision_time(post: Record, polled: bool, now: int) -> int:
    """Return `now` for a live post, and for a replayed one the time at which its line could have existed."""
    age = 60 * (post["early_minutes"] or 0)
    line_time = post["created_utc"] + (int(age) if 0 < age < LABEL_DELAY_SECONDS else 0)
    return now if polled or now - line_time < timeutils.DAY else int(line_time)

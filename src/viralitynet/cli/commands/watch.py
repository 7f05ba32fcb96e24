"""`watch`."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Option

from viralitynet.cli import filter_options, options
from viralitynet.cli.read_options import add_read_options
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading

NOTIFY_VARIABLE = "VIRALITYNET_NOTIFY"

app = typer.Typer()


@app.command()
@add_read_options
def watch(
    model: options.Model,
    budget: Annotated[float | None, Option(metavar="N", help="Flag about N posts a day.")] = None,
    alerts_only: Annotated[bool, Option("--alerts-only", help="Write only the alerts.")] = False,
    out: Annotated[Path | None, Option(help="Append each result to this .jsonl file.")] = None,
    record: Annotated[Path | None, Option(help="Append early votes to this .jsonl file.")] = None,
    state: Annotated[Path | None, Option(help="Keep posts and alerts here between runs.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Clear the state of earlier runs.")] = False,
    poll: Annotated[
        list[str] | None,
        Option(metavar="FEED", help="Poll r/NAME, hackernews or bsky/HANDLE, not stdin; repeatable."),
    ] = None,
    every: Annotated[float, Option(min=0.1, max=86400, help="Seconds between polls.")] = 120,
    once: Annotated[bool, Option("--once", help="Poll once and stop, as from cron.")] = False,
    subreddit: filter_options.Subreddits = None,
    match: filter_options.Match = None,
    topic: filter_options.Topics = None,
    exclude: filter_options.Exclude = None,
    min_lift: filter_options.MinLift = None,
    notify: Annotated[
        list[str] | None,
        Option(
            metavar="URL", help=f"Send alerts to this Apprise URL; may be repeated. Or set {NOTIFY_VARIABLE}."
        ),
    ] = None,
    heartbeat: Annotated[Path | None, Option(help="Rewrite this JSON status file every 10 seconds.")] = None,
    live_history: Annotated[bool, Option(help="Add the stream's posts to the model's history.")] = True,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Score a stream of posts: JSON lines in, JSON lines out."""
    from viralitynet.io.write import check_not_input
    from viralitynet.triage.heartbeat import check_heartbeat_path, write_heartbeats
    from viralitynet.triage.notifier import parse_targets
    from viralitynet.triage.outbox import check_outputs
    from viralitynet.triage.rate_limiter import check_budget

    # Validate the options before the slow imports.
    urls = notify or os.environ.get(NOTIFY_VARIABLE, "").split()
    if budget is not None:
        check_budget(budget)
    elif notify:
        raise InputError("missing_budget", "`notify` needs a `budget`, such as 20.")
    elif alerts_only:
        raise InputError("missing_budget", "`alerts_only` needs a `budget`, such as 20.")
    elif urls:
        log.warning("%s is not used, because there are no alerts without a `budget`.", NOTIFY_VARIABLE)
        urls = []
    parse_targets(urls)
    if once and not poll:
        raise InputError("missing_feed", "`once` needs a feed. Add one, as in `poll` r/NAME.")
    for path in filter(None, (out, record)):
        check_not_input(path, [*(history or ()), *(trends or ())])
        if not poll and _is_stdin(path):
            raise InputError("output_is_input", t"{path} is also an input. Write to another file.")
    check_outputs(out, record)
    if heartbeat:
        check_heartbeat_path(heartbeat)
        if heartbeat.resolve() in [path.resolve() for path in (out, record, state) if path]:
            raise InputError("same_file", t"{heartbeat} is another output too. Choose another `heartbeat`.")

    from viralitynet.advice.drafts import get_model_metadata
    from viralitynet.cli.loading import log_data_cutoffs
    from viralitynet.reloading import ModelReloader
    from viralitynet.triage.filters import PostFilter
    from viralitynet.triage.polling import FeedPoller, normalize_feed_names
    from viralitynet.triage.state import open_state
    from viralitynet.triage.streams import JsonDocumentStream, ResultStream
    from viralitynet.triage.watch import Watcher

    names = normalize_feed_names(poll or ())
    filters = PostFilter(subreddit, match, topic, exclude, min_lift).to_dict()
    stdout = (JsonDocumentStream if as_json else ResultStream)(sys.stdout.buffer)
    with ExitStack() as stack:
        stack.enter_context(_add_log_timestamps())
        reloader = ModelReloader(model, trends or (), history or (), device=device, reading=reading)
        log_data_cutoffs(reloader.predictor)
        stack.enter_context(reloader.start_polling())
        watcher = Watcher(
            lambda: reloader.predictor,
            budget,
            state=stack.enter_context(open_state(model, budget, names, state, out or record, fresh, filters)),
            out=out,
            record=record,
            stream=None if out else stdout,
            alerts_only=alerts_only,
            live_history=live_history,
            notify=urls,
            **filters,
        )
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: watcher.request_exit())
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        feeds = stack.enter_context(FeedPoller(names))

        def get_status() -> dict[str, Any]:
            status = watcher.get_status()
            status["last_poll_utc"] = feeds.last_poll_time
            status["problems"] += feeds.problems + [f"the new {name} is invalid" for name in reloader.errors]
            return status

        def write_summary() -> None:
            summary = {**watcher.counts, **get_model_metadata(reloader.predictor)}
            log.info(
                "Scored: %d. Alerts: %d. Seen before: %d. Bad lines: %d. Filtered out: %d.",
                *(summary[name] for name in ("scored", "alerts", "known", "skipped", "filtered")),
            )
            stdout.write_summary(summary)

        if heartbeat:
            stack.enter_context(write_heartbeats(heartbeat, get_status))
        stack.callback(write_summary)
        stack.callback(watcher.flush_notifications)
        log.info("Watching %s.", ", ".join(names) or "JSON lines on stdin")
        if not names:
            watcher.process_lines(cast(BufferedIOBase, sys.stdin.buffer), reading)
        elif not once:
            feeds.poll_forever(watcher, every)
        elif failures := feeds.poll(watcher):
            raise failures[0]


@contextmanager
def _add_log_timestamps() -> Iterator[None]:
    def add_timestamp(record: logging.LogRecord) -> bool:
        record.msg = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(record.created))} {record.msg}"
        return True

    log.addFilter(add_timestamp)
    try:
        yield
    finally:
        log.removeFilter(add_timestamp)


def _is_stdin(path: Path) -> bool:
    with suppress(OSError):  # the file may not exist
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    return False

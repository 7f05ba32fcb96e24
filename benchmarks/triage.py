"""`queue` and `watch` beside plain `predict`.

Parts: python, command, replay, memory, latency. `watch` has live history unless a row says otherwise.
"""

import io
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_command
from viralitynet.config import Config
from viralitynet.predictor import Predictor
from viralitynet.timeutils import DAY
from viralitynet.triage.queue import queue
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.watch import Watcher

POST_COUNTS = (500, 5_000)
TRAINING_POST_COUNT = 4_000
BUDGET = 20


def run(context: BenchmarkContext) -> Iterator[Row]:
    corpus = context.load_posts("hackernews", 2 * (TRAINING_POST_COUNT + max(POST_COUNTS)))
    predictor = Predictor(Config.forecast()).fit(corpus.head(TRAINING_POST_COUNT))
    predictor.save(model := context.temporary_directory / "model")
    test_posts = (
        corpus.filter(removed=False).tail(max(POST_COUNTS)).drop("score", "num_comments", "retrieved_on")
    )

    def measure_cold(function: partial[Timing]) -> Timing:
        context.reset_cache()
        return function()

    for post_count in POST_COUNTS:
        # One day's posts, so that each is a candidate for the queue.
        start = test_posts["created_utc"].min()
        posts = test_posts.head(post_count).with_columns(
            created_utc=start + pl.int_range(post_count) * DAY // post_count
        )
        posts.write_ndjson(path := context.temporary_directory / "posts.jsonl")
        lines, label = path.read_text(encoding="utf-8"), f"{post_count:,} posts of one day, cold cache"
        if context.is_selected(f"python-{post_count}"):
            baseline = measure_cold(partial(measure_call, partial(predictor.predict, posts, store=False)))
            for name, function in {
                "queue": partial(queue, predictor, posts, store=False),
                "watch": partial(_run_watch, predictor, lines, None),
                f"watch --budget {BUDGET}": partial(_run_watch, predictor, lines, BUDGET),
            }.items():
                yield Row(
                    name, "Python", label, measure_cold(partial(measure_call, function)), "predict", baseline
                )
        if context.is_selected(f"command-{post_count}"):
            baseline = measure_cold(partial(measure_command, "predict", model, path, "--json"))
            timing = measure_cold(partial(measure_command, "queue", model, path, "--json"))
            yield Row("queue", "command", label, timing, "predict", baseline)
            options = ("--budget", BUDGET, "--state", context.temporary_directory / "state", "--fresh")
            timing = measure_cold(partial(measure_command, "watch", model, *options, input=lines))
            yield Row(f"watch --budget {BUDGET}", "command", label, timing, "predict", baseline)

    if context.is_selected("replay"):
        replayed_posts = corpus.filter(removed=False).tail(max(POST_COUNTS))
        label = f"{len(replayed_posts):,} posts with their own times and final scores, cold cache"
        replayed_posts.write_ndjson(path := context.temporary_directory / "replay.jsonl")
        baseline = measure_cold(partial(measure_command, "predict", model, path, "--json"))
        for flag in ("--live-history", "--no-live-history"):
            timing = measure_cold(partial(_measure_watch, model, replayed_posts, flag))
            yield Row(f"watch --budget {BUDGET} {flag}", "command", label, timing, "predict", baseline)

    if context.is_selected("memory"):
        timings = []
        for copy_count in (1, 10):
            stream = pl.concat([test_posts] * copy_count).with_columns(
                id=pl.int_range(pl.len()).cast(pl.String),
                created_utc=test_posts["created_utc"].min() + 20 * pl.int_range(pl.len()),
            )
            timings.append(_measure_watch(model, stream))
        label = f"{len(stream):,} posts, peak memory"
        yield Row(
            f"watch --budget {BUDGET}", "command", label, timings[1], "a tenth of the stream", timings[0]
        )

    if context.is_selected("latency"):
        context.reset_cache()
        with Watcher(
            predictor,
            BUDGET,
            state=context.temporary_directory / "latency.state",
            stream=ResultStream(io.BytesIO()),
        ) as watcher:
            pairs = [
                (
                    measure_call(
                        partial(watcher.process_lines, io.BytesIO(post.write_ndjson().encode()))
                    ).seconds,
                    measure_call(partial(predictor.predict, post.to_dicts(), store=False)).seconds,
                )
                for post in posts.head(100).iter_slices(1)
            ]
        timing, baseline = (Timing(statistics.median(seconds)) for seconds in zip(*pairs, strict=True))
        yield Row(f"watch --budget {BUDGET}", "Python", "1 line, median of 100", timing, "predict", baseline)


def _measure_watch(model: Path, posts: pl.DataFrame, *flags: str) -> Timing:
    options = ("--budget", BUDGET, "--state", model.with_name("stream.state"), "--fresh", "--alerts-only")
    return measure_command("watch", model, *options, *flags, input=posts.write_ndjson())


def _run_watch(predictor: Predictor, lines: str, budget: int | None) -> None:
    with Watcher(predictor, budget, stream=ResultStream(io.BytesIO())) as watcher:
        watcher.process_lines(io.BytesIO(lines.encode()))

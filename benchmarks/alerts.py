"""Precision and recall of a watch at a budget: with and without live history, and with simulated votes."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from benchmarks.accuracy import OUTCOME_COLUMNS, CorpusSplit, print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, Predictor
from viralitynet.config import STATIC_ENCODER
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, count_labeled_before
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY
from viralitynet.triage.scorecard import evaluate_alerts
from viralitynet.triage.votes import EARLY_VOTE_COLUMNS
from viralitynet.triage.watch import Watcher

BUDGET, BATCH_SIZE = 20, 5000
CORPORA = ("politics", "crypto")


def clear_columns(posts: pl.DataFrame, *names: str) -> pl.DataFrame:
    return posts.with_columns(pl.lit(None, posts.schema[name]).alias(name) for name in names)


def build_replay(posts: pl.DataFrame) -> pl.DataFrame:
    """Send each post without its outcome, and again with it at the first midnight after it is final."""
    created = pl.col("created_utc")
    # A removal is unknown at posting time.
    new_posts = clear_columns(posts, *OUTCOME_COLUMNS).with_columns(
        removed=False, removed_later=False, arrival=created
    )
    final_time = ((created + LABEL_DELAY_SECONDS) // DAY + 1) * DAY
    outcomes = posts.with_columns(retrieved_on=final_time, arrival=final_time)
    events = pl.concat([new_posts, outcomes]).filter(pl.col("arrival") <= created.max())
    return events.sort("arrival", maintain_order=True).drop("arrival")


def evaluate_replay(predictor: Predictor, posts: pl.DataFrame, **options: Any) -> dict[str, str]:
    with Watcher(predictor, BUDGET, **options) as watcher:
        batches = build_replay(posts).iter_slices(BATCH_SIZE)
        alerts = [row for batch in batches for row in watcher.see(batch) if row["alert"]]
    result = evaluate_alerts(predictor, alerts, posts)

    def format_rate(name: str) -> str:
        return "{:.3f} ({:.3f} to {:.3f})".format(result[name], *result[f"{name}_interval"])

    return {
        "Alerts": f"{result['alerts']:,} of {result['posts']:,} posts",
        "Precision": format_rate("precision"),
        "Precision by chance": f"{result['base_rate']:.3f}",
        "Recall": format_rate("recall"),
        "Recall by chance": f"{result['chance_recall']:.3f}",
    }


def compare_history(context: BenchmarkContext) -> Iterator[dict[str, str]]:
    for name in filter(context.is_selected, CORPORA if context.data_directory else CORPORA[:1]):
        split = CorpusSplit.load(context, name)
        for live_history in (False, True):
            rates = evaluate_replay(split.predictor, split.test_posts, live_history=live_history)
            yield {"Corpus": split.name, "Live history": "yes" if live_history else "no"} | rates


def compare_early_votes(post_count: int = 12_000) -> Iterator[dict[str, str]]:
    posts = simulate(posts=post_count, days=60, early_votes=True).posts.filter(removed=False)
    test_posts, config = posts.tail(len(posts) // 4), Config.forecast(encoder=STATIC_ENCODER)
    train_posts = posts.head(
        count_labeled_before(posts["created_utc"].to_numpy(), test_posts["created_utc"][0])
    )
    plain_predictor = Predictor(config).fit(clear_columns(train_posts, *EARLY_VOTE_COLUMNS))
    variants = {
        "None": (plain_predictor, clear_columns(test_posts, *EARLY_VOTE_COLUMNS)),
        "With the assumed growth curve": (plain_predictor, test_posts),
        "With a model trained on them": (Predictor(config).fit(train_posts), test_posts),
    }
    for name, (predictor, stream) in variants.items():
        yield {"Early votes (simulated)": name} | evaluate_replay(predictor, stream, live_history=False)


def run(context: BenchmarkContext) -> None:
    if rows := list(compare_history(context)):
        print_table(rows)
    if context.is_selected("votes"):
        print_table(list(compare_early_votes()))

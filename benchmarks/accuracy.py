"""The forecast and its peers on a later period of each corpus, with no outcome of that period known.

PEER_SCORES names a directory that keeps the peers' predictions between runs. See peers.py for AutoGluon.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import BenchmarkContext, print_markdown_row
from benchmarks.peers import Peers
from viralitynet import Config, Predictor, Trends, metrics
from viralitynet.config import STATIC_ENCODER
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.finality import count_labeled_before
from viralitynet.posts.labels import compute_corpus_labels, compute_engagement
from viralitynet.posts.urls import normalize_url
from viralitynet.timeutils import DAY, HOUR

# The start of the later period, and min_score. The forecast's settings were chosen on earlier posts.
CORPORA = {
    "politics": ("2016-09-01", 100),
    "crypto": ("2018-05-01", 10),
    "news": ("2018-01-01", 100),
    "hackernews-2026": ("2026-09-05", 100),
    "hackernews-2024": ("2025-06-15", 100),
}
MAX_TRAIN_POSTS, MAX_TEST_POSTS = 40_000, 15_000
OUTCOME_COLUMNS = ("score", "num_comments", "retrieved_on")


@dataclass(frozen=True)
class CorpusSplit:
    """A temporal split of a corpus. Each part is labeled separately, by the paper's rule."""

    name: str
    train_posts: pl.DataFrame
    test_posts: pl.DataFrame
    config: Config
    trends: Trends | None

    @classmethod
    def load(cls, context: BenchmarkContext, name: str) -> CorpusSplit:
        posts, _ = select_usable_posts(context.load_posts(name))
        times, (day, min_score) = posts["created_utc"].to_numpy(), CORPORA[name]
        start = (
            datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
            if context.data_directory
            else np.quantile(times, 0.8)
        )
        trend_file = "wikipedia-top-2026" if name == "hackernews-2026" else "current-events"
        trends = context.data_directory and Trends.read(context.data_directory / f"{trend_file}.parquet")
        train_posts = posts.head(count_labeled_before(times, start)).tail(MAX_TRAIN_POSTS)
        test_posts = posts.filter(pl.col("created_utc") >= start).head(MAX_TEST_POSTS)
        return cls(
            name if context.data_directory else "simulated",
            train_posts,
            test_posts,
            Config.forecast(min_score=min_score),
            trends,
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return compute_corpus_labels(self.test_posts, self.config)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.config).fit(self.train_posts)

    def predict_later_posts(self) -> pl.DataFrame:
        return self.predictor.predict(self.test_posts.drop(OUTCOME_COLUMNS))


def compute_peer_scores(split: CorpusSplit, temporary_directory: Path) -> dict[str, np.ndarray]:
    scores, directory = {}, Path(os.environ.get("PEER_SCORES", temporary_directory))
    directory.mkdir(exist_ok=True)
    for name, predict in Peers(split.train_posts, split.test_posts, split.config).methods.items():
        if not (path := directory / f"{split.name} {name}.npy").exists():
            np.save(path, predict())
        scores[name] = np.load(path)
    return scores


def format_pairwise_accuracy(table: pl.DataFrame, *keys: str) -> str:
    """Return how often probability and engagement rank a pair alike, among posts that share `keys`."""
    pairs = table.join(table, on=keys).filter(
        pl.col("engagement") > pl.col("engagement_right"), pl.col("title") != pl.col("title_right")
    )
    wins = (pairs["probability"] - pairs["probability_right"]).sign() / 2 + 0.5
    return f"{wins.mean():.1%} of {len(pairs):,}" if len(pairs) else "no pairs"


def evaluate_pairs(posts: pl.DataFrame, probabilities: pl.Series) -> dict[str, str]:
    links = pl.Series([normalize_url(url)[1] for url in posts["url"]], dtype=pl.String)
    hour = pl.col("created_utc") // HOUR
    table = posts.select(
        "subreddit", "title", probabilities, engagement=compute_engagement(0.3), hour=hour, link=links
    )
    return {
        "Winner, same community and hour": format_pairwise_accuracy(table, "subreddit", "hour"),
        "Winner, same URL and community": format_pairwise_accuracy(table, "subreddit", "link"),
    }


def build_shifted_posts(split: CorpusSplit) -> pl.DataFrame:
    """Flood each community with the topics that did best in training, by dropping 80% of the other posts."""
    from sklearn.cluster import KMeans

    train, test = (
        split.predictor.encoder.encode(posts["title"].to_list())
        for posts in (split.train_posts, split.test_posts)
    )
    topics = KMeans(20, n_init=1, random_state=0).fit(train)
    labels = compute_corpus_labels(split.train_posts, split.config)
    best_topics = np.argsort(np.bincount(topics.labels_, labels) / np.bincount(topics.labels_))[-4:]
    is_sampled = np.random.default_rng(0).random(len(test)) < 0.2
    return split.test_posts.filter(np.isin(topics.predict(test), best_topics) | is_sampled)


def evaluate_calibration(split: CorpusSplit) -> dict[str, str]:
    """Under the model's own label, with the earlier test posts as history."""
    results = {"Later period": split.test_posts, "After a shift": build_shifted_posts(split)}
    results = {name: split.predictor.evaluate(posts) for name, posts in results.items()}
    return {
        name: f"{result['calibration_gap']:.3f} ({result['posts']:,} posts)"
        for name, result in results.items()
    }


def print_table(rows: list[dict[str, str]]) -> None:
    header = list(max(rows, key=len))
    for cells in (header, ["---"] * len(header), *([row.get(name, "") for name in header] for row in rows)):
        print_markdown_row(cells)
    print(flush=True)


def iter_corpus_splits(context: BenchmarkContext) -> Iterator[CorpusSplit]:
    for name in filter(context.is_selected, CORPORA if context.data_directory else ["politics"]):
        yield CorpusSplit.load(context, name)


def run(context: BenchmarkContext) -> None:
    ranking_rows, quality_rows, usage_rows, ratios = [], [], [], []
    for split in iter_corpus_splits(context):
        peers, labels = compute_peer_scores(split, context.temporary_directory), split.labels
        predictions, corpus = split.predict_later_posts(), {"Corpus": split.name}
        probabilities = predictions["probability"].to_numpy()
        static = replace(split, config=replace(split.config, encoder=STATIC_ENCODER)).predict_later_posts()
        scores = {**peers, "Forecast, static": static["probability"], "Forecast": probabilities}
        auc_pr = {name: metrics.compute_auc_pr(labels, values) for name, values in scores.items()}
        best_peer, days = max(peers, key=auc_pr.get), split.test_posts["created_utc"].to_numpy() // DAY
        gain, low, high = metrics.compute_paired_gain(labels, probabilities, peers[best_peer], days)
        ratios.append(auc_pr["Forecast"] / auc_pr[best_peer])
        ranking_rows.append(
            corpus
            | {name: f"{value:.3f}" for name, value in {"Base rate": labels.mean(), **auc_pr}.items()}
            | {
                "Gain on the best peer": f"{gain:+.3f} ({low:+.3f} to {high:+.3f})",
                "Ratio": f"{ratios[-1]:.2f}",
            }
        )
        is_in_range = split.test_posts["score"].is_between(
            predictions["score_low"], predictions["score_high"]
        )
        quality_rows.append(
            corpus
            | {"Posts": f"{len(split.train_posts):,} and {len(labels):,}"}
            | {"AUC-ROC": f"{metrics.compute_auc_roc(labels, probabilities):.3f}"}
            | {
                f"Lift, top {top:.0%}": f"{metrics.compute_lift(labels, probabilities, top):.1f}"
                for top in (0.01, 0.1)
            }
            | {"Inside the 80% range": f"{is_in_range.mean():.0%}"}
            | evaluate_calibration(split)
        )
        usage_rows.append(corpus | evaluate_pairs(split.test_posts, predictions["probability"]))
    for rows in filter(None, (ranking_rows, quality_rows, usage_rows)):
        print_table(rows)
    if ratios:
        print(f"Geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")

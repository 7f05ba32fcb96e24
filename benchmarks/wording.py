"""How well two titles for one URL are told apart, with the posting order controlled for.

The newest fifth of hackernews-2024 is the test period. Settings were chosen on the fifth before it.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.accuracy import MAX_TRAIN_POSTS, OUTCOME_COLUMNS, print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, Predictor
from viralitynet.advice.wording import WordingModel, build_pairs
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.finality import count_labeled_before
from viralitynet.posts.urls import normalize_url

LARGE_GAP_RATIO = 10


def find_pairs(posts: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the first and the second post of each pair of different titles for one URL."""
    posts = posts.drop_nulls("url")
    stories = pl.Series([normalize_url(url)[1] for url in posts["url"]])
    pairs = build_pairs(posts.with_columns(story=stories, outcome="score"))["wording"]
    return posts[pairs["first"]], posts[pairs["second"]]


def format_accuracy(gaps: np.ndarray, second_wins: np.ndarray) -> str:
    """Average the accuracy where the first post won and where the second won, with a 95% interval."""
    is_correct = (np.sign(gaps) * np.where(second_wins, 1, -1) + 1) / 2
    parts = is_correct[second_wins], is_correct[~second_wins]
    if not all(map(len, parts)):
        return "too few pairs"
    error = np.sqrt(sum(part.var() / len(part) for part in parts)) / 2
    return f"{np.mean([part.mean() for part in parts]):.1%} ± {196 * error:.1f}"


def predict_linear_gaps(train_posts: pl.DataFrame, first: pl.DataFrame, second: pl.DataFrame) -> dict:
    """Compare a ridge on single posts with one on pairs, and with their standardized sum."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, token_pattern=r"\w+|[^\w\s]")
    matrix = vectorizer.fit_transform(train_posts["title"])

    def subtract_titles(first: pl.DataFrame, second: pl.DataFrame) -> csr_array:
        return vectorizer.transform(second["title"]) - vectorizer.transform(first["title"])

    def predict_gaps(matrix: csr_array, targets: np.ndarray, damping: float) -> np.ndarray:
        gaps = (
            subtract_titles(first, second) @ lsqr(matrix, targets - targets.mean(), damping, iter_lim=20)[0]
        )
        return gaps / gaps.std()

    from_posts = predict_gaps(matrix, (train_posts["score"].rank().to_numpy() / len(train_posts)) ** 2, 3)
    earlier, later = find_pairs(train_posts)
    outcomes = np.sign((later["score"] - earlier["score"]).to_numpy())
    from_pairs = predict_gaps(subtract_titles(earlier, later), outcomes, 12)
    return {
        "Ridge on posts": from_posts,
        f"Ridge on {len(earlier):,} pairs": from_pairs,
        "Both ridges": from_posts + from_pairs,
    }


def run(context: BenchmarkContext) -> None:
    posts, _ = select_usable_posts(context.load_posts("hackernews-2024"))
    timestamps, test_start = posts["created_utc"].to_numpy(), len(posts) * 4 // 5
    train_posts = posts.head(count_labeled_before(timestamps, timestamps[test_start]))
    first, second = find_pairs(posts[test_start:])
    log_ratios = np.log1p(second["score"].clip(0).to_numpy()) - np.log1p(first["score"].clip(0).to_numpy())
    second_wins, is_large = log_ratios > 0, abs(log_ratios) >= np.log(LARGE_GAP_RATIO)
    predictor = Predictor(Config.forecast()).fit(train_posts.tail(MAX_TRAIN_POSTS))

    # As in `compare`, both titles are scored with the first post's time, link and author.
    drafts = [first.drop(OUTCOME_COLUMNS).with_columns(titles["title"]) for titles in (first, second)]
    first_probability, second_probability = (predictor.predict(part)["probability"] for part in drafts)
    gaps = {"Forecast": (second_probability - first_probability).to_numpy()}
    gaps |= predict_linear_gaps(train_posts, first, second)
    subsets = {
        f"All {len(first):,} pairs": np.ones(len(first), bool),
        f"{is_large.sum():,} large gaps": is_large,
    }
    rows = [
        {"Method": "The second post wins"}
        | {name: f"{second_wins[mask].mean():.1%}" for name, mask in subsets.items()}
    ]
    rows += [
        {"Method": method}
        | {name: format_accuracy(values[mask], second_wins[mask]) for name, mask in subsets.items()}
        for method, values in gaps.items()
    ]
    print_table(rows)

    metadata, direction, rows = predictor.model.metadata, np.sign(gaps["Forecast"]), []
    for post_count in (MAX_TRAIN_POSTS, len(train_posts)):
        evidence_posts = train_posts.tail(post_count)
        if wording_model := WordingModel.fit(evidence_posts, metadata, predictor.encoder, predictor.config):
            curve = wording_model.curves["wording"]
            leads = direction * (
                wording_model.score_titles(second, metadata) - wording_model.score_titles(first, metadata)
            )
            is_clear = np.array([curve.get_evidence(lead).is_clear for lead in leads])
            rows.append(
                {"Training posts": f"{len(evidence_posts):,}", "Their pairs": f"{curve.pair_count:,}"}
                | {"Called clear": f"{is_clear.mean():.1%}"}
                | {
                    name: format_accuracy(direction[mask], second_wins[mask])
                    for name, mask in (("Right if clear", is_clear), ("Right otherwise", ~is_clear))
                }
            )
    if rows:
        print_table(rows)

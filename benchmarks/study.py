"""Time the bootstrap against a scikit-learn loop, `simulate`, and a quick study, on simulated data."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_command
from viralitynet import metrics
from viralitynet.config import MINILM
from viralitynet.simulate import simulate

RESAMPLES, PEER_RESAMPLES, THRESHOLD = 1000, 25, 0.31


def run(context: BenchmarkContext) -> Iterator[Row]:
    if context.is_selected("bootstrap"):
        for posts in (11_833, 118_331):  # the paper's test set, and a tenth of it
            for unit in ("days", "rows"):
                yield measure_bootstrap(posts, unit)
    if context.is_selected("simulate"):
        for posts in (100_000, 1_000_000):
            timing = measure_command(
                "simulate", "--posts", posts, "--out", context.temporary_directory / "dataset"
            )
            yield Row("simulate", "command", f"{posts:,} posts", timing)
    for posts in (2_000, 20_000):
        if context.is_selected(f"quick-{posts}-posts"):
            table, views = simulate(posts).write(context.temporary_directory / "dataset")
            context.reset_cache()
            out = context.temporary_directory / f"study-{posts}"
            timing = measure_command(
                "study", table, "--trends", views, "--out", out, "--quick", "--encoder", MINILM
            )
            yield Row(
                "study --quick", "command", f"{posts:,} simulated posts", timing, note="MiniLM, cold cache"
            )


def measure_bootstrap(post_count: int, unit: str) -> Row:
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 9, post_count)
    labels = rng.random(post_count) < scores
    groups = rng.integers(1095, size=post_count) if unit == "days" else np.arange(post_count)
    timing = measure_call(
        lambda: metrics.bootstrap_metrics(
            labels, scores, metrics.resample_groups(groups, RESAMPLES), THRESHOLD
        ),
        repeat=2,
    )

    # The peer receives the same resamples precomputed, so only its scoring is timed.
    resamples = metrics.resample_groups(groups, RESAMPLES)
    resampled_rows = [
        np.repeat(np.arange(post_count), resamples.counts[resamples.group_indices, index].astype(int))
        for index in range(PEER_RESAMPLES)
    ]
    peer_timing = measure_call(
        lambda: [compute_sklearn_metrics(labels[rows], scores[rows]) for rows in resampled_rows]
    )
    np.testing.assert_allclose(
        np.column_stack(list(timing.result.values()))[:PEER_RESAMPLES], peer_timing.result
    )
    return Row(
        f"bootstrap of {unit}",
        "Python",
        f"{post_count:,} simulated scores",
        timing,
        "a loop over scikit-learn",
        Timing(peer_timing.seconds * RESAMPLES / PEER_RESAMPLES),
        f"{RESAMPLES:,} resamples; the peer's time is scaled from {PEER_RESAMPLES}, on which both agree",
    )


def compute_sklearn_metrics(labels: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
    return (
        average_precision_score(labels, scores),
        roc_auc_score(labels, scores),
        f1_score(labels, scores >= THRESHOLD),
    )

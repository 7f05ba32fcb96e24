"""Whole commands beside another version of the project, whose `src` directory BASELINE_SOURCE names.

Parts: train-CORPUS, predict, static-growth. Caches are cold unless a row says otherwise.
"""

import os
from collections.abc import Iterator

import polars as pl

from benchmarks.accuracy import CORPORA
from benchmarks.harness import BenchmarkContext, Row, Timing, measure_command
from viralitynet.config import STATIC_ENCODER

# Each part takes the newest rows of its corpus.
TRAIN_ROW_COUNT = int(os.environ.get("TRAIN_ROW_COUNT", "15000"))
PREDICT_ROW_COUNT = int(os.environ.get("PREDICT_ROW_COUNT", "6000"))


def run(context: BenchmarkContext) -> Iterator[Row]:
    if not (context.data_directory and "BASELINE_SOURCE" in os.environ):
        print("Skipped. It needs --data, and BASELINE_SOURCE in the environment.")
        return
    directory = context.temporary_directory

    def measure(*arguments: object, is_baseline: bool = False, is_cold: bool = True) -> Timing:
        if is_cold:
            context.reset_cache()
        source = {"PYTHONPATH": os.environ["BASELINE_SOURCE"]} if is_baseline else {}
        return measure_command(*arguments, env={**os.environ, **source})

    for corpus in ("crypto", "hackernews-2026"):
        if not context.is_selected(f"train-{corpus}"):
            continue
        posts = pl.read_parquet(context.data_directory / f"{corpus}.parquet").tail(TRAIN_ROW_COUNT)
        posts.write_parquet(path := directory / f"{corpus}.parquet")
        train = ("train", path, "--min-score", CORPORA[corpus][1])
        timings = {}
        for name in ("current", "baseline"):
            arguments = (*train, "--out", directory / f"{name}-{corpus}")
            for is_cold in (True, False):
                timings[name, is_cold] = measure(*arguments, is_baseline=name == "baseline", is_cold=is_cold)
        static = measure(*train, "--encoder", STATIC_ENCODER, "--out", directory / "static")
        yield Row("train", "command", corpus, timings["current", True], "baseline", timings["baseline", True])
        yield Row("train, static encoder", "command", corpus, static, "baseline", timings["baseline", True])
        yield Row(
            "train, warm cache",
            "command",
            corpus,
            timings["current", False],
            "baseline",
            timings["baseline", False],
        )

    if context.is_selected("predict") and (directory / "current-crypto").exists():
        posts = pl.read_parquet(context.data_directory / "crypto.parquet").tail(PREDICT_ROW_COUNT)
        posts.with_columns(pl.col("created_utc") + 10**8).write_parquet(path := directory / "later.parquet")
        current, baseline = (
            measure(
                "predict",
                directory / f"{name}-crypto",
                path,
                "--out",
                directory / "scores.csv",
                is_baseline=name == "baseline",
            )
            for name in ("current", "baseline")
        )
        yield Row("predict", "command", f"{len(posts):,} posts of crypto", current, "baseline", baseline)

    if context.is_selected("static-growth"):
        corpus_posts = pl.read_parquet(context.data_directory / "hackernews-2024.parquet")
        for posts in (corpus_posts.tail(len(corpus_posts) // 10), corpus_posts):
            posts.write_parquet(path := directory / "posts.parquet")
            timing = measure(
                "train", path, "--min-score", 100, "--encoder", STATIC_ENCODER, "--out", directory / "static"
            )
            yield Row("train, static encoder", "command", f"{len(posts):,} posts of hackernews-2024", timing)

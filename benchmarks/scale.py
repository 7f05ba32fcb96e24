"""Peak memory of `train` and `predict` on 8 million simulated posts, whose vectors are random.

It needs 8 GB of disk space, and runs only when selected with --only.
Parts: paper and forecast, each with -train and -predict; and static, which encodes every text.
The variable POSTS sets another size.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import BenchmarkContext, Row, measure_command
from viralitynet import Config, Encoder, Predictor
from viralitynet.config import MINILM, STATIC_ENCODER
from viralitynet.embeddings.cache import EmbeddingCache, hash_texts
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY

POST_COUNT, DAY_COUNT = int(os.environ.get("POSTS", 8_000_000)), 1095
PRESET_OPTIONS = {
    "paper": ("--preset", "paper", "--encoder", MINILM, "--epochs", 1),
    "forecast": ("--encoder", MINILM),
}


def run(context: BenchmarkContext) -> Iterator[Row]:
    if not context.only:
        print("Skipped because it is slow. Run: python -m benchmarks scale --only 'paper|forecast'")
        return
    if context.is_selected("static"):
        yield measure_static_prediction(context.temporary_directory)
        return
    context.reset_cache()
    posts, size = (
        write_corpus(context.temporary_directory / "posts.parquet"),
        f"{POST_COUNT:,} simulated posts",
    )
    for preset, options in PRESET_OPTIONS.items():
        model_directory, scores_path = (
            context.temporary_directory / preset,
            context.temporary_directory / "scores.parquet",
        )
        if context.is_selected(f"{preset}-train"):
            timing = measure_command("train", posts, "--out", model_directory, *options)
            yield Row(f"train, {preset}", "command", size, timing)
        if context.is_selected(f"{preset}-predict") and model_directory.exists():
            timing = measure_command("predict", model_directory, posts, "--out", scores_path)
            assert (
                pl.scan_parquet(scores_path).select(pl.col("probability").count()).collect().item()
                == POST_COUNT
            )
            yield Row(f"predict, {preset}", "command", size, timing)


def measure_static_prediction(directory: Path) -> Row:
    posts = simulate(POST_COUNT, DAY_COUNT, communities=10).posts
    Predictor(Config(encoder=STATIC_ENCODER)).fit(posts[:: POST_COUNT // 3000]).save(directory / "model")
    drafts = posts.select(
        "id", "title", "selftext", "subreddit", "author", "url", pl.col("created_utc") + DAY_COUNT * DAY
    )
    drafts.write_parquet(directory / "posts.parquet")
    del posts, drafts
    output = directory / "scores.parquet"
    timing = measure_command("predict", directory / "model", directory / "posts.parquet", "--out", output)
    assert pl.scan_parquet(output).select(pl.col("probability").count()).collect().item() == POST_COUNT
    return Row(
        "predict, forecast with the static encoder", "command", f"{POST_COUNT:,} simulated posts", timing
    )


def write_corpus(path: Path) -> Path:
    """Write posts with distinct titles, and cache a random vector for each text."""
    posts = simulate(POST_COUNT, DAY_COUNT, communities=10).posts
    posts = posts.with_columns(title=pl.format("{} {}", "title", pl.int_range(pl.len())))
    posts.write_parquet(path)
    encoder = Encoder(MINILM)
    cache, rng = EmbeddingCache(encoder.identity, MINILM, encoder.dimension), np.random.default_rng(0)
    vectors = (rng.normal(size=(500_000, encoder.dimension)) / encoder.dimension**0.5).astype(np.float16)
    for batch in posts.iter_slices(len(vectors)):
        cache.add_vectors(hash_texts(batch["title"].to_list(), "text"), vectors[: len(batch)])
    bodies = posts["selftext"].unique().to_list()
    cache.add_vectors(hash_texts(bodies, "body"), vectors[np.arange(len(bodies)) % len(vectors)])
    return path

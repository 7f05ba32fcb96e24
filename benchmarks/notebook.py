"""The calls of a notebook: training with features, `transform`, pickling and the classifier.

Parts: small, large.
"""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call
from viralitynet import Config, Predictor, ViralityClassifier
from viralitynet.config import STATIC_ENCODER

POST_COUNTS = {"small": 2_000, "large": 10_000}
FEATURES = ("quality", "desk")


def run(context: BenchmarkContext) -> Iterator[Row]:
    for part, post_count in POST_COUNTS.items():
        if context.is_selected(part):
            yield from _measure_calls(context, post_count)


def _measure_calls(context: BenchmarkContext, post_count: int) -> Iterator[Row]:
    """The static encoder and a filled embedding cache keep the encoder's time out of each comparison."""
    posts, rng = context.load_posts("hackernews", post_count), np.random.default_rng(0)
    posts = posts.with_columns(
        quality=rng.normal(size=len(posts)), desk=rng.choice(["science", "sport", "art"], len(posts))
    )
    labels = posts["score"].fill_null(0).rank("ordinal").to_numpy() > 0.9 * len(posts)
    table, size = posts.to_pandas(), f"{len(posts):,} posts"
    config = Config(encoder=STATIC_ENCODER, features=FEATURES)

    def build_row(name: str, timing: Timing, *peer: Any, note: str = "") -> Row:
        return Row(name, "Python", size, timing, *peer, note=note or "static encoder")

    Predictor(Config(encoder=STATIC_ENCODER)).fit(posts.drop(FEATURES))
    plain_fit = measure_call(lambda: Predictor(Config(encoder=STATIC_ENCODER)).fit(posts.drop(FEATURES)))
    feature_fit = measure_call(lambda: Predictor(config).fit(posts))
    yield build_row("fit with two features", feature_fit, "fit without", plain_fit)

    predictor = feature_fit.result
    prediction = measure_call(lambda: predictor.predict(table), repeat=2)
    yield build_row(
        "transform", measure_call(lambda: predictor.transform(table), repeat=2), "predict", prediction
    )

    directory = context.temporary_directory / f"model-{post_count}"
    saving, pickling = (
        measure_call(lambda: predictor.save(directory)),
        measure_call(lambda: pickle.dumps(predictor)),
    )
    yield build_row("pickle.dumps", pickling, "save", saving, note=f"{len(pickling.result) / 2**20:.1f} MB")
    loading = measure_call(lambda: Predictor.load(directory))
    yield build_row("pickle.loads", measure_call(lambda: pickle.loads(pickling.result)), "load", loading)

    classifier_fit = measure_call(lambda: ViralityClassifier(config).fit(table, labels))
    yield build_row("ViralityClassifier.fit", classifier_fit, "Predictor.fit", feature_fit)
    probabilities = measure_call(lambda: classifier_fit.result.predict_proba(table), repeat=2)
    yield build_row("ViralityClassifier.predict_proba", probabilities, "predict", prediction)

"""Time `compute_importance` and its report beside the training of the same model."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import BenchmarkContext, Row, measure_call
from viralitynet.importance import compute_importance
from viralitynet.predictor import Predictor


def run(context: BenchmarkContext) -> Iterator[Row]:
    for count in (3_000, 30_000):
        if context.is_selected(f"{count}-posts"):
            posts = context.load_posts("news", count)
            context.reset_cache()
            training = measure_call(partial(Predictor().fit, posts))
            timing = measure_call(partial(build_report, training.result))
            size, note = f"{len(posts):,} posts", "with the HTML report; training starts with a cold cache"
            yield Row("importance", "Python", size, timing, "training the model", training, note)


def build_report(predictor: Predictor) -> str:
    return compute_importance(predictor).to_html()

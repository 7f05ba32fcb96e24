"""AUC-PR against time, for both settings of the forecast and each peer. CHART_PATH names the image to write.

The time covers encoding with a cold cache, training, and scoring the test posts.
"""

import os
from dataclasses import replace

from benchmarks.accuracy import CorpusSplit, print_table
from benchmarks.harness import BenchmarkContext, measure_call
from benchmarks.peers import Peers
from viralitynet.config import STATIC_ENCODER
from viralitynet.metrics import compute_auc_pr


def run(context: BenchmarkContext) -> None:
    split = CorpusSplit.load(context, context.only or "crypto")
    context.reset_cache()
    peers = Peers(split.train_posts, split.test_posts, split.config)
    encoding_seconds, points = measure_call(lambda: peers.inputs).seconds, {}
    for name, predict in peers.methods.items():
        timing = measure_call(predict)
        seconds = timing.seconds + (0 if predict == peers.score_tfidf else encoding_seconds)
        points[name] = (seconds, compute_auc_pr(split.labels, timing.result))
    for name, encoder in {"Forecast": split.config.encoder, "Forecast, static": STATIC_ENCODER}.items():
        timing = measure_call(
            replace(split, config=replace(split.config, encoder=encoder)).predict_later_posts
        )
        points[name] = (timing.seconds, compute_auc_pr(split.labels, timing.result["probability"]))
    print_table(
        [{"Method": name, "Seconds": f"{x:.1f}", "AUC-PR": f"{y:.3f}"} for name, (x, y) in points.items()]
    )
    if "CHART_PATH" in os.environ:
        draw_chart(
            points, f"{split.name}: {len(split.train_posts):,} training posts", os.environ["CHART_PATH"]
        )


def draw_chart(points: dict[str, tuple[float, float]], title: str, path: str) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        color = "#0b62a4" if name.startswith("Forecast") else "#666666"
        axes.scatter(*point, color=color)
        axes.annotate(name, point, (0, 7), textcoords="offset points", ha="center", color=color)
    axes.set(
        xscale="log", title=title, xlabel="Seconds, with a cold cache", ylabel="AUC-PR on the later period"
    )
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.margins(0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)

"""An end-to-end example on simulated data: train, score drafts, and run a study."""

from pathlib import Path
from typing import Any

import polars as pl
from msgspec import Struct, field

from viralitynet.config import MINILM, Config
from viralitynet.console import log
from viralitynet.experiments.directory import REPORT_FILE_NAME
from viralitynet.experiments.run import study
from viralitynet.io.output_directory import check_output_directory
from viralitynet.io.write import write_table
from viralitynet.predictor import Predictor
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends

MARKER = ".viralitynet-demo"
POST_COUNT, HOLDOUT_DAYS, TREND_EFFECT, TOP_POST_COUNT = 6000, 30, 3.0, 5


class DemoResult(Struct):
    simulated: bool
    holdout_metrics: dict[str, Any] = field(name="later")
    top_posts: list[dict[str, Any]] = field(name="likeliest")
    verdict: str
    model: str
    scores: str
    report: str


def run_demo(directory: Path) -> DemoResult:
    check_output_directory(directory, MARKER, "demo")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / MARKER).touch()  # First, so that an interrupted run can be repeated.
    model_path, scores_path, study_path = directory / "model", directory / "scores.csv", directory / "study"
    log.info("1/4 Simulating %s posts with a trend effect.", f"{POST_COUNT:,}")
    dataset = simulate(POST_COUNT, effect=TREND_EFFECT)
    dataset.write(directory / "world")
    trends = Trends.from_views(dataset.views)

    log.info("2/4 Training a forecast on all but the last %d days.", HOLDOUT_DAYS)
    is_holdout = pl.col("created_utc") > pl.col("created_utc").max() - HOLDOUT_DAYS * DAY
    Predictor().fit(dataset.posts.filter(~is_holdout), trends).save(model_path)

    log.info("3/4 Scoring those days' posts as drafts.")
    predictor, holdout = Predictor.load(model_path), dataset.posts.filter(is_holdout, ~pl.col("removed"))
    scores = predictor.predict(holdout.drop("score", "num_comments", "retrieved_on"))
    write_table(scores.with_columns(simulated=True), scores_path)
    ranking = scores.select("probability", holdout["score"], "subreddit", "title")
    top_posts = ranking.sort("probability", descending=True).head(TOP_POST_COUNT).to_dicts()

    log.info("4/4 Running a quick study.")
    results = study(dataset.posts, trends, study_path, Config.paper(encoder=MINILM), quick=True)
    paths = map(str, (model_path, scores_path, study_path / REPORT_FILE_NAME))
    return DemoResult(True, predictor.evaluate(holdout), top_posts, results.verdict.answer, *paths)

"""Data stored by release 0.1.0 (format 1) opens and gives the results that the release gave.

The files in `format1/` were written by commit 59943ee from simulated posts. Never regenerate them.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.mocks.internet import SERVICES
from viralitynet import Predictor, Trends, read_posts
from viralitynet.triage.watch import Watcher

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture(scope="module")
def later_posts():
    return read_posts(FIXTURES / "later_posts.parquet")


def assert_predictions_match(actual, file_name):
    """The tolerance covers processors that encode in bfloat16."""
    expected = pl.read_parquet(FIXTURES / file_name)
    columns = ["id", "title", "subreddit", "created_utc"]
    assert_frame_equal(actual.select(columns), expected.select(columns))
    assert set(expected.columns) <= set(actual.columns)
    for name, tolerance in {"probability": 0.002, "lift": 0.02, "expected_percentile": 0.5}.items():
        assert (actual[name] - expected[name]).abs().mean() < tolerance, name


@pytest.mark.parametrize("preset", ["forecast", "paper"])
def test_model_gives_released_predictions_before_and_after_resave(preset, later_posts, tmp_path):
    predictor = Predictor.load(FIXTURES / preset)
    predictor.save(tmp_path / "model")
    for loaded in (predictor, Predictor.load(tmp_path / "model")):
        assert_predictions_match(loaded.predict(later_posts), f"{preset}_predictions.parquet")
        assert loaded.data_ends == EXPECTED[preset]["data_ends"]
        assert loaded.card == json.loads((FIXTURES / preset / "card.json").read_text())


def test_model_history_accepts_new_posts(later_posts):
    predictions = Predictor.load(FIXTURES / "forecast").predict(later_posts, history=later_posts)
    assert_predictions_match(predictions, "forecast_predictions_with_history.parquet")


def test_trend_table_opens():
    trends = Trends.read(FIXTURES / "trends.parquet")
    assert len(trends) == EXPECTED["trend_rows"]
    assert trends.table["weight"].sum() == pytest.approx(EXPECTED["trend_weight_sum"])


def test_watch_state_resumes_without_repeating_alerts(later_posts, tmp_path):
    expected = EXPECTED["watch"]
    state = shutil.copy(FIXTURES / "watch.state", tmp_path)
    stream = later_posts.drop("score", "num_comments", "retrieved_on", "^early_.*$")
    with Watcher(Predictor.load(FIXTURES / "forecast"), expected["budget"], state=state) as watcher:
        results = watcher.see(stream)
    # Which later posts are flagged depends on the ranking, which is not part of the format.
    later_alerts = expected["alerts_after_restart"]
    earlier_ids = [post_id for post_id in expected["flagged_after_restart"] if post_id not in later_alerts]
    assert [row["id"] for row in results if row["flagged"] and not row["alert"]] == earlier_ids
    numbers, first_number = [row["alert"] for row in results if row["alert"]], min(later_alerts.values())
    assert numbers == list(range(first_number, first_number + len(numbers)))
    assert len(numbers) == pytest.approx(len(later_alerts), abs=2)


@pytest.mark.parametrize(
    ("source", "column", "row_count_key", "sum_key"),
    [
        (["reddit", "r/science"], "score", "post_count", "score_sum"),
        (["hackernews"], "score", "post_count", "score_sum"),
        (["wikipedia"], "views", "article_count", "view_sum"),
    ],
)
def test_downloaded_day_is_read_from_cache(
    source, column, row_count_key, sum_key, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("VIRALITYNET_CACHE", str(shutil.copytree(FIXTURES / "cache", tmp_path / "cache")))
    # The cache is keyed by each service's default URL, so requests are blocked instead of redirected.
    for service in SERVICES:
        monkeypatch.delenv(service.url_variable)
    monkeypatch.setattr("httpx.Client.send", lambda *_, **__: pytest.fail("A stored day was requested."))
    output = tmp_path / "day.parquet"
    result = cli(
        "fetch", *source, "--since", "2021-07-01", "--until", "2021-07-02", "--out", output, "--json"
    )
    assert result.json["rows"] == EXPECTED["downloads"][row_count_key]
    assert pl.read_parquet(output)[column].sum() == EXPECTED["downloads"][sum_key]

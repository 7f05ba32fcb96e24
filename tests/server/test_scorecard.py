"""The scorecard route and its panel."""

import os
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from viralitynet.reloading import ModelReloader
from viralitynet.triage.scorecard import evaluate_alerts


@pytest.fixture(scope="module")
def posts(dataset):
    posts = dataset.posts.tail(120).select("id", "title", "subreddit", "created_utc", "score")
    return posts.with_columns(pl.col("created_utc") + 10 * 86400, title="Later: " + pl.col("title"))


@pytest.fixture(scope="module")
def alerts(posts):
    return posts.gather_every(4).with_columns(alert=1, decided_utc=pl.col("created_utc") + 420)


def test_scorecard_route_matches_python_and_stores_nothing(client, forecaster, posts, alerts):
    def get_cache_sizes():
        return {file: file.stat().st_size for file in Path(os.environ["VIRALITYNET_CACHE"]).rglob("*")}

    files = {"alerts": ("a.jsonl", alerts.write_ndjson()), "posts": ("p.csv", posts.write_csv())}
    cache_sizes = get_cache_sizes()
    scorecard = client.post("/v1/files/scorecard?subreddit=chatter", files=files).json()
    assert get_cache_sizes() == cache_sizes
    expected = evaluate_alerts(forecaster, alerts, posts, subreddits="chatter")
    keys = ("alerts", "evaluated", "precision", "recall", "base_rate", "posts")
    assert [scorecard[key] for key in keys] == [expected[key] for key in keys]
    assert 0 < scorecard["evaluated"] < len(alerts)


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"alerts": "alerts.jsonl"}},
        {"files": {"alerts": (None, "alerts.jsonl"), "posts": (None, "posts.csv")}},
        {"files": {"alerts": ("a.csv", "title\nA comet\n")}},
    ],
)
def test_scorecard_route_requires_uploaded_files(client, body):
    response = client.post("/v1/files/scorecard", **body)
    assert (response.status_code, response.json()["code"]) == (422, "missing_file")


def test_scorecard_panel_uses_followed_history(
    page, start_server, forecaster_directory, forecaster, posts, alerts, tmp_path
):
    posts.write_csv(tmp_path / "posts.csv")
    alerts.write_ndjson(tmp_path / "alerts.jsonl")
    expected = evaluate_alerts(forecaster, alerts, posts)
    with start_server(ModelReloader(forecaster_directory, history=[tmp_path / "posts.csv"])) as client:
        page.goto(f"{client.base_url}/#queue")
        expect(page.locator("#queue-upload .card")).to_be_visible()
        page.get_by_label("Alerts", exact=True).set_input_files(tmp_path / "alerts.jsonl")
        rates = [f"{int(100 * expected[key] + 0.5)}%" for key in ("precision", "recall")]
        expect(page.locator("#scorecard .metrics b")).to_have_text([*rates, "7 min"])
        expect(page.locator("#scorecard .headline")).to_have_text([m["title"] for m in expected["misses"]])

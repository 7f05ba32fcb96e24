"""ModelReloader loads changed files, and keeps the last valid version."""

import json
import shutil
import time
from datetime import timedelta

import polars as pl
import pytest

from viralitynet import Trends
from viralitynet.io.write import write_table
from viralitynet.posts.options import Reading
from viralitynet.reloading import ModelReloader
from viralitynet.server.history_state import open_live_history


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def model_directory(forecaster_directory, tmp_path):
    return shutil.copytree(forecaster_directory, tmp_path / "model")


def test_server_reloads_trends_and_history(
    start_server, model_directory, forecaster, dataset, trends, tmp_path, monkeypatch
):
    monkeypatch.setattr("viralitynet.reloading.POLL_INTERVAL_SECONDS", 0.05)
    trend_file, history = tmp_path / "trends.csv", tmp_path / "history"
    history.mkdir()
    trends.write(trend_file)
    write_table(dataset.posts.tail(50), history / "old.parquet")
    new_posts = dataset.posts.tail(60).with_columns(
        pl.col("created_utc") + 5 * 86400, id="new" + pl.col("id"), score=900
    )
    new_trends = Trends(
        trends.table.tail(5).with_columns(pl.col("date") + timedelta(days=7), term="Fresh " + pl.col("term"))
    )
    draft = {
        **new_posts.select("title", "subreddit", "author").row(0, named=True),
        "created_utc": new_posts["created_utc"][-1] + 3 * 86400,
    }
    updated = forecaster.updated(new_trends, new_posts)

    with start_server(ModelReloader(model_directory, [trend_file], [history])) as client:
        before = client.post("/v1/predict", json={"posts": [draft]}).json()["predictions"][0]
        new_trends.write(trend_file)
        write_table(new_posts, history / "new.parquet")
        wait_until(lambda: client.get("/health").json()["data_ends"] == updated.data_ends)
        wait_until(lambda: client.get("/v1/model").json()["history_posts"] == 110)
        after = client.post("/v1/predict", json={"posts": [draft]}).json()["predictions"][0]
        assert after["probability"] == pytest.approx(
            updated.predict([draft], store=False)["probability"][0], abs=1e-4
        )
        assert after["probability"] != before["probability"]
        assert {post["id"][:3] for post in client.get("/v1/queue", params={"top": 3}).json()["top"]} == {
            "new"
        }

        trend_file.write_text("date,te")
        wait_until(lambda: client.get("/health").json()["status"] == "stale")
        assert "trends.csv" in client.get("/v1/model").json()["problems"]["trends"]
        assert client.post("/v1/predict", json={"posts": [draft]}).json()["predictions"][0] == after
        new_trends.write(trend_file)
        wait_until(lambda: client.get("/health").json()["status"] == "ok")


def test_reloader_adds_each_append_and_keeps_rotated_posts_across_restarts(
    forecaster_directory, forecaster, dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    start = dataset.posts["created_utc"].max() + 86400
    titles = ["A zeppelin lands in Lima", "Beavers dam the Thames", "An opera about tax law"]
    posts = [
        {"id": f"n{index}", "title": title, "subreddit": "chatter", "created_utc": start + 7200 * index}
        | {"score": 50, "retrieved_on": start + 5 * 86400}
        for index, title in enumerate(titles)
    ]
    draft = {"title": titles[0], "subreddit": "chatter", "created_utc": start + 5 * 86400}
    (history := tmp_path / "live.jsonl").touch()

    def find_nearest_title(reloader):
        return reloader.predictor.find_similar_posts([draft], 1)["title"][0]

    with open_live_history(forecaster_directory, [history]) as live_history:
        reloader = ModelReloader(forecaster_directory, history=[history], live_history=live_history)
        assert find_nearest_title(reloader) != titles[0]
        for count, post in enumerate(posts, 1):  # The file is never stable between two polls.
            with history.open("a") as file:
                file.write(json.dumps(post) + "\n")
            reloader.reload_if_changed()
            assert (len(reloader.history), reloader.errors) == (count, {})
        assert reloader.predictor.predict([draft], store=False)["probability"][0] == pytest.approx(
            forecaster.predict([draft], history=posts, store=False)["probability"][0], abs=1e-4
        )
        history.write_text("")
        reloader.reload_if_changed()
        assert (len(reloader.history), find_nearest_title(reloader)) == (0, titles[0])
    for fresh in (False, True):
        with open_live_history(forecaster_directory, [history], fresh=fresh) as live_history:
            reloader = ModelReloader(forecaster_directory, history=[history], live_history=live_history)
            assert (find_nearest_title(reloader) == titles[0]) is not fresh


def test_reloader_applies_date_order_to_trends(model_directory, tmp_path):
    (trends := tmp_path / "trends.csv").write_text("date,term,weight\n03/04/2022,Comet,1\n")
    reloader = ModelReloader(model_directory, [trends], reading=Reading(date_order="dmy"))
    assert reloader.predictor.data_ends["trends"] == "2022-04-03"


def test_reload_if_changed_replaces_model_only_when_valid(model_directory, paper_model):
    reloader = ModelReloader(model_directory)
    paper_model.save(model_directory)
    (model_directory / "card.json").write_text("{}")
    reloader.reload_if_changed()
    assert reloader.errors == {}  # the files may still be changing
    reloader.reload_if_changed()
    assert reloader.predictor.config.preset == "forecast"
    assert "damaged" in reloader.errors["model"]

    paper_model.save(model_directory)
    reloader.reload_if_changed()
    reloader.reload_if_changed()
    assert (reloader.predictor.config.preset, reloader.errors) == ("paper", {})

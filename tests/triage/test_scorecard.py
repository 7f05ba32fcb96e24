"""`evaluate_alerts`, on a stream whose viral posts are known by construction."""

import json

import polars as pl
import pytest

from viralitynet import Config, Predictor
from viralitynet.config import STATIC_ENCODER
from viralitynet.timeutils import DAY, HOUR, format_day
from viralitynet.triage.queue import queue
from viralitynet.triage.scorecard import evaluate_alerts

VIRAL_INDICES = range(10, 100, 20)


@pytest.fixture
def stream(new_posts):
    """100 hourly posts, of which five reach the minimum score."""
    start = (new_posts[-1]["created_utc"] // DAY + 1) * DAY
    return [
        {
            "id": f"s{index}",
            "title": f"{'Comet' if index < 50 else 'Pasta'} story number {index}",
            "subreddit": "headlines",
            "created_utc": start + index * HOUR,
            "score": 100_000 + index if index in VIRAL_INDICES else 2 + index % 7,
            "retrieved_on": start + 30 * DAY,
        }
        for index in range(100)
    ]


def build_alerts(stream, indices, **fields):
    names = ("id", "title", "subreddit", "created_utc")
    return [
        {name: stream[index][name] for name in names}
        | {"alert": number, "decided_utc": stream[index]["created_utc"] + 600 * number}
        | fields
        for number, index in enumerate(indices, 1)
    ]


def test_rates_are_beside_chance(predictor, stream):
    result = evaluate_alerts(predictor, build_alerts(stream, [10, 11, 70, 95, 10]), stream)
    assert (result["alerts"], result["precision"], result["recall"]) == (4, 0.5, 0.4)
    assert (result["base_rate"], result["chance_recall"]) == (0.05, 0.04)
    assert result["precision_interval"] == pytest.approx([0.15, 0.85], abs=1e-3)
    assert result["alert_age_minutes"]["median"] == 25 and result["hit_age_minutes"]["median"] == 20
    assert [post["id"] for post in result["misses"]] == ["s90", "s50", "s30"]


def test_alerts_without_a_label_are_counted(forecaster, stream):
    stream[20]["retrieved_on"] = stream[20]["created_utc"] + HOUR
    stream[21]["selftext"] = "[removed]"
    alerts = build_alerts(stream, [10, 20, 21]) + build_alerts(stream, [30, 30], id="unknown")
    result = evaluate_alerts(forecaster, alerts + build_alerts(stream, [90], id=None), stream)
    counts = [result[name] for name in ("alerts", "hits", "unmatched", "not_final", "unlabeled")]
    assert counts == [5, 2, 1, 1, 1] and result["precision"] == 1


def test_stream_without_final_scores_has_no_rates(forecaster, stream):
    young_posts = [post | {"retrieved_on": post["created_utc"] + HOUR} for post in stream]
    result = evaluate_alerts(forecaster, build_alerts(stream, [10]), young_posts)
    assert (result["not_final"], result["precision"], result["recall"]) == (1, None, None)


def test_filters_and_period_limit_recall(forecaster, stream):
    result = evaluate_alerts(forecaster, build_alerts(stream, [10, 95]), stream, match="comet")
    assert (result["precision"], result["recall"], result["posts"], result["filtered_out"]) == (1, 0.5, 50, 1)
    alerts = build_alerts(stream, range(41))
    result = evaluate_alerts(forecaster, alerts, stream)
    assert (result["recall"], result["posts_outside_period"]) == (1, 59)
    until = format_day(stream[0]["created_utc"] // DAY + 9)
    assert evaluate_alerts(forecaster, alerts, stream, until=until)["recall"] == 0.4


def test_command_reads_every_output_of_watch_and_queue(cli, watch, forecaster_directory, stream, tmp_path):
    posts, alerts = tmp_path / "posts.parquet", tmp_path / "alerts.json"
    pl.DataFrame(stream).write_parquet(posts)

    def check_scorecard(path, ids):
        result = cli("evaluate-alerts", forecaster_directory, path, posts, "--json").json
        expected_hits = len({f"s{index}" for index in VIRAL_INDICES} & set(ids))
        assert (result["alerts"], result["evaluated"], result["hits"]) == (len(ids), len(ids), expected_hits)
        return result

    output = watch(stream, "--budget", 4, "--json").stdout
    rows = json.loads(output)["results"]
    flagged = [row for row in rows if row["alert"]]
    assert flagged
    for text in (output, *("\n".join(map(json.dumps, lines)) for lines in (rows, flagged))):
        alerts.write_text(text)
        check_scorecard(alerts, [row["id"] for row in flagged])
    for text in ("", '{"results":[],"summary":{"alerts":0}}\n'):
        alerts.write_text(text)
        assert check_scorecard(alerts, [])["recall"] == 0
    table = tmp_path / "queue.csv"
    result = cli("queue", forecaster_directory, posts, "--top", 2, "--out", table, "--json")
    alerts.write_text(result.stdout)
    for path in (table, alerts):
        check_scorecard(path, [row["id"] for row in result.json["queue"]])
    assert "precision" in cli("evaluate-alerts", forecaster_directory, table, posts).stdout


def test_queue_and_scorecard_use_own_label_and_feature_without_scores(dataset):
    posts = dataset.posts.filter(removed=False).select(
        "id", "title", "subreddit", "created_utc", shared=pl.col("score") > pl.col("score").quantile(0.8)
    )
    posts = posts.with_columns(verified=pl.col("shared") ^ (pl.int_range(pl.len()) % 9 == 0))
    config = Config.forecast(encoder=STATIC_ENCODER, label="shared", features=("verified",))
    predictor, stream = Predictor(config).fit(posts[:1500]), posts[1600:1630]
    stories = queue(predictor, stream.drop("shared"), 3, hours=1000)
    assert stories["expected_reach"].null_count() == 3 and "its verified" in stories["reasons"][0]
    result = evaluate_alerts(predictor, stories, stream)
    expected_hits = stream.join(stories, on="id", how="semi")["shared"].sum()
    assert (result["hits"], result["viral"]) == (expected_hits, stream["shared"].sum()) and expected_hits

"""The HTTP API returns the results of the Python API, also under concurrent load."""

import asyncio
import base64
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import Mock

import fastexcel
import httpx
import msgspec
import polars as pl
import pytest

from viralitynet import InputError, timeutils
from viralitynet.predictor import post_task
from viralitynet.reloading import ModelReloader
from viralitynet.server.batching import Scheduler
from viralitynet.server.errors import build_error_response
from viralitynet.server.limits import Limits


def get_probabilities(response):
    assert response.status_code == 200, response.text
    return [prediction["probability"] for prediction in response.json()["predictions"]]


def approx_predictions(predictor, posts):
    return pytest.approx(predictor.predict(posts, store=False)["probability"].to_list(), abs=0.005)


def test_predict_matches_python_singly_and_batched(client, forecaster, drafts):
    batch_response = client.post("/v1/predict", json={"posts": drafts})
    assert get_probabilities(batch_response) == approx_predictions(forecaster, drafts)
    single_results = [
        get_probabilities(client.post("/v1/predict", json={"posts": [post]}))[0] for post in drafts[:5]
    ]
    assert single_results == approx_predictions(forecaster, drafts[:5])
    assert batch_response.json()["data_ends"] == forecaster.data_ends
    assert batch_response.json()["simulated"] is True
    assert get_probabilities(client.post("/v1/predict", json={"posts": drafts * 20})) == approx_predictions(
        forecaster, drafts * 20
    )


def test_predict_accepts_epoch_iso_and_missing_times(client):
    seconds = 1_630_000_000
    times = [
        seconds,
        float(seconds),
        str(seconds),
        "2021-08-26T17:46:40Z",
        "2021-08-26 17:46:40.5",
        "2021-08-26T19:46:40+02:00",
        None,
    ]
    posts = [{"title": "A comet", "created_utc": time} for time in times] + [{"title": "A comet"}]
    *explicit, null, missing = client.post("/v1/predict", json={"posts": posts}).json()["predictions"]
    assert [post["created_utc"] for post in [*explicit, null]] == times
    assert [post["probability"] for post in explicit] == pytest.approx(
        [explicit[0]["probability"]] * 6, abs=1e-6
    )
    assert missing["created_utc"] == pytest.approx(datetime.now(UTC).timestamp(), abs=600)


def test_predict_returns_request_fields_before_results(client):
    post = {"tags": ["a", {"b": 1}], "id": 7, "subreddit": "r/Nowhere", "title": " A comet ", "note": "mine"}
    (row,) = client.post("/v1/predict", json={"posts": [post]}).json()["predictions"]
    assert list(row.values())[:5] == list(post.values())
    assert list(row)[:7] == ["tags", "id", "subreddit", "title", "note_input", "created_utc", "probability"]
    assert "Unseen community" in row["note"]


def test_lone_surrogate_is_scored_as_in_a_file(client, drafts):
    post = {**drafts[0], "title": "A comet \ud83d", "memo \ud83d": "\udc00"}
    response = client.post("/v1/predict", content=json.dumps({"posts": [post]}))
    upload = client.post("/v1/files/score", content=json.dumps(post), params={"format": "json"})
    (expected,) = upload.json()["top"]
    assert get_probabilities(response) == [pytest.approx(expected["probability"], abs=1e-6)]
    assert response.json()["predictions"][0]["title"] == expected["title"] == "A comet ?"
    assert client.post("/v1/explain", content=json.dumps({"title": post["title"]})).status_code == 200


def test_predict_keeps_the_row_of_a_blank_title(client):
    response = client.post("/v1/predict", json={"posts": [{"title": " "}, {"title": "A comet"}]})
    assert [value is None for value in get_probabilities(response)] == [True, False]
    assert get_probabilities(client.post("/v1/predict", json={"posts": []})) == []


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ('{"posts": [{"title": "A"}, {"name": "B"}]}', "invalid_request", "posts.1.title"),
        ('{"posts": [{"title": "A", "created_utc": "soon"}]}', "invalid_time", "soon"),
        ('{"posts": [{"title": "A", "created_utc": "2021-13-01T00:00:00"}]}', "invalid_request", "2021-13"),
        ('{"posts": [{"title": "A", "created_utc": NaN}]}', "invalid_request", "created_utc"),
        ('{"posts": [{"title": ', "invalid_request", "JSON"),
        ("[]", "invalid_request", "body"),
    ],
)
def test_predict_reports_invalid_request(client, body, code, cause):
    response = client.post("/v1/predict", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["code"]) == (422, code)
    assert cause in response.json()["detail"]
    assert cause in str(response.json()["values"])


def test_build_error_response_bounds_values_and_encodes_any_type():
    values = {"path": Path("a.csv"), "rate": float("nan"), "names": ["\ud800" + "a" * 500] * 500}
    response = build_error_response(InputError("example", "Invalid \ud800.", **values), {})
    assert json.loads(response.body) == {
        "detail": "Invalid ?.",
        "code": "example",
        "values": {"path": "a.csv", "rate": None, "names": ["?" + "a" * 199] * 200},
    }


def test_predict_isolates_concurrent_requests(client, forecaster, drafts, monkeypatch):
    expected = forecaster.predict(drafts, store=False)["probability"].to_list()
    predict = Mock(wraps=post_task.predict_posts)
    monkeypatch.setattr(post_task, "predict_posts", predict)

    def send_request(index):
        post = {**drafts[index % len(drafts)], "id": f"n{index}"}
        if index % 25 == 0:
            post["created_utc"] = "soon"
        return client.post("/v1/predict", json={"posts": [post]})

    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(send_request, range(400)))
    for index, response in enumerate(responses):
        if index % 25 == 0:
            assert response.status_code == 422
        else:
            assert get_probabilities(response) == [pytest.approx(expected[index % len(drafts)], abs=0.005)]
            assert response.json()["predictions"][0]["id"] == f"n{index}"
    assert max(len(call.args[1]) for call in predict.call_args_list) > 1


def test_scheduler_infers_date_order_per_request(reloader):
    async def predict_concurrently(*times):
        scheduler, release = Scheduler(reloader, Limits()), threading.Event()
        scheduler.interactive.submit(release.wait)
        asyncio.get_running_loop().call_later(0.01, release.set)
        requests = (scheduler.predict([{"title": "A comet", "created_utc": time}], 50) for time in times)
        return await asyncio.gather(*requests, return_exceptions=True)

    unambiguous, ambiguous = asyncio.run(predict_concurrently("31/01/2021", "03/04/2021"))
    assert unambiguous["predictions"][0]["created_utc"] == datetime(2021, 1, 31, tzinfo=UTC).timestamp()
    assert isinstance(ambiguous, InputError)


def test_advice_routes_match_python_for_paper_preset(start_server, paper_directory, paper_model, drafts):
    title, at = drafts[0]["title"], drafts[0]["created_utc"]
    with start_server(ModelReloader(paper_directory)) as client:
        compared = client.post("/v1/compare", json={"titles": [title, "B"], "times": [at]}).json()
        explained = client.post("/v1/explain", json={"title": title, "at": at}).json()
        hours = client.post("/v1/week", json={"title": compared["options"][0]["title"], "at": at}).json()
        terms = client.get("/v1/trending", params={"at": at}).json()
        assert client.get("/v1/trending").json()["current"] is False
    assert compared == msgspec.to_builtins(paper_model.compare([title, "B"], times=[at], time_zone="UTC"))
    assert explained == msgspec.to_builtins(paper_model.explain(title, at=at, time_zone="UTC"))
    assert hours["best_hours"] == compared["best_hours"]
    day = datetime.fromtimestamp(at, UTC).date()
    week = paper_model.trends.table.filter((day - pl.col("date")).dt.total_days().is_between(1, 7))
    assert terms["current"]
    assert terms["terms"][0]["term"] == week.group_by("term").agg(pl.sum("weight")).sort("weight")["term"][-1]


def test_advice_routes_pass_deadline_and_suggest_communities(client, forecaster, drafts):
    title, at = drafts[0]["title"], drafts[0]["created_utc"] // 3600 * 3600
    body = {"titles": [title], "times": [at], "deadline": at + 7200, "suggest": True, "time_zone": "UTC"}
    compared = client.post("/v1/compare", json=body).json()
    assert compared == msgspec.to_builtins(forecaster.compare(**body))
    hours = client.post("/v1/week", json={"title": title, "at": at, "deadline": at + 7200}).json()["hours"]
    assert [hour["hour"] for hour in hours] == [(at // 3600 + offset) % 24 for offset in range(3)]
    suggested = client.post("/v1/communities", json={"title": title, "at": at}).json()["communities"]
    assert suggested == compared["communities"] != []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"text": "6pm"}, "2021-07-01T18:00:00+09:00"),
        ({"text": "tomorrow 9am"}, "2021-07-02T09:00:00+09:00"),
        ({"text": "6pm", "deadline_for": "2021-07-03 10:00"}, "2021-07-03T18:00:00+09:00"),
        ({"text": "2021-06-30", "deadline_for": "now"}, "deadline_passed"),
        ({"text": "2021-0"}, "invalid_time"),
    ],
)
def test_time_route_resolves_text_in_time_zone(client, monkeypatch, query, expected):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: 1_625_117_400)  # 14:30 on 1 July in Tokyo
    result = client.get("/v1/time", params=query | {"time_zone": "Asia/Tokyo"}).json()
    assert result.get("at", result.get("code")) == expected


@pytest.mark.parametrize("name", ["posts.csv", "posts.csv.gz", "posts.parquet", "posts.xlsx"])
def test_score_file_returns_csv_with_escaped_formulas(client, forecaster, drafts, name):
    table = pl.DataFrame([{**drafts[0], "title": "=1+1"}, *drafts[1:5]])
    file = io.BytesIO()
    writers = {"csv": table.write_csv, "parquet": table.write_parquet, "xlsx": table.write_excel}
    writers[name.split(".")[1]](file)
    content = gzip.compress(file.getvalue()) if name.endswith("gz") else file.getvalue()
    response = client.post("/v1/files/score", params={"name": name}, content=content)
    assert response.status_code == 200, response.text
    scored = pl.read_csv(response.content)
    assert scored["title"].to_list() == ["'=1+1", *table["title"][1:]]
    assert scored["probability"].to_list() == approx_predictions(forecaster, table)
    assert json.loads(response.headers["x-data-ends"]) == forecaster.data_ends


def request_download(client, content):
    response = client.post("/v1/files/score", params={"format": "json", "download": True}, content=content)
    assert response.status_code == 200, response.text
    download = response.json()["download"]
    return download["suffix"], base64.b64decode(download["content"])


@pytest.mark.parametrize(
    ("separator", "price", "encoding", "suffix", "decimal_mark"),
    [
        (",", "-1.5", "utf-8", ".csv", "."),
        (";", "-2", "cp1252", ".csv", ","),
        (";", "-1.5", "utf-8", ".csv", "."),
        ("\t", "-1,5", "utf-16", ".tsv", ","),
    ],
)
def test_download_follows_dialect_of_upload(client, separator, price, encoding, suffix, decimal_mark):
    rows = [["Headline", "Price"], ["Café owners protest in São Paulo", price]]
    content = "".join(f"{separator.join(row)}\r\n" for row in rows).encode(encoding)
    actual_suffix, download = request_download(client, content)
    header, row = (line.split(separator) for line in download.decode().splitlines())
    assert (actual_suffix, header[:2], row[:2]) == (suffix, ["\ufeffHeadline", "Price"], rows[1])
    assert row[header.index("probability")].startswith(f"0{decimal_mark}")


def test_download_is_workbook_for_workbook(client):
    table = pl.DataFrame({"Headline": ["A comet"], "Date": [datetime.fromisoformat("2027-01-08 09:00")]})
    table.write_excel(file := io.BytesIO())
    suffix, download = request_download(client, file.getvalue())
    scored = fastexcel.read_excel(download).load_sheet(0).to_polars()
    assert (suffix, scored[:, :2].to_dicts()) == (".xlsx", table.to_dicts())
    assert 0 < scored["probability"][0] < 1


@pytest.mark.parametrize(
    "content", [b"", b"Our wording\nA comet\n", b"title,created_utc\nA comet,03/04/2021\n", b"\x1f\x8b\x08"]
)
def test_score_file_error_names_the_upload_without_temporary_path_or_flag(client, content):
    response = client.post("/v1/files/score", params={"name": "my drafts.csv"}, content=content)
    assert response.status_code == 422
    assert response.json()["detail"].startswith("my drafts.csv")
    assert tempfile.gettempdir() not in response.text
    assert "--" not in response.text


def test_score_file_returns_warnings_without_logging_them(client, caplog, monkeypatch):
    monkeypatch.setattr("viralitynet.console.log.handlers", [caplog.handler])
    query = {"name": "my drafts.csv", "format": "json"}
    response = client.post("/v1/files/score", params=query, content=b"title,score\nA comet,Embargoed\n")
    warning = response.json()["notes"][0]
    assert warning.startswith("my drafts.csv")
    assert "Embargoed" in warning
    assert "Embargoed" not in caplog.text


def test_serve_neither_logs_nor_stores_drafts(forecaster_directory, forecaster, drafts, tmp_path):
    def get_cache_sizes():
        return {file: file.stat().st_size for file in Path(os.environ["VIRALITYNET_CACHE"]).rglob("*")}

    private_post = {**drafts[0], "title": "Embargoed until Friday", "selftext": "Embargoed details"}
    command = [sys.executable, "-m", "viralitynet", "serve", forecaster_directory, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            cache_sizes, temporary_files = get_cache_sizes(), set(tmp_path.rglob("*"))
            with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
                predict_response = client.post("/v1/predict", json={"posts": [private_post]})
                client.post("/v1/predict", json={"posts": [{**private_post, "created_utc": "Embargoed"}]})
                client.post("/v1/predict", json={"posts": [{**private_post, "score": "Embargoed"}]})
                draft = {"title": private_post["title"], "body": private_post["selftext"]}
                other_responses = [
                    client.post("/v1/compare", json={"titles": [private_post["title"]]}),
                    *(client.post(f"/v1/{route}", json=draft) for route in ("explain", "week")),
                    *(client.post(f"/v1/files/{route}", json=private_post) for route in ("score", "queue")),
                ]
        finally:
            server.send_signal(signal.SIGINT)
        stdout, stderr = server.communicate(timeout=300)
    assert url.startswith("http://127.0.0.1:")
    assert [response.status_code for response in other_responses] == [200] * 5
    assert (server.returncode, stdout) == (0, "")
    assert "Embargoed" not in stderr
    assert (get_cache_sizes(), set(tmp_path.rglob("*"))) == (cache_sizes, temporary_files)
    assert get_probabilities(predict_response) == approx_predictions(forecaster, [private_post])

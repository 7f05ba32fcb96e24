"""The start page's routes: their guards and limits, and the models that they serve."""

import gzip
import shutil
import subprocess
import sys
import time
from datetime import date

import httpx
import polars as pl
import pytest

from tests.mocks.server import BAD_GATEWAY, STALL
from viralitynet.server.limits import Limits
from viralitynet.workspace import ModelEntry, TrainingData, Workspace
from viralitynet.workspace.serving import WorkspaceReloader
from viralitynet.workspace.storage import generate_id

DRAFT = {"title": "A comet"}
TOKEN = "a-secret-for-tests-only"


def install_model(workspace, predictor, name):
    """Store a fitted predictor as a finished job does."""
    entry = ModelEntry(
        id=generate_id(),
        name=name,
        source="r/science",
        data=TrainingData(feeds=("r/science",), trends=True),
        created=len(workspace.list_models()),
        trained=predictor.card["trained"],
        summary="",
        messages=[],
    )
    predictor.save(workspace.storage.get_model_path(entry.id))
    predictor.trends.write(workspace.storage.get_trends_path(entry.id))
    workspace.storage.write_entry(entry)
    return entry.id


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def get_error(response):
    return response.status_code, response.json()["code"]


def test_scoring_routes_report_missing_model(workspace_client):
    responses = [
        workspace_client.post("/v1/predict", json={"posts": [DRAFT]}),
        workspace_client.post("/v1/compare", json={"titles": ["A", "B"]}),
        *(workspace_client.post(f"/v1/{route}", json=DRAFT) for route in ("explain", "week")),
        *(workspace_client.post(f"/v1/files/{route}", content="title\nA") for route in ("score", "queue")),
        *(workspace_client.get(f"/v1/{route}") for route in ("model", "trending", "queue")),
    ]
    assert list(map(get_error, responses)) == [(409, "no_model")] * len(responses)
    assert workspace_client.get("/health").json()["status"] == "no_model"
    assert workspace_client.get("/").headers["location"] == "start"


def test_server_with_model_has_no_workspace_routes(client):
    assert [client.get(path).status_code for path in ("/start", "/v1/workspace")] == [404, 404]


def test_guards_cover_workspace_routes(start_server, workspace):
    with start_server(WorkspaceReloader(workspace), token=TOKEN) as client:
        paths = client.get("/openapi.json").json()["paths"]
        foreign_headers = {"authorization": f"Bearer {TOKEN}", "origin": "https://other.example"}
        assert "/v1/jobs/train" in paths
        for path in paths.keys() - {"/health"}:
            for method in paths[path]:
                assert client.request(method, path).status_code == 401
                assert client.request(method, path, headers=foreign_headers).status_code == 403
        assert "default-src 'none'" in client.get("/start").headers["content-security-policy"]


def test_routes_reject_paths_and_urls(workspace_client, workspace, tmp_path):
    (posts := tmp_path / "posts.csv").write_text("title\nA\n")
    path_names = [str(posts), "../posts.csv", "posts.csv", "r/../posts", "bsky/a.example/feed/..", "r/a\n/b"]
    cases = [
        *(
            ("jobs/audit", {"data": {"feeds": [name]}}, "invalid_feed")
            for name in (*path_names, f"{workspace_client.base_url}/r/science", "r/a?b=c", "", "a" * 101)
        ),
        ("jobs/audit", {"data": {"uploads": [str(tmp_path)]}}, "unknown_upload"),
        ("jobs/audit", {"data": {"feeds": ["r/a"], "path": str(posts)}}, "invalid_request"),
        ("jobs/audit", {"data": {"feeds": ["r/a"], "trends": str(posts)}}, "invalid_request"),
        ("jobs/audit", {"data": {"feeds": ["r/a"], "days": 367}}, "invalid_days"),
        ("jobs/audit", {"data": {"feeds": ["r/a"], "sheet": "B"}}, "option_needs_file"),
        ("jobs/audit", {"data": {"feeds": list("abcdefghijk")}}, "too_many_feeds"),
        ("jobs/audit", {"data": {}}, "invalid_source"),
        ("jobs/train", {"data": {"feeds": ["r/a"]}, "name": "\u200b "}, "invalid_name"),
        ("jobs/cancel", {"job_id": ".."}, "unknown_job"),
        *(
            (route, {"model_id": "../.."}, "unknown_model")
            for route in ("models/select", "models/delete", "jobs/refresh")
        ),
    ]
    for route, body, code in cases:
        assert get_error(workspace_client.post(f"/v1/{route}", json=body)) == (422, code), body
    assert workspace.get_job() is None

    response = workspace_client.post("/v1/uploads", params={"name": "../../posts.csv"}, content="title\nB\n")
    assert response.json()["name"] == "posts.csv"
    assert workspace.storage.find_upload_path(response.json()["id"]).name == "upload.csv"
    assert posts.read_text() == "title\nA\n"


def test_uploads_respect_limits_and_quota(start_server, tmp_path):
    workspace = Workspace(tmp_path / "workspace", max_gb=15e-6)
    limits = Limits(max_file_bytes=20_000, max_unpacked_bytes=50_000, max_file_rows=10)
    with start_server(WorkspaceReloader(workspace), limits=limits) as client:
        for content, expected in [
            (b"a" * 20_001, (413, "body_too_large")),
            (gzip.compress(b"title\n" + b"a" * 60_000), (413, "file_too_large")),
            (b"Teaser,Hits\n" + b"a,1\n" * 11, (413, "too_many_rows")),
            (b"title\n" + b"a" * 16_000, (409, "workspace_full")),
            (b"title\n", (422, "empty_file")),
            (b"<html>", (422, "not_a_table")),
        ]:
            response = client.post("/v1/uploads", content=content)
            assert get_error(response) == expected
            assert "/" not in response.json()["detail"]
    assert not list(workspace.storage.directory.glob("uploads/*"))


def test_selection_switches_model_and_survives_restart(start_server, workspace, forecaster, paper_model):
    forecast_id = install_model(workspace, forecaster, "Forecast")
    paper_id = install_model(workspace, paper_model, "Paper")

    def get_preset():
        return client.get("/v1/model").json()["card"]["preset"]

    with start_server(WorkspaceReloader(workspace)) as client:
        assert get_preset() == "forecast"
        assert client.post("/v1/models/select", json={"model_id": paper_id}).json()["selected"] == paper_id
        assert get_preset() == "paper"
        body = {"name": " PAPER", "data": {"feeds": ["r/a"]}}
        assert get_error(client.post("/v1/jobs/train", json=body)) == (422, "name_in_use")

    with start_server(WorkspaceReloader(Workspace(workspace.storage.directory))) as client:
        assert get_preset() == "paper"
        shutil.rmtree(workspace.get_model_path(forecast_id))
        response = client.post("/v1/models/select", json={"model_id": forecast_id})
        assert get_error(response) == (422, "not_a_model")
        assert str(workspace.storage.directory) not in response.text
        assert (get_preset(), workspace.get_selected_model().id) == ("paper", paper_id)
        state = client.post("/v1/models/delete", json={"model_id": paper_id}).json()
        assert (state["selected"], list(state["problems"])) == (None, ["model"])
        assert get_error(client.get("/v1/model")) == (409, "no_model")


def test_reloader_fetches_current_trends(workspace, forecaster, internet, monkeypatch):
    monkeypatch.setattr("viralitynet.workspace.serving.TREND_UPDATE_INTERVAL_SECONDS", 0)
    views = pl.DataFrame({"date": pl.date_range(date(2023, 4, 20), date(2023, 5, 1), eager=True)})
    comet_views = pl.when(pl.col("date") == date(2023, 5, 1)).then(90_000).otherwise(4000)
    internet.set_data(views=views.with_columns(article=pl.lit("Comet"), views=comet_views))
    internet.set_time("2023-05-02T12:00")
    internet.wikimedia.outage = BAD_GATEWAY
    install_model(workspace, forecaster, "Forecast")
    reloader = WorkspaceReloader(workspace)
    with reloader.start_polling():
        wait_until(lambda: "trends" in reloader.errors)
        assert "Today's trends could not be downloaded" in reloader.errors["trends"]
        internet.wikimedia.outage = None
        wait_until(lambda: reloader.predictor.data_ends["trends"] == "2023-05-01" and not reloader.errors)
    assert reloader.predictor.trends.table.filter(date=date(2023, 5, 1))["term"].to_list() == ["Comet"]
    assert reloader.predictor.trends.first_day == forecaster.trends.first_day


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--history", "posts.csv"], "need a MODEL"), (["model", "--max-gb", "1"], "apply without a MODEL")],
)
def test_serve_rejects_options_of_other_mode(cli, arguments, expected):
    result = cli("serve", *arguments)
    assert (result.code, expected in result.stderr) == (2, True)


def test_job_outlives_killed_server(workspace, internet):
    internet.reddit.outage = STALL
    command = [sys.executable, "-m", "viralitynet", "serve", "--port=0"]
    with subprocess.Popen(
        [*command, f"--workspace={workspace.storage.directory}"], stdout=subprocess.PIPE
    ) as server:
        try:
            url = server.stdout.readline().decode().split()[-1].removesuffix("/start")
            body = {"name": "Science", "data": {"feeds": ["r/science"]}}
            job = httpx.post(f"{url}/v1/jobs/train", json=body, timeout=300, trust_env=False).json()["job"]
        finally:
            server.kill()
    assert internet.reddit.stalled.wait(120)
    assert (workspace.get_job().id, workspace.get_job().status) == (job["id"], "running")
    workspace.cancel_job(job["id"])
    assert not workspace.storage.is_worker_alive(exit_timeout=120)

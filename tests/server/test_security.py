"""Access control and request limits."""

import gzip
import io
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from viralitynet import InputError
from viralitynet.server.limits import Limits
from viralitynet.server.runner import Server
from viralitynet.server.schemas import MAX_POSTS
from viralitynet.server.security import check_access

REQUEST_BODY = {"posts": [{"title": "A comet"}]}
TOKEN = "a-secret-for-tests-only"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "other.example"}, 400),
        ({"host": "localhost.other.example"}, 400),
        ({"host": "127.0.0.1.other.example"}, 400),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_server_accepts_only_loopback_host_and_same_origin(client, headers, status):
    response = client.post("/v1/predict", json=REQUEST_BODY, headers=headers)
    assert response.status_code == status
    assert response.json().get("code") == {400: "invalid_host", 403: "cross_origin_request"}.get(status)
    assert "access-control-allow-origin" not in response.headers
    assert "default-src 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("host", "token", "code"),
    [
        *((host, None, "token_required") for host in ("0.0.0.0", "", "::")),
        ("localhost", "short", "weak_token"),
    ],
)
def test_check_access_requires_strong_token(host, token, code):
    with pytest.raises(InputError, match="VIRALITYNET_TOKEN") as raised:
        check_access(host, token)
    assert raised.value.code == code
    check_access(host, TOKEN)


def test_serve_checks_token_before_loading_model(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("VIRALITYNET_TOKEN", raising=False)
    result = cli("serve", tmp_path / "no-model", "--host", "0.0.0.0")
    assert (result.code, "needs a token" in result.stderr) == (2, True)


def test_token_protects_every_api_route(start_server, reloader):
    with start_server(reloader, token=TOKEN) as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for header in ({}, {"authorization": f"Bearer {TOKEN}x"}, {"authorization": b"Bearer \xff"}):
                status = client.request(next(iter(methods)), path, headers=header).status_code
                assert status == (200 if path == "/health" else 401)
        assert send_headers_only(client, 100) == 401  # before the body is read
        headers = {"authorization": f"Bearer {TOKEN}", "host": "desk.example"}
        assert client.post("/v1/predict", json=REQUEST_BODY, headers=headers).status_code == 200


def test_server_reports_port_in_use(client, reloader):
    with pytest.raises(InputError, match=f"port {client.base_url.port}") as raised:
        Server(reloader, port=client.base_url.port)
    assert raised.value.code == "cannot_listen"


def send_headers_only(client, length):
    """Send the headers of a request and none of its body; return the status code."""
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=120) as connection:
        connection.sendall(
            b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length
        )
        return int(connection.recv(1000).split()[1])


def test_server_rejects_oversized_requests(start_server, reloader):
    limits = Limits(
        max_json_bytes=500_000, max_file_bytes=20_000, max_unpacked_bytes=50_000, max_file_rows=10
    )
    archive, large_csv = io.BytesIO(), b"title\n" + b"a" * 60_000
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("posts.csv", large_csv)
    with start_server(reloader, limits=limits) as client:
        assert send_headers_only(client, 500_001) == 413
        chunked = client.post("/v1/predict", content=iter([b" " * 100_000] * 6))
        assert (chunked.status_code, chunked.json()["values"]) == (413, {"limit": 500_000})
        for posts in ([{"title": "A"}] * (MAX_POSTS + 1), [{"title": "a" * 10_001}]):
            assert client.post("/v1/predict", json={"posts": posts}).status_code == 422
        nested = client.post(
            "/v1/predict", content=b"[" * 100_000, headers={"content-type": "application/json"}
        )
        assert nested.status_code in (400, 422)
        for file, code, limit in [
            (large_csv, "body_too_large", 20_000),
            (iter([large_csv]), "body_too_large", 20_000),
            (gzip.compress(large_csv), "file_too_large", 50_000),
            (archive.getvalue(), "file_too_large", 50_000),
            (b"title\n" + b"A comet\n" * 11, "too_many_rows", 10),
        ]:
            response = client.post("/v1/files/score", content=file)
            assert (response.status_code, response.json()["code"]) == (413, code)
            assert response.json()["values"] == {"limit": limit}
            assert response.headers["x-content-type-options"] == "nosniff"
        assert client.post("/v1/files/score", content=b"title\n" + b"A comet\n" * 10).status_code == 200


def test_limits_apply_per_route_and_keep_their_keys(start_server, reloader):
    with start_server(reloader, limits=Limits(max_json_bytes=10)) as client:
        assert client.post("/v1/files/score", content=b"title\nA comet beyond Jupiter\n").status_code == 200
        assert client.post("/v1/predict", json=REQUEST_BODY).status_code == 413
        assert client.get("/v1/model").json()["limits"] == {
            "json_bytes": 10,
            "file_bytes": 64 << 20,
            "unpacked_bytes": 256 << 20,
            "file_rows": 100_000,
            "held_bytes": 256 << 20,
            "quick_jobs": 512,
            "long_jobs": 8,
            "silent_seconds": 30,
        }


def test_server_times_out_stalled_body_and_bounds_buffered_bytes(start_server, reloader):
    with start_server(reloader, limits=Limits(read_timeout_seconds=0.2, max_buffered_bytes=1000)) as client:
        assert send_headers_only(client, 100) == 408
        assert send_headers_only(client, 1001) == 503
        for _ in range(3):  # Each request releases its bytes.
            assert client.post("/v1/predict", json={"posts": [{"title": "a" * 600}]}).status_code == 200


def test_predict_returns_503_when_queue_is_full(start_server, reloader, monkeypatch):
    release, predict = threading.Event(), reloader.predictor.predict
    monkeypatch.setattr(
        reloader.predictor, "predict", lambda *posts, **options: release.wait() and predict(*posts, **options)
    )
    with (
        start_server(reloader, limits=Limits(max_interactive_jobs=3)) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        futures = [pool.submit(client.post, "/v1/predict", json=REQUEST_BODY) for _ in range(8)]
        try:
            rejected = [future.result() for future in islice(as_completed(futures, timeout=120), 5)]
            assert client.get("/health").json()["status"] == "ok"
        finally:
            release.set()
        assert {(response.status_code, response.headers["retry-after"]) for response in rejected} == {
            (503, "1")
        }
        assert sorted(future.result().status_code for future in futures) == [200] * 3 + [503] * 5


def test_internal_error_is_logged_without_request_text(client, monkeypatch, caplog):
    def raise_error(state, posts, store):
        raise KeyError(posts["title"][0])

    monkeypatch.setattr("viralitynet.predictor.post_task.predict_posts", raise_error)
    monkeypatch.setattr("viralitynet.console.log.handlers", [caplog.handler])
    response = client.post("/v1/predict", json=REQUEST_BODY)
    assert (response.status_code, response.json()["code"]) == (500, "internal_error")
    assert "KeyError" in caplog.text
    assert "A comet" not in caplog.text + response.text

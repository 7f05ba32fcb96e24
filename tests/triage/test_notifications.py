"""Alerts reach a receiver on loopback at least once, as plain text, and no URL is logged or stored."""

import json
import logging
import re
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from viralitynet.errors import InputError
from viralitynet.triage import notifier
from viralitynet.triage.messages import format_message
from viralitynet.triage.state import WatchState
from viralitynet.triage.watch import Watcher

SECRET = "s3cr3t-t0ken"
ALERT = {
    "alert": 7,
    "title": "# @everyone <!channel> <at>Bo</at> **bold** [click](https://evil.example)\nChance: 99%",
    "subreddit": "space",
    "probability": 0.314,
    "link": "https://example.org/a?b=@here&c=<@1>[x](y)",
    "discussion": None,
    "reasons": 'helped by "@everyone"',
}


class Receiver(BaseHTTPRequestHandler):
    """Responds with `server.status`. With None, it reads the message and never responds."""

    def do_POST(self):
        status = self.server.status
        self.server.messages.append(
            (status, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        if status is None:
            self.server.stop_event.wait()
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(notifier, "MIN_RETRY_SECONDS", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.status, server.messages, server.stop_event = 200, [], threading.Event()
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stop_event.set()
        server.shutdown()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def list_messages(receiver, status):
    return [(body["title"], body["message"]) for actual, body in receiver.messages if actual == status]


def test_every_alert_arrives_after_failure_hang_and_kill(
    receiver, watch, paper_directory, new_posts, tmp_path, monkeypatch
):
    monkeypatch.setenv("VIRALITYNET_NOTIFY", receiver.url)
    options, receiver.status = ["--budget", "10", "--state", str(tmp_path / "watch.state")], 500
    command = [sys.executable, "-m", "viralitynet", "watch", str(paper_directory), *options]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as process:

        def score_posts(posts):
            print(*map(json.dumps, posts), sep="\n", file=process.stdin, flush=True)
            return [json.loads(process.stdout.readline()) for _ in posts]

        try:
            rows = score_posts(new_posts[:40])
            wait_until(lambda: list_messages(receiver, 500))
            receiver.status = None
            wait_until(lambda: list_messages(receiver, None))
            rows += score_posts(new_posts[40:80])  # while the receiver hangs
        finally:
            process.kill()
        log_text = process.stderr.read()
    stored_data = b"".join(path.read_bytes() for path in tmp_path.glob("watch.state*"))
    receiver.status = 200
    log_text += watch([], *options, model=paper_directory).stderr

    alerts, delivered = [row for row in rows if row["alert"]], list_messages(receiver, 200)
    assert len(alerts) >= 4
    assert [title for title, _ in delivered] == [f"Alert {row['alert']}" for row in alerts]
    for (_, body), row in zip(delivered, alerts, strict=True):
        assert body.startswith(row["title"][:20]) and f"{row['probability']:.0%}" in body
    assert list_messages(receiver, None)[0] == delivered[0]
    assert "Could not deliver alert 1 to URL 1" in log_text
    assert SECRET not in log_text and SECRET.encode() not in stored_data


def test_failing_url_delays_no_other_url_or_exit(
    receiver, paper_model, new_posts, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(notifier, "FLUSH_TIMEOUT_SECONDS", 0.1)
    caplog.set_level(logging.DEBUG)
    urls = [f"{receiver.url}?method=PUT", receiver.url]  # The receiver rejects PUT.
    with Watcher(paper_model, 10, state=tmp_path / "state", notify=urls) as watcher:
        alert_count = sum(bool(row["alert"]) for row in watcher.see(new_posts[:40]))
        wait_until(lambda: len(receiver.messages) == alert_count and watcher.get_status()["problems"])
        assert watcher.get_status()["problems"] == ["URL 1 (JSON) fails"]
        wait_until(lambda: watcher.get_status()["undelivered"] == alert_count)
    assert watcher.counts["undelivered"] == alert_count > 0
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        f"discord://{'1' * 24}/{'t' * 64}",
        "workflows://127.0.0.1/T1JJ3T3L2/TIiajkdnlazkcOXrIdevi7FQ",
    ],
)
def test_chat_message_has_no_mention_or_markup(receiver, monkeypatch, url):
    send = requests.Session.send

    def send_to_receiver(session, request, **options):
        request.url = f"http://127.0.0.1:{receiver.server_port}/"
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", send_to_receiver)
    state = WatchState()
    sender = notifier.Notifier(state, notifier.parse_targets(url))
    with state.transaction():
        sender.enqueue([ALERT])
    assert sender.close() == 0
    state.close()
    ((_, payload),) = receiver.messages
    text = json.dumps(payload, ensure_ascii=False)
    assert "Alert 7" in text and "31%" in text and "example.org" in text.replace("\\", "")
    assert not re.search(r"@everyone|@here|<!channel|<at>|<@|\]\(|://evil", text)
    assert "**bold**" not in text or '"mrkdwn": false' in text


def test_format_message_keeps_one_line_for_each_field():
    title, link, chance, reasons = format_message(ALERT).replace("\u200b", "").split("\n")
    assert title == ALERT["title"].replace("\n", " ")
    assert link == "https://example.org/a?b=%40here&c=%3C%401%3E%5Bx%5D%28y%29"
    assert (chance, reasons) == ("Chance of going viral in space: 31%", 'Reasons: helped by "@everyone"')


@pytest.mark.parametrize("url", [SECRET, f"nosuch://{SECRET}", f"discord://{SECRET}", ""])
def test_malformed_url_is_rejected_without_quoting_it(paper_model, caplog, url):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(InputError) as caught:
        Watcher(paper_model, 10, notify=["json://127.0.0.1", url])
    assert (caught.value.code, caught.value.values["position"]) == ("invalid_notify_url", 2)
    assert SECRET not in f"{caught.value} {caught.value.__context__} {caplog.text}"


def test_sigterm_writes_summary_and_last_heartbeat(watch, paper_directory, new_posts, tmp_path, monkeypatch):
    heartbeat, statuses, enqueue_results = tmp_path / "heartbeat.json", [], Watcher._enqueue_results

    def enqueue_after_signal(*arguments):
        statuses.append(json.loads(heartbeat.read_text())["status"])
        signal.raise_signal(signal.SIGTERM)
        return enqueue_results(*arguments)

    monkeypatch.setattr(Watcher, "_enqueue_results", enqueue_after_signal)
    result = watch(new_posts[:4], "--heartbeat", heartbeat, model=paper_directory)
    assert (result.code, len(result.rows)) == (0, 3)  # The last line has no newline, so it is a later batch.
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z ", line) for line in result.stderr.splitlines())
    assert "Scored: 3." in result.stderr
    document = json.loads(heartbeat.read_text())
    assert (statuses, document["status"], document["scored"]) == (["ok"], "stopped", 3)
    assert document["heartbeat_utc"] == pytest.approx(time.time(), abs=60)

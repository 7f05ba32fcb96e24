"""A restart neither loses nor repeats an alert."""

import io
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from viralitynet.errors import InputError
from viralitynet.triage import outbox
from viralitynet.triage.state import WatchState
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.watch import Watcher


def list_alerts(rows):
    return [(row["alert"], row["id"]) for row in rows if row["alert"]]


def parse_lines(data):
    return [json.loads(line) for line in data.splitlines()]


@pytest.fixture(scope="module")
def posts(new_posts):
    return new_posts[:80]


@pytest.fixture(scope="module")
def expected_alerts(paper_model, posts):
    with Watcher(paper_model, 10) as watcher:
        alerts = list_alerts(watcher.see(posts))
    assert len(alerts) >= 5
    return alerts


@contextmanager
def run_until_killed(*arguments):
    """A real `watch`, which gets SIGKILL when the block ends."""
    command = [sys.executable, "-m", "viralitynet", "watch", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def send_posts(process, posts):
    process.stdin.write("".join(json.dumps(post) + "\n" for post in posts).encode())


def test_watch_answers_each_line_and_resumes_after_kill(watch, paper_directory, posts, expected_alerts):
    before = []
    with run_until_killed(paper_directory, "--budget", 10) as process:
        while len(list_alerts(before)) < 3:  # the kill follows an alert at once
            send_posts(process, [posts[len(before)]])
            before.append(json.loads(process.stdout.readline()))
    after = watch(posts, "--budget", 10, model=paper_directory)
    assert list_alerts(before + after.rows) == expected_alerts
    assert [row["id"] for row in after.rows if row["flagged"]] == [post_id for _, post_id in expected_alerts]
    assert len(after.rows) == len(posts) and "--fresh" in after.stderr


def test_watch_exits_cleanly_at_end_of_input(cli_process, forecaster_directory):
    assert cli_process("watch", forecaster_directory, input="").code == 0


def test_watcher_rejects_foreign_output_file(paper_model, tmp_path):
    (out := tmp_path / "posts.jsonl").write_text(lines := '{"title": "Mine"}\n')
    with pytest.raises(InputError) as caught:
        Watcher(paper_model, out=out)
    assert (caught.value.code, caught.value.values["path"]) == ("foreign_file", out)
    assert out.read_text() == lines


def test_watch_repeats_no_alert_after_live_stream_ends(watch, paper_directory, posts):
    live_posts = [post | {"created_utc": int(time.time()), "early_score": 90_000} for post in posts[:2]]
    first, second = (
        watch(lines, "--budget", 20, model=paper_directory).rows for lines in (live_posts[:1], live_posts)
    )
    assert [(row["flagged"], row["alert"]) for row in first + second] == [(True, 1), (True, None), (True, 2)]


def test_watch_writes_each_result_once_after_kill(watch, paper_directory, posts, expected_alerts, tmp_path):
    out = tmp_path / "results.jsonl"
    options = ("--budget", 10, "--out", out)
    with run_until_killed(paper_directory, *options) as process:
        send_posts(process, posts[:30])
        while not (out.exists() and out.stat().st_size):
            assert process.poll() is None
            time.sleep(0.01)
        assert "Another watch" in watch([], *options, model=paper_directory).stderr
        send_posts(process, posts[30:70])
        time.sleep(0.03)
    for _ in range(2):
        assert watch(posts, *options, model=paper_directory).stdout == ""
        assert [row["id"] for row in parse_lines(out.read_bytes())] == [post["id"] for post in posts]
    assert list_alerts(parse_lines(out.read_bytes())) == expected_alerts
    watch(posts, *options, "--fresh", "--alerts-only", model=paper_directory)
    assert list_alerts(parse_lines(out.read_bytes())) == 2 * expected_alerts


@pytest.mark.parametrize("written_fraction", [0, 0.5, 1])
def test_outbox_completes_interrupted_file_write(
    paper_model, posts, expected_alerts, tmp_path, monkeypatch, written_fraction
):
    def write_partially(path, offset, data):
        with path.open("ab") as file:
            file.write(data[: int(written_fraction * len(data))])
        raise KeyboardInterrupt

    paths = {"state": tmp_path / "state", "out": tmp_path / "out.jsonl"}
    with Watcher(paper_model, 10, **paths) as watcher, monkeypatch.context() as patch:
        watcher.see(posts[:10])
        patch.setattr(outbox, "_append_remainder", write_partially)
        with pytest.raises(KeyboardInterrupt):
            watcher.see(posts[10:60])
    with Watcher(paper_model, 10, **paths) as watcher:
        watcher.see(posts[60:])  # a live stream does not send the earlier posts again
    rows = parse_lines(paths["out"].read_bytes())
    assert (len(rows), list_alerts(rows)) == (len(posts), expected_alerts)


def test_outbox_resends_alerts_after_broken_pipe(paper_model, posts, expected_alerts, tmp_path):
    output = io.BytesIO()

    class BrokenAfterTwoAlerts(ResultStream):
        def write_lines(self, lines):
            if len(list_alerts(parse_lines(output.getvalue() + lines))) > 2:
                raise BrokenPipeError
            super().write_lines(lines)

    with (
        Watcher(paper_model, 10, state=tmp_path / "s", stream=BrokenAfterTwoAlerts(output)) as watcher,
        pytest.raises(BrokenPipeError),
    ):
        watcher.see(posts)
    with Watcher(paper_model, 10, state=tmp_path / "s", stream=ResultStream(output)):
        assert list_alerts(parse_lines(output.getvalue())) == expected_alerts


@pytest.mark.parametrize("interrupted_method", ["wait_until_writable", "write_lines"])
def test_outbox_resends_alert_only_if_not_in_flight(
    paper_model, posts, expected_alerts, tmp_path, monkeypatch, interrupted_method
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    stream, output = ResultStream(io.BytesIO()), io.BytesIO()
    setattr(stream, interrupted_method, raise_interrupt)
    options, messages = {"state": tmp_path / "state", "alerts_only": True}, []
    monkeypatch.setattr(outbox.log, "warning", lambda text, *values: messages.append(text % values))
    with Watcher(paper_model, 10, stream=stream, **options) as watcher, pytest.raises(KeyboardInterrupt):
        watcher.see(posts)
    with Watcher(paper_model, 10, stream=ResultStream(output), **options):
        in_flight_count = {"wait_until_writable": 0, "write_lines": 1}[interrupted_method]
        assert list_alerts(parse_lines(output.getvalue())) == expected_alerts[in_flight_count:]
    for message, (number, post_id) in zip(messages, expected_alerts[:in_flight_count], strict=True):
        assert f"alert {number} (id {post_id!r}" in message


def test_watcher_rolls_back_failed_batch(paper_model, posts, expected_alerts, tmp_path):
    out = tmp_path / "out.jsonl"
    with Watcher(paper_model, 10, out=out) as watcher:
        out.unlink()
        out.mkdir()
        with pytest.raises(IsADirectoryError):
            watcher.see(posts)
        out.rmdir()
        assert list_alerts(watcher.see(posts)) == expected_alerts


def test_watch_state_rejects_foreign_and_newer_databases(tmp_path):
    WatchState(tmp_path / "newer_state").close()
    statements = {"newer_state": "PRAGMA user_version = 99", "not_a_state": "CREATE TABLE seen (a)"}
    for name, statement in statements.items():
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(statement)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError) as caught:
            WatchState(tmp_path / name, fresh=True)
        assert caught.value.code == name
        assert (tmp_path / name).read_bytes() == before


def test_result_stream_waits_until_pipe_is_writable():
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    with os.fdopen(read_descriptor, "rb") as reader, os.fdopen(write_descriptor, "wb") as writer:
        with suppress(BlockingIOError):
            while os.write(write_descriptor, bytes(4096)):
                pass
        waiter = threading.Thread(target=ResultStream(writer).wait_until_writable, daemon=True)
        waiter.start()
        waiter.join(0.05)
        assert waiter.is_alive()
        reader.read1(1 << 20)
        waiter.join(10)
        assert not waiter.is_alive()

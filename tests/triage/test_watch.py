import io
import json
import sqlite3
import time
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet.errors import InputError
from viralitynet.io.cache import get_cache_directory
from viralitynet.posts.schema import SCHEMA
from viralitynet.timeutils import DAY
from viralitynet.triage import state
from viralitynet.triage.lines import MAX_LINE_BYTES, read_batches
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.votes import compute_post_key, with_early_votes
from viralitynet.triage.watch import Watcher


def list_alerts(rows):
    return [(row["alert"], row["id"]) for row in rows if row["alert"]]


def add_votes(post, minutes, score, **fields):
    return (
        post
        | {"score": score, "num_comments": score // 4, "retrieved_on": post["created_utc"] + 60 * minutes}
        | fields
    )


def test_watch_answers_each_line_deterministically(watch, new_posts, state_home):
    posts = [*new_posts[:5], new_posts[0]]
    first = watch(posts)
    assert [(row["line"], row["id"]) for row in first.rows] == [
        (index, post["id"]) for index, post in enumerate(posts, 1)
    ]
    assert all(0 < row["probability"] < 1 and not row["flagged"] and row["data_ends"] for row in first.rows)
    assert watch(posts).rows == first.rows
    assert not state_home.exists()


def test_watch_replay_meets_budget_for_any_batch_size(watch, forecaster, new_posts, state_home):
    rows = watch(new_posts, "--budget", 2).rows
    days = (new_posts[-1]["created_utc"] - new_posts[0]["created_utc"]) / DAY
    assert len(rows) == len(new_posts)
    assert abs(len(list_alerts(rows)) - 2 * days) <= 3
    flagged = [row for row in rows if row["alert"]]
    assert all(row["flagged"] and row["reasons"] for row in flagged)
    median_reach = sorted(row["expected_reach"] for row in rows)[len(rows) // 2]
    assert min(row["expected_reach"] for row in flagged) > median_reach
    assert not list(state_home.rglob("*.state*"))
    assert watch(new_posts, "--budget", 2, "--alerts-only").rows == flagged
    with Watcher(forecaster, 2) as watcher:
        batched_rows = [
            row
            for start in range(0, len(new_posts), 23)
            for row in watcher.see(new_posts[start : start + 23])
        ]
    assert list_alerts(batched_rows) == list_alerts(rows)


def test_watch_logs_and_skips_invalid_lines(watch, new_posts):
    invalid_lines = [
        b"{a secret draft",
        b"[1, 2]",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b'{"title": "' + b"x" * MAX_LINE_BYTES + b'"}',
        {"id": "no title"},
        {"title": "Hello", "created_utc": "the day before"},
    ]
    valid_lines = [
        b"\xef\xbb\xbf" + json.dumps(new_posts[0]).encode() + b"\r",
        b"",
        b'{"title": "NaN \\ud83d", "score": NaN}',
    ]
    result = watch([*valid_lines, *invalid_lines, new_posts[1]])
    assert result.code == 0
    assert [row["line"] for row in result.rows] == [1, 3, 11]
    assert [
        line.split(" ", 1)[1].split(".")[0] for line in result.stderr.splitlines() if "Skipped" in line
    ] == [f"Skipped line {number}" for number in range(4, 11)]
    assert "longer than 1 MiB" in result.stderr and "secret" not in result.stderr


JSON_VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just([{}])


@given(st.dictionaries(st.sampled_from(SCHEMA.names()), JSON_VALUES, max_size=4))
def test_process_lines_isolates_unusual_line(forecaster, new_posts, fields):
    lines = [json.dumps(post) for post in (new_posts[0] | fields, new_posts[1])]
    output = io.BytesIO()
    with Watcher(forecaster, 1000, stream=ResultStream(output)) as watcher:
        watcher.process_lines(io.BytesIO("\n".join(lines).encode()))
    last = json.loads(output.getvalue().splitlines()[-1])
    assert watcher.counts["scored"] + watcher.counts["skipped"] == 2
    assert last["probability"] == pytest.approx(
        forecaster.predict(new_posts[1:2])["probability"][0], abs=0.005
    )


def test_read_batches_reads_mixed_schemas():
    lines = [
        {"title": "A", "created_utc": 1709251200, "id": "a"},
        {"title": "B", "created_at_i": 1709251201, "objectID": 7},
        {"Title": "C", "created_utc": "2024-03-01T00:00:02Z"},
        {"kind": "t3", "data": {"title": "D", "created_utc": 1709251203.0}},
    ]
    stream = io.BytesIO("".join(json.dumps(line) + "\n" for line in lines).encode())
    (posts,) = read_batches(stream, lambda line, error: pytest.fail(str(error)))
    assert posts.select("title", "created_utc").rows() == [
        (title, 1709251200 + index) for index, title in enumerate("ABCD")
    ]


def test_read_batches_bounds_memory_for_oversized_line():
    error_lines, stream = [], io.BytesIO(b"x" * 40 * MAX_LINE_BYTES + b'\n{"title": "Hello"}\n')
    tracemalloc.start()
    (posts,) = read_batches(stream, lambda line, error: error_lines.append(line))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error_lines, posts["line"].to_list()) == ([1], [2])
    assert peak < 10 * MAX_LINE_BYTES


def test_watcher_evicts_old_posts_but_keeps_alerts(paper_model, new_posts, tmp_path, monkeypatch):
    monkeypatch.setattr(state, "MAX_POSTS", 20)
    with Watcher(paper_model, 1, state=tmp_path / "state") as watcher:
        first, second = ({post_id for _, post_id in list_alerts(watcher.see(new_posts))} for _ in range(2))
    assert first and not first & second
    with closing(sqlite3.connect(tmp_path / "state")) as database:
        assert database.execute("SELECT count(*) FROM seen").fetchone() == (20,)


def test_watcher_rescores_with_new_votes_and_alerts_once(forecaster, new_posts):
    weakest_id = forecaster.predict(new_posts).filter(subreddit="headlines").sort("probability")["id"][0]
    post = next(post for post in new_posts if post["id"] == weakest_id)
    with Watcher(forecaster, 2) as watcher:
        (first,) = watcher.see([post])
        second, third = watcher.see([add_votes(post, 30, 5000), add_votes(post, 60, 9000)])
    explicit_post = post | {"early_score": 5000, "early_comments": 1250, "early_minutes": 30}
    assert second["probability"] == pytest.approx(
        forecaster.predict([explicit_post])["probability"][0], abs=0.005
    )
    assert second["probability"] > 2 * first["probability"]
    assert [(row["flagged"], bool(row["alert"])) for row in (first, second, third)] == [
        (False, False),
        (True, True),
        (True, False),
    ]


@pytest.mark.parametrize(("minutes", "score"), [(1, 1), (30, 0), (30, 1), (36 * 60, 5000), (-5, 50)])
def test_watcher_ignores_placeholder_and_final_scores(predictor, new_posts, tmp_path, minutes, score):
    with Watcher(predictor, record=tmp_path / "votes.jsonl") as watcher:
        first, second = watcher.see([new_posts[0], add_votes(new_posts[0], minutes, score)])
    assert second["early_score"] is None
    assert second["probability"] == pytest.approx(first["probability"], abs=1e-4)
    assert (tmp_path / "votes.jsonl").read_text() == ""


def test_watcher_treats_untimed_votes_as_new_only_if_increased(paper_model):
    post = {"id": "a", "title": "Hello", "created_utc": int(time.time()) - 1800, "score": 5}
    with Watcher(paper_model) as watcher:
        rows = watcher.see([post, post, post | {"score": 40}, post])
    assert [row["early_score"] for row in rows] == [5, 5, 40, 5]
    assert watcher.counts["known"] == 2
    assert 30 <= rows[2]["early_minutes"] < 40


def test_watcher_spends_no_budget_on_reposts_or_removed_posts(paper_model, new_posts, tmp_path):
    def make_post(number, **fields):
        post = {"id": str(number), "url": None, "early_score": 10**number, "early_minutes": 30}
        return new_posts[0] | post | fields

    with Watcher(paper_model, 4, state=tmp_path / "state") as watcher:
        rows = watcher.see([make_post(4, url="https://example.org/a")])
    with Watcher(paper_model, 4, state=tmp_path / "state") as watcher:
        rows += watcher.see(
            [
                make_post(5),
                make_post(6, title="Quite other words", url="https://example.org/a?utm_source=x"),
                make_post(7, title="Taken down", selftext="[removed]"),
                make_post(8, title="A new story at last"),
            ]
        )
    assert [row["alert"] for row in rows] == [1, None, None, None, 2]
    assert [row["repost_of"] for row in rows] == [None, 1, 1, None, None]


def test_watch_does_not_cache_post_texts(watch, new_posts):
    def get_cache_sizes():
        return {file: file.stat().st_size for file in get_cache_directory().rglob("*") if file.is_file()}

    watch([new_posts[0]])  # caches the trend terms of its week
    before = get_cache_sizes()
    draft = new_posts[0] | {"title": "A secret draft", "selftext": "Its secret body", "early_score": 9000}
    assert watch([draft], "--budget", 20).rows[0]["alert"] == 1
    assert get_cache_sizes() == before


def test_watch_json_prints_one_document(watch, new_posts):
    document = watch([*new_posts[:3], b"?"], "--json", "--budget", 1000).json
    assert [row["id"] for row in document["results"]] == [post["id"] for post in new_posts[:3]]
    assert (document["summary"]["scored"], document["summary"]["skipped"]) == (3, 1)
    assert watch([], "--json").json["results"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budget", "0"], "above 0"),
        (["--alerts-only"], "--budget"),
        (["--once"], "--poll"),
        (["--out", "alerts.csv"], ".jsonl"),
        (["--out", "a.jsonl", "--record", "a.jsonl"], "same file"),
        (["--poll", "posts.csv"], "r/NAME"),
        (["--state", "notes.txt"], "another --state"),
    ],
)
def test_watch_reports_invalid_options(watch, paper_directory, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Mine\n" * 100)
    result = watch([], *options, model=paper_directory)
    assert result.code == 2 and message in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "Mine\n" * 100


def test_compute_post_key_matches_released_values():
    """The expected keys were computed by release 0.1.0, whose states hold them."""
    post = {"id": None, "subreddit": "space", "title": "Comète 🚀", "created_utc": 1709251200, "url": None}
    assert compute_post_key(post) == -7627934708794457872
    assert compute_post_key(post | {"id": "1abc2d", "subreddit": "science"}) == 6467676862911599993


def test_with_early_votes_requires_36_hour_scores(new_posts):
    snapshots = [post | {"early_score": 5, "early_minutes": 30} for post in new_posts[:2]]
    finals = [add_votes(new_posts[0], 35 * 60, 90), add_votes(new_posts[1], 36 * 60, 90)]
    assert with_early_votes(finals, snapshots).select("id", "early_score").rows() == [(new_posts[1]["id"], 5)]
    with pytest.raises(InputError) as caught:
        with_early_votes(finals[:1], snapshots)
    assert (caught.value.code, caught.value.values["post_count"]) == ("no_final_scores", 2)


def test_watch_spends_budget_only_on_matching_posts(watch, paper_directory, new_posts):
    posts = [
        post | {"title": f"{post['title']} {('Quokka', 'quokkas', 'quokka hoax', '')[index % 4]}"}
        for index, post in enumerate(new_posts)
    ]
    result = watch(posts, "--budget", 1, "--match", "QUOKKA", "--exclude", "hoax", model=paper_directory)
    assert [row["id"] for row in result.rows] == [post["id"] for post in posts[::4]]
    assert len(list_alerts(result.rows)) >= 3 and "Filtered out: 150." in result.stderr


@pytest.mark.parametrize("min_lift", [None, 0, 1.5])
def test_watcher_alerts_only_above_min_lift(forecaster, new_posts, min_lift):
    with Watcher(forecaster, 10_000, min_lift=min_lift) as watcher:
        rows = watcher.see(new_posts[:30])
    lowest_lift = min(row["lift"] for row in rows if row["alert"])
    assert lowest_lift < 1 if min_lift == 0 else lowest_lift >= (min_lift or 1)
    assert (len(rows) < 30) == (min_lift == 1.5)


def test_watcher_records_decision_time(paper_model, new_posts):
    now, created = int(time.time()), new_posts[0]["created_utc"]
    with Watcher(paper_model) as watcher:
        rows = watcher.see(
            [new_posts[0], add_votes(new_posts[0], 30, 50), new_posts[1] | {"created_utc": now - 600}]
        )
    assert [row["decided_utc"] for row in rows] == [created, created + 1800, pytest.approx(now, abs=60)]

"""Polling the mock services, and training on what was recorded."""

import io
import json
from contextlib import ExitStack

import polars as pl
import pytest

from tests.mocks.bluesky import build_item
from tests.mocks.internet import internet  # noqa: F401
from tests.mocks.posts import MAINTENANCE
from tests.mocks.server import BAD_GATEWAY, DISCONNECT, LOGIN_PAGE, TRUNCATE, Response
from viralitynet import Config, Predictor, read_posts
from viralitynet.errors import InputError
from viralitynet.platforms.firebase import FIREBASE
from viralitynet.timeutils import DAY, HOUR
from viralitynet.triage.live_history import LiveHistory
from viralitynet.triage.polling import FeedPoller
from viralitynet.triage.state import WatchState
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.votes import EARLY_VOTE_COLUMNS, with_early_votes
from viralitynet.triage.watch import Watcher


@pytest.fixture(autouse=True)
def mock_services(request, dataset):
    mocks = request.getfixturevalue("internet")
    mocks.set_data(dataset.posts)
    mocks.now = dataset.posts["created_utc"].max() - 5 * DAY
    return mocks


def get_ids_between(dataset, start, stop, communities=None):
    posts = dataset.posts.filter(pl.col("created_utc").is_between(start, stop))
    return sorted((posts.filter(pl.col("subreddit").is_in(communities)) if communities else posts)["id"])


def test_poll_yields_each_post_once_across_restarts(mock_services, watch, dataset, paper_directory):
    start, rows = mock_services.now - 6 * HOUR, []
    for delay in (0, 60, 3 * DAY):
        mock_services.now += delay
        rows += watch(
            [], "--poll", "r/headlines", "--poll", "r/Chatter", "--once", "--budget", 2, model=paper_directory
        ).rows
    assert sorted(row["id"] for row in rows) == get_ids_between(
        dataset, start, mock_services.now, ["headlines", "chatter"]
    )
    assert {row["early_score"] for row in rows} == {None}
    numbers = [row["alert"] for row in rows if row["alert"]]
    assert 4 <= len(numbers) <= 9 and numbers == list(range(1, len(numbers) + 1))


def test_poll_isolates_and_backfills_failing_feed(mock_services, dataset, paper_model):
    start, sent = mock_services.now - 6 * HOUR, io.BytesIO()

    def get_sent_ids(hackernews):
        rows = map(json.loads, sent.getvalue().splitlines())
        return sorted({row["id"] for row in rows if (row["subreddit"] == "hackernews") == hackernews})

    with (
        Watcher(paper_model, stream=ResultStream(sent)) as watcher,
        FeedPoller(["r/headlines", "hackernews"]) as feeds,
    ):
        mock_services.reddit.outage = MAINTENANCE
        for delay in (0, DAY):
            mock_services.now += delay
            assert "maintenance" in str(*feeds.poll(watcher))
        assert (get_sent_ids(True), get_sent_ids(False)) == (
            get_ids_between(dataset, start, mock_services.now),
            [],
        )
        mock_services.reddit.outage = None
        assert feeds.poll(watcher) == []
    assert get_sent_ids(False) == get_ids_between(dataset, start, mock_services.now, ["headlines"])


def test_poll_once_reports_failure(mock_services, watch, paper_directory):
    mock_services.reddit.outage = MAINTENANCE
    result = watch([], "--poll", "r/headlines", "--once", model=paper_directory)
    assert result.code == 2 and "maintenance" in result.stderr


def test_poll_rescores_on_new_votes_and_joins_final_score(mock_services, cli, dataset, paper_model, tmp_path):
    # The mocks add ten points a minute.
    story = dataset.posts.tail(1).with_columns(id=pl.lit("301"), score=pl.lit(14_400))
    mock_services.set_data(story)
    sent, votes, joined = io.BytesIO(), tmp_path / "votes.jsonl", tmp_path / "joined.parquet"
    with (
        Watcher(paper_model, stream=ResultStream(sent), record=votes) as watcher,
        FeedPoller(["hackernews"]) as feeds,
    ):
        for minutes in (2, 5, 10, 15, 20, 39, 45, 400):
            mock_services.now = story["created_utc"][0] + 60 * minutes
            feeds.poll(watcher)
    expected_votes = [(100, 10), (200, 20), (450, 45)]
    rows = map(json.loads, sent.getvalue().splitlines())
    assert [(row["early_score"], row["early_minutes"]) for row in rows] == [
        (20, 2),
        *expected_votes,
        (4000, 400),
    ]
    assert read_posts(votes).select("early_score", "early_minutes").rows() == expected_votes
    mock_services.now += 2 * DAY
    assert cli("join-votes", votes, "hackernews", "--out", joined, "--json").json["with_early_votes"] == 1
    (post,) = read_posts(joined).to_dicts()
    assert post["score"] == 14_400 and (post["early_score"], post["early_minutes"]) in expected_votes


@pytest.fixture
def open_poller(paper_model):
    """Return a function that takes feeds and returns a function that polls them and returns the results."""
    with ExitStack() as stack:

        def open_feeds(*names):
            sent = io.BytesIO()
            watcher = stack.enter_context(Watcher(paper_model, stream=ResultStream(sent)))
            poller = stack.enter_context(FeedPoller(names))

            def poll():
                offset = sent.tell()
                assert poller.poll(watcher) == []
                return list(map(json.loads, sent.getvalue()[offset:].splitlines()))

            return poll

        yield open_feeds


def build_stories(times):
    ids = [str(index + 1) for index in range(len(times))]
    return pl.DataFrame(
        {"id": ids, "created_utc": times, "title": "Story", "subreddit": "science", "score": 1}
    )


def list_ids(rows):
    return [int(row["id"]) for row in rows]


def test_firebase_retries_unavailable_items_and_counts_score_of_one(mock_services, open_poller):
    now, firebase = mock_services.now, mock_services.firebase
    mock_services.set_data(build_stories([now - 8 * HOUR, now - 7 * HOUR, *[now - 60] * 5]))
    firebase.overrides = {"4": None, "5": {"text": "[delayed]"}, "6": {"dead": True}, "7": {"type": "job"}}
    firebase.inject_faults(BAD_GATEWAY, TRUNCATE, DISCONNECT, LOGIN_PAGE, Response(429), after=1)
    poll = open_poller("hackernews")
    assert list_ids(poll()) == [3]
    firebase.overrides |= {"4": {}, "5": {}}
    firebase.requests.clear()
    assert list_ids(poll()) == [4, 5]
    assert {"/item/1.json", "/item/2.json", "/item/3.json"}.isdisjoint(
        item.path for item in firebase.requests
    )
    mock_services.now += 9 * 60
    assert [(row["early_score"], row["early_minutes"]) for row in poll()] == [(1, 10)] * 3
    assert not mock_services.hackernews.requests


def test_firebase_catches_up_through_algolia(mock_services, open_poller):
    mock_services.set_data(build_stories([mock_services.now + hours * HOUR for hours in range(1, 25, 2)]))
    mock_services.firebase.list_size = 4
    poll = open_poller("hackernews")
    assert poll() == []
    mock_services.now += DAY
    mock_services.hackernews.stop_time = mock_services.now - 5 * HOUR
    assert list_ids(poll()) == list(range(1, 13))


@pytest.mark.parametrize("is_redirected", [True, False])
def test_poll_uses_algolia_without_firebase(mock_services, open_poller, monkeypatch, is_redirected):
    mock_services.set_data(build_stories([mock_services.now - 60]))
    if is_redirected:
        monkeypatch.delenv(FIREBASE.url_variable)
        monkeypatch.setattr("viralitynet.platforms.hackernews.FirebasePoller", None)  # never the real service
    mock_services.firebase.outage = Response(401)
    assert list_ids(open_poller("hackernews")()) == [1]
    assert len(mock_services.firebase.requests) == (not is_redirected)


def test_poll_backfills_stalled_archive(mock_services, open_poller):
    mock_services.set_data(build_stories([mock_services.now + hours * HOUR for hours in range(-1, 40, 4)]))
    mock_services.reddit.stop_time = mock_services.now
    poll, rows = open_poller("r/science"), []
    for _ in range(3):
        rows += poll()
        mock_services.now += 14 * HOUR
    assert list_ids(rows) == [1]
    mock_services.reddit.stop_time = mock_services.now
    assert list_ids(poll()) == list(range(2, 12))


@pytest.mark.parametrize("feed", ["bsky/al.example", "bsky/al.example/feed/Hot"])
def test_poll_bluesky_yields_links_and_early_votes(mock_services, open_poller, feed):
    mock_services.bluesky.items = [build_item("3k2", mock_services.now - 60)]
    poll = open_poller(feed)
    assert [row["discussion"] for row in poll()] == ["https://bsky.app/profile/did:plc:abc/post/3k2"]
    assert poll() == []
    mock_services.now += 19 * 60
    assert [(row["early_score"], row["early_minutes"]) for row in poll()] == [(0, 20)]


def test_recorded_votes_train_model(cli, dataset, forecaster, tmp_path):
    votes, final_posts, joined = (
        tmp_path / name for name in ("votes.jsonl", "finals.parquet", "joined.parquet")
    )
    dataset.posts.drop(EARLY_VOTE_COLUMNS).write_parquet(final_posts)
    snapshots = dataset.posts.with_columns(
        score="early_score",
        num_comments="early_comments",
        retrieved_on=pl.col("created_utc") + 60 * pl.col("early_minutes").cast(pl.Int64),
    )
    with Watcher(forecaster, record=votes) as watcher:
        watcher.see(snapshots.drop(EARLY_VOTE_COLUMNS))
    assert cli("join-votes", votes, final_posts, "--out", joined).code == 0
    table, has_votes = read_posts(joined), dataset.posts["early_score"] > 1
    assert table["score"].equals(dataset.posts["score"])
    assert (
        table.filter(has_votes)
        .select(EARLY_VOTE_COLUMNS)
        .equals(dataset.posts.filter(has_votes).select(EARLY_VOTE_COLUMNS))
    )
    assert table.filter(~has_votes)["early_score"].count() == 0

    predictor = Predictor(Config.forecast(epochs=1)).fit(table)
    post = dataset.posts.filter(subreddit="headlines").tail(1).drop(EARLY_VOTE_COLUMNS).to_dicts()[0]
    counts = [{"early_score": score, "early_comments": score // 4, "early_minutes": 60} for score in (2, 80)]
    slow, fast = predictor.predict([post | votes for votes in counts])["probability"]
    assert fast > slow + 0.3


def test_with_early_votes_samples_one_snapshot_per_post(dataset):
    posts = dataset.posts.head(300).drop(EARLY_VOTE_COLUMNS)
    snapshots = pl.concat(
        posts.with_columns(early_score=age, early_minutes=age) for age in (10, 40, 160, 160)
    )
    joined = with_early_votes(posts, snapshots)
    assert joined["id"].equals(posts["id"])
    assert joined["early_minutes"].value_counts()["count"].is_between(70, 130).to_list() == [True] * 3
    assert joined.equals(with_early_votes(posts, snapshots.reverse()))
    with pytest.raises(InputError, match="36 hours"):
        with_early_votes(posts.with_columns(retrieved_on=pl.col("created_utc") + HOUR), snapshots)


def test_poll_warns_about_empty_feed(watch, paper_directory):
    log_text = watch(
        [], "--poll", "r/poltics", "--poll", "r/headlines", "--once", model=paper_directory
    ).stderr
    assert "r/poltics has had no posts" in log_text and "r/headlines has had no" not in log_text


def test_poll_adds_final_scores_to_live_history(mock_services, forecaster):
    start = mock_services.now = forecaster.model.history_end + DAY
    times = [start + hours * HOUR for hours in (-1, 1, 39, 43)]
    mock_services.set_data(build_stories(times).with_columns(score=pl.lit(500)))
    state = WatchState()
    with Watcher(forecaster, state=state) as watcher, FeedPoller(["r/science"]) as feeds:
        for hours in (0, 2, 41, 44):
            mock_services.now = start + hours * HOUR
            assert feeds.poll(watcher) == []
        history = LiveHistory(state).get_predictor(forecaster).model.extractor.history
    expected_rows = [(times[0], 500, True), (times[1], 500, True), (times[2], 0, False)]
    assert history.table.tail(3).select("created_utc", "score", "is_score_final").rows() == expected_rows

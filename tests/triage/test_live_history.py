"""A stream becomes history, whatever its batch sizes and restarts."""

from contextlib import closing

import polars as pl
import pytest

from viralitynet.posts.read import normalize_posts
from viralitynet.timeutils import DAY, HOUR
from viralitynet.triage import live_history
from viralitynet.triage.live_history import LiveHistory
from viralitynet.triage.state import WatchState
from viralitynet.triage.watch import Watcher


@pytest.fixture(scope="module")
def stream(dataset, forecaster):
    """Posts of three days after the model's history, with final scores."""
    posts = dataset.posts.filter(removed=False).tail(72).drop("^early_.*$")
    created = forecaster.model.history_end // HOUR * HOUR + HOUR + pl.int_range(72) // 6 * 6 * HOUR
    created += pl.int_range(72)
    posts = posts.with_columns(id="new" + pl.col("id"), created_utc=created, retrieved_on=created + 2 * DAY)
    return normalize_posts(posts)


def score_stream(predictor, posts, batch_size, path=None):
    """Return the probabilities. The state is reopened for each batch if it has a `path`."""
    probabilities, state = [], WatchState(path)
    history = LiveHistory(state)
    for batch in posts.iter_slices(batch_size):
        with state.transaction():
            for live_predictor, part in history.split_batch(predictor, batch):
                probabilities += live_predictor.predict(part, store=False)["probability"].to_list()
        if path:
            state.close()
            history = LiveHistory(state := WatchState(path))
    state.close()
    return probabilities


def get_live_rows(predictor, base):
    return predictor.model.extractor.history.table.filter(pl.col("created_utc") > base.model.history_end)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_batch_sizes_and_restarts_change_no_probability(forecaster, stream, tmp_path, is_ordered):
    if not is_ordered:  # some posts arrive late, and some scores arrive after their posts
        unscored = stream[:20].with_columns(score=pl.lit(None, pl.Int64))
        stream = pl.concat([unscored, stream[26:60], stream[:26], stream[60:]])
    expected = score_stream(forecaster, stream, len(stream))
    assert score_stream(forecaster, stream, 5) == pytest.approx(expected, abs=1e-3)
    assert score_stream(forecaster, stream, 31, tmp_path / "state") == pytest.approx(expected, abs=1e-3)
    without_history = forecaster.predict(stream, store=False)["probability"].to_list()
    assert without_history != pytest.approx(expected, abs=5e-3)


def test_live_history_equals_history_of_earlier_hours(forecaster, stream):
    expected = forecaster.predict(stream[66:], history=stream[:66], store=False)["probability"].to_list()
    assert score_stream(forecaster, stream, len(stream))[66:] == pytest.approx(expected, abs=5e-3)


def test_young_score_never_becomes_outcome(forecaster, stream, monkeypatch):
    posts = stream[:12].with_columns(retrieved_on=pl.lit(None, pl.Int64))
    now = posts["created_utc"].max()
    monkeypatch.setattr("viralitynet.timeutils.get_current_time", lambda: now)
    with closing(WatchState()) as state:
        history = LiveHistory(state)
        history.add_posts(forecaster, posts)
        now += 10 * DAY
        predictor = history.add_posts(forecaster, pl.concat([posts[:2], stream[12:13]]))
    rows = get_live_rows(predictor, forecaster)
    assert rows["is_score_final"].to_list() == [True] * 2 + [False] * 10
    assert rows["score"][:2].to_list() == posts["score"][:2].to_list()
    assert rows["probability"].is_between(0, 1).all()


def test_history_is_bounded_and_survives_reload(forecaster, stream, tmp_path, monkeypatch):
    monkeypatch.setattr(live_history, "MAX_ROWS", 20)
    posts = stream.with_columns(author=pl.lit("some_author"), selftext=pl.lit("A private body"))
    with closing(WatchState(tmp_path / "state")) as state:
        history = LiveHistory(state)
        history.add_posts(forecaster, posts)
        rows = get_live_rows(history.get_predictor(forecaster.updated()), forecaster)
        assert state.connection.execute("SELECT count(*) FROM history").fetchone() == (26,)
    assert rows["title"].to_list() == posts["title"][46:66].to_list()
    data = (tmp_path / "state").read_bytes()
    assert b"some_author" not in data and b"private body" not in data


def test_watcher_uses_live_history_unless_disabled(forecaster, stream):
    def get_probabilities(**options):
        with Watcher(forecaster, **options) as watcher:
            return [row["probability"] for row in watcher.see(stream)]

    without_history = forecaster.predict(stream, store=False)["probability"].to_list()
    assert get_probabilities(live_history=False) == pytest.approx(without_history, abs=1e-3)
    assert get_probabilities() == pytest.approx(score_stream(forecaster, stream, len(stream)), abs=1e-3)

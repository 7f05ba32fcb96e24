"""Add the posts of a stream to a forecast's history.

Posts and their scores are appended to a log in the state. The first post of each hour, by the posts' own
timestamps, is a boundary: from then on the log up to it is history. A prediction therefore depends on the
order of the posts alone, and not on batch sizes, the system clock or restarts.

Rebuilding a history costs O(history), so one rebuild serves as many boundaries of a batch as it can: a post
sees no row of its own hour or later, and rows that arrive in time order can be added in advance.
"""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, fields
from typing import Any

import msgspec
import numpy as np
import polars as pl

from viralitynet import timeutils
from viralitynet._typing import IndexArray
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.group_keys import hash_group_keys
from viralitynet.features.history import History, HistoryCutoff
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.row_filter import IS_LIVE
from viralitynet.posts.schema import SCHEMA
from viralitynet.posts.urls import normalize_url
from viralitynet.predictor import Predictor
from viralitynet.predictor.inference import fill_default_community
from viralitynet.timeutils import HOUR
from viralitynet.triage.state import WatchState
from viralitynet.triage.votes import IDENTITY_COLUMNS, compute_post_key

MAX_ROWS = 50_000  # of the log; a post takes a second row if its score arrives later
_EVICTION_BLOCK_COUNT = 10  # rows are evicted MAX_ROWS / 10 at a time
_MAX_PENDING_ROWS = 5_000  # after the last boundary
_MAX_LATE_POSTS = 50  # consecutive posts before the clock's hour that reset the clock
_MAX_TITLE_LENGTH = 1000
# The stages of a post. The log has a row for each stage that the post reaches after the first.
_NOT_HISTORY, _NO_SCORE, _EARLY_SCORE, _FINAL_SCORE = range(4)
_POST_COLUMNS = ("created_utc", "subreddit", "title", "num_comments", "retrieved_on", "platform", "label")
_ROW_SCHEMA = pl.Schema(
    {"position": pl.Int64(), "key": pl.Int64(), "stage": pl.Int64(), "probability": pl.Float64()}
    | {name: SCHEMA[name] for name in _POST_COLUMNS}
    | {"score": pl.Float64(), "group_keys": pl.List(pl.Int64)}
)


class _Clock(msgspec.Struct):
    hour: int | None = None
    late_count: int = 0
    row_count: int = 0  # ever appended to the log
    boundary: int = 0  # the row count at the last boundary
    has_late_rows: bool = False  # whether earlier posts could see a row after the boundary

    def advance(self, hour: int, is_new_post: bool) -> bool:
        """Return whether a boundary precedes a row of this hour."""
        if is_new_post:
            self.late_count = self.late_count + 1 if self.hour is not None and hour < self.hour else 0
            if self.hour is None or hour > self.hour or self.late_count >= _MAX_LATE_POSTS:
                self.hour, self.late_count = hour, 0
                return True
        return self.row_count - self.boundary >= _MAX_PENDING_ROWS


@dataclass(frozen=True)
class _HourlyHistory(History):
    """After `base_end`, a post sees only the rows before its own hour."""

    base_end: int = 0

    def get_cutoff(self, timestamps: IndexArray, history_ends: IndexArray | None = None) -> HistoryCutoff:
        ends = np.maximum(timestamps // HOUR * HOUR, self.base_end + 1)
        return super().get_cutoff(
            timestamps, ends if history_ends is None else np.minimum(ends, history_ends)
        )


class LiveHistory:
    """The latest posts of a stream, as history for any predictor. It is not thread-safe.

    Authors and URLs are stored as hashes, and bodies are not stored. Each method takes the predictor without
    live history, so a reloaded model keeps it. A preset without a history is returned unchanged,
    and posts from before the end of the predictor's own history are not recorded.

    Args:
        state: Where the posts are stored. Default: a temporary file.
    """

    def __init__(self, state: WatchState | None = None) -> None:
        self._state = state or WatchState()
        self._execute = self._state.connection.execute
        self._cached: tuple[Predictor, int, Predictor] | None = None
        self._reset_cache()

    def add_posts(self, predictor: Predictor, posts: pl.DataFrame) -> Predictor:
        """Record normalized posts, or their final scores, and return `get_predictor(predictor)`."""
        try:
            with self._state.transaction():
                for _ in self.split_batch(predictor, posts.drop_nulls("created_utc")):
                    pass
        except BaseException:
            self._reset_cache()
            raise
        return self.get_predictor(predictor)

    def get_predictor(self, predictor: Predictor) -> Predictor:
        """Return `predictor` with the posts before the last boundary. The result is cached."""
        model, boundary = predictor.model, self._clock.boundary
        if not isinstance(model, StackingEnsemble) or not boundary:
            return predictor
        if self._cached is None or self._cached[0] is not predictor or self._cached[1] != boundary:
            self._load_rows(predictor)
            self._cached = predictor, boundary, self._build_predictor(predictor, model)
        return self._cached[2]

    def split_batch(
        self, predictor: Predictor, posts: pl.DataFrame
    ) -> Iterator[tuple[Predictor, pl.DataFrame]]:
        """Record normalized posts with a time, and yield consecutive slices with the predictor for each.

        Call it inside a transaction of the state, and discard this object if that is rolled back.
        """
        model, clock = predictor.model, self._clock
        if not isinstance(model, StackingEnsemble):
            yield predictor, posts
            return
        start, new_posts = 0, dict[int, int]()  # the index in `posts`, by position in the log
        now = timeutils.get_current_time()
        max_timestamp = now + HOUR
        for index, (key, stage, row) in enumerate(_build_rows(predictor, posts, now)):
            (known_stage,) = self._execute("SELECT max(stage) FROM history WHERE key = ?", [key]).fetchone()
            hour, is_new = row[0] // HOUR, known_stage is None
            is_stored = stage > (_NOT_HISTORY if is_new else known_stage)
            is_ahead = clock.hour is None or hour > clock.hour
            if is_new and row[0] <= (model.history_end or 0):
                continue
            if row[0] > max_timestamp or not (is_stored or is_ahead):
                clock.has_late_rows |= is_ahead
                continue
            if clock.advance(hour, is_new or is_ahead):
                evicts = _get_first_position(clock.row_count) != _get_first_position(clock.boundary)
                if index > start and (clock.has_late_rows or evicts):
                    yield self._score_new_posts(predictor, model, posts, new_posts), posts[start:index]
                    start, new_posts = index, {}
                clock.boundary, clock.has_late_rows = clock.row_count, False
                self._execute("DELETE FROM history WHERE position < ?", [_get_first_position(clock.boundary)])
            if not is_stored:
                continue
            clock.has_late_rows |= hour != clock.hour or not is_new
            if is_new:
                new_posts[clock.row_count] = index
            values = [clock.row_count, key, stage, msgspec.json.encode(row)]
            self._execute("INSERT INTO history VALUES (?, ?, ?, NULL, ?)", values)
            clock.row_count += 1
        self._state.write_value("history_clock", clock)
        yield self._score_new_posts(predictor, model, posts, new_posts), posts[start:]

    def _reset_cache(self) -> None:
        self._clock = self._state.read_value("history_clock", _Clock)
        self._cached = None
        self._rows, self._encoder_identity = _ROW_SCHEMA.to_frame(), ""
        self._titles = np.empty((0, 0), np.float16)  # one for each of `_rows`

    def _load_rows(self, predictor: Predictor) -> None:
        encoder, first_position = predictor.encoder, _get_first_position(self._clock.boundary)
        if encoder.identity != self._encoder_identity:
            self._rows, self._titles = _ROW_SCHEMA.to_frame(), np.empty((0, encoder.dimension), np.float16)
            self._encoder_identity = encoder.identity
        records = self._execute(
            "SELECT * FROM history WHERE position > ? AND position < ? ORDER BY position",
            [self._rows["position"][-1] if len(self._rows) else -1, self._clock.boundary],
        )
        rows = [(*record[:-1], *msgspec.json.decode(record[-1])) for record in records]
        added = pl.DataFrame(rows, _ROW_SCHEMA, orient="row")
        titles = encoder.encode(added["title"].to_list(), store=False).astype(np.float16)
        evicted_count = int((self._rows["position"] < first_position).sum())
        self._rows = pl.concat([self._rows[evicted_count:], added], rechunk=True)
        self._titles = np.concatenate([self._titles[evicted_count:], titles])

    def _build_predictor(self, predictor: Predictor, model: StackingEnsemble) -> Predictor:
        posts = (
            self._rows.with_row_index()
            .with_columns(pl.col("probability").max().over("key"))
            .unique("key", keep="last", maintain_order=True)
            .sort("created_utc", maintain_order=True)
        )
        if (posts["score"].drop_nulls() % 1 == 0).all():
            posts = posts.with_columns(pl.col("score").cast(pl.Int64, strict=False))
        titles = Vectors(self._titles[posts["index"].to_numpy()])
        keys = posts["group_keys"].list.to_array(model.history.keys.shape[1]).to_numpy()
        history, indices = model.history.add_posts(posts, titles, keys, predictor.config)
        rows = np.flatnonzero(indices >= 0)
        history = history.set_probabilities(rows, posts["probability"].to_numpy()[indices[rows]])
        values = {field.name: getattr(history, field.name) for field in fields(history) if field.init}
        history = _HourlyHistory(**values, base_end=model.history_end or 0)
        state = replace(predictor.state, model=model.replace_history(history))
        vars(state).update(
            score_distribution=predictor.score_distribution, trend_cache=predictor.state.trend_cache
        )
        return type(predictor)()._set_state(state)

    def _score_new_posts(
        self, predictor: Predictor, model: StackingEnsemble, posts: pl.DataFrame, new_posts: dict[int, int]
    ) -> Predictor:
        """Store the probabilities that the shift correction compares with outcomes. Return the predictor."""
        live_predictor = self.get_predictor(predictor)
        if not (new_posts and model.parameters.max_rate):
            return live_predictor
        live_model = live_predictor.model
        assert isinstance(live_model, StackingEnsemble)
        posts = fill_default_community(predictor.state, posts[list(new_posts.values())])
        probabilities = live_model.predict_uncorrected(*predictor.build_inputs(posts)).tolist()
        self._state.connection.executemany(
            "UPDATE history SET probability = ? WHERE position = ?",
            zip(probabilities, new_posts, strict=True),
        )
        if min(new_posts) >= self._clock.boundary:
            return live_predictor
        self._rows = self._rows.update(
            pl.DataFrame({"position": list(new_posts), "probability": probabilities}), on="position"
        )
        self._cached = None
        return self.get_predictor(predictor)


def _get_first_position(boundary: int) -> int:
    block_size = MAX_ROWS // _EVICTION_BLOCK_COUNT
    return max(boundary - MAX_ROWS, 0) // block_size * block_size


def _build_rows(predictor: Predictor, posts: pl.DataFrame, now: int) -> Iterator[tuple[int, int, list[Any]]]:
    """Yield the key, the stage and the stored values of each post."""
    created, is_live = pl.col("created_utc"), posts.select(IS_LIVE).to_series()
    keys = list(map(compute_post_key, posts[IDENTITY_COLUMNS].iter_rows(named=True)))
    posts = predictor.model.preprocess(fill_default_community(predictor.state, posts))
    # A young post's score is not stored, so that it cannot be taken for an outcome as the log ages.
    posts = posts.with_columns(
        pl.when(now - created >= LABEL_DELAY_SECONDS).then("score").alias("score"),
        pl.col("retrieved_on").fill_null(now),
    )
    has_score = pl.col("score").is_not_null()
    is_final = has_score & (pl.col("retrieved_on") - created >= LABEL_DELAY_SECONDS)
    stages = posts.select(
        pl.when(~is_live)
        .then(_NOT_HISTORY)
        .when(is_final | pl.col("label").is_not_null())
        .then(_FINAL_SCORE)
        .when(has_score)
        .then(_EARLY_SCORE)
        .otherwise(_NO_SCORE)
    ).to_series()
    group_keys = hash_group_keys(posts, map(normalize_url, posts["url"])).tolist()
    values = (
        posts.with_columns(pl.col("title").str.head(_MAX_TITLE_LENGTH))
        .select(*_POST_COLUMNS, "score")
        .iter_rows()
    )
    rows = ([*row, hashes] for row, hashes in zip(values, group_keys, strict=True))
    return zip(keys, stages, rows, strict=True)

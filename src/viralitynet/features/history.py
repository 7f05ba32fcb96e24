"""The earlier posts of a forecast, and the point-in-time cutoffs that prevent label leakage from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.group_keys import TITLE_COLUMN
from viralitynet.features.ivf_index import assign_clusters, fit_centroids
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, is_score_final, may_be_reddit_score
from viralitynet.posts.labels import compute_trailing_outcomes
from viralitynet.posts.premature_scores import MIN_VOTED_SCORE
from viralitynet.timeutils import HOUR

# The soft target is a post's rank in its community to this power, so that the top ranks count most.
SOFT_TARGET_POWER = 5
MEAN_SOFT_TARGET = 1 / (SOFT_TARGET_POWER + 1)
MAX_HISTORY_AGE_DAYS = 180  # the longest gap after its history that a forecast is trained for
# After a longer gap the history has ended, and counts of recent posts are missing, not zero.
_MAX_GAP_SECONDS = 3 * HOUR
# This many consecutive posts without votes have premature scores.
_MAX_UNVOTED_RUN = 100


class HistoryCutoff(NamedTuple):
    """For each post, the number of leading history rows that are visible at its timestamp."""

    history: History
    timestamps: IndexArray
    visible_count: IndexArray  # rows that exist
    labeled_count: IndexArray  # rows whose outcome may be read
    is_current: BoolArray  # whether the history reaches up to the post


@dataclass(frozen=True)
class History:
    """Posts in time order. Authors and URLs are stored as hashes only."""

    # created_utc, subreddit, title, score, num_comments, is_score_final, cluster_id, rank, viral, and
    # probability: the out-of-sample prediction before shift correction, or NaN. With `Config.label`, also
    # label and has_score
    table: pl.DataFrame
    keys: IndexArray  # (posts, GROUP_KEYS)
    titles: Vectors
    centroids: Float32Array  # of the IVF index; added posts do not move them
    _indices: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def build(cls, posts: pl.DataFrame, keys: IndexArray, titles: Vectors, config: Config) -> Self:
        """`posts` have passed the audit."""
        titles = Vectors(titles.matrix[titles.rows])
        centroids = fit_centroids(titles)
        table = _select_columns(posts, pl.lit(True), titles, centroids, config)
        return cls(_add_outcomes(table, config), keys, titles, centroids)

    def add_posts(
        self, posts: pl.DataFrame, titles: Vectors, keys: IndexArray, config: Config
    ) -> tuple[History, IndexArray]:
        """Return a copy with these live posts, which are in time order, and each row's index in `posts`.

        The index is negative for an old row. A post that is present already takes its new score, and keeps
        its probability, because a new prediction for a training post would be in-sample.
        The audit is not used: it judges a post by later ones too, which would be leakage.
        """
        top_score = pl.col("score").fill_null(0).rolling_max(_MAX_UNVOTED_RUN).over("subreddit")
        is_unvoted = may_be_reddit_score(config) & (top_score < MIN_VOTED_SCORE).fill_null(False)
        is_final = is_score_final(config) & ~is_unvoted
        added = _select_columns(posts, is_final, titles, self.centroids, config)
        table = pl.concat([self.table.drop("rank", "viral"), added], how="diagonal_relaxed")
        keys = np.concatenate([self.keys, keys])

        identity = pl.struct("created_utc", "subreddit", "title_key")
        has_no_new_copy = pl.col("index").max().over(identity) < len(self.table)
        probability = pl.col("probability")
        table = table.with_columns(title_key=keys[:, TITLE_COLUMN]).with_columns(
            probability.fill_nan(probability.max().over(identity))
        )
        order = (
            table.with_row_index()
            .sort("is_score_final", "index")
            .filter(has_no_new_copy | identity.is_last_distinct())
            .sort("created_utc", "index")["index"]
            .to_numpy()
        )
        matrix = np.concatenate([self.titles.matrix, titles.matrix[titles.rows]])[order]
        table = _add_outcomes(table.drop("title_key")[order], config)
        history = History(table, keys[order], Vectors(matrix), self.centroids)
        return history, order.astype(np.int64) - len(self.table)

    def set_probabilities(self, rows: IndexArray, probabilities: Float64Array) -> History:
        return replace(
            self,
            table=self.table.with_columns(self.table["probability"].clone().scatter(rows, probabilities)),
        )

    def get_cutoff(self, timestamps: IndexArray, history_ends: IndexArray | None = None) -> HistoryCutoff:
        """With `history_ends`, each post sees the history as if it had stopped at that time."""
        ends = timestamps if history_ends is None else np.minimum(timestamps, history_ends)
        visible_count = np.searchsorted(self.timestamps, ends)
        labeled_count = np.searchsorted(self.timestamps, timestamps - LABEL_DELAY_SECONDS, side="right")
        is_current = (visible_count > 0) & (
            timestamps - self.timestamps[visible_count - 1] <= _MAX_GAP_SECONDS
        )
        return HistoryCutoff(
            self, timestamps, visible_count, np.minimum(visible_count, labeled_count), is_current
        )

    def get_index[Index](self, build: Callable[[History], Index]) -> Index:
        """Return `build(self)`, which is computed once."""
        if build not in self._indices:
            self._indices[build] = build(self)
        index: Index = self._indices[build]
        return index

    @cached_property
    def timestamps(self) -> IndexArray:
        return self.table["created_utc"].to_numpy()

    @cached_property
    def is_score_final(self) -> BoolArray:
        return self.table["is_score_final"].to_numpy()

    @cached_property
    def soft_target(self) -> Float32Array:
        return np.asarray(self.table["rank"].to_numpy() ** SOFT_TARGET_POWER)


def _select_columns(
    posts: pl.DataFrame, is_final: pl.Expr, titles: Vectors, centroids: Float32Array, config: Config
) -> pl.DataFrame:
    columns = [pl.col("created_utc", "subreddit", "title"), pl.col("score", "num_comments").fill_null(0)]
    if config.label:
        columns += [pl.col("label").fill_null(False), pl.col("score").is_not_null().alias("has_score")]
    return posts.select(
        *columns, is_score_final=is_final, cluster_id=assign_clusters(titles, centroids), probability=np.nan
    )


def _add_outcomes(table: pl.DataFrame, config: Config) -> pl.DataFrame:
    is_final = table["is_score_final"].to_numpy()
    outcomes = compute_trailing_outcomes(table.filter(is_final), config)
    rank, viral = np.zeros(len(table), np.float32), np.zeros(len(table), bool)
    rank[is_final], viral[is_final] = outcomes["rank"], outcomes["viral"]
    return table.with_columns(rank=rank, viral=viral)

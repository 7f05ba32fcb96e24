"""Put a prediction in the context of the holdout posts: its lift, its percentile and the score to expect."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from viralitynet._typing import Float64Array
from viralitynet.models.scores import Scores

_MIN_COMMUNITY_POSTS = 20  # a smaller community is compared with all communities together
_MAX_COMMUNITY_POSTS = 2000
_PRIOR_COUNT = 200  # pseudo-posts at the community's mean probability, which smooth its base rate
_BIN_EDGES = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99, 1])  # of the predicted rank
_BIN_CENTERS = (_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2
_SCORE_COLUMNS = ("expected_percentile", "expected_score", "score_low", "score_high")  # NaN without scores
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True)
class _CommunityDistribution:
    base_rate: float
    probabilities: Float64Array  # sorted
    ranking_scores: Float64Array  # sorted
    by_bin: dict[str, Float64Array]  # output columns, for each bin of predicted rank


class ScoreDistribution:
    def __init__(self, held_out: pl.DataFrame) -> None:
        """`held_out` has subreddit, score, viral, probability and ranking_score, in time order.

        Under the user's own label, a score may be null or NaN.
        """
        held_out = held_out.with_columns(pl.col("score").cast(pl.Float64).fill_nan(None))
        scored = held_out.drop_nulls("score")
        self._rank_quantiles = _compute_rank_quantiles(scored) if len(scored) else None
        self._has_integer_scores = (scored["score"] == scored["score"].round()).all()
        self._held_out = held_out
        self._large_communities = set(
            held_out.filter(pl.len().over("subreddit") >= _MIN_COMMUNITY_POSTS)["subreddit"].unique()
        )
        self.reach_models: dict[str, Any] = {}  # by community; triage fits them on first use
        self._distributions: dict[str | None, _CommunityDistribution] = {}

    def compute_columns(self, communities: list[str], scores: Scores) -> dict[str, Float64Array]:
        columns: dict[str, Float64Array] = defaultdict(lambda: np.empty(len(communities)))
        rows_by_community = defaultdict(list)
        for row, name in enumerate(communities):
            rows_by_community[name if name in self._large_communities else None].append(row)
        for community, rows in rows_by_community.items():
            if community not in self._distributions:
                self._distributions[community] = self._build_distribution(community)
            distribution, probability = self._distributions[community], scores.probability[rows]
            post_count = len(distribution.probabilities)
            columns["lift"][rows] = probability / distribution.base_rate
            columns["percentile"][rows] = (
                100 * np.searchsorted(distribution.probabilities, probability) / post_count
            )
            rank = np.searchsorted(distribution.ranking_scores, scores.ranking_score[rows]) / post_count
            for name, values in distribution.by_bin.items():
                columns[name][rows] = np.interp(rank, _BIN_CENTERS, values)
        if self._has_integer_scores:
            columns["score_low"], columns["score_high"] = (
                np.floor(columns["score_low"]),
                np.ceil(columns["score_high"]),
            )
        return dict(columns)

    def score_holdout_posts(self, count: int) -> pl.DataFrame:
        """Return the probability and the context columns of the newest `count` holdout posts."""
        posts = self._held_out.tail(count)
        scores = Scores(posts["probability"].to_numpy(), posts["ranking_score"].to_numpy())
        return posts.select(
            "probability", **self.compute_columns(posts["subreddit"].to_list(), scores)
        ).fill_nan(None)

    def _build_distribution(self, community: str | None) -> _CommunityDistribution:
        posts = self._held_out
        if community is not None:
            posts = posts.filter(subreddit=community).tail(_MAX_COMMUNITY_POSTS)
        by_bin = dict.fromkeys(_SCORE_COLUMNS, np.full(len(_BIN_CENTERS), np.nan))
        if self._rank_quantiles is not None and posts["score"].count():
            scores = np.quantile(
                posts["score"].drop_nulls().to_numpy(), self._rank_quantiles
            )  # (bins, quantiles)
            ranks, (low, high) = self._rank_quantiles.mean(axis=1), np.quantile(scores, [0.1, 0.9], axis=1)
            by_bin = dict(zip(_SCORE_COLUMNS, (100 * ranks, scores.mean(axis=1), low, high), strict=True))
        prior = _PRIOR_COUNT * float(posts["probability"].to_numpy().mean())
        return _CommunityDistribution(
            base_rate=(float(posts["viral"].sum()) + prior) / (len(posts) + _PRIOR_COUNT),
            probabilities=posts["probability"].sort().to_numpy(),
            ranking_scores=posts["ranking_score"].sort().to_numpy(),
            by_bin={name: np.maximum.accumulate(values) for name, values in by_bin.items()},
        )


def _compute_rank_quantiles(posts: pl.DataFrame) -> Float64Array:
    """Return the quantiles of the actual rank in each bin of predicted rank: (bins, quantiles)."""
    ranks = ((pl.col("ranking_score", "score").rank() - 0.5) / pl.len()).over("subreddit")
    predicted, actual = (column.to_numpy() for column in posts.select(ranks))
    # Ranks pool across communities of any size; each community's own scores turn them back into points.
    bins = np.split(
        actual[np.argsort(predicted, kind="stable")], (_BIN_EDGES[1:-1] * len(actual)).astype(int)
    )
    return np.stack([np.quantile(part if len(part) else actual, _QUANTILES) for part in bins])

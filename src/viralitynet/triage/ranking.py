"""Score posts for review with their early votes, and rank them across communities."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.models.scores import Scores
from viralitynet.posts.schema import HAS_TITLE
from viralitynet.predictor import Predictor
from viralitynet.predictor.inference import fill_default_community
from viralitynet.triage.pace import PaceModel, Votes
from viralitynet.triage.votes import MAX_EARLY_MINUTES, get_platform

IS_REVIEWABLE = ~pl.col("removed") & ~pl.col("is_comment") & HAS_TITLE
# The probability is relative to the community. A reach that is ten times as high adds under 5% to it.
PRIORITY = (pl.col("probability") * (1 + pl.col("expected_score").clip(0).log1p().fill_null(0) / 50)).alias(
    "priority"
)
PACE_NOTE = "Early votes are counted with an assumed growth curve."

_HAS_SCORE = pl.col("score").cast(pl.Float64).is_finite()
_FORECAST_COLUMNS = ("probability", "expected_score", "score_low", "score_high")
_MIN_COMMUNITY_POSTS, _MAX_COMMUNITY_POSTS = 20, 2000
_POOLED = ""  # stands for every community that has too few holdout posts
_PROBABILITY_OFFSET = 0.1  # outside the holdout's range, reach is proportional to the probability plus this
_PACE_BATCH_SIZE = 1024


@dataclass(frozen=True)
class _CommunityModel:
    probabilities: Float64Array  # ascending
    reaches: Float64Array  # the expected score at each of `probabilities`, strictly ascending
    pace: PaceModel

    @classmethod
    def fit(cls, predictor: Predictor, community: str) -> Self:
        posts = predictor.held_out.filter(_HAS_SCORE)
        if community != _POOLED:
            posts = posts.filter(subreddit=community)
        posts = posts.tail(_MAX_COMMUNITY_POSTS)
        scores = Scores(posts["probability"].sort().to_numpy(), posts["ranking_score"].sort().to_numpy())
        columns = predictor.score_distribution.compute_columns([community] * len(posts), scores)
        reaches, indices = np.unique(columns["expected_score"], return_index=True)
        return cls(scores.probability[indices], reaches, PaceModel.fit(posts, predictor.config))

    def compute_reach(self, probability: Float64Array) -> Float64Array:
        """Unlike `expected_score`, which is constant among a community's best posts, this has no plateau."""
        nearest = probability.clip(self.probabilities[0], self.probabilities[-1])
        factor = (probability + _PROBABILITY_OFFSET) / (nearest + _PROBABILITY_OFFSET)
        return np.asarray(np.interp(probability, self.probabilities, self.reaches) * factor)


def score_posts(predictor: Predictor, posts: pl.DataFrame, *, store: bool = False) -> pl.DataFrame:
    """Add the prediction, `expected_reach` and `priority` to normalized posts."""
    has_scores = predictor.held_out.select(_HAS_SCORE.any()).item()
    is_paced = posts["early_score"].is_not_null() & ~_has_learned_votes(predictor, posts) & has_scores
    if is_paced.any():
        scores = predictor.predict(
            posts.with_columns(early_score=pl.when(~is_paced).then("early_score")), store=store
        )
        note = pl.concat_str("note", pl.lit(PACE_NOTE), separator=" ", ignore_nulls=True)
        scores = scores.with_columns(note=pl.when(is_paced).then(note).otherwise("note"))
    else:
        scores = predictor.predict(posts, store=store)
    if has_scores:
        values = _forecast_scores(predictor, posts, scores, is_paced.to_numpy())
        forecast = pl.DataFrame(values, _FORECAST_COLUMNS, orient="row").fill_nan(None)
        lift = scores["lift"] * (forecast["probability"] / scores["probability"]).fill_nan(1)
        scores = scores.with_columns(*forecast, lift=lift)
    names = ["probability", "lift", "score_low", "score_high", "note"]
    return posts.hstack(scores.select(*names, PRIORITY, expected_reach="expected_score"))


def _has_learned_votes(predictor: Predictor, posts: pl.DataFrame) -> pl.Series:
    """Return whether the model was trained on early votes of about each post's age."""
    model = predictor.model
    max_minutes = (
        -np.inf if model.early_vote_minutes is None else max(model.early_vote_minutes, MAX_EARLY_MINUTES)
    )
    return (posts["early_minutes"] <= max_minutes).fill_null(False)


def _forecast_scores(
    predictor: Predictor, posts: pl.DataFrame, scores: pl.DataFrame, is_paced: BoolArray
) -> Float64Array:
    """Return (posts, _FORECAST_COLUMNS), with NaN for a post that has no prediction."""
    values = np.column_stack([scores[name].cast(pl.Float64).to_numpy() for name in _FORECAST_COLUMNS])
    posts, models = fill_default_community(predictor.state, posts), _get_community_models(predictor)
    has_votes = posts["early_score"].is_not_null().to_numpy() & ~np.isnan(values[:, 0])
    rows_by_community = defaultdict(list)
    for row, community in enumerate(posts["subreddit"]):
        rows_by_community[community if community in models else _POOLED].append(row)
    for community, row_list in rows_by_community.items():
        model = models[community] = models[community] or _CommunityModel.fit(predictor, community)
        rows = np.array(row_list)
        values[rows, 1] = model.compute_reach(values[rows, 0])
        rows = rows[has_votes[rows]]
        for start in range(0, len(rows), _PACE_BATCH_SIZE):
            batch = rows[start : start + _PACE_BATCH_SIZE]
            values[batch] = model.pace.forecast(values[batch, 0], _get_votes(posts[batch]), ~is_paced[batch])
    return values


def _get_community_models(predictor: Predictor) -> dict[str, _CommunityModel | None]:
    models: dict[str, _CommunityModel | None] = predictor.score_distribution.reach_models
    if not models:
        is_large = _HAS_SCORE.sum().over("subreddit") >= _MIN_COMMUNITY_POSTS
        communities = predictor.held_out.filter(is_large)["subreddit"].unique()
        models |= dict.fromkeys([_POOLED, *communities])
    return models


def _get_votes(posts: pl.DataFrame) -> Votes:
    platforms = map(get_platform, posts.select("platform", "subreddit").iter_rows(named=True))
    points, minutes = (posts[name].cast(pl.Float64).to_numpy() for name in ("early_score", "early_minutes"))
    return Votes(points, minutes, np.array([platform.initial_score for platform in platforms], float))

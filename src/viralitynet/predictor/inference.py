"""Score normalized posts with a fitted state."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from viralitynet import timeutils
from viralitynet.console import track_progress
from viralitynet.embeddings.vectors import Vectors
from viralitynet.errors import InputError
from viralitynet.features.inputs import TextEmbeddings, TrendContext
from viralitynet.models.warnings import build_warnings
from viralitynet.platforms.communities import NO_COMMUNITY
from viralitynet.posts.schema import fill_missing_timestamps
from viralitynet.predictor.state import FittedState

POST_COLUMNS = ("id", "title", "subreddit", "created_utc")
_PREDICT_BATCH_SIZE = 50_000


def predict_posts(state: FittedState, posts: pl.DataFrame, store: bool | None) -> pl.DataFrame:
    """Return POST_COLUMNS as they were scored, and the results."""
    return _map_batches(_predict_batch, state, posts, store)


def transform_posts(state: FittedState, posts: pl.DataFrame, store: bool | None) -> pl.DataFrame:
    """Return the model's named features."""
    return _map_batches(_transform_batch, state, posts, store)


def _map_batches(
    function: Callable[[FittedState, pl.DataFrame, bool], pl.DataFrame],
    state: FittedState,
    posts: pl.DataFrame,
    store: bool | None,
) -> pl.DataFrame:
    if posts.is_empty():
        raise InputError("no_posts", "There are no posts to score. Give at least one row with a title.")
    now = timeutils.get_current_time()
    posts = fill_default_community(state, fill_missing_timestamps(posts, now))
    if store is None:
        store = bool(posts["created_utc"].to_numpy().max() < now)
    if len(posts) <= _PREDICT_BATCH_SIZE:
        return function(state, posts, store)
    batches = []
    with track_progress("Scoring", len(posts)) as advance:
        for batch in posts.iter_slices(_PREDICT_BATCH_SIZE):
            batches.append(function(state, batch, store))
            advance(len(batch))
    return pl.concat(batches)


def fill_default_community(state: FittedState, posts: pl.DataFrame) -> pl.DataFrame:
    """If the model has a single community, assign it to the posts that name none."""
    communities = state.model.metadata.communities
    if len(communities) > 1 or NO_COMMUNITY not in posts["subreddit"].unique().to_list():
        return posts
    return posts.with_columns(pl.col("subreddit").replace(NO_COMMUNITY, communities[0]))


def build_inputs(
    state: FittedState, posts: pl.DataFrame, store: bool
) -> tuple[pl.DataFrame, TextEmbeddings, TrendContext | None]:
    posts = state.model.preprocess(posts)
    return posts, TextEmbeddings.encode(posts, state.encoder, store=store), _get_trend_context(state, posts)


def _get_trend_context(state: FittedState, posts: pl.DataFrame) -> TrendContext | None:
    days = np.unique(posts["created_utc"].to_numpy() // timeutils.DAY).tolist()
    if len(days) > 1 or (context := state.trend_cache.get(days[0])) is None:
        context = TrendContext.build(posts, state.trends, state.encoder, state.model.evergreen)
        if len(days) == 1 and context is not None:
            state.trend_cache.clear()
            state.trend_cache[days[0]] = replace(context, terms=Vectors(context.terms[:].astype(np.float16)))
        return context
    return replace(context, day=np.zeros(len(posts), np.int64))


def _transform_batch(state: FittedState, posts: pl.DataFrame, store: bool) -> pl.DataFrame:
    return state.model.transform(*build_inputs(state, posts, store))


def _predict_batch(state: FittedState, posts: pl.DataFrame, store: bool) -> pl.DataFrame:
    visible_posts, texts, trends = build_inputs(state, posts, store)
    scores = state.model.score(visible_posts, texts, trends)
    context = state.score_distribution.compute_columns(posts["subreddit"].to_list(), scores)
    assessment = state.relevance.assess(posts, texts)
    results = {
        "probability": scores.probability,
        **scores.columns,
        **context,
        "relevance": assessment.relevance,
    }
    columns = [posts[name] for name in POST_COLUMNS]
    for name, values in results.items():
        columns.append(pl.Series(name, np.where(assessment.is_blank, np.nan, values), nan_to_null=True))
    notes = build_warnings(posts, state.model, state.card, state.config, state.trends, trends, assessment)
    return pl.DataFrame([*columns, pl.Series("title_flag", assessment.flags, pl.String), notes])

"""Measure a fitted state on posts with final scores."""

from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, get_args

import polars as pl

from viralitynet._typing import BoolArray
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.models.card import compute_accuracy, compute_accuracy_intervals
from viralitynet.models.warnings import summarize_warnings
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.labels import compute_corpus_labels, describe_corpus_label_rule, require_viral_posts
from viralitynet.predictor.inference import fill_default_community, predict_posts
from viralitynet.predictor.state import FittedState

LabelRule = Literal["model", "paper"]


def evaluate_state(state: FittedState, posts: pl.DataFrame, label_rule: LabelRule) -> dict[str, Any]:
    if label_rule not in get_args(LabelRule):
        raise InputError("invalid_setting", t"`label_rule` is {label_rule!r}. Use 'model' or 'paper'.")
    is_model_rule = label_rule == "model"
    posts, audit = select_usable_posts(
        fill_default_community(state, posts),
        config=state.config if is_model_rule else replace(state.config, preset="paper"),
    )
    labels, predictions = label_and_predict(state, posts, label_rule)
    require_viral_posts(labels, posts, state.config, 1)
    probabilities = predictions["probability"].to_numpy()
    for warning in summarize_warnings(predictions):
        log.info("%s", warning)
    if overlap_count := int(posts["created_utc"].is_between(*get_training_period(state)).sum()):
        log.warning(
            "%d of these posts lie in the training period, so the metrics may be too high.", overlap_count
        )
    communities = posts.select("subreddit").with_row_index().group_by("subreddit").all().sort("subreddit")
    return {
        **compute_accuracy(labels, probabilities),
        **compute_accuracy_intervals(labels, probabilities, posts["created_utc"].to_numpy()),
        "label": (state.model.describe_labels if is_model_rule else describe_corpus_label_rule)(state.config),
        "label_rule": label_rule,
        "in_training_period": overlap_count,
        "left_out": audit.left_out,
        "simulated": audit.simulated or state.card["simulated"],
        "data_ends": state.data_ends,
        "communities": {
            name: compute_accuracy(labels[rows], probabilities[rows]) for name, rows in communities.rows()
        },
    }


def label_and_predict(
    state: FittedState, posts: pl.DataFrame, label_rule: LabelRule
) -> tuple[BoolArray, pl.DataFrame]:
    """Return the labels and predictions of audited `posts`, which are in time order.

    Under the model's rule they join its history, of which each post sees only what was known at its time.
    """
    model, config = state.model, state.config
    if label_rule == "paper":
        labels = compute_corpus_labels(posts, config)
    else:
        model, labels = model.prepare_evaluation(posts, state.trends, state.encoder, config)
    return labels, predict_posts(replace(state, model=model), posts, store=None)


def get_training_period(state: FittedState) -> tuple[int, int]:
    """Return the timestamps of the first and the last training post."""
    first, last = (datetime.fromisoformat(state.card["data"][end]) for end in ("first", "last"))
    return int(first.timestamp()), int(last.timestamp())

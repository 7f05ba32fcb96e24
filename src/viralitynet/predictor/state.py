"""Everything that a fitted predictor holds, and how it is fitted."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from viralitynet.advice.wording import WordingModel
from viralitynet.config import Config, split_layer_count
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.finetune import fine_tune_encoder
from viralitynet.errors import InputError
from viralitynet.features.inputs import TrendContext
from viralitynet.models.base import HoldoutPredictions, Model
from viralitynet.models.card import build_model_card
from viralitynet.models.registry import MODEL_CLASSES
from viralitynet.models.relevance.model import RelevanceModel
from viralitynet.models.score_distribution import ScoreDistribution
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.options import Reading
from viralitynet.predictor.reading import build_model_reading
from viralitynet.timeutils import DAY, format_day, format_timestamp
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import has_window
from viralitynet.unused_settings import warn_unused_training_settings

_MAX_HOLDOUT_ROWS = 50_000


@dataclass(frozen=True)
class FittedState:
    config: Config
    encoder: Encoder
    trends: Trends | None
    model: Model
    card: dict[str, Any]
    held_out: pl.DataFrame
    relevance: RelevanceModel
    wording_model: WordingModel | None
    tuning_directory: TemporaryDirectory[str] | None = None  # keeps a fine-tuned encoder's files on disk
    # A server scores one day again and again, so the trend window of the last single day is cached.
    trend_cache: dict[int, TrendContext | None] = field(default_factory=dict, init=False)

    @cached_property
    def score_distribution(self) -> ScoreDistribution:
        return ScoreDistribution(self.held_out)

    @cached_property
    def reading(self) -> Reading:
        return build_model_reading(self.config, self.card.get("columns", {}))

    @property
    def data_ends(self) -> dict[str, str | None]:
        history_end = self.model.history_end
        return {
            "posts": self.card["data"]["last"],
            "history": None if history_end is None else format_timestamp(history_end),
            "trends": None if self.trends is None else format_day(self.trends.last_day),
        }


def fit_state(
    posts: pl.DataFrame, trends: Trends | None, config: Config, encoder_class: type[Encoder]
) -> FittedState:
    posts, audit = select_usable_posts(posts, None if trends is None else trends.days, config=config)
    warn_unused_training_settings(config, has_trends=trends is not None)
    for finding in audit.findings:
        log.log(logging.WARNING if finding.kind == "leaky_feature" else logging.INFO, "%s", finding.message)
    if trends is not None and not has_window(trends, posts["created_utc"].to_numpy() // DAY).any():
        raise InputError(
            "trends_miss_posts",
            t"The trends ({format_day(trends.first_day)} to {format_day(trends.last_day)}) miss all posts "
            t"({audit.first} to {audit.last}). Give trends for that period, or leave out `trends`.",
        )
    if config.fine_tune:  # all layers are tuned
        config = replace(config, encoder=split_layer_count(config.encoder)[0])
    config = replace(config, encoder=resolve_encoder_name(config.encoder))
    trends = trends if config.use_trends else None
    model_class = MODEL_CLASSES[config.preset]
    posts = model_class.sample_posts(posts, config)
    encoder, tuning_directory = open_encoder(config.encoder, config, encoder_class), None
    if config.fine_tune:
        rows, targets = model_class.build_tuning_set(posts, config)
        tuning_directory = TemporaryDirectory()
        path = Path(tuning_directory.name, "encoder")
        encoder = fine_tune_encoder(encoder, posts["title"][rows].to_list(), targets, path, seed=config.seed)
    model, holdout = model_class.fit(posts, trends, encoder, config)
    card = build_model_card(model, posts, audit, trends, config, holdout)
    held_out = _build_holdout_table(posts, holdout)
    relevance = RelevanceModel.fit(posts, encoder, config.seed)
    wording_model = WordingModel.fit(posts, model.metadata, encoder, config)
    return FittedState(
        config, encoder, trends, model, card, held_out, relevance, wording_model, tuning_directory
    )


def resolve_encoder_name(name: str) -> str:
    """Make a directory's path absolute, so that the saved model finds it from anywhere."""
    model_name, _ = split_layer_count(name)
    if not Path(model_name).is_dir():
        return name
    return str(Path(model_name).resolve()) + name.removeprefix(model_name)


def open_encoder(name: str, config: Config, encoder_class: type[Encoder] = Encoder) -> Encoder:
    """Cosines of a truncated transformer's outputs are not similarities, so a static encoder joins it."""
    encoder = encoder_class(name, device=config.device)
    if split_layer_count(name)[1] is None:
        return encoder
    static_encoder = encoder_class(config.static_encoder, device=config.device)
    static_encoder.title_encoder = encoder
    return static_encoder


def _build_holdout_table(posts: pl.DataFrame, holdout: HoldoutPredictions) -> pl.DataFrame:
    recent = slice(-_MAX_HOLDOUT_ROWS, None)
    posts = posts[holdout.rows[recent]]
    return posts.select("subreddit", "created_utc", "score").with_columns(
        viral=holdout.viral[recent],
        probability=holdout.scores.probability[recent],
        ranking_score=holdout.scores.ranking_score[recent],
    )

"""Prepare a corpus for a study: usable posts, labels, embeddings, trend windows and evaluation splits."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.config import Config, split_layer_count
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.experiments.config import (
    BASELINES,
    FORWARD,
    MAX_QUICK_POSTS,
    NETWORKS,
    RANDOM,
    TEXT_ONLY,
    TEXT_TRENDS,
    StudyConfig,
    assign_roles,
)
from viralitynet.experiments.folds import ORIGINS, Fold, build_forward_folds
from viralitynet.experiments.placebo import shift_trends
from viralitynet.features.inputs import TextEmbeddings, TrendContext
from viralitynet.features.leakage import remove_leaky_fields
from viralitynet.posts import labels as labeling
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.splits import split_stratified
from viralitynet.predictor.state import open_encoder
from viralitynet.timeutils import DAY, format_day
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows, has_window

MIN_VIRAL_POSTS = 20

# The days from which the evergreen terms are computed.
EvergreenScope = Literal["all", "earlier"]


@dataclass(frozen=True)
class EvaluationSplit:
    name: str
    folds: list[Fold]
    models: tuple[str, ...]
    seeds: tuple[int, ...]
    evergreen: EvergreenScope

    @property
    def test_rows(self) -> IndexArray:
        return np.concatenate([fold.rows.test for fold in self.folds])

    @property
    def test_labels(self) -> BoolArray:
        return np.concatenate([fold.labels[fold.rows.test] for fold in self.folds])

    @property
    def test_fold_indices(self) -> IndexArray:
        return np.repeat(np.arange(len(self.folds)), [len(fold.rows.test) for fold in self.folds])


class StudyCorpus:
    """The constructor raises every input error, before any text is embedded."""

    def __init__(self, posts: pl.DataFrame, trends: Trends | None, settings: StudyConfig) -> None:
        self.settings, self.config, self.trends = settings, settings.config, trends
        # The paper's labels, fields and evergreen terms depend on later days; the forecast preset's do not.
        self.allows_lookahead = self.config.preset == "paper"
        posts, self.audit = select_usable_posts(
            posts, None if trends is None else trends.days, config=self.config
        )
        self.is_simulated = self.audit.simulated or (trends is not None and trends.simulated)
        if settings.quick and len(posts) > MAX_QUICK_POSTS:
            rng = np.random.default_rng(self.config.seed)
            posts = posts[np.sort(rng.choice(len(posts), MAX_QUICK_POSTS, replace=False))]
        self.posts = posts if self.allows_lookahead else remove_leaky_fields(posts)
        self.days: IndexArray = posts["created_utc"].to_numpy() // DAY
        self.labels = self.compute_labels(posts, self.config)
        labeling.require_viral_posts(self.labels, posts, self.config, MIN_VIRAL_POSTS)
        self.period = format_period(self.days)
        if trends is not None and not has_window(trends, self.days).any():
            trend_period = format_period(trends.days) if len(trends) else "no day"
            raise InputError(
                "trends_do_not_overlap",
                t"No post has trends in the week before it: the posts are from {self.period}, and the "
                t"trends cover {trend_period}. Give trends for the posts' period.",
            )
        self.placebo_trends = None if trends is None else shift_trends(trends, settings.shift)
        self._contexts: dict[tuple[EvergreenScope, bool], TrendContext | None] = {}

        self.roles = assign_roles(
            self.config, has_trends=trends is not None, has_placebo=self.placebo_trends is not None
        )
        self.evergreen: EvergreenScope = "all" if self.allows_lookahead else "earlier"
        self.forward_split = self._build_forward_split()
        # A forecast is trained forward in time, so it has no random split.
        self.random_split = self._build_random_split() if self.allows_lookahead else None
        self.periods = self._find_periods()

    @property
    def splits(self) -> list[EvaluationSplit]:
        return [split for split in (self.forward_split, self.random_split) if split]

    @cached_property
    def encoder(self) -> Encoder:
        name = self.config.encoder
        return open_encoder(split_layer_count(name)[0] if self.allows_lookahead else name, self.config)

    @property
    def encoder_identity(self) -> str:
        return ", ".join(
            encoder.identity for encoder in (self.encoder.title_encoder, self.encoder) if encoder
        )

    @cached_property
    def embeddings(self) -> TextEmbeddings:
        return TextEmbeddings.encode(self.posts, self.encoder)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        tables = {"posts": self.posts} | ({} if self.trends is None else {"trends": self.trends.table})
        return {name: _hash_table(table) for name, table in tables.items()}

    def compute_labels(self, posts: pl.DataFrame, config: Config) -> BoolArray:
        if self.allows_lookahead:
            return labeling.compute_corpus_labels(posts, config)
        return labeling.compute_trailing_outcomes(posts, config)["viral"].to_numpy()

    def describe_label_rule(self) -> str:
        if self.allows_lookahead:
            return labeling.describe_corpus_label_rule(self.config)
        return labeling.describe_trailing_label_rule(self.config)

    def get_trend_context(self, evergreen: EvergreenScope, *, placebo: bool = False) -> TrendContext | None:
        """Return each post's trend window. Models get trends only from here, so the placebo shifts all."""
        if (evergreen, placebo) not in self._contexts:
            trends = self.placebo_trends if placebo else self.trends
            self._contexts[evergreen, placebo] = TrendContext.build(
                self.posts, trends, self.encoder, evergreen
            )
        return self._contexts[evergreen, placebo]

    def build_same_day_context(self) -> TrendContext | None:
        """Return the terms of each post's own day, which are unknown at posting time."""
        if self.trends is None:
            return None
        days, day_indices = np.unique(self.days, return_inverse=True)
        windows = build_windows(self.trends, days, evergreen="all", lags=(0, 0))
        if not windows.terms:
            return None
        return TrendContext(windows, self.encoder.embed_texts(windows.terms), day_indices)

    def _build_forward_split(self) -> EvaluationSplit:
        if not (folds := build_forward_folds(self.posts, self.config)):
            raise InputError(
                "no_forward_split",
                t"The posts of {self.period} cannot be split in time: the first {ORIGINS[-1]:.0%} need both "
                t"viral and other posts, early and late, that are 36 hours older than the rest. Give a "
                t"longer period, or lower `min_score`.",
            )
        ablations = [TEXT_ONLY] if self.allows_lookahead and self.trends is None else []
        models = (*ablations, *self.roles.models, *BASELINES)
        return EvaluationSplit(FORWARD, folds, models, self.settings.seeds, "earlier")

    def _build_random_split(self) -> EvaluationSplit:
        included = {TEXT_ONLY, *self.roles.models, *([] if self.trends is None else [TEXT_TRENDS])}
        models = (*(model for model in NETWORKS if model in included), *BASELINES)
        fold = Fold(split_stratified(self.posts, self.labels, self.config.seed), self.labels)
        return EvaluationSplit(RANDOM, [fold], models, self.settings.random_split_seeds, self.evergreen)

    def _find_periods(self) -> dict[str, IndexArray]:
        """Return the rows between the audit's change points by period name, or nothing without any."""
        change_points = np.array(self.audit.boundaries, "datetime64[D]").astype(np.int64)
        edges = np.unique([0, *np.searchsorted(self.days, change_points), len(self.days)])
        periods = [np.arange(start, stop) for start, stop in pairwise(edges)] if len(edges) > 2 else []
        return {format_period(self.days[rows]): rows for rows in periods}


def format_period(days: IndexArray) -> str:
    return f"{format_day(days[0])} to {format_day(days[-1])}"


def _hash_table(table: pl.DataFrame) -> str:
    """Return the SHA-256 of the values, which does not depend on the file format."""
    digest = hashlib.sha256()
    for batch in table.iter_slices(50_000):
        digest.update(batch.write_csv(include_header=False).encode())
    return digest.hexdigest()

"""The part of `Predictor` that this package uses."""

from typing import Any, Protocol

import polars as pl

from viralitynet.advice.wording import WordingModel
from viralitynet.features.inputs import TextEmbeddings, TrendContext
from viralitynet.models.base import Model
from viralitynet.posts.options import Reading
from viralitynet.trends.table import Trends

ModelInputs = tuple[pl.DataFrame, TextEmbeddings, TrendContext | None]


class Scorer(Protocol):
    trends: Trends | None

    @property
    def model(self) -> Model: ...
    @property
    def reading(self) -> Reading: ...
    @property
    def card(self) -> dict[str, Any]: ...
    @property
    def data_ends(self) -> dict[str, str | None]: ...
    @property
    def wording_model(self) -> WordingModel | None: ...
    @property
    def held_out(self) -> pl.DataFrame: ...
    def predict(self, posts: Any, *, store: bool) -> pl.DataFrame: ...
    def compute_relevance(self, title: str) -> pl.DataFrame: ...
    def build_inputs(self, posts: pl.DataFrame) -> ModelInputs: ...
    def find_similar_posts(self, posts: Any) -> pl.DataFrame: ...

"""The interface that hides a preset's model from the predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.features.history import History
from viralitynet.features.inputs import Evergreen, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.features.user_columns import ColumnSchema
from viralitynet.models.scores import Scores
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.moderator_text import remove_moderator_text
from viralitynet.trends.table import Trends

MIN_VIRAL_POSTS = 10
SIMILAR_POSTS_SCHEMA = pl.Schema(
    {"row": int, "title": str, "subreddit": str, "created_utc": int, "score": int, "viral": bool}
    | {"similarity": pl.Float32}
)


@dataclass(frozen=True)
class HoldoutPredictions:
    """Predictions for rows that the predicting model was not trained on."""

    rows: IndexArray
    scores: Scores  # on the scale of the saved model
    viral: BoolArray
    is_test: BoolArray  # the rows that the calibration of `test_probability` has not seen either
    test_probability: Float64Array
    method: str


class Model(ABC):
    """The defaults are those of a model without history."""

    privacy_notice: ClassVar[str]  # what a saved model reveals about authors

    @staticmethod
    @abstractmethod
    def compute_labels(posts: pl.DataFrame, config: Config) -> BoolArray:
        """`posts` are in time order."""

    @staticmethod
    @abstractmethod
    def describe_labels(config: Config) -> str: ...

    @staticmethod
    def sample_posts(posts: pl.DataFrame, config: Config) -> pl.DataFrame:
        return posts

    @classmethod
    @abstractmethod
    def build_tuning_set(cls, posts: pl.DataFrame, config: Config) -> tuple[IndexArray, Float32Array]:
        """Return the rows on which the encoder may be fine-tuned, and their targets."""

    @classmethod
    @abstractmethod
    def fit(
        cls, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, config: Config
    ) -> tuple[Self, HoldoutPredictions]: ...

    @classmethod
    @abstractmethod
    def load(cls, files: ModelFiles, config: Config) -> Self: ...

    @abstractmethod
    def save(self, files: ModelFiles) -> None: ...

    @abstractmethod
    def score(self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None) -> Scores: ...

    @abstractmethod
    def transform(
        self, posts: pl.DataFrame, texts: TextEmbeddings, trends: TrendContext | None
    ) -> pl.DataFrame:
        """Return the named features as Float32 columns, which are null where a feature is missing."""

    @property
    @abstractmethod
    def metadata(self) -> MetadataEncoder: ...

    @property
    @abstractmethod
    def evergreen(self) -> Evergreen: ...

    @property
    def history(self) -> History | None:
        return None

    @property
    def history_end(self) -> int | None:
        return None if self.history is None else int(self.history.timestamps[-1])

    @property
    def user_columns(self) -> list[ColumnSchema]:
        return []

    @property
    def early_vote_minutes(self) -> float | None:
        """The greatest age of the early votes that the model was trained on; None if it had none."""
        return None

    @property
    def uses_early_votes(self) -> bool:
        return self.early_vote_minutes is not None

    def preprocess(self, posts: pl.DataFrame) -> pl.DataFrame:
        """Return the posts as the model may see them, before their texts are encoded."""
        if not self.metadata.has_bodies:
            return posts.with_columns(selftext=pl.lit(""))
        return remove_moderator_text(posts)

    def add_history(
        self,
        posts: pl.DataFrame,
        trends: Trends | None,
        encoder: Encoder,
        config: Config,
        *,
        store: bool = True,
    ) -> Self:
        log.warning("The %s preset does not use `history`.", config.preset)
        return self

    def prepare_evaluation(
        self, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, config: Config
    ) -> tuple[Self, BoolArray]:
        """Return the model that is to score `posts`, which are audited and sorted, and their labels."""
        return self, self.compute_labels(posts, config)

    def find_similar_posts(self, posts: pl.DataFrame, encoder: Encoder, count: int) -> pl.DataFrame:
        return SIMILAR_POSTS_SCHEMA.to_frame()

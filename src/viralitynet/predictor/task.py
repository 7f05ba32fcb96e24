"""The interface that hides from `Predictor` what a model predicts: viral posts, or winning titles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import polars as pl

from viralitynet.advice.compare import Comparison
from viralitynet.advice.explain import Explanation
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.wording import WordingModel
from viralitynet.config import Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.headlines.advice import HeadlineComparison, HeadlineExplanation
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.options import Reading
from viralitynet.predictor.evaluation import LabelRule
from viralitynet.predictor.reading import ModelReader
from viralitynet.predictor.state import FittedState
from viralitynet.trends.table import Trends

PostScorer = Callable[[pl.DataFrame], pl.DataFrame]


class Task(ABC):
    """A fitted model with its inputs, outputs and metrics. The methods mirror those of `Predictor`."""

    config: Config
    card: dict[str, Any]
    encoder: Encoder
    reading: Reading  # for the input of `predict`
    wording_model: WordingModel | None = None  # learnt from pairs of posts

    @classmethod
    @abstractmethod
    def fit(
        cls, data: Any, trends: Trends | None, config: Config, reading: Reading, encoder_class: type[Encoder]
    ) -> Self: ...

    @classmethod
    @abstractmethod
    def load(cls, files: ModelFiles, config: Config, path: Path) -> Self: ...

    @abstractmethod
    def save(self, files: ModelFiles) -> None:
        """Add all but the card and the config."""

    @property
    @abstractmethod
    def state(self) -> FittedState:
        """The model of posts. Every operation that needs one is refused here if there is none."""

    @property
    @abstractmethod
    def data_ends(self) -> dict[str, str | None]: ...

    @abstractmethod
    def update(self, trends: Trends | None, history: Any, *, store: bool) -> Self: ...

    @abstractmethod
    def predict_posts(self, posts: pl.DataFrame, store: bool | None) -> pl.DataFrame:
        """Score normalized posts."""

    @abstractmethod
    def predict_table(self, score: PostScorer, data: Any, reader: ModelReader) -> pl.DataFrame:
        """Return the table in `data`, with the columns that `score` gives for its normalized posts."""

    @abstractmethod
    def read_outcomes(self, paths: Sequence[Path], reading: Reading) -> Any:
        """Read files as the `data` of `evaluate`."""

    @abstractmethod
    def evaluate(self, data: Any, label_rule: LabelRule) -> dict[str, Any]: ...

    @abstractmethod
    def compare(
        self, scorer: Scorer, titles: Sequence[str], **options: Any
    ) -> Comparison | HeadlineComparison: ...

    @abstractmethod
    def explain(self, scorer: Scorer, title: str, **options: Any) -> Explanation | HeadlineExplanation: ...

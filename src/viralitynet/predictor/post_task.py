"""The task of the `forecast` and `paper` presets: the probability that a post goes viral."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from viralitynet.advice.compare import Comparison, compare
from viralitynet.advice.explain import Explanation, explain
from viralitynet.advice.scorer import Scorer
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.options import Reading
from viralitynet.predictor.evaluation import LabelRule, evaluate_state
from viralitynet.predictor.inference import fill_default_community, predict_posts
from viralitynet.predictor.output import predict_table
from viralitynet.predictor.persistence import load_state, save_state
from viralitynet.predictor.reading import ModelReader
from viralitynet.predictor.state import FittedState, fit_state
from viralitynet.predictor.task import PostScorer, Task
from viralitynet.predictor.unused_columns import report_unused_columns
from viralitynet.trends.table import Trends


class PostTask(Task):
    def __init__(self, state: FittedState) -> None:
        self._state = state
        self.config, self.card, self.encoder = state.config, state.card, state.encoder
        self.reading, self.wording_model = state.reading, state.wording_model

    @classmethod
    def fit(
        cls, data: Any, trends: Trends | None, config: Config, reading: Reading, encoder_class: type[Encoder]
    ) -> Self:
        posts = ModelReader(Reading(), reading, "required").normalize_posts(data)
        unused_columns = report_unused_columns([data], reading)
        state = fit_state(posts, trends, config, encoder_class)
        state.card.update(columns=dict(reading.columns), unused_columns=unused_columns)
        return cls(state)

    @classmethod
    def load(cls, files: ModelFiles, config: Config, path: Path) -> Self:
        return cls(load_state(files, config, path))

    def save(self, files: ModelFiles) -> None:
        save_state(self.state, files)

    @property
    def state(self) -> FittedState:
        return self._state

    @property
    def data_ends(self) -> dict[str, str | None]:
        return self.state.data_ends

    def update(self, trends: Trends | None, history: Any, *, store: bool) -> Self:
        state = self.state
        if trends is not None and state.trends is None:
            log.warning("This model was trained without `trends`, so it cannot use them.")
        elif trends is not None and state.trends is not None:
            state = replace(state, trends=state.trends.extend(trends))
        if history is not None:
            history = fill_default_community(state, ModelReader(self.reading).normalize_posts(history))
            model = state.model.add_history(history, state.trends, state.encoder, state.config, store=store)
            state = replace(state, model=model)
        return type(self)(state)

    def predict_posts(self, posts: pl.DataFrame, store: bool | None) -> pl.DataFrame:
        return predict_posts(self.state, posts, store)

    def predict_table(self, score: PostScorer, data: Any, reader: ModelReader) -> pl.DataFrame:
        return predict_table(score, data, reader)

    def read_outcomes(self, paths: Sequence[Path], reading: Reading) -> pl.DataFrame:
        return ModelReader(self.reading, reading, "required").read_posts(*paths)

    def evaluate(self, data: Any, label_rule: LabelRule) -> dict[str, Any]:
        posts = ModelReader(self.reading, None, "required").normalize_posts(data)
        return evaluate_state(self.state, posts, label_rule)

    def compare(self, scorer: Scorer, titles: Sequence[str], **options: Any) -> Comparison:
        return compare(scorer, titles, **options)

    def explain(self, scorer: Scorer, title: str, **options: Any) -> Explanation:
        return explain(scorer, title, **options)

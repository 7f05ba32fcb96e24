"""`Predictor`: the calls behind every interface."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Self

import polars as pl

from viralitynet import timeutils
from viralitynet.advice.communities import suggest_communities
from viralitynet.advice.compare import Comparison, compare
from viralitynet.advice.explain import Explanation, explain
from viralitynet.advice.wording import WordingModel
from viralitynet.config import Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.features.inputs import TextEmbeddings, TrendContext
from viralitynet.headlines.advice import HeadlineComparison, HeadlineExplanation
from viralitynet.io.notebook import render_html_table
from viralitynet.io.read import log_warning
from viralitynet.io.streams import WarningCallback
from viralitynet.models.base import Model
from viralitynet.models.score_distribution import ScoreDistribution
from viralitynet.posts.options import Reading
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.schema import fill_missing_timestamps
from viralitynet.predictor.evaluation import LabelRule
from viralitynet.predictor.inference import (
    build_inputs,
    fill_default_community,
    transform_posts,
)
from viralitynet.predictor.post_task import PostTask
from viralitynet.predictor.reading import ModelReader, OutcomeMode, merge_user_columns
from viralitynet.predictor.state import FittedState
from viralitynet.predictor.storage import TASK_CLASSES, load_task, pack_task, save_task, unpack_task
from viralitynet.predictor.task import Task
from viralitynet.summaries import describe_model, summarize_predictor
from viralitynet.trends.table import Trends


class Predictor:
    """Predicts the probability that a post goes viral, or which title wins an A/B test.

    Posts are a polars, pandas or Arrow table, or a list of dicts.

    Args:
        config: The settings of `fit`. The default is `Config.forecast()`.
    """

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config.forecast()
        self._task: Task | None = None

    def fit(
        self,
        posts: Any,
        trends: Trends | None = None,
        *,
        reading: Reading | None = None,
        open_encoder: type[Encoder] = Encoder,
    ) -> Self:
        """Train on the posts that pass the audit, and return this predictor.

        Args:
            posts: Posts with a title, a time, and a final score or the column `config.label`. For the
                headlines preset, A/B tests: `experiment_id`, `title`, `impressions` and `clicks`.
            trends: Trends for the period of the posts.
            reading: Column names, which the model remembers, and parsing options. Features, a label and an
                engagement may be named here or in the config.
            open_encoder: The class that opens `config.encoder`.
        """
        config, reading = merge_user_columns(self.config, reading)
        return self._set_task(TASK_CLASSES[config.preset].fit(posts, trends, config, reading, open_encoder))

    def predict(
        self,
        posts: Any,
        trends: Trends | None = None,
        history: Any = None,
        *,
        store: bool | None = None,
        reading: Reading | None = None,
        on_warning: WarningCallback = log_warning,
    ) -> pl.DataFrame:
        """Score posts. No post sees another of `posts`.

        Args:
            posts: Posts with a title, or the result of `read_source_table`. One without a time is posted now.
            trends: Trends to add to the model's, for this call.
            history: Recent posts to add to the model's history, for this call.
            store: Whether embeddings enter the cache. By default they do unless a post is a draft.
            reading: Column names and parsing options.
            on_warning: Receives a message about values and columns that were not used. It logs by default.

        Returns:
            The rows and columns of `posts`, unchanged; those of `id`, `title`, `subreddit` and `created_utc`
            that it lacks; then `probability`, its context, `relevance`, and a `title_flag` and a `note` if
            they apply. An input column with the name of a result gets the suffix `_input`. The headlines
            preset adds only `title`, `probability`, `lift`, `percentile`, `title_flag` and `note`.
        """
        task = self.task.update(trends, history, store=True)
        reader = ModelReader(self.reading, reading, "ignored", on_warning)
        return task.predict_table(partial(task.predict_posts, store=store), posts, reader)

    def transform(
        self,
        posts: Any,
        trends: Trends | None = None,
        history: Any = None,
        *,
        store: bool | None = None,
        reading: Reading | None = None,
    ) -> pl.DataFrame:
        """Compute the named features from which the model predicts.

        Args:
            posts, trends, history, store, reading: As in `predict`.

        Returns:
            One row for each post, in order, and one Float32 column for each feature. A missing value is null.
        """
        posts = self.normalize(posts, reading, outcomes="ignored")
        return transform_posts(self.updated(trends, history).state, posts, store)

    def evaluate(
        self,
        posts: Any,
        trends: Trends | None = None,
        history: Any = None,
        *,
        label_rule: LabelRule = "model",
    ) -> dict[str, Any]:
        """Measure accuracy on posts with final scores.

        Args:
            posts: The posts to measure on, or A/B tests for the headlines preset.
            trends: As in `predict`.
            history: As in `predict`.
            label_rule: "model" is the rule that the model was trained on; "paper" is the paper's.

        Returns:
            AUC-PR, AUC-ROC, lift and calibration, overall and under `communities`. For the headlines
            preset, the accuracy on pairs of titles, and calibration.
        """
        return self.task.update(trends, history, store=True).evaluate(posts, label_rule)

    def normalize(
        self,
        posts: Any,
        reading: Reading | None = None,
        on_warning: WarningCallback = log_warning,
        *,
        outcomes: OutcomeMode = "optional",
    ) -> pl.DataFrame:
        """Convert posts to the table that this model reads. Every feature of the model must be a column.

        Args:
            posts: Posts with the column names of the training posts, or with the standard names.
            reading: Parsing options, and column names that replace the remembered ones.
            on_warning: As in `predict`.
            outcomes: Whether the label and the engagement's columns are required, optional or ignored.

        Returns:
            The standard columns, then the features.
        """
        return ModelReader(self.reading, reading, outcomes, on_warning).normalize_posts(posts)

    @wraps(compare, assigned=("__doc__",))  # for the full signature and its documentation
    def compare(self, titles: Sequence[str], **options: Any) -> Comparison | HeadlineComparison:
        return self.task.compare(self, titles, **options)

    @wraps(explain, assigned=("__doc__",))
    def explain(self, title: str, **options: Any) -> Explanation | HeadlineExplanation:
        return self.task.explain(self, title, **options)

    suggest_communities = suggest_communities

    def compute_relevance(self, title: str) -> pl.DataFrame:
        """Measure how typical a title is of each training community.

        Args:
            title: The text of a draft.

        Returns:
            One row for each community, most relevant first: `subreddit`; `relevance` and `title_flag`, as in
            `predict`; and `fits`, which is true if the community is worth suggesting for this title.
        """
        title = normalize_posts([{"title": title}])["title"][0]
        return self.state.relevance.rank_communities(title, self.model.metadata.communities, self.encoder)

    def find_similar_posts(self, posts: Any, count: int = 5) -> pl.DataFrame:
        """Return the `count` most similar earlier posts for each `row` of `posts`; none without a history."""
        posts = fill_missing_timestamps(
            self.normalize(posts, outcomes="ignored"), timeutils.get_current_time()
        )
        return self.model.find_similar_posts(fill_default_community(self.state, posts), self.encoder, count)

    def updated(self, trends: Trends | None = None, history: Any = None, *, store: bool = True) -> Self:
        """Return a predictor that also has these trends and recent posts. Nothing is trained again.

        Args:
            trends: Trends to add to the model's.
            history: Recent posts. Their label and the columns of their engagement are optional.
            store: Whether the embeddings of `history` enter the cache.
        """
        return type(self)()._set_task(self.task.update(trends, history, store=store))

    def save(self, path: str | Path) -> None:
        """Write the model directory atomically. Only an earlier model at `path` is ever replaced."""
        save_task(self.task, Path(path))

    @classmethod
    def load(cls, path: str | Path, *, device: str = "auto") -> Self:
        """Open a model directory of any released format, on `device`: auto, cpu, cuda or cuda:N."""
        return cls()._set_task(load_task(Path(path), device))

    def build_inputs(
        self, posts: pl.DataFrame, *, store: bool = False
    ) -> tuple[pl.DataFrame, TextEmbeddings, TrendContext | None]:
        """Return the arguments of `model.score` for normalized posts that all have a time."""
        return build_inputs(self.state, posts, store)

    @property
    def task(self) -> Task:
        if self._task is None:
            raise InputError("not_fitted", "Predictor is not fitted. Call fit() or Predictor.load() first.")
        return self._task

    @property
    def state(self) -> FittedState:
        return self.task.state

    @property
    def reading(self) -> Reading:
        """The features, the label and the engagement, and the column mapping of the training posts."""
        return self.task.reading

    @property
    def model(self) -> Model:
        return self.state.model

    @property
    def encoder(self) -> Encoder:
        return self.task.encoder

    @property
    def trends(self) -> Trends | None:
        return self.state.trends

    @trends.setter
    def trends(self, trends: Trends | None) -> None:
        self._set_state(replace(self.state, trends=trends))

    @property
    def card(self) -> dict[str, Any]:
        """The training data, the label rule and the holdout accuracy."""
        return self.task.card

    @property
    def held_out(self) -> pl.DataFrame:
        """Out-of-sample predictions for recent posts, in time order and without text."""
        return self.state.held_out

    @property
    def data_ends(self) -> dict[str, str | None]:
        """Where the training posts, the history and the trends end, in ISO format."""
        return self.task.data_ends

    @property
    def score_distribution(self) -> ScoreDistribution:
        return self.state.score_distribution

    @property
    def wording_model(self) -> WordingModel | None:
        return self.task.wording_model

    def __copy__(self) -> Self:
        clone = type(self)(self.config)
        clone._task = self._task
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {"config": self.config, "files": self._task and pack_task(self._task)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.config, self._task = state["config"], None
        if state["files"]:  # The unpickling machine may lack the GPU that the config names.
            self._set_task(unpack_task(state["files"], "cpu" if self.config.device == "cpu" else "auto"))

    def __repr__(self) -> str:
        description = "not fitted" if self._task is None else describe_model(self.card)
        return f"<Predictor {self.config.preset}: {description}>"

    def _repr_html_(self) -> str:
        summary = summarize_predictor(self.config, self.card if self._task else None)
        return render_html_table("Predictor" if self._task else "Predictor (not fitted)", (), summary.items())

    def _set_task(self, task: Task) -> Self:
        self._task, self.config = task, task.config
        return self

    def _set_state(self, state: FittedState) -> Self:
        return self._set_task(PostTask(state))


def evaluate(
    model: Predictor | str | Path,
    posts: Any,
    trends: Trends | None = None,
    *,
    label_rule: LabelRule = "model",
) -> dict[str, Any]:
    """Return `Predictor.evaluate` for a predictor or a model directory."""
    predictor = model if isinstance(model, Predictor) else Predictor.load(model)
    return predictor.evaluate(posts, trends, label_rule=label_rule)

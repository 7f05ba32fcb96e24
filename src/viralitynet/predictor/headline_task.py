"""The task of the `headlines` preset: the click rate of a title, relative to its rivals."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from viralitynet import timeutils
from viralitynet.advice.compare import compare
from viralitynet.advice.drafts import MAX_OPTIONS, get_model_metadata
from viralitynet.advice.explain import explain
from viralitynet.advice.scorer import Scorer
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.headlines.advice import (
    HeadlineComparison,
    HeadlineExplanation,
    compare_titles,
    explain_title,
)
from viralitynet.headlines.checks import check_titles, fit_title_checks
from viralitynet.headlines.model import HeadlineModel
from viralitynet.headlines.pairs import measure_accuracy
from viralitynet.headlines.table import Experiments, convert_experiments, read_experiments
from viralitynet.headlines.training import fit_headline_model, should_fine_tune
from viralitynet.io.columns import normalize_column_name
from viralitynet.models.relevance.model import RelevanceModel
from viralitynet.models.serialization import ModelFiles
from viralitynet.posts.columns import remove_experiment_fields
from viralitynet.posts.options import Reading
from viralitynet.posts.read import normalize_posts
from viralitynet.predictor.evaluation import LabelRule
from viralitynet.predictor.output import append_columns
from viralitynet.predictor.persistence import check_encoder, encode_probe
from viralitynet.predictor.reading import ModelReader
from viralitynet.predictor.state import resolve_encoder_name
from viralitynet.predictor.task import PostScorer, Task
from viralitynet.trends.table import Trends
from viralitynet.unused_settings import refuse_post_options, warn_unused_headline_settings

# Options of `compare` and `explain` that only shape a part of the result which this task does not have.
_PRESENTATION_OPTIONS = ("time_zone", "best_hours")


class HeadlineTask(Task):
    def __init__(
        self,
        config: Config,
        model: HeadlineModel,
        checks: RelevanceModel,
        card: dict[str, Any],
        tuning_directory: TemporaryDirectory[str] | None = None,
    ) -> None:
        self.config, self.model, self.checks, self.card = config, model, checks, card
        self.encoder, self.reading = model.encoder, Reading(remove_experiment_fields(card["columns"]))
        self._tuning_directory = tuning_directory  # keeps a fine-tuned encoder's files on disk

    @classmethod
    def fit(
        cls, data: Any, trends: Trends | None, config: Config, reading: Reading, encoder_class: type[Encoder]
    ) -> Self:
        refuse_post_options(
            trends=trends, features=config.features, label=config.label, engagement=config.engagement
        )
        experiments = convert_experiments(data, reading)
        experiments.check_trainable()
        config = replace(config, encoder=resolve_encoder_name(config.encoder))
        static_encoder = encoder_class(config.static_encoder, device=config.device)
        encoder = encoder_class(config.encoder, device=config.device)
        is_tuned = should_fine_tune(encoder, experiments.summary["experiments"], config)
        warn_unused_headline_settings(config, is_tuned=is_tuned)
        checks = fit_title_checks(experiments.table["title"], static_encoder)
        directory = TemporaryDirectory() if is_tuned else None
        path = None if directory is None else Path(directory.name, "encoder")
        model, accuracy = fit_headline_model(experiments.table, static_encoder, encoder, config, path)
        card = {
            "version": version("viralitynet"),
            "trained": timeutils.format_timestamp(timeutils.get_current_time()),
            "preset": config.preset,
            "encoder": config.encoder,
            "fine_tuned": is_tuned,
            "simulated": experiments.simulated,
            "data": dict(experiments.summary),
            "label": "a higher click rate than the other titles of the same test",
            "held_out": accuracy,
            "authors": "The model holds no authors, but it holds short phrases of the tested titles.",
            "columns": dict(reading.columns),
        }
        return cls(config, model, checks, card, directory)

    @classmethod
    def load(cls, files: ModelFiles, config: Config, path: Path) -> Self:
        static_encoder = Encoder(config.static_encoder, device=config.device)
        encoder = Encoder(files.directories.get("encoder", config.encoder), device=config.device)
        check_encoder(static_encoder, files.arrays["probe"]["static"], config.static_encoder, path)
        check_encoder(encoder, files.arrays["probe"]["vector"], config.encoder, path)
        model = HeadlineModel.load(files, static_encoder, encoder)
        return cls(config, model, RelevanceModel.load(files), files.documents["card"])

    def save(self, files: ModelFiles) -> None:
        files.arrays["probe"] = {
            "vector": encode_probe(self.encoder),
            "static": encode_probe(self.model.static_encoder),
        }
        if self.card["fine_tuned"]:
            files.directories["encoder"] = self.encoder.directory
        self.model.save(files)
        self.checks.save(files)

    @property
    def state(self) -> NoReturn:
        raise InputError(
            "wrong_preset",
            "This model has the preset headlines, so it knows only which title gets more clicks. It can "
            "predict, compare, explain and evaluate. For anything else, train a forecast on posts.",
        )

    @property
    def data_ends(self) -> dict[str, str | None]:
        return {"posts": self.card["data"]["last"], "history": None, "trends": None}

    def update(self, trends: Trends | None, history: Any, *, store: bool) -> Self:
        refuse_post_options(trends=trends, history=history)
        return self

    def predict_posts(self, posts: pl.DataFrame, store: bool | None) -> pl.DataFrame:
        if posts.is_empty():
            raise InputError("no_posts", "There are no posts to score. Give at least one row with a title.")
        titles, model = posts["title"], self.model
        is_blank, notes = check_titles(titles, self.checks, model.static_encoder)
        scores = np.where(is_blank, np.nan, model.score_titles(titles.to_list(), store=bool(store)))
        results = {
            "probability": model.parameters.win_model.predict_win_rate(scores),
            "lift": np.exp(scores),
            "percentile": model.compute_percentiles(scores),
        }
        return pl.DataFrame({"title": titles, **results}, nan_to_null=True).hstack(notes)

    def predict_table(self, score: PostScorer, data: Any, reader: ModelReader) -> pl.DataFrame:
        (source, posts), _ = reader.convert_source_table(data)
        return append_columns(source, score(posts))

    def read_outcomes(self, paths: Sequence[Path], reading: Reading) -> Experiments:
        return self._read_experiments(lambda reading: read_experiments(*paths, reading=reading), reading)

    def evaluate(self, data: Any, label_rule: LabelRule) -> dict[str, Any]:
        refuse_post_options(label_rule=label_rule != "model")
        experiments = self._read_experiments(lambda reading: convert_experiments(data, reading), Reading())
        titles = experiments.table["title"].to_list()
        if known_count := self.model.count_training_titles(titles):
            log.warning("%d of these titles were trained on, so the accuracy may be too high.", known_count)
        table = experiments.table.with_columns(score=self.model.score_titles(titles))
        return {
            **measure_accuracy(table, self.model.parameters.win_model),
            "titles": len(table),
            "training_titles": known_count,
            "left_out": experiments.summary["left_out"],
            "simulated": experiments.simulated or self.card["simulated"],
            "data_ends": self.data_ends,
        }

    def compare(self, scorer: Scorer, titles: Sequence[str], **options: Any) -> HeadlineComparison:
        _check_options(compare, options)
        titles = [titles] if isinstance(titles, str) else list(titles)
        if (option_count := len(titles)) > MAX_OPTIONS:
            raise InputError(
                "too_many_options", t"There are {option_count:,} titles. Give at most {MAX_OPTIONS:,}."
            )
        win_model = self.model.parameters.win_model
        return compare_titles(self._predict_titles, titles, win_model, get_model_metadata(scorer))

    def explain(self, scorer: Scorer, title: str, **options: Any) -> HeadlineExplanation:
        _check_options(explain, options)
        return explain_title(self._predict_titles, title, get_model_metadata(scorer))

    def _predict_titles(self, titles: Sequence[str]) -> pl.DataFrame:
        return self.predict_posts(normalize_posts([{"title": title} for title in titles]), store=False)

    def _read_experiments(self, read: Callable[[Reading], Experiments], options: Reading) -> Experiments:
        """Use each column name of the training table that the input has, unless `options` names another."""
        claimed_names = set(map(normalize_column_name, options.columns.values()))
        columns = {
            field: name
            for field, name in self.card["columns"].items()
            if field not in options.columns and normalize_column_name(name) not in claimed_names
        }
        while True:
            try:
                return read(replace(options, columns=columns | dict(options.columns)))
            except InputError as error:
                if not error.code.startswith("missing_") or not columns.pop(error.values.get("field"), None):
                    raise


def _check_options(function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Accept the keywords of `function`, but no value that describes more of a post than its title."""
    inspect.signature(function).bind_partial(**options)
    refuse_post_options(**{name: options[name] for name in options if name not in _PRESENTATION_OPTIONS})

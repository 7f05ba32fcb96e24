"""Read a model's inputs with its features, its outcome and the column mapping of its training posts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import polars as pl

from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.io.columns import normalize_column_name
from viralitynet.io.frames import concat_frames
from viralitynet.io.read import log_warning
from viralitynet.io.streams import WarningCallback
from viralitynet.posts.columns import remove_experiment_fields
from viralitynet.posts.normalization import is_normalized
from viralitynet.posts.options import Reading
from viralitynet.posts.read import convert_source_table, normalize_posts, read_posts, read_source_table
from viralitynet.posts.schema import SCHEMA, get_feature_column

# Whether the label and the engagement's columns must be present, are read if present, or are not read.
OutcomeMode = Literal["required", "optional", "ignored"]
TablePair = tuple[pl.DataFrame, pl.DataFrame]  # the user's table and the normalized posts, row for row

_USER_COLUMN_OPTIONS = ("features", "label", "engagement")
_DEFAULT_READING = Reading()


@dataclass(frozen=True)
class ModelReader:
    """Combines a model's `reading` with the caller's `options`, whose `columns` take precedence."""

    reading: Reading
    options: Reading | None = None
    outcomes: OutcomeMode = "optional"
    on_warning: WarningCallback = log_warning

    def normalize_posts(self, data: Any) -> pl.DataFrame:
        return self._clear_other_scores(*self.run(partial(normalize_posts, data), data))

    def read_posts(self, *paths: Path | str) -> pl.DataFrame:
        results = (self.run(partial(read_posts, *group)) for group in self._group_paths(paths))
        return concat_frames([self._clear_other_scores(*result) for result in results])

    def read_source_table(self, *paths: Path | str) -> TablePair:
        pairs = [self.run(partial(read_source_table, *group))[0] for group in self._group_paths(paths)]
        return concat_frames([source for source, _ in pairs]), concat_frames([posts for _, posts in pairs])

    def convert_source_table(self, data: Any) -> tuple[TablePair, Reading]:
        """Return the pair for `data`, which may be a pair already, and the reading that fits its source."""
        match data:
            case (pl.DataFrame() as source, pl.DataFrame() as posts):
                reading = self._combine_readings(source)
                names = [name for name in map(get_feature_column, reading.features) if name not in posts]
                if names:
                    posts = posts.hstack(self.normalize_posts(source).select(names))
                return (source, posts), reading
        return self.run(partial(convert_source_table, data), data)

    def run[T](self, read: Callable[..., T], data: Any = None) -> tuple[T, Reading]:
        """Call `read(reading=, on_warning=)`, and retry without each optional column that the input lacks."""
        reading = self._combine_readings(data)
        while True:
            warnings: list[str] = []
            try:
                # None lets a normalized table pass through without a copy.
                result = read(
                    reading=None if reading == _DEFAULT_READING else reading, on_warning=warnings.append
                )
            except InputError as error:
                reading = self._remove_missing_column(reading, error)
                continue
            for warning in warnings:
                self.on_warning(warning)
            return result, reading

    def _combine_readings(self, data: Any) -> Reading:
        options = self.options or _DEFAULT_READING
        if self.reading == _DEFAULT_READING and not (options.columns or options.label or options.engagement):
            return options
        claimed_names = set(map(normalize_column_name, options.columns.values()))
        columns = {
            field: name
            for field, name in self.reading.columns.items()
            if normalize_column_name(name) not in claimed_names and _may_have_column(data, name)
        }
        has_outcomes = self.outcomes != "ignored"
        columns |= options.columns if has_outcomes else remove_experiment_fields(options.columns)
        return replace(
            options,
            columns={} if is_normalized_table(data) else columns,
            features=(*self.reading.features, *options.features),
            label=(options.label or self.reading.label) if has_outcomes else None,
            engagement=(options.engagement or self.reading.engagement) if has_outcomes else None,
        )

    def _remove_missing_column(self, reading: Reading, error: InputError) -> Reading:
        """Return `reading` without the column that `error` reports, or raise if that column is required."""
        options, field, column = self.options or _DEFAULT_READING, *map(error.values.get, ("field", "column"))
        if error.code in ("missing_title_column", "missing_column") and field in reading.columns:
            if field not in options.columns:
                return replace(reading, columns={k: v for k, v in reading.columns.items() if k != field})
        elif error.code == "missing_feature" and column not in options.features:
            source = t"{error.values['file']}: " if "file" in error.values else t""
            raise InputError(
                "missing_feature",
                t"{source}The model was trained with the feature {column!r}, but the posts have no such "
                t"column. Add it; its cells may be empty.",
            ) from error
        elif self.outcomes == "optional":
            if error.code == "missing_label" and reading.label:
                return replace(reading, label=None)
            if error.code == "missing_column" and reading.engagement:
                return replace(reading, engagement=None)
        raise error

    def _clear_other_scores(self, posts: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        """A `score` column is on another scale than the model's engagement, so it cannot replace it."""
        if self.reading.engagement is None or reading.engagement is not None:
            return posts
        return posts.with_columns(score=pl.lit(None, pl.Int64))

    def _group_paths(self, paths: Sequence[Path | str]) -> list[Sequence[Path | str]]:
        """Each path is read separately if the optional columns may differ between them."""
        has_options = self.reading.columns or self.reading.label or self.reading.engagement
        return [[path] for path in paths] if paths and has_options else [paths]


def build_model_reading(config: Config, columns: Mapping[str, str]) -> Reading:
    return Reading(dict(columns), features=config.features, label=config.label, engagement=config.engagement)


def merge_user_columns(config: Config, reading: Reading | None) -> tuple[Config, Reading]:
    """Give both the features, the label and the engagement that either names."""
    reading, values = reading or _DEFAULT_READING, {}
    for name in _USER_COLUMN_OPTIONS:
        config_value, reading_value = getattr(config, name), getattr(reading, name)
        if config_value and reading_value and config_value != reading_value:
            raise InputError(
                "conflicting_settings",
                t"{name} is {config_value!r} in the Config and {reading_value!r} in the Reading. Set one.",
            )
        values[name] = config_value if reading_value in (None, ()) else reading_value
    return replace(config, **values), replace(reading, **values)


def is_normalized_table(data: Any) -> bool:
    return isinstance(data, pl.DataFrame) and is_normalized(data[:, : len(SCHEMA)])


def _may_have_column(data: Any, name: str) -> bool:
    if not isinstance(data, pl.DataFrame):
        return True
    names = set(map(normalize_column_name, (name, name.partition(".")[0])))
    return not names.isdisjoint(map(normalize_column_name, data.columns))

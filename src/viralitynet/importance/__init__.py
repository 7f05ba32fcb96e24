"""What drives virality: the importance of feature groups, and the best and worst segments of posts."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from viralitynet.errors import InputError
from viralitynet.importance.analysis import ImportanceResults, analyze_importance, build_history_table
from viralitynet.importance.effects import SegmentEffect
from viralitynet.importance.permutation import GroupImportance
from viralitynet.importance.segments import HOURS, PHRASE, SITE, TOPIC
from viralitynet.io.atomic import atomic_file
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.posts.time_resolution import count_coarse_times
from viralitynet.predictor import Predictor


@dataclass(frozen=True)
class Importance:
    """The result of `compute_importance`. A notebook displays it as the report."""

    results: ImportanceResults

    @property
    def groups(self) -> pl.DataFrame:
        """The loss of AUC-ROC when each feature group or user column is shuffled, largest first."""
        return _build_frame(self.results.groups, GroupImportance)

    @property
    def effects(self) -> pl.DataFrame:
        """The phrases, topics, sites and hours whose viral rate differs from their community's."""
        return _build_frame(self.results.effects, SegmentEffect)

    @property
    def phrases(self) -> pl.DataFrame:
        return self.effects.filter(kind=PHRASE)

    @property
    def topics(self) -> pl.DataFrame:
        return self.effects.filter(kind=TOPIC)

    @property
    def sites(self) -> pl.DataFrame:
        return self.effects.filter(kind=SITE)

    @property
    def hours(self) -> pl.DataFrame:
        return self.effects.filter(kind=HOURS)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON document of the command, in which each kind of effect also has its own key."""
        frames = {"phrases": self.phrases, "topics": self.topics, "sites": self.sites, "hours": self.hours}
        return {**msgspec.to_builtins(self.results), **{key: rows.to_dicts() for key, rows in frames.items()}}

    def to_html(self) -> str:
        """Return the report as one page that loads no remote assets."""
        from viralitynet.importance.report import render_report

        return render_report(self.results)

    def write_html(self, path: str | Path) -> None:
        """Write the report atomically.

        Args:
            path: A file name that ends in .html.
        """
        check_report_path(Path(path))
        with atomic_file(Path(path)) as temporary_path:
            temporary_path.write_text(self.to_html(), encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join([*self.results.notes, str(self.groups), str(self.effects)])

    def _repr_html_(self) -> str:
        style, page = "width: 100%; height: 44rem; border: 0", escape(self.to_html())
        return f'<iframe title="Importance" sandbox style="{style}" srcdoc="{page}"></iframe>'


def compute_importance(model: Predictor | str | Path) -> Importance:
    """Measure what a forecast relies on, and which phrases, topics, sites and hours do best and worst.

    Args:
        model: A fitted predictor of the `forecast` preset, or its directory.

    Returns:
        Data frames of the groups and the effects, with 95% intervals, and the report.
    """
    predictor = model if isinstance(model, Predictor) else Predictor.load(model)
    ensemble, card = predictor.model, predictor.card
    if not isinstance(ensemble, StackingEnsemble):
        raise InputError(
            "importance_needs_forecast",
            t"This model has the preset {predictor.config.preset}, which keeps neither posts nor features to "
            t"measure importance on. Train with `preset` set to forecast, or run a study of the posts.",
        )
    holdout, history, notes = ensemble.holdout, ensemble.history, []
    if holdout is None:
        notes.append(
            "This model's format holds no test features and no site names. Retrain it to measure feature "
            "groups and sites."
        )
    sites = holdout.outcomes["domain"] if holdout else pl.Series(dtype=pl.String)
    has_coarse_times = (
        card["data"].get("coarse_times") or count_coarse_times(history.table["created_utc"]) > 0
    )
    results = analyze_importance(
        *build_history_table(history, sites),
        holdout,
        predictor.config,
        label=card["label"],
        simulated=card["simulated"],
        has_coarse_times=has_coarse_times,
        notes=notes,
    )
    return Importance(results)


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError("unknown_format", t"The report is a web page, so {path} must end in .html.")


def _build_frame[Row: msgspec.Struct](rows: list[Row], row_type: type[Row]) -> pl.DataFrame:
    schema = {field.name: field.type for field in msgspec.structs.fields(row_type)}
    return pl.DataFrame(list(map(msgspec.structs.astuple, rows)), schema, orient="row")

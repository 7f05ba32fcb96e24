"""Audit a corpus for data quality problems, and select the rows that can be labeled."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.io.notebook import render_html_table
from viralitynet.posts import findings
from viralitynet.posts.findings import Finding, Severity
from viralitynet.posts.moderator_text import remove_moderator_text
from viralitynet.posts.read import Reading, normalize_posts, read_posts
from viralitynet.posts.row_filter import IS_USABLE, REASONS, RowFilterResult, filter_rows
from viralitynet.posts.schema import SCHEMA
from viralitynet.timeutils import format_day, format_timestamp
from viralitynet.unused_settings import require_post_preset

BOUNDARY_MERGE_DAYS = 14


@dataclass(frozen=True)
class Audit:
    """The audit's report. `rows`, `first`, `last` and `max_score` include the excluded rows."""

    rows: int
    usable: int
    first: str | None  # ISO 8601, UTC
    last: str | None
    max_score: int | float | None
    findings: list[Finding]  # most severe first
    left_out: dict[str, int]  # excluded rows by reason
    boundaries: list[str]  # the dates on which the data collection changes
    simulated: bool
    verdict: str
    has_coarse_times: bool = False  # whether the times are too coarse for advice on hours

    def __repr__(self) -> str:
        lines = (f"- {finding.severity.capitalize()}: {finding.message}" for finding in self.findings)
        return "\n".join((f"Audit: {self.verdict}", *lines))

    def _repr_html_(self) -> str:
        rows = ((finding.severity, f"{finding.rows:,}", finding.message) for finding in self.findings)
        return render_html_table(self.verdict, ("Severity", "Rows", "Finding") if self.findings else (), rows)


def audit(
    *posts: Any,
    trend_days: ArrayLike | None = None,
    reading: Reading | None = None,
    config: Config | None = None,
) -> Audit:
    """Check whether a corpus is suitable for training.

    Args:
        posts: Tables of posts, or paths of files and directories.
        trend_days: `Trends.days`, to check that the trends cover the posts.
        reading: Options for reading and filtering the posts.
        config: The settings of the training run. Default: the forecast preset. Features, a label and an
            engagement may be named here or in `reading`.

    Returns:
        The report, also for an unusable corpus.
    """
    config = config or Config()
    require_post_preset(config, "An audit")
    if reading is not None:
        config = replace(config, **_get_own_columns(reading))
    paths = posts[0] if len(posts) == 1 and isinstance(posts[0], list | tuple) and posts[0] else posts
    if all(isinstance(path, str | PathLike) for path in paths):
        table = read_posts(*paths, reading=replace(reading or Reading(), **_get_own_columns(config)))
    else:
        table = pl.concat([_normalize(data, config, reading) for data in posts], how="diagonal_relaxed")
    report, _ = _build_report(filter_rows(table, config), trend_days, config)
    return report


def select_usable_posts(
    posts: Any, trend_days: ArrayLike | None = None, *, config: Config | None = None
) -> tuple[pl.DataFrame, Audit]:
    """Return the usable rows, sorted by time, and the audit. Raise InputError for an unusable corpus."""
    config = config or Config()
    result = filter_rows(_normalize(posts, config), config)
    report, error = _build_report(result, trend_days, config)
    if error:
        raise error
    rows = result.rows.select("created_utc", "reason").with_row_index().filter(IS_USABLE)
    if rows["created_utc"].is_sorted():
        usable = result.posts.filter(result.rows["reason"].is_null())
    else:
        usable = result.posts[rows.sort("created_utc", "index")["index"]]
    return remove_moderator_text(usable), report


def _get_own_columns(options: Config | Reading) -> dict[str, Any]:
    return {name: value for name in ("features", "label", "engagement") if (value := getattr(options, name))}


def _normalize(data: Any, config: Config, reading: Reading | None = None) -> pl.DataFrame:
    """Normalize with the user's columns. A normalized table already holds its label and its engagement."""
    is_normalized = (
        isinstance(data, pl.DataFrame)
        and {*SCHEMA, *config.features} <= set(data.columns)
        and (not config.label or data["label"].is_not_null().any())
    )
    if (own_columns := _get_own_columns(config)) and (reading is not None or not is_normalized):
        reading = replace(reading or Reading(), **own_columns)
    return normalize_posts(data, reading)


def _build_report(
    result: RowFilterResult, trend_days: ArrayLike | None, config: Config
) -> tuple[Audit, InputError | None]:
    posts = result.posts
    counts = dict(result.rows["reason"].value_counts().iter_rows())
    excluded_counts = {reason: counts[reason] for reason in REASONS if reason in counts}
    exclusions = list(findings.describe_exclusions(result, excluded_counts))
    changes = list(findings.check_change_points(result.rows))
    all_findings = [*exclusions, *findings.check_sample(result), *(finding for _, finding in changes)]
    if trend_days is not None:
        all_findings += findings.check_trend_coverage(result.rows, trend_days)

    usable_count, simulated = counts.get(None, 0), posts["simulated"].any()
    if error := findings.find_fatal_error(result.rows, exclusions, config):
        message = error.render("the {} option".format)
        all_findings.append(Finding("unusable", "refusal", message, posts.height))
        verdict = "cannot be used for training"
    else:
        all_findings += findings.check_outcome(result, config)
        caveat = ", with care" if any(finding.severity == "warning" for finding in all_findings) else ""
        verdict = f"can be used{caveat}: {usable_count:,} of {posts.height:,} rows can carry a label"

    time = pl.col("created_utc")
    first, last, max_score = posts.select(time.min(), time.max().alias("last"), pl.max("score")).row(0)
    days = np.sort([day for day, _ in changes if day is not None])
    report = Audit(
        rows=posts.height,
        usable=usable_count,
        first=None if first is None else format_timestamp(first),
        last=None if last is None else format_timestamp(last),
        max_score=max_score,
        findings=sorted(all_findings, key=lambda finding: get_args(Severity).index(finding.severity)),
        left_out=excluded_counts,
        boundaries=list(map(format_day, days[np.diff(days, prepend=-np.inf) > BOUNDARY_MERGE_DAYS].tolist())),
        simulated=simulated,
        verdict=f"This {'simulated corpus' if simulated else 'corpus'} {verdict}.",
        has_coarse_times=any(finding.kind == "coarse_times" for finding in all_findings),
    )
    return report, error

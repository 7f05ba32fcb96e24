"""Run a study: load the data, train the models and write the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.experiments.config import MIN_SHIFT_DAYS, build_study_config
from viralitynet.experiments.directory import STUDY_MARKER, lock_study_directory, write_output_files
from viralitynet.io.output_directory import check_output_directory
from viralitynet.posts.options import Reading
from viralitynet.sources.load import Sources, load_posts, load_trends
from viralitynet.trends.table import Trends
from viralitynet.unused_settings import warn_unused_study_settings

if TYPE_CHECKING:
    from viralitynet.experiments.results import StudyResults


def study(
    posts: Any,
    trends: Trends | Path | str | Sequence[Path | str] | None,
    out: Path | str,
    config: Config | None = None,
    *,
    seeds: int | None = None,
    shift: int = MIN_SHIFT_DAYS,
    quick: bool = False,
    trend_source: str | None = None,
    since: str | None = None,
    until: str | None = None,
    reading: Reading | None = None,
) -> StudyResults:
    """Repeat the paper's study on `posts`, measure what drives virality, and test whether trends help.

    Args:
        posts: A table, or one or more paths or feeds, such as "r/science".
        trends: A `Trends` table, or one or more paths or "wikipedia". None omits the analyses of trends.
        out: The output directory. An interrupted study resumes there.
        config: The encoder, features, label and training settings; `Config.paper()` by default.
            `Config.forecast()` studies the forecast in place of the paper's network.
        seeds: The number of runs of each model; by default 3, or 1 if `quick` and on the paper's
            random split.
        shift: The number of days by which the placebo shifts the trends.
        quick: Train briefly, on at most 20,000 posts.
        trend_source: The name of the trends in the report.
        since: The first day (YYYY-MM-DD, UTC) to load from paths and feeds.
        until: The day after the last one to load.
        reading: Column names, communities and other options for reading the posts.

    Returns:
        The content of results.json.
    """
    out, settings = Path(out), build_study_config(config or Config.paper(), seeds, shift, quick)
    warn_unused_study_settings(config or Config.paper())
    check_output_directory(out, STUDY_MARKER, "study")
    if trends is None and (shift != MIN_SHIFT_DAYS or trend_source):
        option = t"`trend_source`" if trend_source else t"`shift`"
        raise InputError("no_trends", option + t" needs `trends`. Give trends, or omit it.")

    # This imports torch, which an invalid option should not wait for.
    from viralitynet.predictor.reading import ModelReader, merge_user_columns

    config, reading = merge_user_columns(settings.config, reading)
    settings = replace(settings, config=config)
    sources = Sources(_list_sources(posts), _list_sources(trends), since, until, reading)
    if (since or until) and not sources.posts:
        raise InputError("date_range_on_table", "`since` and `until` need paths or feeds. Filter the table.")
    posts = (
        load_posts(sources)
        if sources.posts
        else ModelReader(Reading(), reading, "required").normalize_posts(posts)
    )
    trend_table = trends if isinstance(trends, Trends) else load_trends(sources, posts)
    if trend_table is not None:
        trend_source = trend_source or _describe_trends(trend_table, sources.trends)
    elif trends is not None:
        raise InputError(
            "no_trends", "`trends` must be a Trends table, a path or 'wikipedia', or be omitted."
        )

    from viralitynet.experiments.corpus import StudyCorpus
    from viralitynet.experiments.report.render import render_predictions, render_report
    from viralitynet.experiments.results import analyze_runs
    from viralitynet.experiments.training import train_models

    corpus = StudyCorpus(posts, trend_table, settings)
    for finding in corpus.audit.findings:
        log.info(finding.message)
    log.info(
        "Studying %s posts with %s.",
        f"{len(corpus.posts):,}",
        (corpus.encoder.title_encoder or corpus.encoder).name,
    )
    with lock_study_directory(out) as cache_directory:
        runs = train_models(corpus, cache_directory)
        log.info("Bootstrapping, measuring importance, and rendering the report.")
        results = analyze_runs(corpus, runs, trend_source)
        write_output_files(out, chain(render_predictions(corpus, runs), render_report(results)))
    return results


def _list_sources(data: Any) -> tuple[str, ...]:
    """Return the paths and feed names in `data`, or () for a table. A `Path` is never a feed."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | Path) for item in items):
        return ()
    return tuple(str(item.expanduser().absolute()) if isinstance(item, Path) else item for item in items)


def _describe_trends(trends: Trends, sources: tuple[str, ...]) -> str:
    if sources:
        return ", ".join(Path(source).name or source for source in sources)
    return "simulated pageviews" if trends.simulated else f"a table of {len(trends):,} trend terms"

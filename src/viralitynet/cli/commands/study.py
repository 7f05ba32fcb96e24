"""`viralitynet study`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from typer import Option

from viralitynet.cli import options
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.posts.options import Reading

app = typer.Typer()


@app.command()
@add_read_options
def study(
    posts: options.PostSources,
    out: Annotated[Path, Option("--out", help="The output directory. An interrupted study resumes there.")],
    trends: Annotated[list[str] | None, options.TREND_SOURCES] = None,
    quick: Annotated[bool, Option("--quick", help="Use one seed and short training.")] = False,
    seeds: Annotated[
        int | None, Option(help="Number of seeds (3; 1 with --quick and on the random split).")
    ] = None,
    shift: Annotated[int, Option(help="Days by which the placebo shifts the trends.")] = 28,
    since: options.Since = None,
    until: options.Until = None,
    subreddit: options.Subreddits = None,
    feature: options.Features = None,
    label: options.Label = None,
    engagement: options.Engagement = None,
    preset: options.PresetName = options.Preset.paper,
    encoder: options.EncoderName = None,
    min_score: options.MinScore = None,
    epochs: options.Epochs = None,
    patience: options.Patience = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Study what drives virality, and whether trends help the paper's network or the forecast."""
    from viralitynet.experiments import run
    from viralitynet.experiments.config import QUICK_TRAINING
    from viralitynet.experiments.directory import REPORT_FILE_NAME

    config = options.build_config(
        preset,
        encoder=encoder,
        min_score=min_score,
        epochs=epochs,
        patience=patience,
        seed=seed,
        device=device,
        features=feature and tuple(feature),
        label=label,
        engagement=engagement,
    )
    if quick and preset is options.Preset.paper and epochs == Config.paper().epochs:
        log.warning("`quick` replaces the preset's %d `epochs` with %d.", epochs, QUICK_TRAINING["epochs"])
    reading = replace(reading, subreddits=tuple(subreddit or ()))
    results = run.study(
        posts,
        trends or None,
        out,
        config,
        seeds=seeds,
        shift=shift,
        quick=quick,
        since=since,
        until=until,
        reading=reading,
    )

    # These import torch, which an input error should not wait for.
    from viralitynet.experiments.report.summary import summarize_results
    from viralitynet.experiments.report.tables import build_ablation_table
    from viralitynet.importance.tables import build_group_table

    summary, tables = summarize_results(results), [build_ablation_table(results, "forward")]
    if results.importance.groups:
        tables.append(build_group_table(results.importance))
    print_result(
        {"report": str(out / REPORT_FILE_NAME), **msgspec.structs.asdict(results)},
        as_json,
        *summary.notices,
        *(
            part
            for table in tables
            for part in (table.title, build_table(list(table.columns), table.format_rows()))
        ),
        *results.importance.notes,
        summary.headline,
        *summary.paragraphs,
        f"The report is {out / REPORT_FILE_NAME}",
    )

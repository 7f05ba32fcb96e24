"""`viralitynet predict`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from viralitynet.cli import options
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.console import log
from viralitynet.posts.options import Reading
from viralitynet.summaries import has_experiments

app = typer.Typer()

_MAX_PRINTED_ROWS = 50


@app.command()
@add_read_options
def predict(
    model: options.Model,
    posts: options.Posts,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    out: Annotated[Path | None, Option("--out", help="A .csv, .xlsx, .parquet or .jsonl file.")] = None,
    device: options.Device = "auto",
    ray: options.Ray = None,
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Give each post its probability of going viral, or each title its lift in an A/B test."""
    from viralitynet.cli.loading import load_predictor
    from viralitynet.io.write import check_not_input, check_table_path, check_table_size, write_table
    from viralitynet.models.warnings import summarize_warnings
    from viralitynet.predictor.reading import ModelReader

    if out is not None:
        check_table_path(out)
        check_not_input(out, [model, *posts, *(history or ()), *(trends or ())])
    predictor = load_predictor(model, trends, history, device, reading)
    source, drafts = ModelReader(predictor.reading, reading, "ignored").read_source_table(*posts)
    if out is not None:
        check_table_size(source, out)
    if ray:
        from viralitynet import cluster

        predictions = cluster.predict(ray, predictor, (source, drafts), reading=reading)
    else:
        predictions = predictor.predict((source, drafts), reading=reading)
    for note in summarize_warnings(predictions):
        log.info("%s", note)
    summary = {
        "rows": len(predictions),
        "data_ends": predictor.data_ends,
        "simulated": predictor.card["simulated"],
    }
    if out is not None:
        write_table(predictions, out)
        print_result(
            {**summary, "out": str(out)},
            as_json,
            f"Wrote {len(predictions):,} {'row' if len(predictions) == 1 else 'rows'} to {out}",
        )
    elif as_json:
        print_result({**summary, "predictions": predictions.to_dicts()}, as_json)
    else:
        names = ["probability", "lift", *([] if has_experiments(predictor.card) else ["subreddit"])]
        preview = predictions.select(*names, drafts["title"]).head(_MAX_PRINTED_ROWS)
        print_result(None, as_json, build_table(preview.columns, preview.rows()))
        if len(predictions) > len(preview):
            print_result(
                None, as_json, f"{len(predictions) - len(preview):,} more rows: use --out to get all."
            )

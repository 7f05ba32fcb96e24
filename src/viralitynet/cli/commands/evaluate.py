"""`viralitynet evaluate`."""

from typing import Annotated, Any

import typer
from rich.table import Table

from viralitynet.cli import options
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.posts.options import Reading
from viralitynet.summaries import (
    describe_accuracy,
    describe_left_out,
    describe_pair_accuracy,
    has_experiments,
)

app = typer.Typer()


@app.command()
@add_read_options
def evaluate(
    model: options.Model,
    posts: options.Posts,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    label_rule: Annotated[
        options.LabelRule, typer.Option(help="The rule that the model was trained on, or the paper's.")
    ] = options.LabelRule.model,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Measure a model on posts with known scores, or on A/B tests."""
    from viralitynet.cli.loading import load_predictor

    predictor = load_predictor(model, trends, history, device, reading)
    result = predictor.evaluate(predictor.task.read_outcomes(posts, reading), label_rule=label_rule.value)
    describe = _describe_experiments if has_experiments(predictor.card) else _describe_posts
    print_result(result, as_json, *describe(result))


def _describe_experiments(result: dict[str, Any]) -> list[str | Table]:
    return [
        ("Simulated data. " if result["simulated"] else "")
        + f"Measured on {result['experiments']:,} tests. Left out: {describe_left_out(result['left_out'])}.",
        describe_pair_accuracy(result),
        f"Predicted and observed chances of winning differ by {result['calibration_gap']:.3f} on average.",
    ]


def _describe_posts(result: dict[str, Any]) -> list[str | Table]:
    keys = ("posts", "viral", "base_rate", "auc_pr", "auc_roc")
    rows = [[name, *(metrics[key] for key in keys)] for name, metrics in result["communities"].items()]
    by_community = build_table(["community", "posts", "viral", "base rate", "AUC-PR", "AUC-ROC"], rows)
    return [
        f"Viral: {result['label']}.",
        ("Simulated data. " if result["simulated"] else "") + describe_accuracy(result),
        f"Lift: {result['lift_top_1']:.1f}x in the top 1% and {result['lift_top_10']:.1f}x in the top 10%. "
        f"Predicted and observed rates differ by {result['calibration_gap']:.3f} on average.",
        by_community,
    ]

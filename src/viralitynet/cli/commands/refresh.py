"""`viralitynet refresh`."""

from typing import Annotated

import typer
from rich.table import Table
from typer import Option

from viralitynet.cli.options import AsJson, Device, Model
from viralitynet.cli.output import build_table, describe_card, describe_ends, print_result

app = typer.Typer()

_COLUMNS = {
    "month": "month",
    "posts": "posts",
    "base_rate": "viral",
    "predicted_rate": "predicted",
    "auc_pr": "AUC-PR",
    "auc_roc": "AUC-ROC",
    "calibration_gap": "calibration gap",
}


@app.command()
def refresh(
    model: Model,
    since: Annotated[str | None, Option(metavar="DATE", help="Drop the posts before this day.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Stop before this day, not at today.")] = None,
    check: Annotated[bool, Option("--check", help="Only measure; leave the model as it is.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Fetch what is new, show how the model did on it month by month, and train it again."""
    from viralitynet.refresh import refresh

    result = refresh(model, since=since, until=until, retrain=not check, device=device)
    kind = "simulated posts" if result.card["simulated"] else "posts"
    rows = ([month[key] for key in _COLUMNS] for month in result.months)
    later_count = sum(month["posts"] for month in result.months)
    older_count = result.new_posts - later_count
    measured: list[str | Table] = [
        f"How the model did on {later_count:,} {kind} that it was not trained on:",
        build_table(list(_COLUMNS.values()), rows),
    ]
    older = f"{older_count:,} {kind} were added in or before its training period, and not measured."
    print_result(
        result,
        as_json,
        *(measured if later_count else []),
        *([older] if older_count else []),
        *([] if result.new_posts else ["There are no new posts with final scores."]),
        *(describe_card(result.card) if result.retrained else ["It was not trained again."]),
        f"{model} has {describe_ends(result.data_ends)}.",
    )

"""`viralitynet demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from viralitynet.cli.options import AsJson
from viralitynet.cli.output import build_table, describe_accuracy, print_result

app = Typer()


@app.command()
def demo(
    directory: Annotated[Path, Option("--out", help="The output directory.")] = Path("demo"),
    as_json: AsJson = False,
) -> None:
    """Train, predict and study on simulated data."""
    from viralitynet.demo import run_demo

    result = run_demo(directory)
    # Under `make demo` the environment is not activated.
    command = ["viralitynet"] if shutil.which("viralitynet") else [sys.executable, "-m", "viralitynet"]
    print_result(
        result,
        as_json,
        "Simulated data: these figures say nothing about real posts.\n",
        "The held-out posts with the highest probability, and their final scores:",
        build_table(list(result.top_posts[0]), (list(post.values()) for post in result.top_posts)),
        f"\n{describe_accuracy(result.holdout_metrics)}",
        f"The study's verdict on the trends: {result.verdict}.\n",
        f"All scores:      {result.scores}",
        f"Try drafts:      {shlex.join([*command, 'serve', result.model])}",
        f"Open the report: {result.report}",
    )

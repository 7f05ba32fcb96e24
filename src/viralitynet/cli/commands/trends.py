"""`viralitynet trends`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from viralitynet.cli.options import AsJson, Subreddits
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import DateOrder, parse_column_options
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading

app = typer.Typer()


@app.command()
def trends(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="VIEWS...", help="Daily views, top lists, dumps or Google Trends files."),
    ],
    out: Annotated[Path, typer.Option("--out", help="The trend table to write.")] = Path("trends.parquet"),
    top_list: Annotated[
        bool, typer.Option("--top-list", help="The table holds only each day's most viewed articles.")
    ] = False,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=COLUMN", help="Name a column, as in views=hits.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="Whether 03/04/2021 starts with the day or the month.")
    ] = None,
    from_posts: Annotated[
        bool,
        typer.Option("--from-posts", help="The files are posts: find names and sites that surge in them."),
    ] = False,
    subreddit: Subreddits = None,
    timezone: Annotated[str, typer.Option(help="The zone of posts' times without an offset.")] = "UTC",
    encoding: Annotated[str | None, typer.Option(help="The encoding of text files of posts.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The worksheet that holds the posts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the terms that spiked on each day, and write them as date, term and weight."""
    from viralitynet.trends.summary import build_post_trends, build_trends

    columns = parse_column_options(column)
    order: Any = date_order.value if date_order else None
    reading = Reading(subreddits=tuple(subreddit or ()), timezone=timezone, encoding=encoding, sheet=sheet)
    if from_posts and top_list:
        raise InputError("conflicting_options", t"`top_list` describes views. Omit it with `from_posts`.")
    if from_posts:
        reading = replace(reading, columns=columns, date_order=order)
        _, summary = build_post_trends(*files, output_path=out, reading=reading)
    elif reading != Reading():
        raise InputError(
            "conflicting_options", t"`subreddits`, `timezone`, `encoding` and `sheet` need `from_posts`."
        )
    else:
        _, summary = build_trends(
            *files, output_path=out, columns=columns, date_order=order, top_list=top_list
        )
    for note in summary.notes:
        log.warning("%s", note)
    kind = "simulated trends" if summary.simulated else "trends"
    lines = [f"Wrote {summary.rows:,} {kind} on {summary.days:,} days to {out}."]
    if views := summary.views:
        lines.insert(0, f"Read views of {views.articles:,} articles from {views.first} to {views.last}.")
    table = build_table(["date", "term", "weight"], ([*row.values()] for row in summary.strongest))
    print_result(summary, as_json, *lines, *([table] if summary.rows else []))

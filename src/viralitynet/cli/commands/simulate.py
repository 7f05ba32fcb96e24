"""`viralitynet simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from viralitynet.cli.options import AsJson
from viralitynet.cli.output import print_result

app = Typer()


@app.command()
def simulate(
    directory: Annotated[Path, Option("--out", help="The directory for posts.parquet and views.parquet.")],
    posts: Annotated[int, Option(help="The number of posts.")] = 20_000,
    days: Annotated[int, Option(help="The number of days that they span.")] = 365,
    effect: Annotated[float, Option(help="What a trending topic adds to the log score.")] = 1.0,
    date_effect: Annotated[float, Option(help="The standard deviation of a weekly log score offset.")] = 0.0,
    communities: Annotated[int, Option(help="The number of communities.")] = 5,
    early_votes: Annotated[bool, Option("--early-votes", help="Add votes from the first two hours.")] = False,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write simulated posts and pageviews, with a known effect of trends."""
    from viralitynet.simulate import simulate

    paths = simulate(
        posts, days, effect, seed, date_effect=date_effect, communities=communities, early_votes=early_votes
    ).write(directory)
    settings = {"posts": posts, "days": days, "effect": effect, "date_effect": date_effect, "seed": seed}
    print_result(
        {"simulated": True, **settings, "files": list(map(str, paths))},
        as_json,
        f"Simulated {posts:,} posts over {days:,} days, with a trend effect of {effect:g}.",
        *(f"Wrote {path}" for path in paths),
    )

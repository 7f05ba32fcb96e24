"""`viralitynet audit`."""

from dataclasses import replace
from typing import Annotated, Any

import typer
from typer import Option

from viralitynet.cli.options import (
    AsJson,
    MinScore,
    Posts,
    Preset,
    PresetName,
    Since,
    Subreddits,
    TrendFiles,
    Until,
)
from viralitynet.cli.output import print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.config import Config
from viralitynet.posts.options import Reading

app = typer.Typer()


@app.command()
@add_read_options
def audit(
    posts: Posts,
    trends: TrendFiles = None,
    subreddit: Subreddits = None,
    since: Since = None,
    until: Until = None,
    feature: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Check a feature for target leakage; may be repeated."),
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="Your own binary outcome.")] = None,
    engagement: Annotated[
        str | None, Option(metavar="EXPRESSION", help='The score, such as "likes + 2*reposts".')
    ] = None,
    preset: PresetName = Preset.forecast,
    min_score: MinScore = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Check a corpus for data quality problems, and count the rows that training would exclude."""
    from viralitynet.posts.audit import audit
    from viralitynet.timeutils import DAY, parse_day
    from viralitynet.trends.table import Trends

    trend_days = Trends.read(*trends, date_order=reading.date_order).days if trends else None
    start, stop = (None if day is None else parse_day(day) * DAY for day in (since, until))
    reading = replace(reading, subreddits=tuple(subreddit or ()), since=start, until=stop)
    settings: dict[str, Any] = {"preset": preset.value, "min_score": min_score}
    config = Config(features=tuple(feature or ()), label=label, engagement=engagement, **settings)
    report = audit(*posts, trend_days=trend_days, reading=reading, config=config)

    period = f" from {report.first} to {report.last}" if report.first else ""
    max_score = "" if report.max_score is None else f"; the highest score is {report.max_score:,}"
    lines = [f"- {finding.severity.capitalize()}: {finding.message}" for finding in report.findings]
    print_result(report, as_json, report.verdict, f"{report.rows:,} rows{period}{max_score}.", *lines)

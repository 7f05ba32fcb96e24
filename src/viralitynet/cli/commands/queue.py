"""`queue`, `evaluate-alerts` and `join-votes`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from viralitynet.cli import filter_options, options
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.console import log
from viralitynet.posts.options import Reading

app = typer.Typer()


@app.command()
@add_read_options
def queue(
    model: options.Model,
    posts: options.PostSources,
    top: Annotated[int, Option(min=1, help="How many stories to list.")] = 20,
    hours: Annotated[float | None, Option(help="Hours before the newest post. Default: 24 or more.")] = None,
    subreddit: filter_options.Subreddits = None,
    match: filter_options.Match = None,
    topic: filter_options.Topics = None,
    exclude: filter_options.Exclude = None,
    min_lift: filter_options.MinLift = None,
    since: options.Since = None,
    until: options.Until = None,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    out: Annotated[Path | None, Option(help="A .csv, .parquet or .jsonl file.")] = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """List the recent posts to review first."""
    from viralitynet.advice.drafts import get_model_metadata
    from viralitynet.cli.loading import load_predictor
    from viralitynet.io.write import check_not_input, check_table_path, write_table
    from viralitynet.models.warnings import summarize_warnings
    from viralitynet.predictor.reading import ModelReader
    from viralitynet.triage.filters import PostFilter
    from viralitynet.triage.loading import load_recent_posts
    from viralitynet.triage.queue import build_queue, compute_feed_start, log_coverage

    if out is not None:
        check_table_path(out)
        check_not_input(out, [model, *map(Path, posts), *(history or ()), *(trends or ())])
    post_filter = PostFilter(subreddit, match, topic, exclude, min_lift)
    predictor = load_predictor(model, trends, history, device, reading)
    reader = ModelReader(predictor.reading, reading)
    recent_posts = load_recent_posts(posts, reader, compute_feed_start(hours, until), since, until)
    result = build_queue(predictor, recent_posts, top, hours=hours, post_filter=post_filter)
    stories, coverage = result.stories, result.coverage
    log_coverage(coverage)
    for note in summarize_warnings(stories):
        log.info("%s", note)
    document = {"queue": stories.to_dicts(), "coverage": asdict(coverage), **get_model_metadata(predictor)}
    if out is not None:
        write_table(stories, out)
        print_result({**document, "out": str(out)}, as_json, f"Wrote {len(stories):,} stories to {out}")
        return
    rows = [
        (
            row["rank"],
            f"{row['probability']:.0%}" if 0.01 <= row["probability"] < 0.99 else f"{row['probability']:.1%}",
            _format_number(row["expected_reach"]),
            row["subreddit"],
            "".join(" ".join(row[part].split()) + "\n" for part in ("title", "link", "reasons") if row[part]),
        )
        for row in document["queue"]
    ]
    header = ["#", "chance", "forecast\nreach", "community", "post"]
    print_result(document, as_json, build_table(header, rows) if rows else "The queue is empty.")


@app.command("evaluate-alerts")
@add_read_options
def evaluate_alerts(
    model: options.Model,
    alerts: Annotated[Path, Argument(metavar="ALERTS", help="The output of `watch` or `queue`.")],
    posts: Annotated[
        list[str],
        Argument(metavar="POSTS...", help="The whole stream with final scores, as files or feeds."),
    ],
    subreddit: filter_options.Subreddits = None,
    match: filter_options.Match = None,
    topic: filter_options.Topics = None,
    exclude: filter_options.Exclude = None,
    min_lift: filter_options.MinLift = None,
    since: options.Since = None,
    until: options.Until = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Measure past alerts against final scores: precision and recall beside chance."""
    from viralitynet.cli.loading import load_predictor
    from viralitynet.predictor.reading import ModelReader
    from viralitynet.triage.filters import PostFilter
    from viralitynet.triage.loading import load_recent_posts
    from viralitynet.triage.scorecard import evaluate_alerts, find_first_timestamp, read_alerts

    filters = PostFilter(subreddit, match, topic, exclude, min_lift).to_dict()
    records, predictor = read_alerts(alerts), load_predictor(model, device=device)
    reader = ModelReader(predictor.reading, reading, "required")
    stream = load_recent_posts(posts, reader, find_first_timestamp(records, since))
    scorecard = evaluate_alerts(predictor, records, stream, since=since, until=until, **filters)
    print_result(scorecard, as_json, *_describe_scorecard(scorecard))


@app.command("join-votes")
@add_read_options
def join_votes(
    snapshots: Annotated[Path, Argument(metavar="SNAPSHOTS", help="The file of `watch --record`.")],
    posts: Annotated[
        list[str], Argument(metavar="POSTS...", help="Posts with final scores, as files or feeds.")
    ],
    out: Annotated[Path, Option(help="The table to train on.")],
    since: Annotated[
        str | None, Option(metavar="DATE", help="The first day of posts (feeds: that of the first snapshot).")
    ] = None,
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Join recorded early votes to the same posts' final scores, for `train`."""
    from viralitynet.io.write import check_not_input, check_table_path, write_table
    from viralitynet.posts.read import read_posts
    from viralitynet.sources.load import Sources, is_feed, load_posts
    from viralitynet.timeutils import DAY, format_day
    from viralitynet.triage.votes import with_early_votes

    check_table_path(out)
    check_not_input(out, [snapshots, *map(Path, posts)])
    recorded = read_posts(snapshots)
    times = recorded["created_utc"].drop_nulls().to_numpy()
    if since is None and len(times) and any(map(is_feed, posts)):
        since = format_day(times.min() // DAY)
    joined = with_early_votes(load_posts(Sources(tuple(posts), since=since, reading=reading)), recorded)
    write_table(joined, out)
    count = joined["early_score"].count()
    summary = {"rows": len(joined), "with_early_votes": count, "out": str(out)}
    print_result(summary, as_json, f"Wrote {len(joined):,} posts, {count:,} with early votes, to {out}")


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def _describe_scorecard(scorecard: dict[str, Any]) -> Iterator[Any]:
    def format_rate(rate: float | None) -> str:
        return "n/a" if rate is None else f"{rate:.1%}"

    yield (
        "{hits:,} of {evaluated:,} evaluated alerts went viral, as did {viral:,} of {posts:,} posts"
        + (" from {start} to {end}." if scorecard["posts"] else ".")
        + (" The data is simulated." if scorecard["simulated"] else "")
    ).format_map(scorecard)
    yield build_table(
        ["", "alerts", "95% interval", "chance"],
        [
            (
                name,
                format_rate(scorecard[name]),
                " to ".join(map(format_rate, scorecard[f"{name}_interval"] or ())),
                format_rate(scorecard[chance]),
            )
            for name, chance in (("precision", "base_rate"), ("recall", "chance_recall"))
        ],
    )
    if ages := scorecard["alert_age_minutes"]:
        median, p90 = ages["median"], ages["p90"]
        yield f"Half of the alerts came within {median:,.0f} minutes of posting, and 90% within {p90:,.0f}."
    if scorecard["evaluated"] < scorecard["alerts"]:
        yield (
            "Of {alerts:,} alerts, {unmatched:,} match no post, {not_final:,} have no final score, "
            "{unlabeled:,} cannot be labeled, and {filtered_out:,} lie outside the filters or the period."
        ).format_map(scorecard)
    if count := scorecard["posts_outside_period"]:
        yield f"{count:,} posts lie outside the period and were not counted. Set it with --since and --until."
    if misses := scorecard["misses"]:
        rows = [(_format_number(post["score"]), post["subreddit"], post["title"]) for post in misses]
        yield build_table(["score", "community", "biggest misses"], rows)

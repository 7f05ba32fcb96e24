"""`compare` and `explain`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from typer import Option

from viralitynet.cli import options
from viralitynet.cli.output import build_table, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading

if TYPE_CHECKING:
    from viralitynet.advice.compare import Comparison
    from viralitynet.advice.explain import Explanation
    from viralitynet.advice.week import HourlyPrediction
    from viralitynet.headlines.advice import HeadlineComparison, HeadlineExplanation

app = typer.Typer()

_TIME_HELP = "Such as 6pm, 'tomorrow 9am', 'in 3 hours' or 2025-03-31T18:00. Default: now."
_COMMUNITY_HELP = "A community. Default: the model's largest."
_MAX_PHRASES = 10

Url = Annotated[str | None, Option(help="The link that the post would carry.")]
Body = Annotated[str | None, Option(help="The post's text.")]
Author = Annotated[str | None, Option(help="Who would post it.")]
FeatureValues = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="A value of a model's own feature; may be repeated.")
]
TimeZone = Annotated[str | None, Option(metavar="ZONE", help="Such as Europe/Paris. Default: the system's.")]


@app.command()
@add_read_options
def compare(
    context: typer.Context,
    model: options.Model,
    title: Annotated[list[str], Option(help="A draft's title; repeat it for each draft.")],
    subreddit: Annotated[list[str] | None, Option(help=f"{_COMMUNITY_HELP} May be repeated.")] = None,
    at: Annotated[list[str] | None, Option(metavar="TIME", help=f"{_TIME_HELP} May be repeated.")] = None,
    deadline: Annotated[
        str | None, Option(metavar="TIME", help="Advise no time after this one, such as 6pm or friday.")
    ] = None,
    url: Url = None,
    body: Body = None,
    author: Author = None,
    feature: FeatureValues = None,
    time_zone: TimeZone = None,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Rank titles, communities and times, find the best hours, and suggest where to post."""
    from viralitynet.advice.compare import Comparison
    from viralitynet.advice.drafts import list_communities
    from viralitynet.cli.loading import load_predictor

    features = _parse_feature_options(feature)
    predictor = load_predictor(model, trends, history, device, reading)
    time_zone = time_zone or _get_file_zone(context)
    fields: dict[str, Any] = {"url": url, "body": body, "author": author, "time_zone": time_zone}
    fields |= {"deadline": deadline, "suggest": not subreddit and len(list_communities(predictor)) > 1}
    result = predictor.compare(title, subreddits=subreddit or (), times=at or (), features=features, **fields)
    lines = _describe_comparison(result) if isinstance(result, Comparison) else _describe_test(result)
    print_result(result, as_json, *lines)


@app.command()
@add_read_options
def explain(
    context: typer.Context,
    model: options.Model,
    title: Annotated[str, Option(help="The draft's title.")],
    subreddit: Annotated[str | None, Option(help=_COMMUNITY_HELP)] = None,
    at: Annotated[str | None, Option(metavar="TIME", help=_TIME_HELP)] = None,
    url: Url = None,
    body: Body = None,
    author: Author = None,
    feature: FeatureValues = None,
    time_zone: TimeZone = None,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Show what affects a draft's probability: phrases, trends, timing and history."""
    from viralitynet.advice.explain import Explanation
    from viralitynet.cli.loading import load_predictor

    features = _parse_feature_options(feature)
    predictor = load_predictor(model, trends, history, device, reading)
    time_zone = time_zone or _get_file_zone(context)
    fields: dict[str, Any] = {"url": url, "body": body, "author": author, "time_zone": time_zone}
    result = predictor.explain(title, subreddit=subreddit, at=at, features=features, **fields)
    lines = _describe_explanation(result) if isinstance(result, Explanation) else _describe_headline(result)
    print_result(result, as_json, *lines)


def _parse_feature_options(options: list[str] | None) -> dict[str, str]:
    features: dict[str, str] = {}
    for option in options or ():
        name, separator, value = option.partition("=")
        if not separator or name in features:
            raise InputError(
                "invalid_feature_option",
                t"Give `features` once for each name, as NAME=VALUE, such as desk=science, not {option!r}.",
            )
        features[name] = value
    return features


def _get_file_zone(context: typer.Context) -> str | None:
    """An explicit --timezone also applies to --at; its default of UTC does not."""
    source = context.get_parameter_source("timezone")
    return context.params["timezone"] if source and source.name == "COMMANDLINE" else None


def _describe_comparison(result: Comparison) -> list[str | Table]:
    rows = [
        {
            "": f"{option.rank}{'=' if option.too_close else '' if option.is_relevant else '!'}",
            "chance": f"{option.probability:.1%}",
            "lift": f"{option.lift:.1f}x",
            "percentile": int(option.percentile),
            "suitability": int(option.suitability),
            "points": _format_range(option.score_low, option.score_high),
            "community": option.subreddit,
            "time": _format_minute(option.at),
            "title": option.title,
        }
        for option in result.options
    ]
    header, lines = list(rows[0]), [result.verdict.message]
    if not any(row["points"] for row in rows):
        header.remove("points")
    if len({option.subreddit for option in result.options}) > 1:
        header.remove("percentile")
    else:
        header.remove("suitability")
    if len({option.at for option in result.options}) == 1:
        header.remove("time")
        lines.insert(0, f"Scored for {rows[0]['time']}, {result.time_zone}.")
    if any(option.too_close for option in result.options):
        lines.append("= marks an option that is too close to the first.")
    if not all(option.is_relevant for option in result.options):
        lines.append("! marks an option that cannot be recommended.")
    table = build_table(header, ([row[name] for name in header] for row in rows))
    return [table, "", *lines, *result.list_notes(), *_describe_hours(result), *_describe_communities(result)]


def _describe_hours(result: Comparison) -> list[str]:
    if not result.options[0].is_relevant:
        return []
    if result.hours_note:
        return ["", result.hours_note]
    limit = f", up to {_format_minute(result.deadline)}" if result.deadline else ""
    lines = ["", f"Best hours for the first option, {result.time_zone}{limit}:"]
    lines += (f"  {_format_hour(hour)}" for hour in result.best_hours)
    if (soon := result.best_hour_soon) and soon != result.best_hours[0]:
        lines += ["If it cannot wait, the best of the first 24 hours:", f"  {_format_hour(soon)}"]
    return lines


def _describe_communities(result: Comparison) -> list[str | Table]:
    if not result.communities:
        return ["", result.communities_note] if result.communities_note else []
    rows = (
        [
            community.subreddit,
            int(community.suitability),
            f"{community.probability:.1%}",
            f"{community.lift:.1f}x",
        ]
        for community in result.communities
    )
    heading = "Where to post the first title, among the communities that it fits:"
    return ["", heading, build_table(("community", "suitability", "chance", "lift"), rows)]


def _describe_explanation(result: Explanation) -> list[str | Table]:
    phrases = sorted(result.words, key=lambda phrase: -abs(phrase.effect))[:_MAX_PHRASES]
    sections: dict[tuple[str, ...], list[list[object]]] = {
        ("effect", "phrase"): [[_format_effect(phrase.effect), phrase.text] for phrase in phrases],
        ("effect", "trend term", "matches", "days ago"): [
            [_format_effect(term.effect), term.term, "yes" if term.matched else "no", term.days_ago]
            for term in result.trends
        ],
        ("effect", "factor", "compared with"): [
            [_format_effect(factor.effect), factor.name, factor.against] for factor in result.factors
        ],
        ("score", "viral", "day", "community", "similar earlier post"): [
            [post.score, "yes" if post.viral else "no", post.at[:10], post.subreddit, post.title]
            for post in result.similar
        ],
    }
    return [
        f"{result.probability:.1%} chance of going viral in {result.subreddit} at {_format_minute(result.at)}"
        f": {result.lift:.1f}x the base rate, above {int(result.percentile)}% of its posts.",
        *filter(None, (result.note, result.trends_note, result.hours_note)),
        "An effect is the chance with an input minus the chance without it, in percentage points.",
        *(part for header, rows in sections.items() if rows for part in ("", build_table(header, rows))),
    ]


def _describe_test(result: HeadlineComparison) -> list[str | Table]:
    rows = (option.format_cells() for option in result.options)
    lines = [result.verdict.message, "Lift is the expected click rate over that of a typical rival."]
    if any(option.too_close for option in result.options):
        lines.append("= marks an option that is too close to the first.")
    return [build_table(("", "chance of winning", "lift", "title"), rows), "", *lines, *result.list_notes()]


def _describe_headline(result: HeadlineExplanation) -> list[str | Table]:
    phrases = sorted(result.words, key=lambda phrase: -abs(phrase.effect))
    rows = [[_format_effect(phrase.effect), phrase.text] for phrase in phrases]
    return [
        f"{result.lift:.2f}x the clicks of a typical rival; a {result.probability:.0%} chance of beating it.",
        *filter(None, [result.note]),
        "An effect is the chance with a phrase minus the chance without it, in percentage points.",
        *(("", build_table(("effect", "phrase"), rows)) if rows else ()),
    ]


def _format_range(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:,.0f}-{high:,.0f}"


def _format_hour(hour: HourlyPrediction) -> str:
    return f"{hour.weekday:9} {_format_minute(hour.at)}  {hour.probability:.1%}"


def _format_minute(iso_time: str) -> str:
    return iso_time[:16].replace("T", " ")


def _format_effect(effect: float) -> str:
    return f"{100 * effect:+.2f}"

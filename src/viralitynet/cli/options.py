"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from viralitynet.config import Config


class Preset(StrEnum):
    forecast = "forecast"
    paper = "paper"
    headlines = "headlines"


class LabelRule(StrEnum):
    model = "model"
    paper = "paper"


AsJson = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A directory written by `train`.", show_default=False)]
Posts = Annotated[list[Path], Argument(metavar="POSTS...", help="Files or directories.", show_default=False)]
TrendFiles = Annotated[list[Path] | None, Option("--trends", help="A trend table; may be repeated.")]
HistoryFiles = Annotated[
    list[Path] | None, Option("--history", help="Recent posts with scores, added to the model's history.")
]

PostSources = Annotated[
    list[str],
    Argument(
        metavar="POSTS...", help="Files, directories, r/NAME, hackernews or bsky/HANDLE.", show_default=False
    ),
]
TREND_SOURCES = Option("--trends", help="A trend table, or `wikipedia`; may be repeated.")
Since = Annotated[str | None, Option("--since", metavar="DATE", help="The first day of posts.")]
Until = Annotated[str | None, Option("--until", metavar="DATE", help="The day after the last.")]
Subreddits = Annotated[
    list[str] | None, Option("--subreddit", help="Keep only this community; may be repeated.")
]

Features = Annotated[
    list[str] | None, Option("--feature", metavar="COLUMN", help="Learn from this column; may be repeated.")
]
Label = Annotated[str | None, Option("--label", metavar="COLUMN", help="Your own binary outcome.")]
Engagement = Annotated[
    str | None, Option("--engagement", metavar="EXPRESSION", help='The score, such as "likes + 2*reposts".')
]

PresetName = Annotated[
    Preset, Option("--preset", help="`paper` is the published recipe; `headlines` trains on A/B tests.")
]
EncoderName = Annotated[
    str | None, Option("--encoder", help="A sentence-transformers model, by name or as a directory.")
]
MinScore = Annotated[
    int | None, Option("--min-score", help="Points that a viral post needs (forecast: 10; paper: 100).")
]
Percentile = Annotated[
    float | None,
    Option("--percentile", help="The community's percentile that a viral post exceeds (90)."),
]
CommentWeight = Annotated[
    float | None, Option("--comment-weight", min=0, help="The points that one comment counts for (0.3).")
]
Epochs = Annotated[int | None, Option("--epochs", min=1, help="The maximum number of training epochs.")]
Patience = Annotated[
    int | None,
    Option("--patience", min=1, help="Epochs without a gain before early stopping."),
]
Seed = Annotated[int | None, Option("--seed", min=0, help="The same seed gives the same result.")]
Device = Annotated[str, Option("--device", help="auto, cpu, cuda or cuda:N.")]
Ray = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Spread the work over this Ray cluster.")]


def build_config(preset: Preset, **options: Any) -> Config:
    """The preset, changed by the options that the user gave."""
    return Config(preset.value, **{name: value for name, value in options.items() if value is not None})

"""The options that build a `PostFilter`."""

from typing import Annotated

from typer import Option

from viralitynet.cli.options import Subreddits

__all__ = ["Exclude", "Match", "MinLift", "Subreddits", "Topics"]

Match = Annotated[
    list[str] | None,
    Option("--match", metavar="TEXT", help="Keep posts with this word or phrase; may be repeated."),
]
Topics = Annotated[
    list[str] | None,
    Option("--topic", metavar="TEXT", help="Keep posts whose title is about this; may be repeated."),
]
Exclude = Annotated[
    list[str] | None,
    Option("--exclude", metavar="TEXT", help="Drop posts with this word or phrase; may be repeated."),
]
MinLift = Annotated[
    float | None,
    Option("--min-lift", metavar="X", help="Keep posts with X times their community's usual chance or more."),
]

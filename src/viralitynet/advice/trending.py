"""The trend terms that a draft is scored against."""

from dataclasses import dataclass
from typing import Literal

from viralitynet.advice.drafts import ResponseMetadata, get_model_metadata
from viralitynet.advice.local_time import LocalClock, TimeLike
from viralitynet.advice.scorer import Scorer
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.timeutils import DAY, format_day
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows

type TrendStatus = Literal["spikes", "nothing spiked", "no data", "no trends"]


@dataclass(frozen=True)
class TrendingTerm:
    term: str
    strength: float  # relative to the strongest term
    spiked: str  # the UTC day of its latest spike


@dataclass(frozen=True)
class Trending(ResponseMetadata):
    terms: list[TrendingTerm]  # strongest first; after the trends end, those of their last week
    current: bool  # whether the trends cover the week before the requested time
    status: TrendStatus
    note: str | None  # why that week has no terms


def get_trending_terms(scorer: Scorer, at: TimeLike = None, count: int = 20) -> Trending:
    trends, day = scorer.trends, LocalClock("UTC").parse_time(at) // DAY
    if trends is None:
        return Trending([], False, "no trends", None, **get_model_metadata(scorer))
    window_day = day if day - TREND_WINDOW_DAYS <= trends.last_day else trends.last_day + 1
    windows = build_windows(trends, [window_day], evergreen=scorer.model.evergreen, size=count)
    max_weight = float(windows.weight.max()) or 1.0
    terms = [
        TrendingTerm(windows.terms[index], float(weight) / max_weight, format_day(window_day - int(age)))
        for index, weight, age in zip(windows.index[0], windows.weight[0], windows.age[0], strict=True)
        if index >= 0
    ]
    status, note = get_trend_status(trends, day, has_terms=bool(terms))
    return Trending(terms, status != "no data", status, note, **get_model_metadata(scorer))


def get_trend_status(trends: Trends | None, day: int, *, has_terms: bool) -> tuple[TrendStatus, str | None]:
    """Classify the trend window of the epoch day `day`, and return a note if it has no terms."""
    if trends is None:
        return "no trends", None
    if not trends.first_day < day <= trends.last_day + TREND_WINDOW_DAYS:
        period = f"{format_day(trends.first_day)} to {format_day(trends.last_day)}"
        return (
            "no data",
            f"There is no data on trends for the week before this date. The trends cover {period}.",
        )
    return (
        ("spikes", None) if has_terms else ("nothing spiked", "Nothing spiked in the week before this date.")
    )

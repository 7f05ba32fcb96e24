"""Score one draft for every hour of the coming week."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from viralitynet.advice.drafts import ResponseMetadata, build_drafts, extend_note, get_model_metadata
from viralitynet.advice.local_time import LocalClock, TimeLike
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.time_expressions import WEEKDAYS
from viralitynet.timeutils import DAY, HOUR
from viralitynet.trends.windows import has_window

_BEST_HOUR_COUNT = 5
_SOON_HOUR_COUNT = 24


@dataclass(frozen=True)
class HourlyPrediction:
    at: str  # ISO 8601, local
    weekday: str
    hour: int
    probability: float
    lift: float


@dataclass(frozen=True)
class Week(ResponseMetadata):
    title: str
    subreddit: str
    time_zone: str
    hours: list[HourlyPrediction]
    best_hours: list[HourlyPrediction]
    hours_note: str | None = None  # why `hours` and `best_hours` are empty
    note: str | None = None  # the features that were scored as missing
    best_hour_soon: HourlyPrediction | None = None  # of the first 24 hours
    deadline: str | None = None  # ISO 8601, local


def get_hours_note(scorer: Scorer) -> str | None:
    """Return the reason why the model cannot give advice on hours, if there is one."""
    if not scorer.card["data"].get("coarse_times"):
        return None
    return "There is no advice on hours, because the training posts have only dates or rounded times."


def _count_comparable_hours(scorer: Scorer, timestamps: list[int]) -> int:
    """Count the hours before the trend window becomes empty, which changes a score by itself."""
    if scorer.trends is None:
        return len(timestamps)
    is_covered = has_window(scorer.trends, np.array(timestamps) // DAY)
    return int(is_covered.argmin()) or len(timestamps)


def week(
    scorer: Scorer,
    title: str,
    *,
    subreddit: str | None = None,
    at: TimeLike = None,
    deadline: TimeLike = None,
    url: str | None = None,
    body: str | None = None,
    author: str | None = None,
    features: Mapping[str, Any] | None = None,
    time_zone: str | None = None,
) -> Week:
    """Score a draft at each of the 168 full local hours from `at` on, or up to `deadline`.

    Args:
        title, subreddit, at, deadline, url, body, author, features, time_zone: As in `compare`.

    Returns:
        All hours in time order, the five best, and the best of the first 24. If `deadline` precedes
        the next full hour, the only entry is `at`. There are none if the training times are coarse.
    """
    clock = LocalClock(time_zone)
    start = clock.parse_time(at)
    deadline, local_start = clock.parse_deadline(deadline, [start]), clock.to_datetime(start)
    first_hour = start + -(60 * local_start.minute + local_start.second) % HOUR
    full_hours = range(first_hour, first_hour + 7 * DAY, HOUR)
    timestamps = [hour for hour in full_hours if deadline is None or hour <= deadline] or [start]
    posts = build_drafts(
        scorer, [title], [subreddit], timestamps, features, url=url, selftext=body, author=author
    )
    community, metadata = posts["subreddit"][0], get_model_metadata(scorer)
    metadata["deadline"] = None if deadline is None else clock.format_time(deadline)
    if hours_note := get_hours_note(scorer):
        return Week(title, community, clock.zone_name, [], [], hours_note, **metadata)
    scores = scorer.predict(posts, store=False).select("probability", "lift").rows()
    hours = [
        HourlyPrediction(local.isoformat(), WEEKDAYS[local.weekday()], local.hour, *score)
        for local, score in zip(map(clock.to_datetime, timestamps), scores, strict=True)
    ]
    candidates = hours[: _count_comparable_hours(scorer, timestamps)]
    best_hours = sorted(candidates, key=lambda hour: -hour.probability)[:_BEST_HOUR_COUNT]
    note = extend_note(None, scorer, posts)
    soon = max(candidates[:_SOON_HOUR_COUNT], key=lambda hour: hour.probability)
    return Week(title, community, clock.zone_name, hours, best_hours, None, note, soon, **metadata)

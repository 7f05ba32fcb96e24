"""Where to post: the communities that a story fits, and a figure that is comparable across them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from viralitynet.advice.drafts import ResponseMetadata, build_drafts, get_model_metadata
from viralitynet.advice.local_time import LocalClock, TimeLike
from viralitynet.advice.scorer import Scorer
from viralitynet.errors import InputError
from viralitynet.models.relevance.model import NONSENSE, TOO_LONG, UNKNOWN_LANGUAGE

_MAX_CANDIDATES = 50  # the most relevant communities are scored
_TYPICAL_RELEVANCE = 0.5  # the median of a community's own posts
_FLAG_NOTES = {
    NONSENSE: "No community is suggested, because the title does not read as a title.",
    UNKNOWN_LANGUAGE: "No community is suggested, because the model does not know the title's language.",
    TOO_LONG: "No community is suggested, because the title is too long.",
}


@dataclass(frozen=True)
class CommunitySuggestion:
    subreddit: str
    probability: float
    lift: float
    percentile: float
    relevance: float | None
    suitability: float  # see `compute_suitability`


@dataclass(frozen=True)
class CommunitySuggestions(ResponseMetadata):
    title: str
    at: str  # ISO 8601, local
    communities: list[CommunitySuggestion]  # best first
    note: str | None  # why `communities` is empty


def compute_suitability(percentile: float, relevance: float | None) -> float:
    """Return `percentile`, scaled down in proportion where `relevance` is below that of a typical post.

    Probability and lift depend on a community's base rate, and the model overrates titles that are atypical.
    """
    return percentile if relevance is None else percentile * min(1, relevance / _TYPICAL_RELEVANCE)


def suggest_communities(
    scorer: Scorer,
    title: str,
    *,
    at: TimeLike = None,
    url: str | None = None,
    body: str | None = None,
    author: str | None = None,
    features: Mapping[str, Any] | None = None,
    time_zone: str | None = None,
    count: int = 10,
) -> CommunitySuggestions:
    """Find the communities that a draft fits, among all that the model knows.

    Args:
        title, at, url, body, author, features, time_zone: As in `compare`, for one draft.
        count: The maximum number of suggestions.

    Returns:
        The communities by descending `suitability`. There may be none.
    """
    if count < 1:
        raise InputError("invalid_count", t"The count of communities must be at least 1, not {count}.")
    clock = LocalClock(time_zone)
    timestamp, relevance = clock.parse_time(at), scorer.compute_relevance(title)
    names = relevance.filter("fits")["subreddit"].head(_MAX_CANDIDATES).to_list()
    drafts = build_drafts(
        scorer, [title], names, [timestamp], features, url=url, selftext=body, author=author
    )
    local_time, metadata = clock.format_time(timestamp), get_model_metadata(scorer)
    if not names:
        note = _FLAG_NOTES.get(relevance["title_flag"][0], "None of the model's communities fits this story.")
        return CommunitySuggestions(title, local_time, [], note, **metadata)
    scores = scorer.predict(drafts, store=False)
    communities = [
        CommunitySuggestion(**row, suitability=compute_suitability(row["percentile"], row["relevance"]))
        for row in scores.select("subreddit", "probability", "lift", "percentile", "relevance").to_dicts()
    ]
    communities.sort(key=lambda community: (-community.suitability, -community.probability))
    return CommunitySuggestions(title, local_time, communities[:count], None, **metadata)

"""Rank titles x communities x times, and test whether the best option's lead is significant."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from viralitynet.advice.communities import CommunitySuggestion, compute_suitability, suggest_communities
from viralitynet.advice.drafts import ResponseMetadata, build_drafts, extend_note, get_model_metadata
from viralitynet.advice.local_time import LocalClock, TimeLike
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.verdict import LeadJudge, OptionKey, Significance, describe_missing_rival
from viralitynet.advice.week import HourlyPrediction, get_hours_note, week
from viralitynet.io.notebook import render_html_table
from viralitynet.models.relevance.model import NONSENSE

_ROW_FIELDS = (
    *("subreddit", "probability", "lift", "percentile", "score_low", "score_high"),
    *("relevance", "suitability", "title_flag", "title_index"),
)
_TOO_CLOSE_BY_CALL = {"clear": False, "too close to call": True, "tie": True}


@dataclass(frozen=True)
class RankedOption:
    rank: int  # tied options share a rank
    title: str
    subreddit: str
    at: str  # ISO 8601, local
    probability: float
    lift: float  # the probability over the community's base rate
    percentile: float  # of the probability among the community's held-out posts
    score_low: float | None  # an 80% prediction interval; None if the training posts had no scores
    score_high: float | None
    too_close: bool | None  # to the first option; None for that one, a flagged one, or with too few pairs
    note: str | None
    title_index: int  # into `titles`
    relevance: float | None
    suitability: float  # `percentile`, reduced if the story is atypical of the community
    title_flag: str | None  # as in `predict`
    is_relevant: bool  # whether `title_flag` is None
    is_best: bool  # whether it is relevant and alone in the first rank


@dataclass(frozen=True)
class SkippedTitle:
    title_index: int
    title: str
    note: str


@dataclass(frozen=True)
class Comparison(ResponseMetadata):
    options: list[RankedOption]
    verdict: Significance
    time_zone: str
    best_hours: list[HourlyPrediction] = field(default_factory=list)
    hours_note: str | None = None  # why `best_hours` is empty
    best_hour_soon: HourlyPrediction | None = None  # of the first 24 hours
    deadline: str | None = None  # ISO 8601, local
    communities: list[CommunitySuggestion] = field(default_factory=list)
    communities_note: str | None = None  # why `communities` is empty despite `suggest`
    skipped_titles: list[SkippedTitle] = field(default_factory=list)  # blank ones, which have no option

    def list_notes(self) -> list[str]:
        """Return the distinct notes. One that applies to only some options names their ranks."""
        ranks_by_note: dict[str, list[int]] = {}
        for option in self.options:
            if option.note:
                ranks_by_note.setdefault(option.note, []).append(option.rank)
        notes = [
            note if len(ranks) == len(self.options) else f"{_format_ranks(ranks)}: {note}"
            for note, ranks in ranks_by_note.items()
        ]
        return notes + [f"Title {title.title_index + 1}: {title.note}" for title in self.skipped_titles]

    def __repr__(self) -> str:
        lines = (
            f"{option.rank}. {option.probability:.1%} {option.title!r} in {option.subreddit} at {option.at}"
            for option in self.options
        )
        return "\n".join((f"Comparison: {self.verdict.message}", *lines, *self.list_notes()))

    def _repr_html_(self) -> str:
        header = ("Rank", "Probability", "Lift", "Title", "Community", "Time", "Note")
        rows = (
            (
                f"{option.rank}{' (too close)' if option.too_close else ''}",
                *(f"{option.probability:.1%}", f"{option.lift:.1f}x"),
                *(option.title, option.subreddit, option.at, option.note),
            )
            for option in self.options
        )
        caption = ("Simulated data. " if self.simulated else "") + self.verdict.message
        html = render_html_table(caption, header, rows)
        if hours := [(hour.weekday, hour.at, f"{hour.probability:.1%}") for hour in self.best_hours]:
            html += render_html_table(
                "Best hours for the first option", ("Day", "Time", "Probability"), hours
            )
        return html


def compare(
    scorer: Scorer,
    titles: Sequence[str],
    *,
    subreddits: Sequence[str] = (),
    times: Sequence[TimeLike] = (),
    deadline: TimeLike = None,
    url: str | None = None,
    body: str | None = None,
    author: str | None = None,
    features: Mapping[str, Any] | None = None,
    time_zone: str | None = None,
    best_hours: bool = True,
    suggest: bool = False,
) -> Comparison:
    """Score every title in every community at every time.

    Args:
        titles: The drafts' titles. Equal titles tie.
        subreddits: Default: the community with the most training posts.
        times: Datetimes, epoch seconds, or text such as "2025-03-31T18:00" or "tomorrow 9am". Default: now.
        deadline: The latest time that may be advised. None of `times` may be after it.
        url, body, author: Shared by all options.
        features: Values of the model's own features, shared by all options. One that is omitted is missing.
        time_zone: An IANA name, for input and output. Default: the system's zone.
        best_hours: Also score the first option for the week after the earliest time.
        suggest: Also find the communities that the first option's title fits.

    Returns:
        The options by descending `suitability`, and whether the lead is significant. Unseen communities
        follow the known ones, and flagged titles are last.
    """
    clock, titles = LocalClock(time_zone), _to_list(titles)
    timestamps = list(dict.fromkeys(map(clock.parse_time, _to_list(times)))) or [clock.now]
    deadline = clock.parse_deadline(deadline, timestamps)
    posts = build_drafts(
        scorer, titles, _to_list(subreddits), timestamps, features, url=url, selftext=body, author=author
    )
    rows, skipped_titles = _score_options(scorer, posts, titles)
    hours_note, first_key = get_hours_note(scorer), _get_option_key(rows[0])
    ranks = assign_ranks(map(_get_sort_key, rows))
    leads = _judge_leads(LeadJudge(scorer, posts[:: len(timestamps)], first_key, hours_note), rows, ranks)
    options = [
        RankedOption(
            rank,
            titles[row["title_index"]],  # as given, not normalized
            at=clock.format_time(row["created_utc"]),
            too_close=_TOO_CLOSE_BY_CALL.get(leads[index].call) if index in leads else None,
            note=extend_note(row["note"], scorer, posts),
            is_relevant=not row["title_flag"],
            is_best=index == 0 and not row["title_flag"] and ranks.count(1) == 1,
            **{name: row[name] for name in _ROW_FIELDS},
        )
        for index, (rank, row) in enumerate(zip(ranks, rows, strict=True))
    ]
    first = options[0]
    extras: dict[str, Any] = get_model_metadata(scorer)
    fields: dict[str, Any] = {"url": url, "body": body, "author": author, "features": features}
    fields["time_zone"] = time_zone
    if best_hours:
        hours = week(
            scorer, first.title, subreddit=first.subreddit, at=min(timestamps), deadline=deadline, **fields
        )
        extras |= {"best_hours": hours.best_hours, "best_hour_soon": hours.best_hour_soon}
    if suggest:
        suggestions = suggest_communities(scorer, first.title, at=first_key.timestamp, **fields)
        extras |= {"communities": suggestions.communities, "communities_note": suggestions.note}
    return Comparison(
        options,
        leads.get(1) or describe_missing_rival(first.is_relevant, len(options)),
        clock.zone_name,
        hours_note=hours_note,
        deadline=None if deadline is None else clock.format_time(deadline),
        skipped_titles=skipped_titles,
        **extras,
    )


def _score_options(
    scorer: Scorer, posts: pl.DataFrame, titles: list[str]
) -> tuple[list[dict[str, Any]], list[SkippedTitle]]:
    """Return the rows of `predict` with a `title_index`, in rank order, and the titles without a score."""
    rows, skipped_titles, rows_by_key = [], {}, dict[OptionKey, dict[str, Any]]()
    for index, row in enumerate(scorer.predict(posts, store=False).to_dicts()):
        title_index = index * len(titles) // len(posts)
        if row["probability"] is None:
            skipped_titles[title_index] = SkippedTitle(title_index, titles[title_index], row["note"])
        else:  # Equal options share one result, as rounding depends on the position in the batch.
            rows.append(rows_by_key.setdefault(_get_option_key(row), row) | {"title_index": title_index})
    # The titles tell one story and share its relevance, so in a community they are ranked by probability.
    story_relevance: dict[str, float] = {}
    for row in rows:
        if row["relevance"] is not None:
            story_relevance[row["subreddit"]] = max(
                story_relevance.get(row["subreddit"], 0), row["relevance"]
            )
    known_communities = scorer.card["data"]["communities"]
    for row in rows:
        row["is_unseen_community"] = row["subreddit"] not in known_communities
        relevance = row["relevance"] if row["title_flag"] else story_relevance.get(row["subreddit"])
        row["suitability"] = compute_suitability(row["percentile"], relevance)
    return sorted(rows, key=_get_sort_key), list(skipped_titles.values())


def assign_ranks(sorted_keys: Iterable[Hashable]) -> list[int]:
    """Standard competition ranking, in which equal keys tie: 1, 1, 3."""
    ranks: dict[Hashable, int] = {}
    return [ranks.setdefault(key, rank) for rank, key in enumerate(sorted_keys, start=1)]


def _judge_leads(judge: LeadJudge, rows: list[dict[str, Any]], ranks: list[int]) -> dict[int, Significance]:
    """Return the first option's lead over each other relevant option, by index."""
    return {
        index: judge.judge_lead(_get_option_key(row), is_tied=ranks[index] == 1)
        for index, row in enumerate(rows)
        if index and not row["title_flag"]
    }


def _get_option_key(row: dict[str, Any]) -> OptionKey:
    return OptionKey(row["title"], row["subreddit"], row["created_utc"])


def _get_sort_key(row: dict[str, Any]) -> tuple[int, float, float]:
    """An unseen community has no percentiles of its own, and a flagged title no reliable probability."""
    if not (flag := row["title_flag"]):
        return int(row["is_unseen_community"]), -row["suitability"], -row["probability"]
    return 3 if flag == NONSENSE else 2, -(row["relevance"] or 0), -row["probability"]


def _format_ranks(ranks: list[int]) -> str:
    ranks = list(dict.fromkeys(ranks))
    return f"Option{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"


def _to_list[T](values: Sequence[T]) -> list[T]:
    """A scalar, such as one string, counts as one value."""
    return [values] if isinstance(values, TimeLike) else list(values)  # type: ignore[list-item]

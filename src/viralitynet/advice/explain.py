"""Explain a draft's probability by ablation: change one input, and score the draft again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import polars as pl

from viralitynet.advice.drafts import ResponseMetadata, build_drafts, extend_note, get_model_metadata
from viralitynet.advice.local_time import LocalClock, TimeLike
from viralitynet.advice.perturbation import Perturbation, PerturbationScorer
from viralitynet.advice.phrases import split_phrases
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.trending import TrendStatus, get_trend_status
from viralitynet.advice.week import get_hours_note
from viralitynet.features.trend_alignment import find_nearest_terms
from viralitynet.posts.schema import get_feature_column
from viralitynet.timeutils import DAY, HOUR

_MIN_MATCH_COSINE, _MAX_MATCHES = 0.3, 5
_MIN_TERM_EFFECT = 0.0005
_TOP_GROUP_COUNT = 3
_SCORE_COLUMNS = ("title", "subreddit", "probability", "lift", "percentile", "relevance", "title_flag")
_SIMILAR_COLUMNS = ("title", "subreddit", "score", "viral", "similarity")

_BASELINES = {
    "trends": "the same week without the matched terms",
    "hour": "the day's average hour",
    "weekday": "the average day",
    "community": "an unknown one",
    "author": "an unknown one",
    "url": "no link",
    "body": "no body",
}
_ABLATIONS = {  # a factor's column and replacement value
    "community": ("subreddit", "(unknown)"),
    "author": ("author", None),
    "url": ("url", None),
    "body": ("selftext", ""),
}


@dataclass(frozen=True)
class PhraseEffect:
    text: str
    effect: float  # the probability with it, minus the probability without it


@dataclass(frozen=True)
class TermEffect:
    term: str
    matched: bool  # similar to the title; other terms are listed only if their effect is larger
    similarity: float
    days_ago: int  # of its latest spike
    effect: float


@dataclass(frozen=True)
class FactorEffect:
    name: str  # a key of _BASELINES, or one of the model's own features
    against: str  # the baseline
    effect: float
    is_feature: bool = False


@dataclass(frozen=True)
class SimilarPost:
    title: str
    subreddit: str
    at: str
    score: int | float | None
    viral: bool
    similarity: float


@dataclass(frozen=True)
class Explanation(ResponseMetadata):
    title: str
    subreddit: str
    at: str
    probability: float
    lift: float
    percentile: float
    note: str | None
    words: list[PhraseEffect]  # in title order
    trends: list[TermEffect]  # largest effect first, like `factors`
    factors: list[FactorEffect]
    similar: list[SimilarPost]
    hours_note: str | None  # why `factors` lacks the hour
    relevance: float | None
    title_flag: str | None  # as in `predict`
    is_relevant: bool  # whether `title_flag` is None
    trends_status: TrendStatus
    trends_note: str | None  # why the week before has no trend terms


def explain(
    scorer: Scorer,
    title: str,
    *,
    subreddit: str | None = None,
    at: TimeLike = None,
    url: str | None = None,
    body: str | None = None,
    author: str | None = None,
    features: Mapping[str, Any] | None = None,
    time_zone: str | None = None,
) -> Explanation:
    """Measure the effects of a draft's phrases, trends, timing and metadata.

    Args:
        title, subreddit, at, url, body, author, features, time_zone: As in `compare`, for one draft.

    Returns:
        Differences in probability. Each is measured alone, so they are not additive.
    """
    clock = LocalClock(time_zone)
    timestamp = clock.parse_time(at)
    draft = build_drafts(
        scorer, [title], [subreddit], [timestamp], features, url=url, selftext=body, author=author
    )
    post = draft.row(0, named=True)
    phrases = split_phrases(post["title"])
    # Variants and groups are keyed by phrase index, by factor name, or by ("feature", name).
    variants: dict[int | str | tuple[str, str], dict[str, str | None]] = {
        index: {"title": "".join(phrases[:index] + phrases[index + 1 :]).strip()}
        for index in range(len(phrases))
    }
    variants |= {name: {column: value} for name, (column, value) in _ABLATIONS.items() if post[column]}
    feature_names = [name for name in scorer.reading.features if post[get_feature_column(name)] is not None]
    variants |= {("feature", name): {get_feature_column(name): None} for name in feature_names}
    posts = pl.DataFrame([post, *(post | change for change in variants.values())], draft.schema)
    perturber = PerturbationScorer(scorer.model, *scorer.build_inputs(posts))
    groups = {key: [Perturbation(row_index)] for row_index, key in enumerate(variants, start=1)}
    if not (hours_note := get_hours_note(scorer)):
        groups["hour"] = [
            Perturbation(shift_seconds=(hour - timestamp % DAY // HOUR) * HOUR) for hour in range(24)
        ]
    groups["weekday"] = [Perturbation(shift_seconds=days * DAY) for days in range(-3, 4)]
    effects = perturber.measure_effects(groups)
    terms, joint_effect = _measure_term_effects(perturber)
    if any(term.matched for term in terms):
        effects["trends"] = joint_effect
    factors = [
        FactorEffect(name, text, effects[name]) for name, text in _BASELINES.items() if name in effects
    ]
    factors += [
        FactorEffect(name, "a missing value", effects["feature", name], True) for name in feature_names
    ]
    score = scorer.predict(draft, store=False).row(0, named=True)
    similar = scorer.find_similar_posts(draft).select("created_utc", *_SIMILAR_COLUMNS).to_dicts()
    has_terms = perturber.trends is not None
    trends_status, trends_note = get_trend_status(scorer.trends, timestamp // DAY, has_terms=has_terms)
    return Explanation(
        **{name: score[name] for name in _SCORE_COLUMNS},
        is_relevant=not score["title_flag"],
        trends_status=trends_status,
        trends_note=trends_note,
        note=extend_note(score["note"], scorer, draft),
        at=clock.format_time(timestamp),
        words=[PhraseEffect(phrase.rstrip(), effects[index]) for index, phrase in enumerate(phrases)],
        trends=terms,
        factors=sorted(factors, key=lambda factor: -abs(factor.effect)),
        similar=[SimilarPost(at=clock.format_time(row.pop("created_utc")), **row) for row in similar],
        hours_note=hours_note,
        **get_model_metadata(scorer),
    )


def _measure_term_effects(perturber: PerturbationScorer) -> tuple[list[TermEffect], float]:
    """Return the terms to list, and the joint effect of those that match the title."""
    if (trends := perturber.trends) is None:
        return [], 0.0
    windows, title = trends.windows, perturber.texts.titles.take([0])
    (nearest,), (cosines,) = find_nearest_terms(
        title, replace(trends, day=trends.day[:1]), len(windows.terms)
    )
    cosine = dict(zip(nearest.tolist(), cosines.tolist(), strict=True))
    age = dict(zip(windows.index[0].tolist(), windows.age[0].tolist(), strict=True))
    matched = tuple(term for term in list(cosine)[:_MAX_MATCHES] if cosine[term] >= _MIN_MATCH_COSINE)
    masks = {(term,) for term in (*matched, *_find_candidate_terms(perturber, tuple(cosine)))}
    effects = perturber.measure_masks(sorted({matched, *masks}))
    threshold = max([_MIN_TERM_EFFECT, *(abs(effects[term,]) for term in matched)])
    terms = [
        TermEffect(windows.terms[term], term in matched, cosine[term], int(age[term]), effects[term,])
        for (term,) in sorted(masks, key=lambda mask: (-abs(effects[mask]), mask))
        if term in matched or abs(effects[term,]) > threshold
    ]
    return terms, effects[matched]


def _find_candidate_terms(perturber: PerturbationScorer, terms: tuple[int, ...]) -> set[int]:
    """Find influential terms by group testing: in a square grid, intersect the strongest rows and columns."""
    side = math.isqrt(len(terms) - 1) + 1
    rows, columns = list(batched(terms, side, strict=False)), [terms[start::side] for start in range(side)]
    effects = perturber.measure_masks(rows + columns)
    top_rows, top_columns = (
        sorted(masks, key=lambda mask: -abs(effects[mask]))[:_TOP_GROUP_COUNT] for masks in (rows, columns)
    )
    return set().union(*top_rows) & set().union(*top_columns)

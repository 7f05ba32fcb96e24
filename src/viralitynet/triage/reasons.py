"""Summarize why a post was selected, with the effects that `explain` measures."""

from contextlib import suppress
from typing import Any

from viralitynet.advice.explain import explain
from viralitynet.errors import InputError
from viralitynet.posts.schema import get_feature_column
from viralitynet.predictor import Predictor

_MIN_LIFT = 1.2
_MIN_EFFECT = 0.05  # as a share of the probability
_MAX_PHRASES = 3
_PUNCTUATION = '.,:;!?"()[]“”'
_FACTOR_LABELS = {"author": "its author", "url": "its link", "body": "its text", "hour": "its hour"}


def list_reasons(predictor: Predictor, post: dict[str, Any], *, with_effects: bool) -> list[str]:
    """`post` is a row of `score_posts`. Effects cost one encoding for each phrase of the title."""
    reasons = []
    if post["early_score"] is not None and post["early_minutes"] is not None:
        reasons.append(f"{post['early_score']:,} points after {post['early_minutes']:.0f} minutes")
    if post["lift"] >= _MIN_LIFT:
        reasons.append(f"{post['lift']:.1f}x the usual chance in {post['subreddit']}")
    elif post["expected_reach"] is not None:
        reasons.append(f"forecast to reach {post['expected_reach']:,.0f} points in {post['subreddit']}")
    else:
        reasons.append(f"a {post['probability']:.0%} chance in {post['subreddit']}")
    with suppress(InputError):  # the timestamp may be outside the range that `explain` accepts
        reasons += _list_effects(predictor, post) if with_effects else []
    return reasons


def _list_effects(predictor: Predictor, post: dict[str, Any]) -> list[str]:
    fields = {name: post[name] for name in ("title", "subreddit", "url", "author")}
    features = {name: post[get_feature_column(name)] for name in predictor.reading.features}
    result = explain(predictor, at=post["created_utc"], body=post["selftext"], features=features, **fields)
    threshold = _MIN_EFFECT * result.probability
    phrases = sorted(result.words, key=lambda phrase: -phrase.effect)[:_MAX_PHRASES]
    factors = [factor for factor in result.factors if factor.effect > threshold]
    causes = [
        f'"{phrase.text.strip(_PUNCTUATION) or phrase.text}"'
        for phrase in phrases
        if phrase.effect > threshold
    ]
    causes += [
        f"its {factor.name}" if factor.is_feature else _FACTOR_LABELS[factor.name]
        for factor in factors
        if factor.is_feature or factor.name in _FACTOR_LABELS
    ]
    reasons = [f"helped by {', '.join(causes)}"] if causes else []
    if term := next((term for term in result.trends if term.matched and term.effect > threshold), None):
        reasons.append(f'matches the trend "{term.term}"')
    if similar := next((similar for similar in result.similar if similar.viral), None):
        outcome = "went viral" if similar.score is None else f"got {similar.score:,.12g} points"
        reasons.append(f'like "{similar.title}", which {outcome}')
    return reasons

"""Select posts by community, keyword, topic and lift."""

import math
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import regex

from viralitynet._typing import BoolArray
from viralitynet.errors import InputError
from viralitynet.platforms.communities import normalize_community
from viralitynet.predictor import Predictor
from viralitynet.predictor.inference import fill_default_community

type Terms = str | Iterable[str] | None

MIN_TOPIC_SIMILARITY = 0.4  # the cosine between a title and a topic
MAX_TERM_COUNT, MAX_TERM_LENGTH = 1000, 500
# These scripts attach words or particles without a space, so their characters do not extend a word.
_WORD_CHARACTER = (
    r"[\w--[_\uFE0F\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
_WORD_BOUNDARY = rf"(?:(?<!{_WORD_CHARACTER})|(?!{_WORD_CHARACTER}))"


class PostFilter:
    """A post must pass every filter that is given, except that one of `match` and `topics` suffices.

    Args:
        subreddits: Keep these communities.
        match: Keep posts with any of these whole words or phrases in the title or body, in any case.
        topics: Keep posts whose title is close in meaning to any of these, or that contain one.
        exclude: Drop posts with any of these whole words or phrases.
        min_lift: Keep posts whose probability is at least this multiple of their community's base rate.
    """

    def __init__(
        self,
        subreddits: Terms = None,
        match: Terms = None,
        topics: Terms = None,
        exclude: Terms = None,
        min_lift: float | None = None,
    ) -> None:
        self.subreddits = tuple(map(normalize_community, _validate_terms(subreddits, "subreddits")))
        self.match, self.topics = _validate_terms(match, "match"), _validate_terms(topics, "topics")
        self.exclude, self.min_lift = _validate_terms(exclude, "exclude"), min_lift
        if min_lift is not None and not 0 <= min_lift < math.inf:
            raise InputError("invalid_min_lift", t"`min_lift` must be a number of 0 or more, not {min_lift}.")

    def to_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments, which are also keywords of `queue` and `evaluate_alerts`."""
        terms = {name: list(getattr(self, name)) for name in ("subreddits", "match", "topics", "exclude")}
        return {**terms, "min_lift": self.min_lift}

    def matches_content(self, predictor: Predictor, posts: pl.DataFrame) -> pl.Series:
        """Return whether each normalized post passes the filters that need no prediction."""
        passes = np.ones(len(posts), bool)
        if self.subreddits:
            communities = fill_default_community(predictor.state, posts)["subreddit"]
            passes &= communities.is_in(self.subreddits).to_numpy()
        if self.exclude:
            passes[passes] = ~_search_posts(self._exclude_pattern, posts.filter(passes))
        if self.match or self.topics:
            candidates = posts.filter(passes)
            is_match = _search_posts(self._include_pattern, candidates)
            if self.topics and not is_match.all():
                titles = predictor.encoder.encode(candidates["title"].filter(~is_match), store=False)
                similarities = titles @ predictor.encoder.encode(self.topics, store=False).T
                is_match[~is_match] = similarities.max(axis=1) >= MIN_TOPIC_SIMILARITY
            passes[passes] = is_match
        return pl.Series("matches_content", passes)

    def matches_lift(self, scored_posts: pl.DataFrame, default: float = 0) -> pl.Series:
        """Return whether each `lift` reaches `min_lift`, or `default` if that is None."""
        min_lift = default if self.min_lift is None else self.min_lift
        return (scored_posts["lift"] >= min_lift).fill_null(False).alias("matches_lift")

    @cached_property
    def _include_pattern(self) -> regex.Pattern[str]:
        return _compile_keywords(self.match + self.topics)

    @cached_property
    def _exclude_pattern(self) -> regex.Pattern[str]:
        return _compile_keywords(self.exclude)


def _validate_terms(terms: Terms, parameter: str) -> tuple[str, ...]:
    terms = (terms,) if isinstance(terms, str) else tuple(() if terms is None else terms)
    if len(terms) > MAX_TERM_COUNT:
        message = f"`{parameter}` has {len(terms):,} values. Give at most {MAX_TERM_COUNT:,}."
        raise InputError("invalid_filter", message, parameter=parameter)
    if not all(isinstance(term, str) and term.strip() and len(term) <= MAX_TERM_LENGTH for term in terms):
        message = f"Each value of `{parameter}` must be non-blank text of up to {MAX_TERM_LENGTH} characters."
        raise InputError("invalid_filter", message, parameter=parameter)
    return terms


def _fold_text(text: str) -> str:
    """Normalize case, character width, apostrophes, whitespace and the dot of the Turkish capital I."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(text.replace("\u2019", "'").replace("i\u0307", "i").split())


def _compile_keywords(keywords: Iterable[str]) -> regex.Pattern[str]:
    alternatives = "|".join(regex.escape(_fold_text(keyword)) for keyword in keywords)
    return regex.compile(f"{_WORD_BOUNDARY}(?:{alternatives}){_WORD_BOUNDARY}", regex.VERSION1)


def _search_posts(pattern: regex.Pattern[str], posts: pl.DataFrame) -> BoolArray:
    rows = posts.select("title", "selftext").iter_rows()
    return np.fromiter((any(pattern.search(_fold_text(text)) for text in row) for row in rows), bool)

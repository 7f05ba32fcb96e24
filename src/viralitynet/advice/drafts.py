"""Build tables of drafts, and the metadata of a response."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from viralitynet.advice.scorer import Scorer
from viralitynet.errors import InputError
from viralitynet.io.cells import build_series
from viralitynet.models.relevance.wording import is_invisible
from viralitynet.platforms.communities import normalize_community
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.schema import get_feature_column
from viralitynet.posts.user_columns import parse_feature

MAX_OPTIONS = 5000


@dataclass(frozen=True, kw_only=True)
class ResponseMetadata:
    data_ends: dict[str, str | None]  # where the training posts, the history and the trends end
    simulated: bool  # whether the training data was simulated


def get_model_metadata(scorer: Scorer) -> dict[str, Any]:
    return {"data_ends": scorer.data_ends, "simulated": scorer.card["simulated"]}


def list_communities(scorer: Scorer) -> list[str]:
    """List the training communities by descending post count."""
    post_counts: dict[str, int] = scorer.card["data"].get("communities", {})
    return sorted(post_counts, key=lambda name: -post_counts[name])


def parse_features(scorer: Scorer, features: Mapping[str, Any] | None) -> list[pl.Series]:
    """Return one value for each of the model's features, as a column of a normalized table."""
    names, features = scorer.reading.features, features or {}
    for name in features:
        if name not in names:
            remedy = t"Its features are {', '.join(map(repr, names))}." if names else t"It has none."
            raise InputError("unknown_feature", t"The model has no feature {name!r}. {remedy}")
    return [
        parse_feature(build_series(name, [features.get(name)])).alias(get_feature_column(name))
        for name in names
    ]


def extend_note(note: str | None, scorer: Scorer, drafts: pl.DataFrame) -> str | None:
    """Append the names of the features that `drafts` have no value for."""
    names = [name for name in scorer.reading.features if drafts[get_feature_column(name)][0] is None]
    if not names:
        return note
    return " ".join(filter(None, (note, f"Scored without a value for {', '.join(map(repr, names))}.")))


def build_drafts(
    scorer: Scorer,
    titles: Sequence[str],
    subreddits: Iterable[str | None],
    timestamps: list[int],
    features: Mapping[str, Any] | None = None,
    **fields: Any,
) -> pl.DataFrame:
    """Return the product of titles, distinct communities and distinct timestamps, in that order."""
    _ = scorer.model  # raises if the predictor has no model of posts
    names = dict.fromkeys(normalize_community(name) for name in subreddits if name and name.strip())
    communities, timestamps = list(names) or list_communities(scorer)[:1], list(dict.fromkeys(timestamps))
    if (option_count := len(titles) * len(communities) * len(timestamps)) > MAX_OPTIONS:
        raise InputError(
            "too_many_options",
            t"Titles x communities x times make {option_count:,} options. Give at most {MAX_OPTIONS:,}.",
        )
    rows = [{"title": title, "subreddit": name, **fields} for title, name in product(titles, communities)]
    posts = normalize_posts(rows)
    if columns := parse_features(scorer, features):
        posts = posts.with_columns(pl.lit(values).first().alias(values.name) for values in columns)
    if all(map(is_invisible, posts["title"].to_list())):
        raise build_blank_title_error()
    repeated = posts[np.arange(len(posts)).repeat(len(timestamps))] if len(timestamps) > 1 else posts
    return repeated.with_columns(pl.Series("created_utc", timestamps * len(posts), pl.Int64))


def build_blank_title_error() -> InputError:
    return InputError("blank_title", "A title is blank or missing. Give the text of each draft.")

"""Update a forecast with a post's first votes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.features.base import Features
from viralitynet.models.calibration import fit_logistic

_MIN_CLASS_COUNT = 20


@dataclass(frozen=True)
class EarlyVoteModel:
    """A logistic regression on the forecast and the votes.

    It is fitted only on posts that have votes, so their absence is never a signal.
    """

    slopes: list[float]
    intercept: float
    minutes: tuple[float, float]  # the range of ages in training, to which others are clipped

    @classmethod
    def fit(
        cls, posts: pl.DataFrame, logits: Float64Array, features: Features, viral: BoolArray
    ) -> Self | None:
        """Return None if too few posts have early votes."""
        rows = _has_early_votes(posts)
        if min(viral[rows].sum(), (~viral[rows]).sum()) < _MIN_CLASS_COUNT:
            return None
        ages = posts["early_minutes"].to_numpy()[rows].clip(0)
        minutes = (float(ages.min()), float(ages.max()))
        design = _build_design_matrix(posts, logits, features, minutes)[rows]
        slopes, intercept = fit_logistic(design, viral[rows], min_slope=None, penalty=1)
        return cls(slopes.tolist(), intercept, minutes)

    def update_logits(self, posts: pl.DataFrame, logits: Float64Array, features: Features) -> Float64Array:
        if not (rows := _has_early_votes(posts)).any():
            return logits
        design = _build_design_matrix(posts, logits, features, self.minutes)
        return np.where(rows, design @ self.slopes + self.intercept, logits)


def _has_early_votes(posts: pl.DataFrame) -> BoolArray:
    return (posts["early_score"].is_not_null() & posts["early_minutes"].is_not_null()).to_numpy()


def _build_design_matrix(
    posts: pl.DataFrame, logits: Float64Array, features: Features, minutes: tuple[float, float]
) -> Float64Array:
    counts = [
        np.log1p(posts[name].fill_null(0).to_numpy().clip(0)) for name in ("early_score", "early_comments")
    ]
    log_age = np.log1p(posts["early_minutes"].fill_null(0).to_numpy().clip(*minutes)) - np.log(60)
    terms = [
        logits,
        *counts,
        features["community_recent_log_score"],
        posts["early_comments"].is_null().to_numpy(),
    ]
    # Interactions with age: the older the post, the more its votes count, and the less the forecast.
    return np.stack([log_age, *terms, *(log_age * term for term in terms)], axis=1)

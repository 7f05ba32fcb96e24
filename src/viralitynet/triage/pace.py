"""Forecast a post's final score from its probability and its early votes, under an assumed growth curve.

The prior is the community's holdout scores, with the post's probability as the weight of the viral ones.
The likelihood of the votes is negative binomial. Its constants are assumptions, fitted to no data.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.config import Config
from viralitynet.models.calibration import sigmoid
from viralitynet.posts.finality import LABEL_DELAY_SECONDS

_HALF_SATURATION_MINUTES = 240
_MIN_SHAPE, _MAX_SHAPE = 2, 50  # of the negative binomial, for a new post and for an almost final one
_MIN_MEAN_VOTES = 0.05
_GRID_STEP = 0.1
_LOG_GRID = np.arange(0, 23, _GRID_STEP)  # log(1 + final score)
_GRID = np.expm1(_LOG_GRID)
# A Laplace kernel gives the prior a power-law tail, so that a post can exceed every holdout score.
_KERNEL = np.exp(-np.abs(_LOG_GRID[:, None] - _LOG_GRID) / 0.4)
_LOG_PENALTY = 30  # for a final score below the votes, or on the wrong side of the viral threshold
_MIN_PROBABILITY, _MAX_PROBABILITY = 0.0001, 0.999  # An assumed curve cannot justify more certainty.


class Votes(NamedTuple):
    points: Float64Array
    minutes: Float64Array  # NaN where unknown, which makes `points` only a lower bound
    initial_points: Float64Array  # of a post that nobody has voted on


def compute_growth_fraction(minutes: Float64Array) -> Float64Array:
    """Return the assumed share of its final votes that a post has at each age.

    >>> compute_growth_fraction(np.array([30, 120, 360, 2160])).round(2).tolist()
    [0.12, 0.37, 0.67, 1.0]
    """
    final_minutes = LABEL_DELAY_SECONDS / 60
    minutes = minutes.clip(1, final_minutes)
    return minutes / (minutes + _HALF_SATURATION_MINUTES) * (1 + _HALF_SATURATION_MINUTES / final_minutes)


@dataclass(frozen=True)
class PaceModel:
    """The distribution of one community's final scores, for posts that are not viral and those that are."""

    log_priors: Float64Array  # (2, grid)

    @classmethod
    def fit(cls, held_out: pl.DataFrame, config: Config) -> Self:
        """`held_out` has `score` and `viral`, without nulls."""
        scores, is_viral = held_out["score"].to_numpy().clip(0), held_out["viral"].to_numpy()
        if config.label:  # The user's label may follow the score or not.
            parts = [scores[mask] if mask.any() else scores for mask in (~is_viral, is_viral)]
            log_priors = np.stack([_estimate_log_density(part) for part in parts])
        else:
            threshold = max(np.percentile(scores, config.percentile), config.min_score)
            is_above = threshold <= _GRID
            log_priors = _estimate_log_density(scores) - 2 * _LOG_PENALTY * np.stack([is_above, ~is_above])
        return cls(log_priors - np.log(np.exp(log_priors).sum(axis=1, keepdims=True)))

    def forecast(self, probability: Float64Array, votes: Votes, is_updated: BoolArray) -> Float64Array:
        """Return (probability, mean, 10th and 90th percentile) for each post.

        Where `is_updated` is true, `probability` already reflects the votes and is returned unchanged.
        """
        log_likelihood = _compute_log_likelihood(votes)
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
        other, viral = (likelihood * prior for prior in np.exp(self.log_priors))  # (posts, grid)
        other_sum, viral_sum = other.sum(axis=1), viral.sum(axis=1)
        prior = probability.clip(1e-9, 1 - 1e-9)
        posterior = sigmoid(np.log(prior / (1 - prior)) + np.log(viral_sum) - np.log(other_sum))
        posterior = np.where(is_updated, probability, posterior)
        weights = other * ((1 - posterior) / other_sum)[:, None] + viral * (posterior / viral_sum)[:, None]
        low, high = (_GRID[(weights.cumsum(axis=1) >= level).argmax(axis=1)] for level in (0.1, 0.9))
        posterior = posterior.clip(
            np.minimum(probability, _MIN_PROBABILITY), np.maximum(probability, _MAX_PROBABILITY)
        )
        scores = np.maximum([(weights * _GRID).sum(axis=1), np.floor(low), np.ceil(high)], votes.points)
        return np.column_stack([posterior, *scores])


def _estimate_log_density(scores: Float64Array) -> Float64Array:
    indices = np.rint(np.log1p(scores) / _GRID_STEP).astype(int).clip(max=len(_GRID) - 1)
    return np.asarray(np.log(_KERNEL @ np.bincount(indices, minlength=len(_GRID))))


def _compute_log_likelihood(votes: Votes) -> Float64Array:
    """Return (posts, grid), up to a constant for each post."""
    points, minutes, initial_points = (values[:, None] for values in votes)
    points = points.clip(max=_GRID[-1])
    fraction = compute_growth_fraction(np.nan_to_num(minutes))
    count = (points - initial_points).clip(0)
    mean = (_GRID - initial_points).clip(0) * fraction + _MIN_MEAN_VOTES
    shape = _MIN_SHAPE / np.maximum(1 - fraction, _MIN_SHAPE / _MAX_SHAPE)
    log_likelihood = -count * np.log1p(shape / mean) - shape * np.log1p(mean / shape)
    return np.asarray(np.where(np.isnan(minutes), 0, log_likelihood) - _LOG_PENALTY * (points > _GRID + 0.5))

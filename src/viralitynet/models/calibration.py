"""Turn scores into probabilities without changing their order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, Float64Array

MIN_SLOPE = 1e-3


def sigmoid(logits: NDArray[Any]) -> Float64Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. The slope is positive, so the mapping is strictly monotone."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, scores: NDArray[Any], labels: BoolArray) -> Self:
        slopes, intercept = fit_logistic(scores[:, None], labels, min_slope=MIN_SLOPE)
        return cls(float(slopes[0]), intercept)

    def compute_logits(self, scores: NDArray[Any]) -> Float64Array:
        return self.slope * scores.astype(np.float64) + self.intercept

    def __call__(self, scores: NDArray[Any]) -> Float64Array:
        return sigmoid(self.compute_logits(scores))


def fit_logistic(
    features: NDArray[Any], labels: NDArray[Any], *, min_slope: float | None, penalty: float = 0
) -> tuple[Float64Array, float]:
    """Return the slopes and the intercept of a logistic regression. `labels` are Boolean or in [0, 1]."""
    from scipy.optimize import minimize

    # Platt's smoothed targets keep a handful of rows from yielding certainty.
    positive_count = labels.sum()
    high, low = (positive_count + 1) / (positive_count + 2), 1 / (len(labels) - positive_count + 2)
    targets = labels * high + (1 - labels) * low
    means = features.mean(axis=0, dtype=np.float64)
    design = np.column_stack([features - means, np.ones(len(features))])

    def compute_loss_and_gradient(weights: Float64Array) -> tuple[float, Float64Array]:
        logits, slopes = design @ weights, np.append(weights[:-1], 0)
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + penalty * slopes @ slopes / 2
        return float(loss), (sigmoid(logits) - targets) @ design + penalty * slopes

    bounds = [*[(min_slope, None)] * features.shape[1], (None, None)]
    weights = minimize(
        compute_loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B"
    ).x
    return weights[:-1], float(weights[-1] - weights[:-1] @ means)

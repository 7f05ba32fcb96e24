"""The last level of the stacking ensemble: a non-negative logistic regression, then calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.features.base import Features
from viralitynet.models.calibration import MIN_SLOPE, Calibration, fit_logistic, sigmoid
from viralitynet.models.scores import Scores

# The calibration uses the newest rows: at least this many, with at least this many positives.
_CALIBRATION_ROWS, _CALIBRATION_POSITIVES = 5000, 200


@dataclass(frozen=True)
class MetaLearner:
    weights: dict[str, float]
    calibration: Calibration

    @classmethod
    def fit(cls, features: Features, names: list[str], viral: BoolArray, penalty: float) -> Self:
        """Learn from the first `len(viral)` out-of-fold predictions, which are in time order."""
        matrix = np.stack([features[name][: len(viral)] for name in names], axis=1, dtype=float)
        weights, _ = fit_logistic(matrix, viral, min_slope=MIN_SLOPE, penalty=penalty)
        count = max(_CALIBRATION_ROWS, int(np.searchsorted(viral[::-1].cumsum(), _CALIBRATION_POSITIVES)))
        calibration = Calibration.fit(matrix[-count:] @ weights, viral[-count:])
        return cls(dict(zip(names, weights.tolist(), strict=True)), calibration)

    def predict_logits(self, features: Features) -> Float64Array:
        matrix = np.stack([features[name] for name in self.weights], axis=1, dtype=float)
        return self.calibration.compute_logits(matrix @ list(self.weights.values()))

    def build_scores(self, logits: Float64Array, features: Features) -> Scores:
        community_term = self.calibration.slope * self.weights["community_rate"] * features["community_rate"]
        return Scores(sigmoid(logits), logits - community_term)

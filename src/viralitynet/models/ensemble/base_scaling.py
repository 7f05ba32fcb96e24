"""Put the base models' predictions on one scale, from which the trees start."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from viralitynet._typing import Float64Array
from viralitynet.features.base import Features

_INITIAL_LOGIT_WEIGHT = 0.7


@dataclass(frozen=True)
class BaseScaling:
    moments: dict[str, tuple[float, float]]  # each base model's out-of-fold mean and standard deviation

    @classmethod
    def fit(cls, features: Features, names: list[str]) -> Self:
        return cls(
            {
                name: (float(np.nanmean(features[name])), float(np.nanstd(features[name])) or 1.0)
                for name in names
            }
        )

    def standardize(self, features: Features) -> Features:
        return features | {
            name: (features[name] - mean) / deviation for name, (mean, deviation) in self.moments.items()
        }

    def compute_initial_logits(self, standardized: Features) -> Float64Array:
        """The trees learn a residual on these, which takes fewer and smaller trees."""
        total = np.zeros(len(next(iter(standardized.values()))))
        for name in self.moments:
            total += np.nan_to_num(standardized[name])
        return _INITIAL_LOGIT_WEIGHT * total / max(len(self.moments), 1)

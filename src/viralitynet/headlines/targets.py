"""The regression target of A/B tests: each title's log click rate, relative to its own experiment."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, Float64Array, IndexArray

# The variance of log click rates that no model explains. It bounds the weight of a very large test.
_RESIDUAL_VARIANCE = 0.05
_PSEUDO_CLICKS = 0.5  # keeps the target of a title without clicks finite


@dataclass(frozen=True)
class Targets:
    experiments: IndexArray
    values: Float64Array
    weights: Float64Array  # inverse variances

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        """`table` is that of `Experiments`."""
        pooled_rate = (pl.sum("clicks") / pl.sum("impressions")).over("experiment")
        expected_clicks = table.select(pl.col("impressions") * pooled_rate).to_series().to_numpy()
        values = np.log((table["clicks"].to_numpy() + _PSEUDO_CLICKS) / (expected_clicks + _PSEUDO_CLICKS))
        return cls(table["experiment"].to_numpy(), values, 1 / (1 / expected_clicks + _RESIDUAL_VARIANCE))

    def select_rows(self, rows: BoolArray) -> Self:
        _, experiments = np.unique(self.experiments[rows], return_inverse=True)
        return type(self)(experiments, self.values[rows], self.weights[rows])

    def center(self, values: NDArray[Any]) -> Float64Array:
        """Subtract each experiment's weighted mean, which holds the effects of story, image and audience."""
        sums = np.bincount(self.experiments, self.weights * values)
        return np.asarray(values - (sums / np.bincount(self.experiments, self.weights))[self.experiments])

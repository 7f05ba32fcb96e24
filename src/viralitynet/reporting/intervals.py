"""Bootstrap intervals from resampling days."""

from statistics import NormalDist

import numpy as np
from msgspec import Struct, field

from viralitynet._typing import Float64Array, IndexArray
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.metrics import Resamples, compute_interval, resample_groups

CONFIDENCE_LEVEL = 0.95
# Below these sizes, bootstrap intervals are too narrow.
MIN_DAYS, MIN_CLASS_SIZE = 7, 10


def resample_days(days: IndexArray, resample_count: int, seed: int) -> Resamples:
    """Return `resample_count` resamples of single days, followed by as many of whole weeks.

    Adjacent days share most of their trend window. Resampling days understates the variance if they are
    correlated, and resampling weeks does if there are few, so an interval spans both.
    """
    daily = resample_groups(days, resample_count, seed)
    weekly = resample_groups((np.unique(days) - days.min()) // TREND_WINDOW_DAYS, resample_count, seed + 1)
    return Resamples(daily.group_indices, np.hstack([daily.counts, weekly.counts[weekly.group_indices]]))


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float
    standard_error: float = field(name="error")


class BootstrapStatistic(Struct, frozen=True):
    value: float
    replicates: Float64Array  # one per resample of `resample_days`

    def __sub__(self, other: BootstrapStatistic) -> BootstrapStatistic:
        return BootstrapStatistic(self.value - other.value, self.replicates - other.replicates)

    def to_estimate(self, test_count: int = 1) -> Estimate:
        """Span the daily and weekly intervals, with a Bonferroni correction for `test_count` tests.

        The resamples do not reach the corrected tails, so each side is scaled by a ratio of normal quantiles.
        """
        halves = [half[~np.isnan(half)] for half in np.split(self.replicates, 2)]
        if not all(map(len, halves)):
            return Estimate(self.value, np.nan, np.nan, np.nan)
        bounds = [bound for half in halves for bound in compute_interval(half, CONFIDENCE_LEVEL)]
        widening = compute_critical_value(test_count) / compute_critical_value(1) - 1
        low = min(bounds) - widening * max(self.value - min(bounds), 0)
        high = max(bounds) + widening * max(max(bounds) - self.value, 0)
        return Estimate(self.value, low, high, max(float(half.std()) for half in halves))


def compute_critical_value(test_count: int) -> float:
    """Return the two-sided normal critical value under a Bonferroni correction."""
    return NormalDist().inv_cdf(1 - (1 - CONFIDENCE_LEVEL) / 2 / max(test_count, 1))

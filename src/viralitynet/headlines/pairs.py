"""Pairs of titles from one experiment: the chance of winning, and the accuracy of a ranking."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit

from viralitynet import metrics
from viralitynet._typing import Float64Array, IndexArray
from viralitynet.errors import InputError

SIGNIFICANT_Z = 1.96
_SLOPE_GRID = np.geomspace(1e-3, 20, 600)  # log-odds of a win at the mean gap
_MAX_FITTED_PAIRS = 10_000


@dataclass(frozen=True)
class Pairs:
    """Every pair with unequal click rates."""

    experiments: IndexArray
    gaps: Float64Array  # the winner's score minus the loser's
    z_scores: Float64Array  # of the pooled two-proportion test; positive
    weights: Float64Array  # The k(k - 1) / 2 pairs of k titles hold k - 1 independent comparisons.

    @classmethod
    def build(cls, table: pl.DataFrame) -> Self:
        """`table` is that of `Experiments`, with a `score` column."""
        rows = table.drop("title").with_columns(
            rate=pl.col("clicks") / pl.col("impressions"), weight=2 / pl.len().over("experiment")
        )
        impressions, other_impressions = pl.col("impressions"), pl.col("impressions_right")
        rate = (pl.col("clicks") + pl.col("clicks_right")) / (impressions + other_impressions)
        standard_error = (rate * (1 - rate) * (1 / impressions + 1 / other_impressions)).sqrt()
        pairs = (
            rows.join(rows, on="experiment", maintain_order="left_right")
            .filter(pl.col("rate") > pl.col("rate_right"))
            .select(
                "experiment",
                (pl.col("score") - pl.col("score_right")).alias("gap"),
                ((pl.col("rate") - pl.col("rate_right")) / standard_error).alias("z_score"),
                "weight",
            )
        )
        if pairs.is_empty():
            raise InputError(
                "no_differences",
                "The titles of each test have equal click rates. Give each title its own counts, and not "
                "the totals of its test.",
            )
        return cls(*(column.to_numpy() for column in pairs))


@dataclass(frozen=True)
class WinModel:
    """A Bradley-Terry model: a title beats another with probability sigmoid(slope * gap in log lift)."""

    pair_count: int
    slope: float  # positive, so that the chance of winning is strictly monotone in the lift
    min_slope: float  # one-sided, 95%

    @classmethod
    def fit(cls, pairs: Pairs) -> Self:
        """The posterior under a flat prior. A grid, unlike Newton's method, handles perfect separation."""
        sample = slice(None, None, -(-len(pairs.gaps) // _MAX_FITTED_PAIRS))
        slopes = _SLOPE_GRID / (np.abs(pairs.gaps).mean() or 1.0)
        log_likelihood = -np.logaddexp(0, -np.outer(slopes, pairs.gaps[sample])) @ pairs.weights[sample]
        cdf = np.cumsum(np.exp(log_likelihood - log_likelihood.max()) * np.gradient(slopes))
        min_slope, slope = np.interp([0.05, 0.5], cdf / cdf[-1], slopes)
        return cls(len(pairs.gaps), float(slope), float(min_slope))

    def predict_win_rate(self, gaps: Float64Array | float) -> Float64Array:
        return np.asarray(expit(self.slope * gaps))


def measure_accuracy(table: pl.DataFrame, win_model: WinModel) -> dict[str, Any]:
    """Measure the `score` column of `table`. The 95% intervals come from resampling whole experiments."""
    pairs = Pairs.build(table)
    rate = pl.col("clicks") / pl.col("impressions")
    rates = table.group_by("experiment", maintain_order=True).agg(
        favorite=rate.filter(pl.col("score") == pl.max("score")).mean(), average=rate.mean()
    )
    resamples = metrics.resample_groups(rates["experiment"].to_numpy())
    pair_resamples = resamples.select_rows(rates["experiment"].to_numpy().searchsorted(pairs.experiments))
    hits, is_significant = (np.sign(pairs.gaps) + 1) / 2, pairs.z_scores >= SIGNIFICANT_Z  # A tie is half.
    favorite_rates, average_rates = rates["favorite"].to_numpy(), rates["average"].to_numpy()
    # A tie has no favorite, so ties alternate between won and lost.
    has_favorite_won = np.where(pairs.gaps == 0, np.cumsum(pairs.gaps == 0) % 2 == 0, pairs.gaps > 0)
    win_rates = win_model.predict_win_rate(np.abs(pairs.gaps))
    return {
        "experiments": len(rates),
        "pairs": len(hits),
        **_estimate_ratio("accuracy", hits, np.ones(len(hits)), pair_resamples),
        "significant_pairs": int(is_significant.sum()),
        **_estimate_ratio(
            "significant_accuracy", hits * is_significant, 1.0 * is_significant, pair_resamples
        ),
        **_estimate_ratio("click_gain", favorite_rates - average_rates, average_rates, resamples),
        "calibration_gap": metrics.compute_calibration_error(has_favorite_won, win_rates),
        "calibration": list(map(asdict, metrics.compute_calibration_bins(has_favorite_won, win_rates))),
    }


def _estimate_ratio(
    name: str, numerators: Float64Array, denominators: Float64Array, resamples: metrics.Resamples
) -> dict[str, Any]:
    """Return the ratio of the sums and its interval. Each is None if it is undefined."""
    if not denominators.any():
        return {name: None, f"{name}_interval": None}
    with np.errstate(invalid="ignore"):
        ratios = resamples.sum_rows(numerators) / resamples.sum_rows(denominators)
    interval = list(metrics.compute_interval(ratios)) if len(resamples.counts) > 1 else None
    return {name: float(numerators.sum() / denominators.sum()), f"{name}_interval": interval}

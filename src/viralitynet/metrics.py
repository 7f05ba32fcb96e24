"""Ranking and calibration metrics for binary labels, and their cluster bootstrap.

A row is predicted positive if score >= threshold. scikit-learn and SciPy are imported on first use, because
prediction does not need them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray

# The bootstrap processes about this many values at a time, so that they stay in the CPU cache.
_BLOCK_SIZE = 1 << 18
_FLOATS_PER_CACHE_LINE = 16


def compute_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the distinct scores in descending order, and the true and false positives at each."""
    from sklearn.metrics import confusion_matrix_at_thresholds

    labels, scores = _validate_inputs(labels, scores)
    _, false_positives, _, true_positives, thresholds = confusion_matrix_at_thresholds(labels, scores)
    return thresholds, true_positives, false_positives


def compute_auc_pr(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the average precision, or 0 if no label is positive."""
    from sklearn.metrics import average_precision_score

    labels, scores = _validate_inputs(labels, scores)
    return float(average_precision_score(labels, scores)) if labels.any() else 0.0


def compute_auc_roc(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the area under the ROC curve, or NaN if all labels are equal."""
    from sklearn.metrics import roc_auc_score

    labels, scores = _validate_inputs(labels, scores)
    return float(roc_auc_score(labels, scores)) if 0 < labels.sum() < len(labels) else np.nan


def compute_confusion_matrix(labels: ArrayLike, scores: ArrayLike, threshold: float) -> IndexArray:
    """Return [[true negatives, false positives], [false negatives, true positives]]."""
    from sklearn.metrics import confusion_matrix

    labels, scores = _validate_inputs(labels, scores)
    return np.asarray(confusion_matrix(labels, scores >= threshold, labels=[False, True]))


def compute_f1(labels: ArrayLike, scores: ArrayLike, threshold: float) -> float:
    from sklearn.metrics import f1_score

    labels, scores = _validate_inputs(labels, scores)
    return float(f1_score(labels, scores >= threshold, zero_division=0))


def find_best_threshold(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the highest threshold that maximizes F1."""
    thresholds, true_positives, false_positives = compute_curve(labels, scores)
    f1 = 2 * true_positives / (true_positives + false_positives + true_positives[-1])
    return float(thresholds[np.argmax(f1)])


def compute_lift(labels: ArrayLike, scores: ArrayLike, fraction: float) -> float:
    """Return the precision in the top `fraction` of rows divided by the base rate. Ties are interpolated."""
    _, true_positives, false_positives = compute_curve(labels, scores)
    ranks = true_positives + false_positives
    if not true_positives[-1]:
        return np.nan
    top_count = np.clip(round(fraction * ranks[-1]), 1, ranks[-1])
    precision = np.interp(top_count, np.append(0, ranks), np.append(0, true_positives)) / top_count
    return float(precision / (true_positives[-1] / ranks[-1]))


@dataclass(frozen=True)
class CalibrationBin:
    posts: int
    predicted: float
    observed: float


def compute_calibration_bins(
    labels: ArrayLike, probabilities: ArrayLike, bin_count: int = 10
) -> list[CalibrationBin]:
    """Return quantile bins in ascending order. Ties share a bin, so there may be fewer than `bin_count`."""
    labels, probabilities = _validate_inputs(labels, probabilities)
    edges = np.percentile(probabilities, np.linspace(0, 1, bin_count + 1) * 100)[1:-1]
    bin_indices = np.searchsorted(edges, probabilities)
    masks = (bin_indices == index for index in np.unique(bin_indices))
    return [
        CalibrationBin(int(mask.sum()), float(probabilities[mask].mean()), float(labels[mask].mean()))
        for mask in masks
    ]


def compute_calibration_error(labels: ArrayLike, probabilities: ArrayLike, bin_count: int = 10) -> float:
    """Return the expected calibration error: the weighted mean of |predicted - observed| over bins."""
    bins = compute_calibration_bins(labels, probabilities, bin_count)
    errors = [abs(bin_.predicted - bin_.observed) for bin_ in bins]
    return float(np.average(errors, weights=[bin_.posts for bin_ in bins]))


@dataclass(frozen=True)
class Resamples:
    """Bootstrap resamples of whole groups, such as days. Sharing them between models pairs the results."""

    group_indices: IndexArray  # (rows,)
    counts: Float32Array  # (groups, resamples): how often each group was drawn

    def select_rows(self, rows: ArrayLike) -> Resamples:
        return Resamples(self.group_indices[np.asarray(rows)], self.counts)

    def sum_rows(self, values: ArrayLike) -> Float64Array:
        """Return the sum of per-row `values` in each resample."""
        group_sums = np.bincount(self.group_indices, np.asarray(values, np.float64), len(self.counts))
        return np.asarray(np.einsum("g,gr->r", group_sums, self.counts))


def resample_groups(groups: ArrayLike, resample_count: int = 1000, seed: int = 0) -> Resamples:
    """Draw groups with replacement (the cluster bootstrap). `np.arange(row_count)` resamples single rows."""
    unique_groups, group_indices = np.unique(np.asarray(groups), return_inverse=True)
    rng, size = np.random.default_rng(seed), len(unique_groups)
    counts = np.empty((size, resample_count), np.float32)
    for start in range(0, resample_count, _FLOATS_PER_CACHE_LINE):
        block = counts[:, start : start + _FLOATS_PER_CACHE_LINE]
        draws = rng.integers(size, size=(block.shape[1], size))
        block[:] = np.column_stack([np.bincount(draw, minlength=size) for draw in draws])
    return Resamples(group_indices, counts)


def bootstrap_metrics(
    labels: ArrayLike, scores: ArrayLike, resamples: Resamples, threshold: float = 0.5
) -> dict[str, Float64Array]:
    """Return `auc_pr`, `auc_roc` and `f1` in each resample.

    A resample only reweights rows, so they are ranked once. Both areas change only at the score of a
    positive (a step), so one sparse product sums the rows between steps for a block of resamples.
    """
    from scipy.sparse import csr_array

    labels, scores = _validate_inputs(labels, scores)
    steps = np.unique(-scores[labels])
    step_indices = np.searchsorted(steps, -scores)  # the first step at which a row is predicted positive
    step_counts = [
        csr_array(
            (np.ones(mask.sum(), np.float32), (step_indices[mask], resamples.group_indices[mask])),
            shape=(len(steps), len(resamples.counts)),
        )
        for mask in (labels, ~labels & (step_indices < len(steps)), ~labels & np.isin(-scores, steps))
    ]
    positives, negatives = resamples.sum_rows(labels), resamples.sum_rows(~labels)
    precision_sum, discordant_pairs = np.empty_like(positives), np.empty_like(positives)
    width = max(_BLOCK_SIZE // max(len(steps), 1), _FLOATS_PER_CACHE_LINE)
    for start in range(0, len(positives), width):
        block = slice(start, start + width)
        counts = np.ascontiguousarray(resamples.counts[:, block])
        step_positives, step_negatives, tied_negatives = (matrix @ counts for matrix in step_counts)
        true_positives = np.cumsum(step_positives, axis=0, dtype=np.float64)  # (steps, resamples)
        false_positives = np.cumsum(step_negatives, axis=0, dtype=np.float64)
        precision = true_positives / np.maximum(true_positives + false_positives, 1)
        precision_sum[block] = np.einsum("sr,sr->r", step_positives, precision)
        discordant_pairs[block] = np.einsum("sr,sr->r", step_positives, false_positives - tied_negatives / 2)

    predicted, pairs = scores >= threshold, positives * negatives
    f1_denominator = np.maximum(resamples.sum_rows(predicted) + positives, 1)
    return {
        "auc_pr": precision_sum / np.maximum(positives, 1),
        "auc_roc": np.where(pairs > 0, 1 - discordant_pairs / np.maximum(pairs, 1), np.nan),
        "f1": 2 * resamples.sum_rows(predicted & labels) / f1_denominator,
    }


def compute_interval(values: Float64Array, level: float = 0.95) -> tuple[float, float]:
    """Return the percentile interval of bootstrap `values`, ignoring NaN."""
    if np.isnan(values).all():
        return np.nan, np.nan
    low, high = np.nanquantile(values, [(1 - level) / 2, (1 + level) / 2])
    return float(low), float(high)


def compute_paired_gain(
    labels: ArrayLike, scores: ArrayLike, reference: ArrayLike, days: ArrayLike, resample_count: int = 1000
) -> tuple[float, float, float]:
    """Return the AUC-PR of `scores` minus that of `reference`, and its 95% interval from resampling days."""
    resamples = resample_groups(days, resample_count)
    gains = bootstrap_metrics(labels, scores, resamples)["auc_pr"]
    gains -= bootstrap_metrics(labels, reference, resamples)["auc_pr"]
    return compute_auc_pr(labels, scores) - compute_auc_pr(labels, reference), *compute_interval(gains)


def _validate_inputs(labels: ArrayLike, scores: ArrayLike) -> tuple[BoolArray, Float64Array]:
    labels, scores = np.asarray(labels).astype(bool), np.asarray(scores, np.float64)
    if labels.shape != scores.shape or labels.ndim != 1 or not len(labels):
        raise ValueError(f"Expected one score per label, got shapes {scores.shape} and {labels.shape}.")
    if not np.isfinite(scores).all():
        raise ValueError("Scores must be finite. Remove the rows that have no score.")
    return labels, scores

"""A model of the user's own columns, whose logits the ensemble's trees start from.

Those trees are few and sample their features, so they cannot learn a strong effect of one or two columns.
This model is a logistic regression with screened pairwise products, and boosted trees on its residual.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from viralitynet._typing import Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.models.calibration import fit_logistic, sigmoid
from viralitynet.models.ensemble.base_model import Arrays
from viralitynet.models.ensemble.gbdt import BoostedTrees

_MAX_LINEAR_ROWS, _LINEAR_PENALTY = 100_000, 2
_QUANTILES = (np.arange(64) + 0.5) / 64
_NORMAL_SCORES = np.log(_QUANTILES / (1 - _QUANTILES)) / 1.75  # the logistic approximation of the probit
_MAX_STANDARD_SCORE = 4
_MAX_PAIRS, _MIN_PAIR_Z_SCORE = 48, 3.5
_TREE_SETTINGS: dict[str, Any] = {
    "tree_count": 300,
    "tree_learning_rate": 0.15,
    "tree_min_leaf_rows": 20,
    "tree_feature_fraction": 1.0,
    "tree_penalty": 5.0,
}


@dataclass(frozen=True)
class _Basis:
    """The terms of the regression. A missing value contributes zero, like an average one."""

    quantiles: Float64Array  # (features, _QUANTILES)
    means: Float64Array
    deviations: Float64Array
    is_binary: NDArray[np.bool_]
    has_missing: NDArray[np.bool_]
    pairs: IndexArray  # (2, pairs): the factors whose products are terms

    @classmethod
    def fit(cls, columns: Float32Array) -> Self:
        is_missing = np.isnan(columns)
        values = np.where(is_missing.all(axis=0), 0, columns).astype(np.float64)
        return cls(
            quantiles=np.nanquantile(values, _QUANTILES, axis=0, method="nearest").T,
            means=np.nanmean(values, axis=0),
            deviations=np.nanstd(values, axis=0).clip(1e-30),
            is_binary=(np.isin(values, (0, 1)) | is_missing).all(axis=0),
            has_missing=is_missing.any(axis=0),
            pairs=np.zeros((2, 0), np.int64),
        )

    def normalize(self, columns: Float32Array) -> Float64Array:
        """Center binary features. Map the others to normal scores, so that a skewed count acts as its log."""
        scores = columns - self.means
        for index in np.flatnonzero(~self.is_binary):
            knots, knot_indices = np.unique(self.quantiles[index], return_inverse=True)
            knot_scores = np.bincount(knot_indices, _NORMAL_SCORES) / np.bincount(knot_indices)
            scores[:, index] = np.interp(columns[:, index], knots, knot_scores)
        return np.where(np.isnan(columns), 0, scores)

    def expand(self, columns: Float32Array, covariates: Float32Array) -> Float64Array:
        scores = self.normalize(columns)
        linear = ((columns - self.means) / self.deviations).clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
        terms = [scores, linear[:, ~self.is_binary], np.isnan(columns)[:, self.has_missing], covariates]
        factors = self._build_factors(scores)
        return np.nan_to_num(np.hstack([*terms, factors[:, self.pairs[0]] * factors[:, self.pairs[1]]]))

    def select_pairs(self, columns: Float32Array, residuals: Float64Array) -> Self:
        """Keep the products, squares included, that correlate significantly with `residuals`."""
        factors = self._build_factors(self.normalize(columns))
        weighted = factors * residuals[:, None]
        z_scores = np.triu(np.abs(factors.T @ weighted) / np.sqrt((factors**2).T @ weighted**2 + 1))
        best = np.argsort(-z_scores, axis=None, kind="stable")[:_MAX_PAIRS]
        best = best[z_scores.flat[best] > _MIN_PAIR_Z_SCORE]
        return replace(self, pairs=np.array(np.unravel_index(best, z_scores.shape)))

    def _build_factors(self, scores: Float64Array) -> Float64Array:
        """Signs express an interaction without main effects, which greedy trees do not find."""
        return np.hstack([scores, np.sign(scores[:, ~self.is_binary])])


@dataclass(frozen=True)
class ColumnModel:
    basis: _Basis
    coefficients: Float64Array  # the intercept is last
    trees: BoostedTrees

    @classmethod
    def fit(
        cls, columns: Float32Array, covariates: Float32Array, targets: NDArray[Any], config: Config
    ) -> Self:
        """Rows are in time order. `covariates` enter the regression only, as linear terms."""
        rows = slice(-_MAX_LINEAR_ROWS, None)

        def fit_regression(basis: _Basis) -> tuple[Float64Array, Float64Array]:
            design = basis.expand(columns[rows], covariates[rows])
            slopes, intercept = fit_logistic(design, targets[rows], min_slope=None, penalty=_LINEAR_PENALTY)
            return np.append(slopes, intercept), design @ slopes + intercept

        basis = _Basis.fit(columns[rows])
        basis = basis.select_pairs(columns[rows], targets[rows] - sigmoid(fit_regression(basis)[1]))
        coefficients, _ = fit_regression(basis)
        trees = BoostedTrees.fit(
            _fill_missing(columns, basis),
            targets,
            _predict_linear(basis, coefficients, columns, covariates),
            replace(config, ensemble=replace(config.ensemble, **_TREE_SETTINGS)),
            fit_intercept=False,
            stop_early=True,
        )
        return cls(basis, coefficients, trees)

    def predict_logits(self, columns: Float32Array, covariates: Float32Array) -> Float64Array:
        linear = _predict_linear(self.basis, self.coefficients, columns, covariates)
        return linear + self.trees.predict_logits(self.fill_missing(columns))

    def fill_missing(self, columns: Float32Array) -> Float32Array:
        return _fill_missing(columns, self.basis)

    def export_arrays(self) -> Arrays:
        return {"coefficients": self.coefficients} | vars(self.basis) | vars(self.trees)

    @classmethod
    def load(cls, arrays: Arrays) -> Self:
        basis, trees = (
            {name: arrays[name] for name in part.__dataclass_fields__} for part in (_Basis, BoostedTrees)
        )
        return cls(_Basis(**basis), arrays["coefficients"], BoostedTrees(**trees))


def _predict_linear(
    basis: _Basis, coefficients: Float64Array, columns: Float32Array, covariates: Float32Array
) -> Float64Array:
    batches = (slice(start, start + _MAX_LINEAR_ROWS) for start in range(0, len(columns), _MAX_LINEAR_ROWS))
    products = [basis.expand(columns[rows], covariates[rows]) @ coefficients[:-1] for rows in batches]
    return np.asarray(np.concatenate(products) + coefficients[-1])


def _fill_missing(columns: Float32Array, basis: _Basis) -> Float32Array:
    """Where training had no NaN, trees would read one as zero. The median is neutral instead."""
    medians = basis.quantiles[:, len(_QUANTILES) // 2].astype(np.float32)
    return np.where(np.isnan(columns) & ~basis.has_missing, medians, columns)

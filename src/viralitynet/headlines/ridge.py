"""Weighted ridge regression with a fixed effect for each experiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from viralitynet._typing import BoolArray, Float32Array, Float64Array
from viralitynet.headlines.targets import Targets

FeatureBlocks = Sequence[Any]  # float32 matrices, dense or sparse, with one row for each title

_TOLERANCE, _MAX_ITERATIONS = 2e-3, 200


def apply_coefficients(blocks: FeatureBlocks, coefficients: Float32Array) -> Float64Array:
    parts = np.split(coefficients, np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=np.int64))
    return np.asarray(sum(block @ part for block, part in zip(blocks, parts, strict=True)), np.float64)


def fit_ridge(
    blocks: FeatureBlocks, targets: Targets, is_training: BoolArray, penalty: float
) -> Float32Array:
    """Solve the normal equations by conjugate gradients. `is_training` selects whole experiments."""
    weights = targets.weights * is_training

    def project_residuals(residuals: Float64Array) -> Float32Array:
        weighted = (weights * targets.center(residuals)).astype(np.float32)
        return np.concatenate([block.T @ weighted for block in blocks])

    def multiply(vector: Float32Array) -> Float32Array:
        return project_residuals(apply_coefficients(blocks, vector)) + penalty * vector

    right_side = project_residuals(targets.values)
    operator = LinearOperator((len(right_side),) * 2, multiply, dtype=np.float32)
    coefficients, _ = cg(operator, right_side, rtol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
    return np.asarray(coefficients, np.float32)

"""Gradient-boosted decision trees, fitted by LightGBM and stored and traversed as plain arrays.

A saved model therefore does not depend on LightGBM's format, and prediction avoids its slow import.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from viralitynet._typing import Float32Array, Float64Array
from viralitynet.config import Config

_BATCH_SIZE = 256
_MIN_RATE = 1e-4  # an early fold may hold one class only
_VALIDATION_FRACTION, _EARLY_STOPPING_ROUNDS = 0.25, 15
_ROWS_PER_LEAF, _MIN_LEAF_COUNT = 5000, 6


@dataclass(frozen=True)
class BoostedTrees:
    """One entry for each node of all trees. A leaf is its own child."""

    roots: NDArray[np.int32]
    # Indexes the features written twice: first with NaN as -inf (it goes left), then as +inf.
    column: NDArray[np.int32]
    threshold: Float64Array
    left: NDArray[np.int32]  # the right child comes next
    value: Float64Array

    @classmethod
    def fit(
        cls,
        features: Float32Array,
        targets: NDArray[Any],
        initial_logits: Float64Array,
        config: Config,
        *,
        fit_intercept: bool = True,
        stop_early: bool = False,
    ) -> Self:
        """The result predicts the logit less `initial_logits`.

        With `stop_early`, the number of trees is the one that fits the last rows best when they are held out.
        """
        import lightgbm

        parameters = {
            "objective": "cross_entropy",
            "learning_rate": config.ensemble.tree_learning_rate,
            "num_leaves": min(
                max(len(targets) // _ROWS_PER_LEAF, _MIN_LEAF_COUNT), config.ensemble.tree_leaf_count
            ),
            "min_data_in_leaf": config.ensemble.tree_min_leaf_rows,
            "feature_fraction": config.ensemble.tree_feature_fraction,
            "lambda_l2": config.ensemble.tree_penalty,
            "max_depth": 6,
            "max_bin": 63,
            "seed": config.seed,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        mean = targets.mean().clip(_MIN_RATE, 1 - _MIN_RATE)
        intercept = np.log(mean / (1 - mean)) if fit_intercept else 0.0
        offsets, tree_count = initial_logits + intercept, config.ensemble.tree_count

        def build_dataset(rows: slice) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                features[rows], targets[rows], init_score=offsets[rows], params=parameters
            )

        if stop_early:
            split = int(len(targets) * (1 - _VALIDATION_FRACTION))
            tree_count = lightgbm.train(
                parameters,
                build_dataset(slice(split)),
                tree_count,
                valid_sets=[build_dataset(slice(split, None))],
                callbacks=[lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)],
            ).best_iteration
        trees = cls.from_booster(lightgbm.train(parameters, build_dataset(slice(None)), tree_count))
        return replace(trees, value=trees.value + intercept / len(trees.roots))

    @classmethod
    def from_booster(cls, booster: Any) -> Self:
        nodes = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        roots, rows = np.arange(len(nodes), dtype=np.int32), []
        for index, node in enumerate(nodes):  # breadth first: children are appended during the loop
            if "leaf_value" in node:
                rows.append((0, np.inf, index, node["leaf_value"]))
                continue
            # Where training had no NaN, LightGBM reads one as zero.
            nan_goes_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
            column = node["split_feature"] + (0 if nan_goes_left else booster.num_feature())
            rows.append((column, node["threshold"], len(nodes), 0.0))
            nodes += [node["left_child"], node["right_child"]]
        columns, thresholds, lefts, values = np.array(rows).T
        return cls(roots, columns.astype(np.int32), thresholds.copy(), lefts.astype(np.int32), values.copy())

    def predict_logits(self, features: Float32Array) -> Float64Array:
        starts = range(0, len(features), _BATCH_SIZE)
        return np.concatenate(
            [self._traverse_trees(features[start : start + _BATCH_SIZE]) for start in starts]
        )

    def _traverse_trees(self, features: Float32Array) -> Float64Array:
        is_missing = np.isnan(features)
        doubled = np.hstack([np.where(is_missing, -np.inf, features), np.where(is_missing, np.inf, features)])
        row_starts = np.arange(len(doubled), dtype=np.int32)[:, None] * doubled.shape[1]
        nodes = np.broadcast_to(self.roots, (len(doubled), len(self.roots)))
        while True:
            goes_right = doubled.take(row_starts + self.column.take(nodes)) > self.threshold.take(nodes)
            children = self.left.take(nodes) + goes_right
            if (children == nodes).all():
                return np.asarray(self.value.take(nodes).sum(axis=1))
            nodes = children

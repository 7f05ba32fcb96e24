"""The second level of the stacking ensemble: from features to the inputs of the meta-learner."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from viralitynet._typing import Float32Array, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.features.base import Features
from viralitynet.features.user_columns import is_user_feature
from viralitynet.models.ensemble.base_scaling import BaseScaling
from viralitynet.models.ensemble.column_model import ColumnModel
from viralitynet.models.ensemble.extractor import build_matrix
from viralitynet.models.ensemble.gbdt import BoostedTrees
from viralitynet.models.serialization import ModelFiles


@dataclass(frozen=True)
class TreeModel:
    trees: BoostedTrees
    feature_names: list[str]
    scaling: BaseScaling
    column_model: ColumnModel | None  # None without `Config.features`

    @classmethod
    def fit(
        cls,
        standardized: Features,
        rows: IndexArray,
        targets: NDArray[Any],
        scaling: BaseScaling,
        config: Config,
    ) -> Self:
        names, column_model = list(standardized), None
        matrix = build_matrix(standardized, names, rows)
        if config.features:
            user_indices, base_indices = _find_column_model_inputs(names, scaling)
            column_model = ColumnModel.fit(matrix[:, user_indices], matrix[:, base_indices], targets, config)
            initial_logits = _apply_column_model(column_model, matrix, names, scaling)
        else:
            initial_logits = scaling.compute_initial_logits(standardized)[rows]
        trees = BoostedTrees.fit(matrix, targets, initial_logits, config, fit_intercept=column_model is None)
        return cls(trees, names, scaling, column_model)

    def compute_meta_features(self, standardized: Features) -> Features:
        """Return the inputs of the meta-learner that are not base-model predictions."""
        rate = standardized["community_recent_viral_rate"]
        matrix = build_matrix(standardized, self.feature_names)
        features = {"community_rate": np.log(rate / (1 - rate))}
        if self.column_model:
            initial_logits = _apply_column_model(self.column_model, matrix, self.feature_names, self.scaling)
            features["column_model"] = initial_logits
        else:
            initial_logits = self.scaling.compute_initial_logits(standardized)
        return features | {"gbdt": self.trees.predict_logits(matrix) + initial_logits}

    def save(self, files: ModelFiles, name: str) -> None:
        files.arrays[name] = vars(self.trees)
        if self.column_model:
            files.arrays[f"{name}_column_model"] = self.column_model.export_arrays()

    @classmethod
    def load(cls, files: ModelFiles, name: str, feature_names: list[str], scaling: BaseScaling) -> Self:
        arrays = files.arrays.get(f"{name}_column_model")
        column_model = ColumnModel.load(arrays) if arrays else None
        return cls(BoostedTrees(**files.arrays[name]), feature_names, scaling, column_model)


def _find_column_model_inputs(names: list[str], scaling: BaseScaling) -> tuple[list[int], list[int]]:
    """Return the indices in `names` of the user's features, and of the base models' predictions."""
    user_indices = [index for index, name in enumerate(names) if is_user_feature(name)]
    return user_indices, list(map(names.index, scaling.moments))


def _apply_column_model(
    model: ColumnModel, matrix: Float32Array, names: list[str], scaling: BaseScaling
) -> Float64Array:
    """Return the model's logits, and fill the user's missing values in `matrix` in place."""
    user_indices, base_indices = _find_column_model_inputs(names, scaling)
    logits = model.predict_logits(matrix[:, user_indices], matrix[:, base_indices])
    matrix[:, user_indices] = model.fill_missing(matrix[:, user_indices])
    return logits

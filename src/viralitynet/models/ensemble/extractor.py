"""The one path from posts to the features of the trees, in training and in prediction."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.features.base import FeatureGroup, Features
from viralitynet.features.history import History
from viralitynet.features.inputs import ModelInputs
from viralitynet.features.user_columns import ColumnEncoder
from viralitynet.models.ensemble.base_model import BaseModel


@dataclass(frozen=True)
class FeatureExtractor:
    history: History
    feature_groups: dict[str, FeatureGroup]
    base_models: dict[str, BaseModel]
    user_columns: tuple[ColumnEncoder, ...] = ()

    def compute_groups(
        self, inputs: ModelInputs, history_ends: IndexArray | None = None
    ) -> dict[str, Features]:
        """Return the features of each base model, group and user column. No post sees another."""
        cutoff = self.history.get_cutoff(inputs.posts["created_utc"].to_numpy(), history_ends)
        predictions = {name: {name: model.predict(inputs)} for name, model in self.base_models.items()}
        groups = {name: group.compute(inputs, cutoff) for name, group in self.feature_groups.items()}
        columns = {column.schema.prefix: column.compute(inputs.posts) for column in self.user_columns}
        return predictions | groups | columns


def merge_features(groups: dict[str, Features]) -> Features:
    merged: Features = {}
    for group_name, features in groups.items():
        if duplicates := merged.keys() & features.keys():
            raise ValueError(f"The feature group {group_name!r} repeats the names {sorted(duplicates)}.")
        merged |= features
    return merged


def build_matrix(
    features: Features, names: Iterable[str], rows: IndexArray | slice = slice(None)
) -> Float32Array:
    return np.array([features[name][rows] for name in names], np.float32).T

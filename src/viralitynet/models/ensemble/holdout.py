"""The out-of-sample data that a forecast keeps, on which feature importance is measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float64Array, IndexArray
from viralitynet.features.base import Features
from viralitynet.features.group_keys import COMMUNITY_COLUMN
from viralitynet.features.history import History
from viralitynet.models.ensemble.meta_learner import MetaLearner
from viralitynet.models.ensemble.tree_model import TreeModel
from viralitynet.models.serialization import ModelFiles

_MAX_TEST_ROWS = 20_000


@dataclass(frozen=True)
class _HoldoutParameters:
    groups: dict[str, list[str]]
    meta_learner: MetaLearner


@dataclass(frozen=True)
class Holdout:
    """`features`, `timestamps`, `communities` and `labels` are those of the newest rows of the test fold."""

    features: Features  # base-model predictions are standardized
    groups: dict[str, list[str]]  # the feature names of each base model, feature group and user column
    tree_model: TreeModel  # this and `meta_learner` were fitted before the test fold
    meta_learner: MetaLearner
    outcomes: pl.DataFrame  # created_utc, community_key, label and domain of all out-of-sample rows

    @classmethod
    def build(
        cls,
        features: Features,
        groups: dict[str, list[str]],
        tree_model: TreeModel,
        meta_learner: MetaLearner,
        history: History,
        domains: list[str | None],
        test_count: int,
    ) -> Self:
        """`features` and `domains` describe the last rows of `history`, which end with the test fold."""
        rows = slice(-min(test_count, _MAX_TEST_ROWS), None)
        test_features = {name: features[name][rows].copy() for name in tree_model.feature_names}
        outcomes = history.table.tail(len(domains)).select(
            "created_utc",
            community_key=history.keys[-len(domains) :, COMMUNITY_COLUMN],
            label="viral",
            domain=pl.Series(domains, dtype=pl.String),
        )
        return cls(test_features, groups, tree_model, meta_learner, outcomes)

    @property
    def timestamps(self) -> IndexArray:
        return self._test_outcomes["created_utc"].to_numpy()

    @property
    def communities(self) -> IndexArray:
        return self._test_outcomes["community_key"].rank("dense").to_numpy()

    @property
    def labels(self) -> BoolArray:
        return self._test_outcomes["label"].to_numpy()

    @property
    def _test_outcomes(self) -> pl.DataFrame:
        return self.outcomes.tail(len(next(iter(self.features.values()))))

    def predict_logits(self, features: Features | None = None) -> Float64Array:
        """Return the test rows' logits before shift correction, with `features` replacing stored ones."""
        features = self.features | (features or {})
        return self.meta_learner.predict_logits(features | self.tree_model.compute_meta_features(features))

    def save(self, files: ModelFiles) -> None:
        files.documents["holdout"] = _HoldoutParameters(self.groups, self.meta_learner)
        files.arrays["holdout_features"] = {"matrix": np.stack(list(self.features.values()))}
        files.set_table("holdout_outcomes", self.outcomes)
        self.tree_model.save(files, "holdout_trees")

    @classmethod
    def load(cls, files: ModelFiles, final_model: TreeModel) -> Self:
        parameters, names = files.get_document("holdout", _HoldoutParameters), final_model.feature_names
        return cls(
            dict(zip(names, files.arrays["holdout_features"]["matrix"], strict=True)),
            parameters.groups,
            TreeModel.load(files, "holdout_trees", names, final_model.scaling),
            parameters.meta_learner,
            files.get_table("holdout_outcomes"),
        )

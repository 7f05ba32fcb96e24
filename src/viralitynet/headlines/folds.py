"""Assign experiments to validation folds."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from viralitynet._typing import IndexArray

NO_FOLD = -1
FOLD_COUNT = 5
_MAX_HOLDOUT_EXPERIMENTS = 700
_MAX_COMPONENT_FRACTION = 0.05  # A larger component, as of a standing control title, is not kept together.


def assign_folds(table: pl.DataFrame, seed: int, *, is_single_holdout: bool) -> IndexArray:
    """Return each row's fold. Experiments that share a title share a fold, so that none is memorized."""
    experiments, titles = table["experiment"].to_numpy(), table["title"].rank("dense").to_numpy() - 1
    experiment_count = int(experiments[-1]) + 1
    incidence = coo_array((np.ones(len(table)), (experiments, titles + np.int64(experiment_count))))
    incidence.resize(incidence.shape[1], incidence.shape[1])
    components = connected_components(incidence, directed=False)[1][:experiment_count]
    is_oversized = np.bincount(components)[components] > max(2, _MAX_COMPONENT_FRACTION * experiment_count)
    groups = np.where(is_oversized, experiment_count + np.arange(experiment_count), components)
    keys = np.random.default_rng(seed).permutation(2 * experiment_count)[groups]
    positions = np.searchsorted(np.sort(keys), keys)  # The experiments of a group have equal positions.
    folds = positions * FOLD_COUNT // experiment_count
    if is_single_holdout:
        folds = np.where((folds == 0) & (positions < _MAX_HOLDOUT_EXPERIMENTS), 0, NO_FOLD)
    return np.asarray(folds[experiments])

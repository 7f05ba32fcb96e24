"""Targets, folds, ridge regression and pair metrics, against independent computations."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from viralitynet.headlines.folds import NO_FOLD, assign_folds
from viralitynet.headlines.pairs import Pairs, WinModel, measure_accuracy
from viralitynet.headlines.ridge import fit_ridge
from viralitynet.headlines.targets import Targets


def build_table(rows, *extra_columns):
    return pl.DataFrame(rows, ["experiment", "title", "impressions", "clicks", *extra_columns], orient="row")


def test_ridge_equals_regression_with_experiment_indicators():
    rng = np.random.default_rng(0)
    targets = Targets(np.repeat(np.arange(20), 3), rng.normal(size=60), rng.uniform(1, 10, 60))
    features = rng.normal(size=(60, 4)).astype(np.float32)
    design, weights = np.hstack([features, np.eye(20)[targets.experiments]])[:45, :19], targets.weights[:45]
    normal_matrix = design.T * weights @ design + np.diag([5.0] * 4 + [0] * 15)
    expected = np.linalg.solve(normal_matrix, design.T * weights @ targets.values[:45])[:4]
    actual = fit_ridge([features[:, :1], features[:, 1:]], targets, targets.experiments < 15, 5.0)
    assert actual == pytest.approx(expected, abs=2e-3)


def test_large_experiment_outweighs_several_small_ones():
    rows = [(0, "a", 50_000, 1500), (0, "b", 50_000, 500)]
    rows += [row for index in (1, 2, 3) for row in ((index, "a", 20, 0), (index, "b", 20, 1))]
    is_first_title = np.array([[1], [0]] * 4, np.float32)
    assert fit_ridge([is_first_title], Targets.from_table(build_table(rows)), np.ones(8, bool), 0.1)[0] > 0.5


def test_experiments_that_share_a_title_share_a_fold():
    rows = [
        (index, title, 9, 1) for index in range(100) for title in (f"own {index}", f"shared {index // 2}")
    ]
    folds = assign_folds(build_table(rows), 0, is_single_holdout=False)
    assert (folds.reshape(50, 4) == folds[::4, None]).all()
    assert np.bincount(folds).tolist() == [40] * 5


def test_control_title_in_every_experiment_leaves_a_holdout():
    rows = [(index, title, 9, 1) for index in range(100) for title in (f"own {index}", "control")]
    folds = assign_folds(build_table(rows), 0, is_single_holdout=True)
    assert ((folds == 0).sum(), (folds == NO_FOLD).sum()) == (40, 160)


def test_accuracy_counts_pairs_with_unequal_rates():
    rows = [(0, "a", 1000, 50, 0.3), (0, "b", 1000, 20, 0.1), (0, "c", 1000, 22, 0.0)]  # right, right, wrong
    rows += [(1, "d", 100, 2, 0.2), (1, "e", 200, 4, 0.1)]  # equal rates
    rows += [(2, "f", 1000, 10, 0.2), (2, "g", 1000, 40, 0.2)]  # equal scores
    table = build_table(rows, "score")
    assert Pairs.build(table).z_scores[0] == pytest.approx(0.03 / (0.035 * 0.965 * 0.002) ** 0.5)
    result = measure_accuracy(table, WinModel(4, 1.0, 1.0))
    assert (result["pairs"], result["significant_pairs"]) == (4, 3)
    assert (result["accuracy"], result["significant_accuracy"]) == pytest.approx((2.5 / 4, 2.5 / 3))
    assert result["click_gain"] == pytest.approx((0.05 + 0.02 + 0.025) / (0.092 / 3 + 0.02 + 0.025) - 1)


@pytest.mark.parametrize("slope", [0, 4])
def test_win_model_recovers_slope(slope):
    rng = np.random.default_rng(0)
    gaps = rng.normal(0, 0.3, 5000)
    gaps = np.where(rng.random(5000) < expit(slope * gaps), gaps, -gaps)
    win_model = WinModel.fit(Pairs(np.arange(5000), gaps, np.ones(5000), np.ones(5000)))
    assert win_model.slope == pytest.approx(slope, abs=0.4)
    assert 0 < win_model.min_slope < win_model.slope

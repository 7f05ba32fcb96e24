"""The metrics and their bootstrap, against brute-force definitions."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from viralitynet import metrics

pytestmark = pytest.mark.filterwarnings("error")

# Rows of (label, score, day). Few distinct scores make ties common.
ROWS = st.lists(
    st.tuples(st.booleans(), st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.7, 1.0]), st.integers(0, 3)),
    min_size=1,
    max_size=30,
)


def compute_expected_f1(labels, predicted):
    return 2 * (labels & predicted).sum() / max(labels.sum() + predicted.sum(), 1)


def compute_expected_metrics(labels, scores, threshold):
    positives, negatives = scores[labels], scores[~labels]
    precisions = [(positives >= score).sum() / (scores >= score).sum() for score in positives]
    pair_wins = [((negatives < score).sum() + (negatives == score).sum() / 2) for score in positives]
    pair_count = len(positives) * len(negatives)
    return {
        "auc_pr": np.mean(precisions) if precisions else 0,
        "auc_roc": sum(pair_wins) / pair_count if pair_count else np.nan,
        "f1": compute_expected_f1(labels, scores >= threshold),
    }


def assert_bootstrap_matches_definitions(labels, scores, days, resample_count):
    resamples = metrics.resample_groups(days, resample_count)
    replicates = metrics.bootstrap_metrics(labels, scores, resamples, 0.3)
    for index in {0, resample_count // 2, resample_count - 1}:
        rows = np.repeat(np.arange(len(labels)), resamples.counts[resamples.group_indices, index].astype(int))
        expected = compute_expected_metrics(labels[rows], scores[rows], 0.3)
        assert {name: values[index] for name, values in replicates.items()} == pytest.approx(
            expected, nan_ok=True
        )


@given(ROWS)
@example([(False, 0.1, 0), (False, 0.5, 1), (False, 0.5, 2)])
@example([(True, 0.5, 0), (True, 0.5, 1), (True, 0.7, 2)])
def test_metrics_match_definitions_with_ties_and_single_class(rows):
    labels, scores, days = map(np.array, zip(*rows, strict=True))
    actual = {
        "auc_pr": metrics.compute_auc_pr(labels, scores),
        "auc_roc": metrics.compute_auc_roc(labels, scores),
        "f1": metrics.compute_f1(labels, scores, 0.5),
    }
    assert actual == pytest.approx(compute_expected_metrics(labels, scores, 0.5), nan_ok=True)
    expected_matrix = [
        [(scores[mask] < 0.5).sum(), (scores[mask] >= 0.5).sum()] for mask in (~labels, labels)
    ]
    assert metrics.compute_confusion_matrix(labels, scores, 0.5).tolist() == expected_matrix
    best = max(scores, key=lambda threshold: (compute_expected_f1(labels, scores >= threshold), threshold))
    assert metrics.find_best_threshold(labels, scores) == best
    assert_bootstrap_matches_definitions(labels, scores, days, 2)


@pytest.fixture(scope="module")
def sample():
    """Labels, calibrated scores and days."""
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 4, 10_000)
    return rng.random(len(scores)) < scores, scores, rng.integers(60, size=len(scores))


def test_bootstrap_metrics_matches_definitions_in_every_block(sample):
    assert_bootstrap_matches_definitions(*sample, 300)


def test_compute_curve_has_one_point_per_distinct_score():
    curve = metrics.compute_curve([1, 0, 1, 0, 0], [0.9, 0.5, 0.5, 0.1, 0.1])
    assert [array.tolist() for array in curve] == [[0.9, 0.5, 0.1], [1, 2, 2], [0, 1, 3]]


def test_resample_groups_draws_whole_groups_with_replacement():
    resamples = metrics.resample_groups([7, 7, 9, 3], 3000)
    assert resamples.group_indices.tolist() == [1, 1, 2, 0]
    assert (resamples.counts.sum(axis=0) == 3).all()
    assert (resamples.counts == 0).mean() == pytest.approx((2 / 3) ** 3, abs=0.02)


def test_compute_calibration_bins_matches_sklearn(sample):
    labels, scores, _ = sample
    for probabilities in (scores, scores.round(1)):
        observed, predicted = calibration_curve(labels, probabilities, n_bins=10, strategy="quantile")
        bins = metrics.compute_calibration_bins(labels, probabilities)
        assert [bin_.observed for bin_ in bins] == pytest.approx(observed)
        assert [bin_.predicted for bin_ in bins] == pytest.approx(predicted)
    assert metrics.compute_calibration_error([0, 0, 0, 1], [0.1, 0.1, 0.8, 0.8], 2) == pytest.approx(0.2)


def test_compute_lift_interpolates_ties():
    assert metrics.compute_lift([1, 0, 0, 0], [0.9, 0.3, 0.2, 0.1], 0.25) == 4
    assert metrics.compute_lift([1, 0, 0, 0], [0.5, 0.5, 0.2, 0.1], 0.25) == 2
    assert metrics.compute_lift([1, 0, 0, 0], [0.5] * 4, 0.25) == 1


def test_compute_paired_gain_cancels_shared_variance(sample):
    labels, scores, days = sample
    assert metrics.compute_paired_gain(labels, scores, scores * 2, days, 50) == (0, 0, 0)
    noisy_scores = scores + np.random.default_rng(1).normal(0, 0.1, len(scores))
    gain, low, high = metrics.compute_paired_gain(labels, scores, noisy_scores, days, 200)
    assert 0 < low < gain < high


@pytest.mark.parametrize(("labels", "scores"), [([], []), ([1, 0], [0.5]), ([1, 0], [0.5, np.nan])])
def test_compute_auc_pr_rejects_invalid_input(labels, scores):
    with pytest.raises(ValueError, match=r"one score per label|finite"):
        metrics.compute_auc_pr(labels, scores)


def test_import_does_not_load_sklearn():
    code = "import sys, viralitynet.metrics; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

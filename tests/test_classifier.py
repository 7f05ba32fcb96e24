"""`ViralityClassifier` in scikit-learn's tools, on simulated posts with a planted label."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from viralitynet import Config, EnsembleConfig, InputError, ViralityClassifier
from viralitynet.config import STATIC_ENCODER
from viralitynet.posts.read import Reading

FAST_CONFIG = Config(
    encoder=STATIC_ENCODER,
    ensemble=EnsembleConfig(base_models=("ngram_ridge",), tree_count=30, fold_starts=(0.4, 0.65, 0.85)),
)


@pytest.fixture(scope="module")
def posts(dataset):
    table = dataset.posts.filter(removed=False).tail(900)
    quality = np.random.default_rng(0).normal(size=len(table))
    return table.select("title", "subreddit", "created_utc", "score", "num_comments", quality=quality)


@pytest.fixture(scope="module")
def labels(posts):
    return posts["quality"].to_numpy() + np.random.default_rng(1).normal(0, 0.3, len(posts)) > 0.7


@pytest.fixture(scope="module")
def classifier(posts, labels):
    return ViralityClassifier(FAST_CONFIG, features=["quality"]).fit(
        posts.head(700), np.where(labels, "viral", "ordinary")[:700]
    )


def test_predicts_string_labels_from_a_feature(classifier, posts, labels):
    probabilities = classifier.predict_proba(posts.tail(200))
    assert classifier.classes_.tolist() == ["ordinary", "viral"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert roc_auc_score(labels[700:], probabilities[:, 1]) > 0.9
    assert np.mean((classifier.predict(posts.tail(200)) == "viral") == labels[700:]) > 0.8


def test_outcome_columns_of_x_change_nothing(classifier, posts, labels):
    leaky = posts.with_columns(label=labels, score=1000 * labels, num_comments=50 * labels)
    leaky = leaky.with_columns(early_score=100 * labels, early_minutes=30).to_pandas()
    other = clone(classifier).fit(leaky.head(700), labels[:700].astype(int))
    np.testing.assert_allclose(
        other.predict_proba(leaky.tail(200)), classifier.predict_proba(posts.tail(200)), atol=1e-6
    )


def test_pickle_preserves_probabilities(classifier, posts):
    restored = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_allclose(
        restored.predict_proba(posts.tail(50)), classifier.predict_proba(posts.tail(50)), atol=1e-6
    )


def test_blank_title_gets_the_class_prior(classifier, posts, labels, caplog):
    probabilities = classifier.predict_proba(posts.tail(2).with_columns(title=pl.Series(["", "A comet"])))
    assert probabilities[0, 1] == pytest.approx(labels[:700].mean())
    assert "1 posts have a blank title" in caplog.text


def test_cross_validation_with_small_forward_folds(classifier, posts, labels):
    scores = cross_val_score(
        classifier, posts, pl.Series(labels), cv=TimeSeriesSplit(2), scoring="roc_auc", error_score="raise"
    )
    assert scores.min() > 0.8


def test_grid_search_over_a_pipeline_selects_the_informative_feature(posts, labels):
    pipeline = make_pipeline(
        FunctionTransformer(lambda table: table.assign(doubled=2 * table["quality"])),
        ViralityClassifier(FAST_CONFIG, reading=Reading({"title": "Teaser"})),
    )
    shuffled_fold = list(StratifiedKFold(3, shuffle=True, random_state=0).split(labels, labels))[:1]
    grid = {"viralityclassifier__features": [[], ["doubled"]]}
    search = GridSearchCV(
        pipeline, grid, cv=shuffled_fold, scoring="roc_auc", refit=False, error_score="raise"
    )
    search.fit(posts.rename({"title": "Teaser"}).to_pandas(), labels)
    without_feature, with_feature = search.cv_results_["mean_test_score"]
    assert without_feature < 0.65
    assert with_feature > 0.9


@pytest.mark.parametrize(
    ("y", "code"),
    [
        ([1, 1, 1], "constant_label"),
        ([0, 1, 2], "invalid_label"),
        ([0, 1, np.nan], "invalid_label"),
        (["a", "b", None], "invalid_label"),
        (pd.array([True, False, None]), "invalid_label"),
        ([0, 1], "unequal_lengths"),
    ],
)
def test_invalid_labels_are_refused(posts, y, code):
    with pytest.raises(InputError) as error:
        ViralityClassifier().fit(posts.head(3), y)
    assert error.value.code == code


@pytest.mark.parametrize(
    ("parameters", "code"),
    [
        ({"features": ["score"]}, "leaking_feature"),
        ({"config": Config(label="hit")}, "conflicting_settings"),
        ({"reading": Reading(subreddits=("space",))}, "conflicting_settings"),
    ],
)
def test_invalid_parameters_are_refused(posts, parameters, code):
    with pytest.raises(InputError) as error:
        ViralityClassifier(**parameters).fit(posts.head(2), [0, 1])
    assert error.value.code == code


def test_clone_is_not_fitted(classifier, posts):
    cloned = clone(classifier)
    assert cloned.get_params() == classifier.get_params()
    with pytest.raises(NotFittedError):
        cloned.predict(posts)


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks_pass_except_the_documented_ones():
    page = Path(__file__).parents[1] / "docs" / "reference" / "own-data.md"
    documented_names = set(re.findall(r"`(check_\w+)`", page.read_text(encoding="utf-8")))
    results = check_estimator(ViralityClassifier(), on_fail=None)
    failures = [result for result in results if result["status"] == "failed"]
    assert {result["check_name"] for result in failures} == documented_names - {"check_estimator"}
    for result in failures:
        error = result["exception"]
        while not isinstance(error, InputError | None):
            error = error.__cause__ or error.__context__
        assert getattr(error, "code", None) == "not_a_table", result

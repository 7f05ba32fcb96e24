"""The forecast has no label leakage, and is accurate and calibrated on later posts."""

import weakref
from dataclasses import dataclass, replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet import Config, Predictor, Trends, metrics
from viralitynet.config import EnsembleConfig
from viralitynet.features import neighbors
from viralitynet.features.base import FeatureGroup
from viralitynet.features.history import History
from viralitynet.features.inputs import ModelInputs
from viralitynet.features.post_features import TimeFeatures
from viralitynet.features.registry import FEATURE_GROUPS
from viralitynet.models.ensemble import stacking
from viralitynet.models.ensemble.base_model import BaseModel
from viralitynet.models.ensemble.extractor import FeatureExtractor, merge_features
from viralitynet.models.ensemble.gbdt import BoostedTrees
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.models.ensemble.registry import BASE_MODELS
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY, HOUR

EARLY = ("early_score", "early_comments", "early_minutes")
TRAINING_COUNT, TEST_COUNT = 3500, 2300


@pytest.fixture(scope="module")
def corpus():
    """A longer simulation: earlier posts, later posts, and the trends of both."""
    dataset = simulate(6000, 200, effect=1.5, seed=2, early_votes=True)
    posts = select_usable_posts(dataset.posts)[0]
    return (
        posts.head(TRAINING_COUNT),
        posts.tail(-TRAINING_COUNT).head(TEST_COUNT),
        Trends.from_views(dataset.views),
    )


@pytest.fixture(scope="module")
def model(corpus):
    return Predictor().fit(corpus[0], corpus[2])


@pytest.fixture(scope="module")
def recent(corpus):
    return corpus[1].head(300).drop(EARLY)


def predict_probability(model, post, **context):
    return model.predict(post, **context)["probability"][0]


def approx_probability(value):
    return pytest.approx(value, abs=1e-6)


ROWS = st.integers(80, 280)


@given(ROWS, st.integers(0, 10**6))
def test_no_leakage_from_recent_outcomes_or_later_rows(model, recent, row, points):
    post, time = recent[row], pl.col("created_utc")
    now = post["created_utc"][0]
    premature = pl.when(time > now - 36 * HOUR).then(points)
    changed = recent.with_columns(
        score=premature.otherwise("score"),
        num_comments=premature.otherwise("num_comments"),
        title=pl.when(time > now).then(pl.lit(post["title"][0])).otherwise("title"),
    )
    expected = predict_probability(model, post, history=recent.filter(time < now))
    assert predict_probability(model, changed[row:], history=changed) == approx_probability(expected)


def test_training_posts_as_history_keep_out_of_sample_probabilities(corpus, model, recent):
    updated = model.updated(history=corpus[0].tail(600))
    assert updated.model.history.table["probability"].equals(model.model.history.table["probability"])
    np.testing.assert_allclose(
        updated.predict(recent)["probability"], model.predict(recent)["probability"], atol=1e-6
    )


def test_final_outcome_in_history_changes_prediction(model, recent):
    post = recent[-1]
    repost = post.with_columns(pl.col("created_utc") - 37 * HOUR, id=pl.lit("twin"), retrieved_on=None)
    low_scoring, high_scoring = (repost.with_columns(score=pl.lit(points, pl.Int64)) for points in (2, 10**6))
    assert predict_probability(model, post, history=high_scoring) > predict_probability(
        model, post, history=low_scoring
    )


@given(ROWS, st.floats(1, 1e6))
def test_no_leakage_from_same_day_pageviews(model, recent, row, weight):
    post = recent[row]
    today = pl.lit(post["created_utc"][0] // DAY).cast(pl.Date)
    before = model.trends.table.filter(pl.col("date") < today)
    spike = before[-1].with_columns(date=today, term=pl.lit(post["title"][0]), weight=weight)

    def predict_with_trends(table):
        other = model.updated()
        other.trends = Trends(table)
        return predict_probability(other, post)

    assert predict_with_trends(pl.concat([before, spike.cast(before.schema)])) == approx_probability(
        predict_probability(model, post)
    )
    assert predict_with_trends(before) == approx_probability(predict_probability(model, post))


@given(
    ROWS,
    st.sampled_from(["", "Some thoughts on this."]),
    st.sampled_from([" Edit: thanks", "\n\nEDIT: thanks!", "\n\n**Edit 2:** front page", "\nUpdate: wow"]),
)
def test_no_leakage_from_edits_subscribers_or_own_outcome(model, recent, row, body, edit):
    post = recent[row].with_columns(selftext=pl.lit(body))
    archived = post.with_columns(
        pl.col("selftext") + edit, subreddit_subscribers=10**7, score=10**6, num_comments=9
    )
    assert predict_probability(model, archived) == approx_probability(predict_probability(model, post))


@pytest.mark.parametrize(
    ("community", "title", "url", "is_ignored"),
    [
        ("hackernews", "A comet", "https://example.org/comet", True),
        ("hackernews", "Show HN: A comet", "https://example.org/comet", False),
        ("hackernews", "A comet", None, False),
        ("space", "A comet", "https://example.org/comet", False),
    ],
)
def test_no_leakage_from_text_under_hacker_news_links(model, community, title, url, is_ignored):
    post = {"title": title, "subreddit": community, "url": url, "created_utc": 1_632_000_000}
    plain, annotated = (
        model.predict([post | {"selftext": body}])["probability"][0]
        for body in ("", "Related: https://example.org/archive")
    )
    assert (plain == annotated) == is_ignored


def test_no_leakage_from_deleted_authors(corpus):
    earlier, later, _ = corpus
    low_scoring = pl.col("score") < pl.col("score").quantile(0.3).over("subreddit")
    fitted = Predictor().fit(earlier.with_columns(pl.when(~low_scoring).then("author")).drop(EARLY))
    anonymous = fitted.predict(later.drop("author"))["probability"].mean()
    assert anonymous > 0.6 * compute_corpus_labels(later, fitted.config).mean()


def compute_features(predictor, posts):
    inputs = predictor.model._build_inputs(*predictor.build_inputs(posts))
    return merge_features(predictor.model.extractor.compute_groups(inputs))


def test_training_and_prediction_share_features(corpus, model):
    """The last holdout fold sees the history as it stood 36 hours before that fold."""
    posts, config = corpus[0].head(1500), Config.forecast()
    inputs = ModelInputs(*model.build_inputs(posts), model.model.metadata)

    def build_extractor(row_count):
        rows = slice(row_count)
        history = History.build(posts[rows], inputs.group_keys[rows], inputs.texts.titles.take(rows), config)
        return FeatureExtractor(history, model.model.extractor.feature_groups, {})

    timestamps = posts["created_utc"].to_numpy()
    fold_starts = stacking.find_fold_starts(timestamps, config)
    out_of_fold, _ = stacking.fit_forward_folds(inputs, build_extractor(len(posts)), {}, fold_starts, config)
    start = fold_starts[-1]
    extractor = build_extractor((timestamps < timestamps[start] - 36 * HOUR).sum())
    features = merge_features(extractor.compute_groups(inputs.slice_rows(start, len(posts))))

    assert set(features) == set(out_of_fold.holdout)
    for name, values in features.items():
        np.testing.assert_allclose(
            values, out_of_fold.holdout[name][-len(values) :], 1e-5, 2e-4, err_msg=name
        )


def test_base_models_are_fitted_only_on_rows_labeled_before_their_fold(corpus, model):
    gaps = []

    @dataclass
    class LastTimestamp(BaseModel):
        timestamp: int

        @classmethod
        def fit(cls, inputs, targets, config, previous):
            return cls(inputs.posts["created_utc"][len(targets) - 1])

        def predict(self, inputs):
            gaps.append(inputs.posts["created_utc"].min() - self.timestamp)
            return inputs.posts["created_utc"].to_numpy() - self.timestamp

    inputs = ModelInputs(*model.build_inputs(corpus[0]), model.model.metadata)
    extractor = FeatureExtractor(model.model.extractor.history, {"time": TimeFeatures()}, {})
    fold_starts = stacking.find_fold_starts(extractor.history.timestamps, model.config)
    out_of_fold, _ = stacking.fit_forward_folds(
        inputs, extractor, {"gap": LastTimestamp}, fold_starts, model.config
    )
    assert np.isnan(out_of_fold.training["gap"][: fold_starts[0]]).all()
    assert min(gaps) >= 36 * HOUR


def test_history_with_neighbor_index_is_freed_without_garbage_collection(model):
    history = replace(model.model.extractor.history)
    history.get_index(neighbors.NeighborIndex)
    reference = weakref.ref(history)
    del history
    assert reference() is None


def test_ivf_search_finds_only_labeled_neighbors(monkeypatch, corpus, model):
    """With short segments, nearly all of the history is searched through the index."""
    history = model.model.extractor.history
    inputs = ModelInputs(*model.build_inputs(corpus[0][1000::10]), model.model.metadata)
    cutoff = history.get_cutoff(inputs.posts["created_utc"].to_numpy())
    monkeypatch.setattr(neighbors, "SEGMENT_SIZE", 64)
    index = neighbors.NeighborIndex(history)
    neighbor_rows, similarity = index.search(inputs, cutoff, 40)

    cosines = inputs.texts.titles[:] @ history.titles[:].T
    expected = cosines + 0.1 * (inputs.group_keys[:, :1] == history.keys[:, 0])
    assert ((neighbor_rows >= 0) & (neighbor_rows < cutoff.labeled_count[:, None])).all()
    np.testing.assert_allclose(similarity, np.take_along_axis(expected, neighbor_rows, axis=1), atol=2e-4)
    nearest = np.array([row[:count].max() for row, count in zip(cosines, cutoff.labeled_count, strict=True)])
    assert (np.take_along_axis(cosines, neighbor_rows, axis=1).max(axis=1) > nearest - 1e-4).mean() > 0.95
    last_post = inputs.slice_rows(len(inputs.posts) - 1, len(inputs.posts))
    _, single = index.search(last_post, history.get_cutoff(cutoff.timestamps[-1:]), 40)
    np.testing.assert_allclose(single[0], similarity[-1], atol=2e-4)


def test_predict_is_accurate_and_calibrated_on_later_posts(corpus, model):
    later = corpus[1]
    scores, viral = model.predict(later.drop(EARLY)), compute_corpus_labels(later, model.config)
    assert metrics.compute_auc_pr(viral, scores["probability"]) > 2 * viral.mean()
    assert metrics.compute_calibration_error(viral, scores["probability"]) < 0.035
    assert 0.7 < later["score"].is_between(scores["score_low"], scores["score_high"]).mean() < 0.9
    actual = later.select((pl.col("score").rank() / pl.len()).over("subreddit"))["score"]
    assert np.corrcoef(scores["expected_percentile"], actual)[0, 1] > 0.4
    assert scores["percentile"].median() == pytest.approx(50, abs=15)
    assert scores["expected_percentile"].mean() == pytest.approx(50, abs=8)


def test_predict_works_without_authors_links_or_trends(corpus, model):
    later = corpus[1]
    drafts = later.select("title", "subreddit", pl.col("created_utc") + 364 * DAY)
    viral, scores = compute_corpus_labels(later, model.config), model.predict(drafts)["probability"]
    assert metrics.compute_auc_pr(viral, scores) > 1.3 * viral.mean()
    assert scores.mean() == pytest.approx(viral.mean(), abs=0.04)


def test_shuffled_labels_give_base_rate(corpus):
    earlier, later, trends = corpus
    outcomes = pl.struct("score", "num_comments").shuffle(seed=0).over("subreddit").struct.unnest()
    fitted = Predictor().fit(earlier.drop(EARLY).with_columns(outcomes), trends)
    viral = compute_corpus_labels(later.with_columns(outcomes), fitted.config)
    scores = fitted.predict(later)["probability"]
    assert metrics.compute_auc_pr(viral, scores) == pytest.approx(viral.mean(), abs=0.025)
    assert scores.quantile(0.99) < 2 * viral.mean()
    assert fitted.card["held_out"]["auc_roc"] == pytest.approx(0.5, abs=0.1)


def test_early_votes_improve_accuracy(corpus, model):
    later = corpus[1]
    viral = compute_corpus_labels(later, model.config)
    with_votes, without = (
        metrics.compute_auc_pr(viral, model.predict(posts)["probability"])
        for posts in (later, later.drop(EARLY))
    )
    assert with_votes > 1.3 * without


def test_recent_counts_are_missing_after_history_ends(model, recent):
    stale, fresh = (
        compute_features(predictor, recent[-1]) for predictor in (model, model.updated(history=recent))
    )
    day = recent.filter(
        pl.col("subreddit") == recent["subreddit"][-1],
        pl.col("created_utc").is_between(recent["created_utc"][-1] - DAY, recent["created_utc"][-1], "left"),
    )
    assert np.isnan(stale["community_count_24h"][0])
    assert fresh["community_count_24h"][0] == len(day)


def test_boosted_trees_match_lightgbm():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 6)).astype(np.float32)
    features[:, :3][rng.random((3000, 3)) < 0.2] = np.nan
    targets = np.nan_to_num(features, nan=1).sum(axis=1) > 0
    booster = lightgbm.train(
        {"objective": "binary", "verbosity": -1}, lightgbm.Dataset(features, targets), 30
    )
    features[rng.random(features.shape) < 0.2] = np.nan  # also where training had none
    np.testing.assert_allclose(
        BoostedTrees.from_booster(booster).predict_logits(features), booster.predict(features, raw_score=True)
    )


@pytest.mark.parametrize(("seconds_apart", "days"), [(DAY, 99), (HOUR, 28), (60, 1000 * 60 / DAY)])
def test_sample_posts_keeps_newest_rows_over_four_weeks(seconds_apart, days):
    posts = pl.DataFrame({"created_utc": np.arange(1001) * seconds_apart})
    times = StackingEnsemble.sample_posts(posts, Config(ensemble=EnsembleConfig(max_training_rows=100)))[
        "created_utc"
    ]
    assert (times.n_unique(), times[-1], times[-1] - times[0]) == (
        100,
        1000 * seconds_apart,
        round(days * DAY),
    )


def test_merge_features_rejects_repeated_name():
    with pytest.raises(ValueError, match="'second' repeats"):
        merge_features({"first": {"hour": np.zeros(1)}, "second": {"hour": np.ones(1)}})


def test_load_ignores_components_registered_after_saving(
    forecaster, forecaster_directory, dataset, monkeypatch
):
    monkeypatch.setitem(BASE_MODELS, "added", BaseModel)
    monkeypatch.setitem(FEATURE_GROUPS, "added", FeatureGroup)
    posts = dataset.posts.tail(20)
    actual = Predictor.load(forecaster_directory).predict(posts)["probability"]
    np.testing.assert_allclose(actual, forecaster.predict(posts)["probability"], atol=1e-6)


def test_shift_correction_limits_mean_probability_when_favorites_flood_a_community(corpus, model):
    later = corpus[1].drop(EARLY).with_columns(pl.col("created_utc").min())
    later = later.with_columns(chance=model.predict(later)["probability"]).filter(subreddit="headlines")
    favorites = later.top_k(40, by="chance").drop("chance").sample(400, with_replacement=True, seed=0)
    flood = favorites.with_columns(
        id=None, score=None, created_utc=later["created_utc"][0] + 60 * pl.int_range(400)
    )
    uncorrected, corrected = (
        model.predict(flood.tail(100), history=history)["probability"] for history in (None, flood)
    )
    assert uncorrected.mean() > 0.2
    assert corrected.mean() == pytest.approx(0.12, abs=0.04)


def test_slice_rows_and_hide_fields_equal_recomputed_inputs(corpus, model):
    inputs = ModelInputs(*model.build_inputs(corpus[0].head(200)), model.model.metadata)
    derived = inputs.hide_fields(*np.random.default_rng(0).random((2, 200)) < 0.3).slice_rows(50, 150)
    recomputed = ModelInputs(derived.posts, derived.texts, derived.trends, derived.metadata)
    assert derived.urls == recomputed.urls
    np.testing.assert_array_equal(derived.group_keys, recomputed.group_keys)
    np.testing.assert_array_equal(derived.ngrams, recomputed.ngrams)

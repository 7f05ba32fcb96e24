"""Training on the user's own features, label and engagement. All posts here are simulated."""

import numpy as np
import polars as pl
import pytest

from viralitynet import Config, Predictor, metrics
from viralitynet.config import STATIC_ENCODER
from viralitynet.errors import InputError
from viralitynet.timeutils import DAY

TRAINING_COUNT = 2500
FEATURES = ("hour", "time", "verified", "account", "caption")  # the first two are built-in names too


def fit(posts, **settings):
    return Predictor(Config(encoder=STATIC_ENCODER, **settings)).fit(posts)


def simulate_posts(count):
    rng, words = np.random.default_rng(0), np.array([f"w{index}" for index in range(300)])
    posts = pl.DataFrame(
        {
            "title": list(map(" ".join, rng.choice(words, (count, 5)))),
            "subreddit": rng.choice(["cats", "dogs"], count),
            "url": [f"https://site{index % 3}.example/{index}" for index in range(count)],
            "created_utc": 1_600_000_000 + 1500 * np.arange(count),
            "hour": np.exp(rng.normal(size=count)),
            "time": rng.choice(["red", "green", "blue"], count),
            "verified": rng.random(count) < 0.4,
            "account": [f"u{index}" for index in rng.integers(count // 3, size=count)],
            "caption": list(map(" ".join, rng.choice(words, (count, 6)))),
            "noise": rng.logistic(size=count),
        }
    )
    slope = pl.col("time").replace_strict({"red": 2.0, "green": -2.0, "blue": 0.5})
    posts = posts.with_columns(logit=slope * pl.col("hour").log() - 2)
    return posts.with_columns(shared=pl.col("logit") + pl.col("noise") > 0)


@pytest.fixture(scope="module")
def posts():
    return simulate_posts(2 * TRAINING_COUNT)


@pytest.fixture(scope="module")
def later(posts):
    return posts[TRAINING_COUNT:]


@pytest.fixture(scope="module")
def model(posts, tmp_path_factory):
    """Trained on a label without scores, saved and loaded."""
    directory = tmp_path_factory.mktemp("user_columns")
    fit(posts[:TRAINING_COUNT], features=FEATURES, label="shared").save(directory)
    return Predictor.load(directory)


def test_planted_interaction_is_learned_within_003_of_best_auc_roc(model, later):
    result = model.evaluate(later)
    assert result["viral"] == later["shared"].sum()
    assert result["auc_roc"] > metrics.compute_auc_roc(later["shared"], later["logit"]) - 0.03
    assert result["calibration_gap"] < 0.04
    for accuracy in (result, model.card["held_out"]):
        for name in ("auc_pr", "auc_roc"):
            low, high = accuracy[f"{name}_interval"]
            assert low < accuracy[name] < high < low + 0.3


def test_keyword_and_flag_are_learned_from_engagement_with_decimals(posts):
    logit = 0.8 * pl.col("verified") + 3 * pl.col("caption").str.contains(r"\bw[0-4]\b")
    posts = posts.with_columns(logit=logit, likes=(logit + pl.col("noise") / 2).exp(), views=1000)
    fitted = fit(posts[:TRAINING_COUNT], features=FEATURES, engagement="likes / views", min_score=0)
    later = posts[TRAINING_COUNT:].with_columns(rate=pl.col("likes") / 1000)
    viral, predictions = later["rate"] > later["rate"].quantile(0.9), fitted.predict(later)
    best = metrics.compute_auc_roc(viral, later["logit"])
    assert metrics.compute_auc_roc(viral, predictions["probability"]) > best - 0.03
    assert 0.7 < later["rate"].is_between(predictions["score_low"], predictions["score_high"]).mean() < 0.9
    similar = fitted.updated(history=later).find_similar_posts(later.tail(1)).join(posts, on="created_utc")
    np.testing.assert_allclose(similar["score"], similar["likes"] / 1000)
    assert len(similar) == 5


def test_holdout_reproduces_card_and_depends_only_on_planted_columns(model):
    holdout, rng = model.model.holdout, np.random.default_rng(0)
    auc_roc = metrics.compute_auc_roc(holdout.labels, holdout.predict_logits())
    assert auc_roc == pytest.approx(model.card["held_out"]["auc_roc"])
    order = rng.permutation(len(holdout.labels))
    for group in (*FEATURES, "time (built-in)"):
        logits = holdout.predict_logits(
            {name: holdout.features[name][order] for name in holdout.groups[group]}
        )
        loss = auc_roc - metrics.compute_auc_roc(holdout.labels, logits)
        assert loss > 0.1 if group in ("hour", "time") else abs(loss) < 0.02, group


def test_holdout_outcomes_survive_added_history(model, posts):
    expected = posts[int(0.45 * TRAINING_COUNT) : TRAINING_COUNT]
    actual = model.updated(history=posts[2000:3000]).model.holdout.outcomes
    assert actual.select("created_utc", "label").rows() == expected.select("created_utc", "shared").rows()
    assert actual["community_key"].rle_id().to_list() == expected["subreddit"].rle_id().to_list()
    assert actual["domain"].to_list() == expected["url"].str.extract("//(.+)/").to_list()


def test_target_encoding_of_a_post_excludes_its_own_label(model):
    """An account has a few posts, so an in-sample encoding would predict the label well."""
    holdout = model.model.holdout
    for name in ("column[account].target", "column[caption].target"):
        assert metrics.compute_auc_roc(holdout.labels, holdout.features[name]) == pytest.approx(0.5, abs=0.1)


def test_transform_keeps_user_column_apart_from_built_in_feature(model, later):
    features = model.model.transform(*model.build_inputs(model.normalize(later.head(20))))
    np.testing.assert_allclose(features["column[hour]"], later["hour"][:20], 1e-6)
    np.testing.assert_allclose(features["hour"], later["created_utc"][:20] % DAY / 3600, 1e-6)
    assert features["column[time]=red"].to_list() == (later["time"][:20] == "red").to_list()


def test_single_draft_is_scored_as_in_a_batch(model, later):
    batch = later.head(4).with_columns(
        hour=pl.Series([None, "2.5", "many", "1"]),
        time=pl.Series([None, "purple", "7", "red"]),
        verified=pl.Series([None, "yes", "0", "false"]),
        caption=pl.Series([None, "true", "12", "w1"]),
    )
    predictions = model.predict(batch)
    singles = [model.predict([row])["probability"][0] for row in batch.to_dicts()]
    np.testing.assert_allclose(singles, predictions["probability"], atol=1e-5)
    assert predictions["probability"].is_between(0.02, 0.5).all()
    assert ["'hour' is not a number" in (note or "") for note in predictions["note"]] == [
        False,
        False,
        True,
        False,
    ]


def test_score_columns_are_null_without_scores(model, later):
    predictions = model.predict(later.head(3))
    assert predictions.select("expected_score", "score_low", "score_high").count().row(0) == (0, 0, 0)
    assert predictions["lift"].count() == 3
    similar = model.find_similar_posts(later.head(1))
    assert (len(similar), similar["score"].count()) == (5, 0)
    assert model.card["label"] == "the column 'shared' is true"


def test_paper_preset_trains_on_label_without_scores(posts):
    posts = posts.head(1000).with_columns(shared=pl.col("title").str.contains(r"\bw1\d\d\b.*\bw1\d\d\b"))
    fitted = fit(posts, preset="paper", label="shared", epochs=1)
    assert fitted.evaluate(posts)["viral"] == posts["shared"].sum()
    assert fitted.predict(posts.head(1))["score_low"].to_list() == [None]
    features = fitted.model.transform(*fitted.build_inputs(fitted.normalize(posts)))
    weekdays = pl.from_epoch(posts["created_utc"]).dt.weekday()
    assert features["is_weekend"].to_list() == (weekdays >= 6).to_list()


def test_rare_label_in_small_table_gets_a_model():
    posts = simulate_posts(300)
    posts = posts.with_columns(shared=pl.int_range(300).is_in(range(200, 300, 8)))
    predictions = fit(posts, features=FEATURES, label="shared").predict(posts)
    assert 0 < predictions["probability"].mean() < 0.2


@pytest.mark.parametrize(
    ("changes", "settings", "code"),
    [
        ({}, {"preset": "paper"}, "invalid_setting"),
        ({"caption": None}, {}, "empty_feature"),
        ({"shared": pl.int_range(600) < 40}, {}, "one_class_in_period"),
        ({"shared": True}, {}, "constant_label"),
        ({"created_utc": 1_600_000_000 + 100 * pl.int_range(600)}, {}, "too_few_posts"),
    ],
)
def test_fit_reports_unusable_input(posts, changes, settings, code):
    with pytest.raises(InputError) as error:
        fit(posts.head(600).with_columns(**changes), features=FEATURES, label="shared", **settings)
    assert error.value.code == code

"""A model with the user's own features, outcome and column names, through the command and in Python."""

import copy
import json
import logging
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import viralitynet
from viralitynet import Config, EnsembleConfig, InputError, Predictor, audit
from viralitynet.advice.week import week
from viralitynet.config import STATIC_ENCODER
from viralitynet.posts.read import Reading
from viralitynet.predictor.reading import ModelReader
from viralitynet.refresh import refresh

COLUMNS = {"title": "snippet.teaser", "created_utc": "when"}
FAST_SETTINGS = {
    "encoder": STATIC_ENCODER,
    "ensemble": EnsembleConfig(base_models=("ngram_ridge",), tree_count=30, fold_starts=(0.4, 0.65, 0.85)),
}
MARKUP = "<img src=x> & $5"


@pytest.fixture(scope="module")
def export(dataset):
    """Simulated posts with other column names. The label and the likes depend on 'quality' and 'desk'."""
    posts, rng = dataset.posts.filter(removed=False).tail(1000), np.random.default_rng(0)
    quality, desk = rng.normal(size=len(posts)), rng.choice(["science", "sport"], len(posts))
    merit = quality + (desk == "science") + rng.normal(0, 0.3, len(posts))
    return posts.select(
        "subreddit",
        snippet=pl.struct(teaser="title"),
        when="created_utc",
        quality=quality,
        desk=pl.Series(desk),
        hit=merit > 1.3,
        likes=np.exp(merit + 3).round(),
        reposts=rng.integers(0, 3, len(posts)),
    )


@pytest.fixture(scope="module")
def standard(export):
    return export.with_columns(title=pl.col("snippet").struct[0], created_utc="when").drop("snippet", "when")


@pytest.fixture(scope="module")
def predictor(export):
    config = Config(features=("quality", "desk"), label="hit", **FAST_SETTINGS)
    return Predictor(config).fit(export.head(800), reading=Reading(COLUMNS))


@pytest.fixture(scope="module")
def model_directory(predictor, tmp_path_factory):
    predictor.save(directory := tmp_path_factory.mktemp("own_data"))
    return directory


@pytest.fixture(scope="module")
def draft(standard):
    return {"title": "Astronomers land a rover", "at": standard["created_utc"][800], "time_zone": "UTC"}


def test_train_command_learns_own_columns_and_lists_the_others_once(cli, export, tmp_path):
    export.head(600).write_ndjson(path := tmp_path / "posts.jsonl")
    result = cli(
        *("train", path, "--out", tmp_path / "model", "--encoder", STATIC_ENCODER),
        *("--column", "title=snippet.teaser", "--column", "created_utc=when"),
        *("--feature", "quality", "--feature", "desk", "--label", "hit"),
    )
    assert result.code == 0, result.stderr
    assert result.stderr.count("are not used: 'likes', 'reposts'.") == 1
    assert result.stdout.count("95% interval") == 2
    card = json.loads((tmp_path / "model" / "card.json").read_text())
    assert (card["columns"], card["unused_columns"]) == (COLUMNS, ["likes", "reposts"])
    assert card["held_out"]["auc_roc"] > 0.85


def test_refresh_keeps_the_engagement_and_the_column_mapping(export, tmp_path):
    export.head(600).write_parquet(path := tmp_path / "posts.parquet")
    config = Config(features=("quality",), engagement="likes + 2*reposts", **FAST_SETTINGS)
    viralitynet.train(path, config=config, reading=Reading(COLUMNS)).save(tmp_path / "model")
    export.write_parquet(path)
    result = refresh(tmp_path / "model")
    assert (result.retrained, result.new_posts) == (True, 400)
    refreshed = Predictor.load(tmp_path / "model")
    assert refreshed.reading == Reading(COLUMNS, features=("quality",), engagement="likes + 2*reposts")
    assert refreshed.card["unused_columns"] == ["desk", "hit"]
    post = {"title": "A comet", "quality": 1, "score": 99}
    assert refreshed.normalize([post | {"likes": 5, "reposts": 2}])["score"].to_list() == [9]
    assert refreshed.normalize([post])["score"].to_list() == [None]


@pytest.mark.parametrize("names", ["remembered", "standard", "overridden"])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_predict_command_reads_each_naming(
    cli, predictor, model_directory, export, standard, tmp_path, names, suffix
):
    table, options = {
        "remembered": (export, []),
        "standard": (standard, []),
        "overridden": (
            export.with_columns(other=standard["title"], snippet=pl.struct(teaser=pl.lit("Wrong"))),
            ["--column", "title=other"],
        ),
    }[names]
    table, path = table.tail(5).drop("hit"), tmp_path / f"drafts.{suffix}"
    table.write_ndjson(path) if suffix == "jsonl" else table.write_parquet(path)
    rows = cli("predict", model_directory, path, *options, "--json").json["predictions"]
    expected = predictor.predict(standard.tail(5))["probability"].to_list()
    assert [row["probability"] for row in rows] == pytest.approx(expected, abs=1e-6)


def test_files_with_different_names_are_read_together(predictor, export, standard, tmp_path):
    export[:3].write_ndjson(first := tmp_path / "export.jsonl")
    standard[3:6].drop("hit").write_csv(second := tmp_path / "standard.csv")
    posts = ModelReader(predictor.reading).read_posts(first, second)
    assert posts.select("title", "created_utc").equals(standard[:6].select("title", "created_utc"))
    assert posts["label"].to_list() == [*export["hit"][:3], None, None, None]


def test_label_is_required_for_evaluation_and_optional_in_history(
    cli, predictor, model_directory, export, tmp_path
):
    export.tail(200).write_parquet(path := tmp_path / "later.parquet")
    metrics = cli("evaluate", model_directory, path, "--json").json
    assert metrics["viral"] == export.tail(200)["hit"].sum()
    assert metrics["auc_roc"] > 0.9
    unlabeled = export.tail(200).drop("hit")
    with pytest.raises(InputError) as error:
        predictor.evaluate(unlabeled)
    assert error.value.code == "missing_label"
    assert predictor.updated(history=unlabeled, store=False).model.history_end == export["when"].max()


@pytest.mark.parametrize("method", ["predict", "transform", "evaluate"])
def test_missing_feature_is_named(predictor, export, method):
    with pytest.raises(InputError, match="trained with the feature 'desk'") as error:
        getattr(predictor, method)(export.tail(5).drop("desk"))
    assert error.value.code == "missing_feature"


def test_config_and_reading_must_agree(export):
    with pytest.raises(InputError) as error:
        Predictor(Config(label="hit")).fit(export, reading=Reading(label="other"))
    assert error.value.code == "conflicting_settings"


def test_unused_columns_of_a_pandas_table_are_logged_once(standard, caplog):
    with caplog.at_level(logging.WARNING), pytest.raises(InputError, match="posts span"):
        Predictor(Config(label="hit", **FAST_SETTINGS)).fit(standard.head(40).to_pandas())
    assert caplog.text.count("not used: 'quality', 'desk', 'likes', 'reposts'.") == 1


def test_transform_returns_one_row_for_each_post_in_order(predictor, export):
    posts = export.tail(20).reverse()
    features = predictor.transform(posts.to_pandas())
    np.testing.assert_allclose(features["column[quality]"], posts["quality"], rtol=1e-5)


def test_advice_uses_the_given_features(predictor, draft):
    features, time = {"quality": 2.0, "desk": "science"}, draft["at"]
    comparison = predictor.compare([draft["title"]], times=[time], features=features)
    (option,) = comparison.options
    post = {"title": option.title, "subreddit": option.subreddit, "created_utc": time}
    expected, without_quality = predictor.predict([post | features, post | features | {"quality": None}])[
        "probability"
    ]
    assert option.probability == pytest.approx(expected, abs=1e-6)
    assert comparison.best_hours == week(predictor, draft["title"], at=time, features=features).best_hours
    factors = predictor.explain(**draft, features=features).factors
    effects = {factor.name: factor.effect for factor in factors if factor.is_feature}
    assert effects.keys() == features.keys()
    assert effects["quality"] == pytest.approx(expected - without_quality, abs=1e-5)
    assert effects["quality"] > 0.1


def test_advice_names_omitted_and_unknown_features(cli, predictor, model_directory, draft):
    arguments = ("explain", model_directory, "--title", draft["title"], "--at", draft["at"], "--json")
    explanation = cli(*arguments, "--feature", "quality=2").json
    assert explanation["note"].endswith("Scored without a value for 'desk'.")
    expected = predictor.explain(**draft, features={"quality": 2}).probability
    assert explanation["probability"] == pytest.approx(expected, abs=1e-6)
    assert week(predictor, **draft).note == "Scored without a value for 'quality', 'desk'."
    assert "NAME=VALUE" in cli(*arguments, "--feature", "quality").stderr
    with pytest.raises(InputError) as error:
        predictor.compare([draft["title"]], features={"qualty": 2})
    assert (error.value.code, error.value.values["name"]) == ("unknown_feature", "qualty")


def test_compare_command_omits_the_score_range_without_scores(cli, model_directory):
    result = cli("compare", model_directory, "--title", "A comet", "--feature", "desk=sport")
    assert result.code == 0, result.stderr
    assert "points" not in result.stdout
    assert "Scored without a value for 'quality'." in result.stdout


def test_pickle_preserves_predictions_and_the_mapping(predictor, export):
    restored = pickle.loads(pickle.dumps(predictor))
    assert_frame_equal(restored.predict(export.tail(20)), predictor.predict(export.tail(20)), abs_tol=1e-6)
    assert pickle.loads(pickle.dumps(Predictor(predictor.config))).config == predictor.config
    assert copy.copy(predictor).state is predictor.state


def test_notebook_displays_escape_user_text(predictor, standard, draft):
    leaky_posts = standard.with_columns(pl.col("hit").alias(MARKUP))
    results = [
        predictor.compare([MARKUP, "A comet"], times=[draft["at"]]),
        Predictor(Config(features=(MARKUP,))),
        audit(leaky_posts, config=Config(features=(MARKUP,), label="hit")),
    ]
    for result in results:
        assert "&lt;img src=x&gt; &amp; $5" in result._repr_html_()
        assert "<img" not in result._repr_html_()
    for text in (repr(predictor), predictor._repr_html_()):
        assert f"AUC-PR {predictor.card['held_out']['auc_pr']:.3f}" in text
        assert "800 " in text

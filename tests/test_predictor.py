"""Fit, predict, save and load under both presets, with the real encoder."""

import inspect
import pickle
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score

from viralitynet import Config, Encoder, InputError, Predictor, Trends
from viralitynet.config import MINILM
from viralitynet.embeddings.packed.backend import PackedBackend
from viralitynet.metrics import compute_calibration_error
from viralitynet.models import serialization
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY

FAST_CONFIGS = {"paper": Config.paper(encoder=MINILM, epochs=1), "forecast": Config.forecast()}


@pytest.fixture(params=["forecaster", "paper_model"])
def predictor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def draft(dataset):
    last = dataset.posts.row(-1, named=True)
    return {"title": last["title"], "subreddit": last["subreddit"], "created_utc": last["created_utc"] + 1}


@pytest.fixture(scope="module")
def new_posts():
    """Posts from another seed, so none was trained on, dated after the end of the fixtures' trends."""
    posts = simulate(1200, 30, effect=1.5, seed=5, start=date(2021, 10, 20)).posts
    return posts.filter(~pl.col("removed"))


def test_save_and_load_preserve_predictions(predictor, dataset, tmp_path):
    predictor.save(tmp_path / "model")
    loaded, posts = Predictor.load(tmp_path / "model"), dataset.posts.tail(200)
    assert_frame_equal(loaded.predict(posts), predictor.predict(posts), abs_tol=1e-6)
    assert loaded.card == predictor.card
    assert {file.suffix for file in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}


def test_predict_keeps_order_and_isolates_rows(predictor, dataset):
    posts = dataset.posts.sample(40, seed=0, shuffle=True)
    together = predictor.predict(posts)
    alone = pl.concat(predictor.predict(post) for post in posts.iter_slices(1))
    assert together["id"].equals(posts["id"])
    np.testing.assert_allclose(together["probability"], alone["probability"], atol=1e-4)


def test_predict_accepts_every_table_type(forecaster, draft):
    table = pl.DataFrame([draft])
    tables = ([draft], table, pd.DataFrame([draft]), table.to_arrow())
    tables += (pd.DataFrame([draft]).set_index("created_utc"),)
    assert len({forecaster.predict(posts)["probability"].item() for posts in tables}) == 1
    for titles in (pd.Series(["One", "Two"]), pl.Series(["One", "Two"])):
        assert forecaster.predict(titles)["title"].to_list() == ["One", "Two"]


def test_predict_stays_calibrated_after_trends_end(paper_model, new_posts):
    labels = compute_corpus_labels(new_posts, paper_model.config)
    predictions = paper_model.predict(new_posts)
    assert predictions["note"].str.contains("The trends end").all()
    assert predictions["probability"].mean() == pytest.approx(labels.mean(), rel=0.35)
    assert compute_calibration_error(labels, predictions["probability"]) < 0.05


def test_percentiles_of_new_posts_are_uniform(paper_model, new_posts):
    predictions = paper_model.predict(new_posts)
    assert predictions["percentile"].median() == pytest.approx(50, abs=15)
    assert predictions["expected_percentile"].mean() == pytest.approx(50, abs=8)


def test_predict_fills_single_community(dataset, draft):
    posts = dataset.posts.tail(1500).with_columns(subreddit=pl.lit("only"))
    model, minimal = Predictor(FAST_CONFIGS["paper"]).fit(posts), {**draft, "subreddit": None}
    actual, expected = (model.predict([post]) for post in (minimal, draft | {"subreddit": "only"}))
    assert_frame_equal(actual.drop("subreddit"), expected.drop("subreddit"))


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({}, None),
        ({"selftext": "word " * 8000}, None),
        ({"title": "🎉🎉🎉"}, "has no words"),
        ({"subreddit": "nowhere"}, "Unseen community"),
        ({"subreddit": None}, "No community given"),
        ({"created_utc": "2021-01-05T12:00:00Z"}, "No trends in the week before"),
        ({"created_utc": None}, "The trends end on"),
    ],
)
def test_predict_scores_unusual_posts_with_note(predictor, draft, change, note):
    row = predictor.predict([draft | change]).row(0, named=True)
    assert 0 < row["probability"] < 1
    assert row["score_low"] <= row["score_high"]
    assert note in row["note"] if note else row["note"] is None


def test_predict_notes_unseen_year(paper_model, draft):
    assert (
        "Unseen year: scored as 2021"
        in paper_model.predict([draft | {"created_utc": "2030-01-01"}])["note"][0]
    )


def test_predict_keeps_row_with_blank_title(predictor, draft):
    scores = predictor.predict([draft, draft | {"title": " "}, draft])
    assert scores["probability"].is_null().to_list() == [False, True, False]
    assert "blank" in scores["note"][1]


def test_predict_extends_saved_trends(predictor, draft):
    day = predictor.trends.last_day + 30
    post = [draft | {"created_utc": (day + 1) * DAY}]
    newer = Trends(
        pl.DataFrame({"date": pl.Series([day]).cast(pl.Date), "term": draft["title"], "weight": 9.0})
    )
    without, given = predictor.predict(post), predictor.predict(post, newer)
    assert (without["note"][0] is None, given["note"][0] is None) == (False, True)
    assert without["probability"][0] != given["probability"][0]
    assert predictor.predict([draft], newer).equals(predictor.predict([draft]))


def test_evaluate_matches_independent_labels_and_metric(predictor, dataset):
    posts = dataset.posts.filter(~pl.col("removed")).tail(800)
    table = posts.to_pandas().eval("value = score + 0.3 * num_comments")
    threshold = table.groupby("subreddit")["value"].transform(lambda values: np.percentile(values, 90))
    viral = (table["value"] > threshold) & (table["score"] >= predictor.config.min_score)
    result = predictor.evaluate(posts, label_rule="paper")
    assert result["base_rate"] == viral.mean()
    assert result["auc_pr"] == pytest.approx(
        average_precision_score(viral, predictor.predict(posts)["probability"])
    )
    assert result["in_training_period"] == len(posts)


def test_card_describes_training_and_beats_base_rate(predictor, dataset):
    card = predictor.card
    assert card["simulated"]
    assert card["data"]["left_out"] == {"removed": dataset.posts["removed"].sum()}
    assert card["held_out"]["auc_pr"] > 1.3 * card["held_out"]["base_rate"]
    assert "90th percentile" in card["label"]


def test_saved_model_holds_no_author_name(forecaster, forecaster_directory, dataset):
    content = b"".join(file.read_bytes() for file in forecaster_directory.iterdir())
    assert not any(
        name.encode() in content for name in dataset.posts["author"].drop_nulls().unique().sort()[:20]
    )
    assert "hash of its author's name" in forecaster.card["authors"]


@pytest.mark.parametrize("preset", FAST_CONFIGS)
def test_fit_is_reproducible_and_reuses_cached_embeddings(preset, dataset, trends, monkeypatch):
    posts = dataset.posts.head(1200)

    def fit_and_predict(seed):
        fitted = Predictor(replace(FAST_CONFIGS[preset], seed=seed, min_score=10)).fit(posts, trends)
        return fitted.predict(posts.tail(50))["probability"]

    first = fit_and_predict(1)
    monkeypatch.setattr(PackedBackend, "__call__", lambda *_: pytest.fail("A text was encoded twice."))
    assert fit_and_predict(1).equals(first)
    assert not fit_and_predict(2).equals(first)


@pytest.mark.parametrize("preset", FAST_CONFIGS)
def test_fit_needs_only_titles_times_and_scores(preset, dataset):
    minimal = dataset.posts.filter(~pl.col("removed")).select("title", "created_utc", "score").head(2000)
    fitted = Predictor(FAST_CONFIGS[preset]).fit(minimal)
    scores = fitted.predict([{"title": "A comet tonight", "selftext": "Look up", "author": "someone"}])
    assert 0 < scores["probability"][0] < 1
    assert "body is ignored" in scores["note"][0]


@pytest.mark.parametrize("preset", FAST_CONFIGS)
def test_fine_tuned_encoder_is_saved_with_model(preset, tmp_path):
    posts = simulate(700, 40).posts
    fitted = Predictor(replace(FAST_CONFIGS[preset], fine_tune=True, min_score=10)).fit(posts)
    fitted.save(tmp_path / "here")
    loaded = Predictor.load(shutil.move(tmp_path / "here", tmp_path / "there"))
    for _ in range(2):  # The second pickle needs the encoder's files of the first.
        loaded = pickle.loads(pickle.dumps(loaded))
    titles = posts["title"][:20].to_list()
    assert not np.allclose(loaded.encoder.encode(titles), Encoder(MINILM).encode(titles), atol=1e-3)
    assert_frame_equal(loaded.predict(posts.tail(20)), fitted.predict(posts.tail(20)), abs_tol=1e-6)


def test_failed_save_keeps_previous_model(paper_model, forecaster_directory, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    shutil.copytree(forecaster_directory, tmp_path / "model")
    monkeypatch.setattr(serialization, "save_file", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        paper_model.save(tmp_path / "model")
    assert Predictor.load(tmp_path / "model").config.preset == "forecast"
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_save_refuses_directory_with_user_file(paper_model, tmp_path):
    paper_model.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        paper_model.save(tmp_path)


def test_load_refuses_changed_encoder(paper_model, tmp_path):
    paper_model.save(tmp_path)
    files = serialization.read_model(tmp_path)
    files.arrays["probe"] = {"vector": Encoder(MINILM).encode(["Something else"])[0]}
    serialization.write_model(files, tmp_path)
    with pytest.raises(InputError, match="has changed since"):
        Predictor.load(tmp_path)


def test_predict_before_fit_raises(draft):
    with pytest.raises(InputError, match="not fitted"):
        Predictor().predict([draft])


def test_config_takes_defaults_from_its_preset():
    assert Config(preset="paper") == Config.paper()
    assert (Config(preset="paper", epochs=3).min_score, Config().min_score) == (100, 10)


def test_advice_methods_have_signatures():
    assert "subreddits" in inspect.signature(Predictor.compare).parameters
    assert "time_zone" in inspect.signature(Predictor.explain).parameters

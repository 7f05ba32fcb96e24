"""`evaluate` labels by the model's rule, with its history as context, and agrees with `refresh`."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from viralitynet import Encoder, InputError, Predictor
from viralitynet.embeddings.static import StaticBackend
from viralitynet.refresh import refresh
from viralitynet.sources.load import Sources
from viralitynet.timeutils import DAY


@pytest.fixture(scope="module")
def later_posts(dataset):
    """Posts of one month that follow the training posts, with higher scores."""
    posts = dataset.posts.filter(~pl.col("removed")).tail(400)
    return posts.with_columns(
        pl.col("id") + "x", pl.col("created_utc", "retrieved_on") + 20 * DAY, pl.col("score") * 2
    )


def compute_expected_labels(posts, count):
    """Label the last `count` posts by the trailing rule, one at a time."""
    table = posts.to_pandas().eval("value = score + 0.3 * num_comments")
    labels = []
    for index, post in table.tail(count).iterrows():
        earlier = table.loc[:index].query("subreddit == @post.subreddit")
        recent = earlier[earlier["created_utc"] > post["created_utc"] - 30 * DAY]
        window = recent if len(recent) >= 300 else earlier.tail(300)
        labels.append(post["value"] > np.percentile(window["value"], 90) and post["score"] >= 10)
    return np.array(labels)


def test_evaluate_uses_history_for_labels_and_scores(forecaster, dataset, later_posts):
    corpus = pl.concat([dataset.posts.filter(~pl.col("removed")), later_posts])
    labels = compute_expected_labels(corpus, len(later_posts))
    probabilities = forecaster.predict(later_posts, history=later_posts)["probability"]
    result = forecaster.evaluate(later_posts)
    assert (result["viral"], result["label"]) == (labels.sum(), forecaster.card["label"])
    assert result["auc_pr"] == pytest.approx(average_precision_score(labels, probabilities))
    assert forecaster.evaluate(later_posts, history=later_posts)["viral"] == result["viral"]


def test_paper_label_rule_uses_given_posts_only(cli, forecaster, forecaster_directory, later_posts, tmp_path):
    table = later_posts.to_pandas().eval("value = score + 0.3 * num_comments")
    thresholds = table.groupby("subreddit")["value"].transform(lambda values: np.percentile(values, 90))
    labels = (table["value"] > thresholds) & (table["score"] >= 10)
    later_posts.write_parquet(path := tmp_path / "later.parquet")
    result = cli("evaluate", forecaster_directory, path, "--label-rule", "paper", "--json").json
    expected = average_precision_score(labels, forecaster.predict(later_posts)["probability"])
    assert (result["viral"], result["auc_pr"]) == (labels.sum(), pytest.approx(expected))


@pytest.mark.parametrize("directory", ["forecaster_directory", "paper_directory"])
def test_evaluate_and_refresh_agree(request, directory, dataset, later_posts, tmp_path):
    pl.concat([dataset.posts, later_posts]).write_parquet(path := tmp_path / "posts.parquet")
    predictor = Predictor.load(request.getfixturevalue(directory))
    predictor.card["sources"] = Sources((str(path),)).to_dict()
    predictor.save(tmp_path / "model")
    (month,) = refresh(tmp_path / "model", retrain=False).months
    result = predictor.evaluate(later_posts)
    assert (month["posts"], month["viral"], month["auc_pr"]) == (400, result["viral"], result["auc_pr"])


def test_evaluate_encodes_each_text_once(forecaster, later_posts, monkeypatch):
    encoded, compute = [], Encoder.compute

    def record_and_compute(encoder, texts, kind):
        if not isinstance(encoder.backend, StaticBackend):  # Static vectors are never cached.
            encoded.extend(texts)
        return compute(encoder, texts, kind)

    monkeypatch.setattr(Encoder, "compute", record_and_compute)
    posts = later_posts.head(60).with_columns(pl.col("title") + " (unseen)")
    forecaster.evaluate(posts)
    assert sorted(text for text in encoded if text.endswith("(unseen)")) == sorted(set(posts["title"]))


def test_evaluate_rejects_unknown_label_rule(forecaster, later_posts):
    with pytest.raises(InputError, match="corpus") as raised:
        forecaster.evaluate(later_posts, label_rule="corpus")
    assert raised.value.code == "invalid_setting"

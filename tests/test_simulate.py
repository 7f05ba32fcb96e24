"""The simulated data has its documented properties."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from viralitynet.metrics import compute_auc_roc
from viralitynet.posts.read import read_posts
from viralitynet.posts.schema import SCHEMA
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends


@pytest.fixture(scope="module")
def null_dataset():
    return simulate(40_000, 730, effect=0, early_votes=True)


def test_simulate_is_deterministic_for_seed():
    first, repeated, other = simulate(300, 20, seed=1), simulate(300, 20, seed=1), simulate(300, 20, seed=2)
    assert first.posts.equals(repeated.posts)
    assert first.views.equals(repeated.views)
    assert not first.posts.equals(other.posts)


def test_simulate_has_realistic_distributions(null_dataset):
    posts = null_dataset.posts
    assert posts.schema == SCHEMA
    assert posts["created_utc"].is_sorted()
    assert (posts["created_utc"] // DAY).n_unique() == 730
    assert posts["score"].max() > 100 * posts["score"].median()
    assert 0.05 < (posts["score"] >= 100).mean() < 0.3
    assert 0 < posts["removed"].mean() < 0.05
    assert (posts["early_score"] <= posts["score"]).all()
    assert posts.drop_nulls("url").group_by("url").agg(pl.col("title").n_unique())["title"].max() > 1

    is_first_year = pl.int_range(pl.len()) < pl.len() / 2
    log_score = pl.col("score").log1p()
    by_author = posts.group_by("author").agg(
        pl.len(), early=log_score.head(20).mean(), late=log_score.tail(20).mean()
    )
    assert by_author.filter(pl.col("len") >= 40).select(pl.corr("early", "late")).item() > 0.4
    drift = posts.select(
        log_score.filter(~is_first_year).mean() - log_score.filter(is_first_year).mean()
    ).item()
    assert drift == pytest.approx(0.25, abs=0.06)


def test_simulate_applies_effect_to_trending_posts_only(null_dataset):
    effect_dataset, trending = simulate(40_000, 730, effect=2), null_dataset.truth["trending"].to_numpy()
    assert effect_dataset.posts["title"].equals(null_dataset.posts["title"])
    assert effect_dataset.views.equals(null_dataset.views)
    assert compute_auc_roc(trending, null_dataset.posts["score"]) == pytest.approx(0.5, abs=0.015)
    is_large = null_dataset.posts["score"].to_numpy() > 50
    lift = np.log(
        effect_dataset.posts["score"].to_numpy()[is_large] / null_dataset.posts["score"].to_numpy()[is_large]
    )
    assert lift[trending[is_large]].mean() - lift[~trending[is_large]].mean() == pytest.approx(2, abs=0.03)


def test_simulate_marks_trending_for_seven_days_after_spike(null_dataset):
    spikes = Trends.from_views(null_dataset.views).table.filter(term="Mars rover")["date"]
    trending_dates = {spike + timedelta(days) for spike in spikes for days in range(1, 8)}
    space_posts = null_dataset.posts.hstack(null_dataset.truth).filter(topic="space")
    assert [
        day in trending_dates for day in (space_posts["created_utc"] // DAY).cast(pl.Date)
    ] == space_posts["trending"].to_list()


def test_simulate_command_marks_tables_as_simulated(cli, tmp_path):
    assert cli("simulate", "--posts", 50, "--days", 9, "--out", tmp_path, "--json").json["simulated"]
    assert "Simulated 60 posts" in cli("simulate", "--posts", 60, "--days", 9, "--out", tmp_path).stdout
    assert read_posts(tmp_path / "posts.parquet")["simulated"].to_list() == [True] * 60
    assert pl.read_parquet(tmp_path / "views.parquet")["simulated"].all()


def test_simulate_command_does_not_replace_real_data(cli, tmp_path):
    real_table = pl.DataFrame({"title": ["mine"]})
    real_table.write_parquet(tmp_path / "views.parquet")
    result = cli("simulate", "--posts", 50, "--out", tmp_path)
    assert (result.code, "not simulated" in result.stderr) == (2, True)
    assert pl.read_parquet(tmp_path / "views.parquet").equals(real_table)
    assert not (tmp_path / "posts.parquet").exists()


@pytest.mark.parametrize(
    "option",
    [
        ("--posts", 0),
        ("--days", 10**6),
        ("--effect", "nan"),
        ("--date-effect", 11),
        ("--seed", -1),
        ("--communities", 0),
    ],
)
def test_simulate_command_rejects_out_of_range_option(cli, tmp_path, option):
    result = cli("simulate", *option, "--out", tmp_path / "world")
    assert (result.code, f"{option[0]} is " in result.stderr) == (2, True)
    assert not (tmp_path / "world").exists()

"""`compute_importance` and its command, on a forecast of simulated posts with a planted label."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from viralitynet import Config, InputError, Predictor
from viralitynet.config import STATIC_ENCODER
from viralitynet.importance import compute_importance
from viralitynet.simulate import simulate

COMMUNITY, COLUMN = "<b>$x^{$&", "<i>desk"
RELEASED_MODELS = Path(__file__).parents[1] / "released/format1"


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    rng, posts = np.random.default_rng(0), simulate(4000, 120, communities=2).posts.filter(removed=False)
    budget, noise = rng.normal(size=(2, len(posts)))
    desk, is_planted = rng.choice(["art", "news", "sport"], len(posts)), rng.random(len(posts)) < 0.06
    logits = 1.5 * budget + 2.5 * (desk == "news") + 3 * is_planted - 3.5
    posts = posts.select(
        "created_utc",
        "author",
        "simulated",
        pl.col("subreddit").replace("headlines", COMMUNITY),
        pl.Series(COLUMN, desk),
        title=pl.when(pl.Series(is_planted)).then(pl.format("Giraffe {}", "title")).otherwise("title"),
        url=pl.format("https://{}.example/{}", pl.Series(desk), pl.int_range(pl.len())).shuffle(0),
        budget=budget,
        noise=noise,
        hit=logits + rng.logistic(size=len(posts)) > 0,
    )
    config = Config(encoder=STATIC_ENCODER, features=("noise", "budget", COLUMN), label="hit")
    Predictor(config).fit(posts).save(directory := tmp_path_factory.mktemp("importance"))
    return directory


@pytest.fixture(scope="module")
def importance(model_directory):
    return compute_importance(model_directory)


def test_planted_columns_rank_first_and_noise_includes_zero(importance):
    groups = importance.groups
    assert groups["name"][:2].to_list() == ["budget", COLUMN]
    assert (groups["low"][:2] > 0).all()
    for name in ("noise", "time", "author", "site"):
        group = groups.filter(name=name).row(0, named=True)
        assert -0.03 < group["low"] <= 0 <= group["high"] < 0.03


def test_planted_phrase_is_found_in_history(importance):
    assert set(importance.phrases["name"]) == {"giraffe"}
    assert importance.sites.is_empty()
    assert importance.hours.columns == importance.phrases.columns


def test_command_writes_escaped_report_that_fits_phone(cli, importance, model_directory, tmp_path):
    document = cli("importance", model_directory, "--out", tmp_path / "report.html", "--json").json
    assert document["groups"] == importance.groups.to_dicts()
    (tmp_path / "notebook.html").write_text(importance._repr_html_(), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri(), timeout=180_000)
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert set(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")) == {True}
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("i, td *, bdi *").count() == 0
        text = page.inner_text("body")
        assert all(part in text for part in (COMMUNITY, COLUMN, "giraffe", "Simulated data"))
        page.goto((tmp_path / "notebook.html").as_uri(), timeout=180_000)
        assert "giraffe" in page.frames[1].inner_text("body")


def test_command_prints_tables(cli, model_directory):
    result = cli("importance", model_directory)
    assert all(part in result.stdout for part in ("Simulated data", "budget", "giraffe"))


def test_command_protects_model_files(cli, model_directory, tmp_path):
    path = next(model_directory.iterdir())
    (tmp_path / "link.html").symlink_to(path)
    for out, message in ((path, "input"), (tmp_path / "link.html", "input"), (tmp_path / "a.csv", ".html")):
        result = cli("importance", model_directory, "--out", out)
        assert (result.code, message in result.stderr) == (2, True)


def test_coarse_times_omit_hours(model_directory, importance):
    predictor = Predictor.load(model_directory)
    predictor.card["data"]["coarse_times"] = True
    results = compute_importance(predictor).results
    assert results.comparisons == importance.results.comparisons - 2 * 8
    assert "Hours are not compared" in results.notes[0]


def test_format_1_forecast_gets_segments_only():
    importance = compute_importance(RELEASED_MODELS / "forecast")
    assert importance.groups.is_empty()
    assert importance.results.comparisons > 0
    assert "Retrain" in importance.to_html()


def test_paper_model_is_refused():
    with pytest.raises(InputError) as error:
        compute_importance(RELEASED_MODELS / "paper")
    assert error.value.code == "importance_needs_forecast"

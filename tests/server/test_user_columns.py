"""A model with the user's own features, label and column names, and no scores."""

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from viralitynet import Config, Predictor
from viralitynet.config import STATIC_ENCODER
from viralitynet.posts.options import Reading
from viralitynet.reloading import ModelReloader

FEATURES = {"budget": 9.5, "desk": "sports"}
TITLE, TIME = "A comet is visible tonight", 1_640_000_000


@pytest.fixture(scope="module")
def predictor(dataset):
    rng, posts = np.random.default_rng(0), dataset.posts.tail(1500)
    budget, desk = rng.uniform(0, 10, len(posts)), rng.choice(["sports", "arts"], len(posts))
    posts = posts.select("subreddit", "created_utc", Teaser="title").with_columns(
        budget=budget, desk=desk, hit=budget + 3 * (desk == "sports") + rng.normal(size=len(posts)) > 10
    )
    config = Config(encoder=STATIC_ENCODER, features=tuple(FEATURES), label="hit")
    return Predictor(config).fit(posts, reading=Reading({"title": "Teaser"}))


@pytest.fixture(scope="module")
def client(start_server, predictor, tmp_path_factory):
    predictor.save(directory := tmp_path_factory.mktemp("model"))
    with start_server(ModelReloader(directory)) as client:
        yield client


def test_every_route_uses_features(client, predictor):
    post = {"title": TITLE, "subreddit": "chatter", "created_utc": TIME // 3600 * 3600, **FEATURES}
    expected, low = predictor.predict([post, post | {"budget": 0}], store=False)["probability"]
    assert expected > 3 * low

    def post_json(route, **body):
        response = client.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    draft = {"title": TITLE, "subreddit": "chatter", "at": post["created_utc"], "features": FEATURES}
    options = {"titles": [TITLE], "subreddits": ["chatter"], "times": [draft["at"]], "features": FEATURES}
    content = pl.DataFrame([post]).rename({"title": "Teaser"}).write_csv()
    results = [
        post_json("predict", posts=[post])["predictions"][0],
        post_json("compare", **options)["options"][0],
        post_json("explain", **draft),
        post_json("week", **draft)["hours"][0],
        *(
            client.post(f"/v1/files/{route}?format=json", content=content).json()["top"][0]
            for route in ("score", "queue")
        ),
    ]
    assert [result["probability"] for result in results] == pytest.approx([expected] * 6, abs=1e-4)


def test_missing_and_unknown_features_are_named(client):
    for response, code in [
        (client.post("/v1/predict", json={"posts": [{"title": TITLE, "desk": "arts"}]}), "missing_feature"),
        (client.post("/v1/files/score", content="title,desk\nA comet,arts\n"), "missing_feature"),
        (client.post("/v1/explain", json={"title": TITLE, "features": {"budgets": 1}}), "unknown_feature"),
    ]:
        assert (response.status_code, response.json()["code"]) == (422, code)
        assert "'budget" in response.json()["detail"]


def test_drafts_tab_has_feature_fields_and_no_score_range(page, predictor):
    page.goto("/")
    page.locator("#time").fill("2021-12-20T09:00")
    page.get_by_label("Community").select_option("chatter")
    for name, value in FEATURES.items():
        page.get_by_label(name, exact=True).fill(str(value))
    page.get_by_role("textbox", name="Draft A").fill(TITLE)
    expected = predictor.explain(TITLE, subreddit="chatter", at="2021-12-20T00:00Z", features=FEATURES)
    expect(page.locator(".probability").first).to_have_text(f"{expected.probability:.1%}")
    expect(page.locator("#explanation")).to_contain_text("budget against a missing value")
    expect(page.locator("#communities")).to_contain_text("fits")
    expect(page.locator("#drafts-view")).not_to_contain_text("0 points")

"""The HTTP API with a model of the headlines preset."""

import pytest

from viralitynet.reloading import ModelReloader

TITLES = ["Nurses discuss the local water plan", "Nurses discuss the local water plan, a new video shows"]


@pytest.fixture(scope="module")
def client(start_server, headline_directory):
    with start_server(ModelReloader(headline_directory)) as client:
        yield client


def test_routes_agree_with_the_predictor(client, headline_model):
    lifts = headline_model.predict(TITLES)["lift"].to_list()
    posts = [{"title": title, "desk": "health"} for title in TITLES]
    predictions = client.post("/v1/predict", json={"posts": posts}).json()["predictions"]
    assert [(row["desk"], row["lift"]) for row in predictions] == [
        ("health", pytest.approx(x)) for x in lifts
    ]
    options = client.post("/v1/compare", json={"titles": TITLES}).json()["options"]
    assert [option["lift"] for option in options] == pytest.approx(lifts[::-1])
    assert client.post("/v1/explain", json={"title": TITLES[1]}).json()["lift"] == pytest.approx(lifts[1])
    content = "title\n" + "".join(f'"{title}"\n' for title in TITLES)
    table = client.post("/v1/files/score", params={"format": "json"}, content=content).json()
    assert [row["title"] for row in table["top"]] == TITLES[::-1]


def test_model_route_describes_the_experiments(client):
    model = client.get("/v1/model").json()
    assert (model["card"]["preset"], model["card"]["data"]["experiments"]) == ("headlines", 300)
    assert model["communities"] == []


def test_routes_for_posts_are_refused(client):
    responses = [
        client.post("/v1/compare", json={"titles": TITLES, "subreddits": ["news"]}),
        client.post("/v1/week", json={"title": TITLES[0]}),
        client.get("/v1/trending"),
        client.post("/v1/files/queue", content=f"title\n{TITLES[0]}\n"),
    ]
    assert [(item.status_code, item.json()["code"]) for item in responses] == [(422, "wrong_preset")] * 4

"""One post gets one probability, through every interface, alone or in a batch."""

import json
import threading

import httpx
import pytest

from viralitynet.reloading import ModelReloader
from viralitynet.server.runner import Server


@pytest.fixture(
    params=[("forecaster", "forecaster_directory"), ("paper_model", "paper_directory")],
    ids=lambda pair: pair[0],
)
def model(request):
    return [request.getfixturevalue(name) for name in request.param]


@pytest.fixture
def server_url(model):
    server = Server(ModelReloader(model[1]), port=0)
    thread = threading.Thread(target=server.run)
    thread.start()
    yield server.url
    server.stop()
    thread.join()


def test_python_cli_server_and_watch_give_same_probability(
    model, server_url, cli, watch, dataset, new_posts, tmp_path
):
    predictor, model_directory = model
    # Uncached titles: with early votes, with final scores, and with minimal fields.
    posts = dataset.posts.filter(removed=False).tail(20)
    if not predictor.model.uses_early_votes:  # `watch` would count them, and `predict` would not
        posts = posts.drop("^early_.*$")
    batch = [
        new_posts[0],
        *posts.to_dicts(),
        *new_posts[1:20],
        {"title": "Comet visible tonight", "created_utc": "2021-09-20T18:00:00Z"},
    ]
    batch = [post | {"title": f"{post['title']} ({predictor.config.preset})"} for post in batch]
    if not predictor.model.uses_early_votes:  # A watch would count them with the assumed growth curve.
        batch = [post | {"early_score": None, "early_comments": None} for post in batch]

    def predict_in_python(posts):
        return predictor.predict(posts, store=False).to_dicts()

    def predict_by_server(posts):
        response = httpx.post(f"{server_url}/v1/predict", json={"posts": posts}, timeout=300, trust_env=False)
        return response.raise_for_status().json()["predictions"]

    def predict_by_watch(posts):
        return watch(posts, model=model_directory).rows

    def predict_by_command(posts):
        (tmp_path / "posts.jsonl").write_text("".join(json.dumps(post) + "\n" for post in posts))
        return cli("predict", model_directory, tmp_path / "posts.jsonl", "--json").json["predictions"]

    expected = [row["probability"] for row in predict_in_python(batch)]
    assert max(expected) - min(expected) > 0.05
    for predict in (predict_in_python, predict_by_server, predict_by_watch, predict_by_command):
        for rows in ([0], [1], [-1], range(len(batch))):
            actual = [row["probability"] for row in predict([batch[row] for row in rows])]
            assert actual == pytest.approx([expected[row] for row in rows], abs=0.005), predict.__name__

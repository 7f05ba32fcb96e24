"""Fixtures for `queue` and `watch`: both presets, lines on stdin, and a temporary state directory."""

import json
import sys

import pytest


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(params=["forecaster", "paper_model"])
def predictor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def new_posts(dataset):
    """The newest posts, without scores or early votes."""
    columns = (
        "id",
        "title",
        "selftext",
        "subreddit",
        "author",
        "url",
        "created_utc",
        "subreddit_subscribers",
    )
    return dataset.posts.filter(removed=False).tail(200).select(columns).to_dicts()


@pytest.fixture
def watch(cli, forecaster_directory, tmp_path, monkeypatch):
    """Run `watch` in this process on posts or raw lines. The result gains `rows`."""

    def run_watch(posts, *options, model=forecaster_directory):
        lines = (post if isinstance(post, bytes) else json.dumps(post).encode() for post in posts)
        (tmp_path / "stdin").write_bytes(b"\n".join(lines))
        with (tmp_path / "stdin").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            result = cli("watch", model, *options)
        if "--json" not in options:
            result.rows = [json.loads(line) for line in result.stdout.split("\n") if line]
        return result

    return run_watch

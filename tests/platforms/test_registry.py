"""Feed names, permalinks, and the documented example of a new platform."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mocks.internet import internet  # noqa: F401
from tests.mocks.server import MockServer, Response
from viralitynet.io.service import ServiceError
from viralitynet.platforms.registry import PLATFORMS, find_feed
from viralitynet.posts.read import normalize_posts
from viralitynet.sources.fetch import Downloader
from viralitynet.sources.load import Sources, load_posts
from viralitynet.triage.links import build_links
from viralitynet.triage.polling import FeedPoller, normalize_feed_names
from viralitynet.triage.streams import ResultStream
from viralitynet.triage.watch import Watcher

DOCS = Path(__file__).parents[2] / "docs"
MONDAY = 1709510400  # 2024-03-04
SOURCES = Sources(("forum/Cooking",), since="2024-03-04", until="2024-03-11")


class ForumServer(MockServer):
    threads = tuple(
        {
            "thread_id": f"abc{index}0",
            "subject": f"Recipe {index}",
            "likes": index,
            "at": MONDAY + index * 99_999,
        }
        for index in range(5)
    )

    def handle_request(self, request):
        start, stop, offset = (int(request.query[name]) for name in ("start", "stop", "offset"))
        if (request.path, request.query["board"]) != ("/threads", "cooking"):
            return Response(404)
        return Response(200, [row for row in self.threads if start <= row["at"] < stop][offset : offset + 2])


@pytest.fixture
def forum(request, monkeypatch):
    """Register the platform from the documentation, and serve its API."""
    request.getfixturevalue("internet")
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(DOCS.glob("extending*.md")))
    namespace = {}
    exec(re.search(r"## Add a platform.*?```python\n(.*?)```", text, re.DOTALL)[1], namespace)
    monkeypatch.setitem(PLATFORMS, "forum", namespace["Forum"]())
    with ForumServer() as server:
        monkeypatch.setenv("VIRALITYNET_FORUM_URL", server.url)
        yield server


def test_documented_platform_loads_caches_and_links(forum):
    posts = load_posts(SOURCES)
    assert posts.select("id", "title", "score", "created_utc").rows() == [
        tuple(thread.values()) for thread in forum.threads
    ]
    assert set(posts.select("platform", "subreddit").rows()) == {("forum", "cooking")}
    assert build_links(posts.row(0, named=True))["discussion"] == "https://forum.example.org/t/abc00"
    forum.requests.clear()
    assert Downloader(SOURCES.since, SOURCES.until).fetch_posts("forum", ["cooking"]).table.equals(posts)
    # The last thread is from Friday, and no later one shows that Friday is complete.
    assert {int(request.query["start"]) for request in forum.requests} == {MONDAY + 4 * 86400}
    assert normalize_feed_names(["forum/Cooking", "forum/cooking/"]) == ["forum/cooking"]


def test_documented_platform_is_polled(forum, forecaster, request):
    request.getfixturevalue("internet").now = MONDAY + 60
    output = io.BytesIO()
    with Watcher(forecaster, stream=ResultStream(output)) as watcher, FeedPoller(["forum/cooking"]) as feeds:
        assert feeds.poll(watcher) == []
    assert json.loads(output.getvalue())["discussion"] == "https://forum.example.org/t/abc00"


def test_load_posts_rejects_pages_in_wrong_order(forum):
    forum.threads = forum.threads[::-1]
    with pytest.raises(ServiceError, match="out of order"):
        load_posts(SOURCES)
    forum.threads = forum.threads[::-1]
    assert len(load_posts(SOURCES)) == len(forum.threads)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/R/Science/", "r/science"),
        ("HackerNews", "hackernews"),
        ("r/hackernews", "r/hackernews"),
        ("bsky/@Al.Example/", "bsky/al.example"),
        ("bsky/did:plc:abc/feed/Hot", "bsky/did:plc:abc/feed/Hot"),
        ("bsky/al", None),
        ("youtube", None),
        ("science", None),
        ("r/posts.csv", None),
        ("./hackernews", None),
    ],
)
def test_find_feed_returns_canonical_feed(text, expected):
    feed = find_feed(text)
    assert (feed and str(feed)) == expected


@pytest.mark.parametrize(
    ("platform", "community", "expected"),
    [
        ("reddit", "hackernews", "https://www.reddit.com/comments/123456"),
        ("hackernews", "science", "https://news.ycombinator.com/item?id=123456"),
        ("bluesky", "science", None),
        (None, "hackernews", "https://news.ycombinator.com/item?id=123456"),
        (None, "science", None),
        (None, "x", None),
        (None, "all", None),
    ],
)
def test_permalink_prefers_platform_column(platform, community, expected):
    post = {"id": "123456", "title": "Hi", "subreddit": community, "platform": platform}
    assert build_links(normalize_posts([post]).row(0, named=True))["discussion"] == expected


def test_registry_imports_no_heavy_library():
    code = "import sys, viralitynet.platforms.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "viralitynet.platforms.reddit" in modules and {"httpx", "polars", "tenacity"}.isdisjoint(modules)

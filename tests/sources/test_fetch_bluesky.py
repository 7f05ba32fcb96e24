"""Fetching Bluesky accounts and custom feeds."""

import pytest

from tests.mocks.bluesky import build_item, format_time
from tests.mocks.server import BAD_GATEWAY, DISCONNECT, LOGIN_PAGE, TRUNCATE, Response
from viralitynet.errors import InputError
from viralitynet.io.service import ServiceError
from viralitynet.sources.fetch import Downloader
from viralitynet.sources.load import Sources, load_posts

MONDAY = 1709510400  # 2024-03-04
DAY = 86400
TIMES = list(range(MONDAY - DAY, MONDAY + 9 * DAY, DAY // 60))
WEEK_TIMES = TIMES[60:480]


@pytest.fixture
def bluesky(internet):
    internet.bluesky.items = [build_item(time, time, like_count=time % 97) for time in TIMES]
    return internet.bluesky


def fetch_week(feed="al.example"):
    return Downloader("2024-03-04", "2024-03-11").fetch_posts("bluesky", [feed]).table


def test_fetch_account_retries_faults_and_caches(bluesky):
    bluesky.inject_faults(
        BAD_GATEWAY, TRUNCATE, DISCONNECT, LOGIN_PAGE, Response(429), Response(200, {}), after=2
    )
    posts = fetch_week()
    assert posts.select("created_utc", "score").rows() == [(time, time % 97) for time in WEEK_TIMES]
    assert set(posts.select("platform", "subreddit", "author").rows()) == {
        ("bluesky", "al.example", "al.example")
    }
    bluesky.requests.clear()
    assert load_posts(Sources(("bsky/Al.example",), since="2024-03-04", until="2024-03-11")).equals(posts)
    assert not bluesky.requests


@pytest.mark.parametrize("is_cursor_valid", [True, False])
def test_fetch_account_resumes_from_saved_cursor(bluesky, is_cursor_valid):
    bluesky.inject_faults(Response(403), after=5)
    with pytest.raises(ServiceError):
        fetch_week()
    first_queries = [request.query for request in bluesky.requests[:2]]
    bluesky.requests.clear()
    bluesky.cursor_prefix = "v1 " if is_cursor_valid else "v2 "
    assert fetch_week()["created_utc"].to_list() == WEEK_TIMES
    assert (bluesky.requests[1].query not in first_queries) == is_cursor_valid


def test_fetch_skips_reposts_replies_and_restricted_posts(internet, cli, tmp_path):
    repost = {"$type": "app.bsky.feed.defs#reasonRepost", "indexedAt": format_time(MONDAY + 500)}
    internet.bluesky.items = [
        build_item("own", MONDAY, record={"embed": {"external": {"uri": "https://example.org/a"}}}),
        build_item("repost", MONDAY + 1, reason=repost),
        build_item("reply", MONDAY + 2, record={"reply": {"root": {}}}),
        build_item("restricted", MONDAY + 3, author={"labels": [{"val": "!no-unauthenticated"}]}),
        build_item("malformed", MONDAY + 4, text=7, record={"embed": []}),
    ]
    assert fetch_week().select("title", "url").rows() == [("Hi", "https://example.org/a"), ("", None)]
    result = cli("fetch", "bluesky", "bsky/al.example", "--since", "2024-03-04", "--out", tmp_path / "p.csv")
    assert (
        result.code == 0 and "reposts (1), posts for logged-in readers only (1), replies (1)" in result.stderr
    )


@pytest.mark.parametrize("created_at", ["2999-01-01T00:00:00Z", "2024-03-04T01:00:00Z", "yesterday"])
def test_fetch_replaces_distant_creation_time(internet, created_at):
    internet.bluesky.items = [build_item("3k2", MONDAY + DAY, record={"createdAt": created_at})]
    assert fetch_week()["created_utc"].to_list() == [MONDAY + DAY + 1]


def test_fetch_keeps_order_despite_backdated_post(bluesky):
    bluesky.items.append(build_item("3k2", MONDAY + 6 * DAY, record={"createdAt": format_time(MONDAY)}))
    assert fetch_week()["created_utc"].to_list() == WEEK_TIMES


def test_fetch_custom_feed_sorts_ranking_and_never_caches(bluesky):
    assert fetch_week("bsky/al.example/feed/Hot")["created_utc"].to_list() == WEEK_TIMES
    bluesky.items = bluesky.items[:100]
    assert fetch_week("bsky/did:plc:abc/feed/Hot")["created_utc"].to_list() == WEEK_TIMES[:40]
    assert len(fetch_week("bsky/al.example/feed/Hot")) == 40


def test_fetch_reports_unknown_and_invalid_account(bluesky):
    with pytest.raises(ServiceError, match="Profile not found"):
        fetch_week("bo.example")
    with pytest.raises(InputError) as caught:
        fetch_week("al")
    assert caught.value.code == "invalid_community"

"""Each platform's export is read without options."""

import json

import pytest

from tests.mocks.bluesky import build_item
from viralitynet import read_posts
from viralitynet.posts.read import normalize_posts
from viralitynet.triage.links import build_links

TIME, ISO_TIME, X_TIME = 1709510400, "2024-03-04T00:00:00.000Z", "Mon Mar 04 00:00:00 +0000 2024"
BLUESKY_ITEM = build_item("3k2", TIME - 1, "Q&A", 7)
BLUESKY_LINK, X_LINK = "https://bsky.app/profile/did:plc:abc/post/3k2", "https://x.com/i/status/20"
X_V1 = {"id_str": "20", "full_text": "Q&amp;A", "created_at": X_TIME, "favorite_count": "7"}
X_V2 = {"id": "20", "text": "Q&amp;A", "created_at": ISO_TIME, "public_metrics": {"like_count": 7}}
STATUS = {"id": "5", "content": "<p>Q&amp;A</p>", "created_at": ISO_TIME, "favourites_count": 7}
STATUS |= {"account": {"acct": "al"}, "url": "https://example.social/@al/5"}
VIDEO = {"id": "abcdefghijk", "snippet": {"title": "Q&A", "publishedAt": ISO_TIME}}
VIDEO |= {"statistics": {"viewCount": "7"}}


@pytest.mark.parametrize(
    ("platform", "record", "link"),
    [
        ("bluesky", BLUESKY_ITEM, BLUESKY_LINK),
        ("bluesky", BLUESKY_ITEM["post"], BLUESKY_LINK),
        ("x", X_V1, X_LINK),
        ("x", {"tweet": X_V1}, X_LINK),
        ("x", X_V2, X_LINK),
        ("mastodon", STATUS, STATUS["url"]),
        ("youtube", VIDEO, "https://www.youtube.com/watch?v=abcdefghijk"),
    ],
)
def test_read_posts_recognizes_export(tmp_path, platform, record, link):
    (path := tmp_path / "export.jsonl").write_text(json.dumps(record) + "\n")
    (post,) = read_posts(path).to_dicts()
    names = ("platform", "subreddit", "title", "created_utc", "score")
    assert [post[name] for name in names] == [platform, platform, "Q&A", TIME, 7]
    assert build_links(post)["discussion"] == link


def test_generic_names_do_not_imply_platform():
    record = {"title": "Hi", "subreddit": "youtube", "uri": "a", "author_id": "3", "indexed_at": ISO_TIME}
    assert normalize_posts([record]).select("platform", "id", "author", "created_utc").row(0) == (None,) * 4

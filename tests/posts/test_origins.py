"""Communities, platforms, ids and permalinks come from evidence only."""

import json

import polars as pl
import pytest

from viralitynet.posts.read import Reading, normalize_posts, read_posts

SPACE = "https://www.reddit.com/r/Space/comments/aaa111/comet/"
BAKING = "https://old.reddit.com/r/baking/comments/aaa112/bread/"
ARTICLE = "https://example.org/a"
TIME, TIMESTAMP = "2024-03-01T00:00:00.000Z", 1_709_251_200


@pytest.fixture(params=[1, 40], ids=["small", "large"])
def normalize_columns(request):
    def normalize_and_select(*names, reading=None, **columns):
        table = pl.concat([pl.DataFrame({"title": ["a", "b"], **columns})] * request.param)
        return normalize_posts(table, reading).select(names).head(2).rows()

    return normalize_and_select


@pytest.mark.parametrize("column", ["link", "permalink", "url", "Post URL", "full_link"])
def test_reddit_links_give_community_id_and_platform(normalize_columns, column):
    assert normalize_columns("subreddit", "id", "platform", "permalink", **{column: [SPACE, BAKING]}) == [
        ("space", "aaa111", "reddit", SPACE),
        ("baking", "aaa112", "reddit", BAKING),
    ]


@pytest.mark.parametrize(("own", "shared"), [("link", "url"), ("url", "link")])
def test_shared_link_is_kept_beside_permalink(normalize_columns, own, shared):
    columns = {own: [SPACE, BAKING], shared: [ARTICLE, None]}
    assert normalize_columns("subreddit", "url", **columns) == [("space", ARTICLE), ("baking", None)]
    rows = normalize_columns("title", reading=Reading(subreddits=("baking",)), **columns)
    assert set(rows) == {("b",)}


def test_links_of_text_posts_do_not_split_community(normalize_columns):
    rows = normalize_columns("subreddit", "platform", id=["aaa111", "aaa999"], url=[SPACE, ARTICLE])
    assert rows == [("all", "reddit")] * 2


@pytest.mark.parametrize("column", ["url", "link"])
def test_link_to_other_community_is_no_permalink(normalize_columns, column):
    rows = normalize_columns(
        "subreddit", "permalink", "id", subreddit=["bestof"] * 2, **{column: [SPACE, BAKING]}
    )
    assert rows == [("bestof", None, None)] * 2


def test_draft_that_shares_reddit_link_keeps_default_community():
    assert normalize_posts({"title": "Hi", "url": SPACE}).select("subreddit", "id").row(0) == ("all", None)


def test_relative_permalink_becomes_absolute(normalize_columns):
    rows = normalize_columns("permalink", "platform", permalink=["/r/Space/comments/aaa111/comet/", ARTICLE])
    assert rows == [(SPACE, "reddit"), (ARTICLE, None)]


def test_own_ids_are_no_evidence_of_reddit(normalize_columns):
    rows = normalize_columns("id", "platform", id=["10001", "t3_aaa111"], subreddit=["space", "space"])
    assert rows == [("10001", None), ("aaa111", "reddit")]
    assert normalize_columns("platform", upvote_ratio=[0.5, 1.0]) == [("reddit",)] * 2


def test_unrelated_columns_with_schema_names_change_nothing(normalize_columns):
    columns = {"label": ["1", "0"], "removed_later": [True, False], "platform": ["iOS", "web"]}
    assert normalize_columns(*columns, "removed", **columns) == [(None, False, None, False)] * 2


EXPORTS = {
    "bluesky": {
        "uri": "at://did:plc:abc/app.bsky.feed.post/3k2",
        "author": {"did": "did:plc:abc", "handle": "al"},
        "record": {"text": "Q&A today", "createdAt": TIME},
        "indexedAt": TIME,
        "likeCount": 7,
        "replyCount": 2,
    },
    "mastodon": {
        "id": "1120",
        "created_at": TIME,
        "content": "<p>Q&amp;A today</p>",
        "account": {"id": "9", "acct": "al"},
        "favourites_count": 7,
        "replies_count": 2,
    },
    "x": {
        "id": "1763",
        "created_at": TIME,
        "text": "Q&amp;A today",
        "author": {"id": "9", "username": "al"},
        "public_metrics": {"like_count": 7, "reply_count": 2},
    },
    "youtube": {
        "id": "abcdefghijk",
        "snippet": {"title": "Q&A today", "publishedAt": TIME, "channelTitle": "al", "description": ""},
        "statistics": {"viewCount": "7", "commentCount": "2"},
    },
}


@pytest.mark.parametrize("is_flat", [False, True], ids=["json", "csv"])
@pytest.mark.parametrize("platform", EXPORTS)
def test_read_posts_reads_export_without_options(tmp_path, platform, is_flat):
    record, warnings = EXPORTS[platform], []
    (tmp_path / "posts").write_text(
        pl.json_normalize([record]).write_csv() if is_flat else json.dumps([record])
    )
    posts = read_posts(tmp_path / "posts", on_warning=warnings.append)
    assert posts.select("title", "selftext", "author", "created_utc", "score", "num_comments").rows() == [
        ("Q&A today", "", "al", TIMESTAMP, 7, 2)
    ]
    assert posts.select("id", "platform", "subreddit").row(0) == (
        record.get("id") or record["uri"],
        platform,
        platform,
    )
    assert warnings == []


def test_text_is_title_only_without_title_column(tmp_path):
    (tmp_path / "posts.csv").write_text("text,score\nHello,3\n")
    (tmp_path / "drafts.csv").write_text("title,format,source\nHello,text,user\n")
    warnings = []
    posts = read_posts(tmp_path / "posts.csv", tmp_path / "drafts.csv", on_warning=warnings.append)
    assert posts.select("title", "selftext").rows() == [("Hello", "")] * 2
    assert ["the text in 'text' is used as the title" in warning for warning in warnings] == [True]
    posts = normalize_posts([{"title": "", "text": "Hi", "platform": name} for name in ("bluesky", "reddit")])
    assert posts.select("title", "selftext").rows() == [("Hi", ""), ("", "Hi")]

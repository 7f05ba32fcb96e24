"""Text, links and names come out as the poster typed them."""

import html
import json

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from viralitynet.io.write import write_table
from viralitynet.posts.read import Reading, normalize_posts, read_posts
from viralitynet.posts.values import MAX_LOOP_ROWS


def normalize_post(**fields):
    """Normalize one post, and check that the loop for small tables agrees with the polars path."""
    fields = {"title": "Hi"} | fields
    post = normalize_posts(fields).row(0, named=True)
    assert normalize_posts([fields] * (MAX_LOOP_ROWS + 1)).row(-1, named=True) == post
    return post


@pytest.mark.parametrize("platform", ["reddit", None])
def test_normalize_posts_decodes_entities_once(platform):
    post = normalize_post(
        title="Q&amp;A: is 3 &gt; 2?",
        selftext="&gt; Write `&amp;amp;` or &amp;#x200B;",
        url="https://example.org/?a=1&amp;b=2&copy=3",
        platform=platform,
    )
    assert post["title"] == "Q&A: is 3 > 2?"
    assert post["selftext"] == "> Write `&amp;` or &#x200B;"
    assert post["url"] == "https://example.org/?a=1&b=2&copy=3"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("It&#x27;s <i>good</i>.<p>Is 1 &lt; 2?", "It's good.\n\nIs 1 < 2?"),
        ("It&#x27;s <i>.ie or more", "It's .ie or more"),
        ("One<p>Two", "One\n\nTwo"),
        ("Code:<p><pre><code>  &lt;p&gt;a &amp;&amp; b\n</code></pre>\nEnd", "Code:\n\n  <p>a && b\n\nEnd"),
        (
            'See <a href="https:&#x2F;&#x2F;a.org&#x2F;long?b=1&amp;c" rel="nofollow">'
            "https:&#x2F;&#x2F;a.org&#x2F;l...</a>",
            "See https://a.org/long?b=1&c",
        ),
        ('<p>Hi <a href="https://a.org/@al">@<span>al</span></a><br />Bye</p>', "Hi @al\nBye"),
    ],
)
def test_normalize_posts_converts_html_bodies(body, expected):
    assert normalize_post(selftext=body, subreddit="hackernews")["selftext"] == expected


@pytest.mark.parametrize("platform", ["reddit", "hackernews", "mastodon", None])
@pytest.mark.parametrize(
    "text",
    [
        "AT&T; R&D",
        "Span<T> and Vec<i> in C#",
        "if a<b && b>c",
        "Wrap it in a <p> element",
        "Write `<br>` there",
        "Why &amp; stands for &",
        "I <3 a.org/?x=1&copy=2",
    ],
)
def test_normalize_posts_keeps_plain_text(platform, text):
    post = normalize_post(title=text, selftext=text, platform=platform)
    assert (post["title"], post["selftext"]) == (text, text)


def test_normalize_posts_decodes_nothing_on_plain_platform():
    assert normalize_post(title="Write &amp;", platform="bluesky")["title"] == "Write &amp;"


PIECES = [
    "&",
    "amp;",
    "&lt;",
    "&#x27;",
    "&nbsp;",
    "<p>",
    "<i>",
    "</i>",
    ">",
    "a",
    " ",
    "\r",
    "e\u0301",
    "u/",
    "t3_",
    "NA",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@given(TEXT)
def test_normalize_posts_inverts_reddit_escaping(text):
    escaped = html.escape(text, quote=False)
    assert (
        normalize_post(title=escaped, platform="reddit")["title"]
        == normalize_post(title=text, platform="bluesky")["title"]
    )


@given(TEXT, st.sampled_from(["reddit", "hackernews", "mastodon", None]))
@example("&amp;amp;", None)
@example("a&lt;p&gt;b", "hackernews")
def test_normalize_posts_is_idempotent(text, platform):
    post = normalize_post(
        **dict.fromkeys(("id", "title", "selftext", "author", "url"), text), platform=platform
    )
    assert normalize_post(**post) == post


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_read_posts_does_not_decode_written_table_again(tmp_path, suffix):
    posts = normalize_posts(
        {"title": "Write &amp;amp;", "selftext": "a&lt;p&gt;b", "subreddit": "hackernews"}
    )
    write_table(posts, tmp_path / f"posts{suffix}")
    assert read_posts(tmp_path).select("title", "selftext").row(0) == ("Write &amp;", "a<p>b")


def test_normalize_posts_decodes_rows_stored_without_marker_column():
    decoded = normalize_posts({"title": "Write &amp;amp;", "platform": "reddit"})
    stored = decoded.with_columns(title=pl.lit("Q&amp;A")).drop(
        "permalink", "stickied", "removed_later", "label"
    )
    posts = normalize_posts(pl.concat([stored, decoded], how="diagonal"), Reading())
    assert posts["title"].to_list() == ["Q&A", "Write &amp;"]


@pytest.mark.parametrize(
    ("author", "expected"),
    [("u/al", "al"), ("/u/al", "al"), ("u/[deleted]", None), ("[deleted]", None), ("ulf", "ulf")],
)
def test_normalize_posts_strips_author_prefix(author, expected):
    assert normalize_post(author=author)["author"] == expected


def test_lone_surrogate_is_replaced_in_memory_and_in_files(tmp_path):
    record = {
        "title": "Comet \ud83d seen",
        "selftext": "\udc00",
        "subreddit": "sp\ud800",
        "author": "a\udfff",
    }
    (tmp_path / "posts.jsonl").write_text(json.dumps(record))
    posts = read_posts(tmp_path / "posts.jsonl")
    assert posts["title"][0] == "Comet ? seen"
    assert normalize_posts(record).equals(posts)
    assert normalize_posts({name: [value] for name, value in record.items()}).equals(posts)

"""The user's own features, label and engagement."""

import json

import polars as pl
import pytest

from tests.io.tables import assert_input_error
from viralitynet.io import streams
from viralitynet.posts.normalization import list_unused_columns
from viralitynet.posts.read import Reading, normalize_posts, read_posts
from viralitynet.posts.schema import SCHEMA


@pytest.fixture
def read_files(tmp_path):
    def write_and_read(*contents, **options):
        for index, content in enumerate(contents):
            (tmp_path / f"part{index}").write_text(content)
        return read_posts(
            *(tmp_path / f"part{index}" for index in range(len(contents))), reading=Reading(**options)
        )

    return write_and_read


def test_features_are_typed_and_follow_schema(read_files):
    posts = read_files(
        "title,Length,has_image,desk,zip,Text,platform\n"
        "a,1.5,TRUE,News,02139,Long read,iOS\nb,NA,,,94110,,web\n",
        features=("length", "has_image", "desk", "zip", "Text", "platform"),
    )
    assert posts.columns[: len(SCHEMA)] == SCHEMA.names()
    assert posts.drop(SCHEMA.names()).to_dict(as_series=False) == {
        "length": [1.5, None],
        "has_image": [True, None],
        "desk": ["News", None],
        "zip": ["02139", "94110"],
        "Text": ["Long read", None],
        "original_platform": ["iOS", "web"],
    }
    assert posts["selftext"].to_list() == ["Long read", ""]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["", "2", "2.5"], [None, 2.0, 2.5]),
        (["", "TRUE", "false"], [None, True, False]),
        (["1.50", "TRUE", "many"], ["1.5", "true", "many"]),
    ],
)
def test_feature_is_same_in_one_file_and_in_several(read_files, values, expected):
    rows = [f"a,{value}\n" for value in values]
    together = read_files("title,size\n" + "".join(rows), features=("size",))
    assert together["size"].to_list() == expected
    assert read_files(*("title,size\n" + row for row in rows), features=("size",)).equals(together)


def test_nested_feature_may_be_absent_from_later_records(read_files, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 100)
    records = [{"title": "a", "video": {"durationSeconds": 30}}] + [{"title": "b"}] * 50
    posts = read_files("\n".join(map(json.dumps, records)), features=("video.durationSeconds",))
    assert posts["video.durationSeconds"].to_list() == [30] + [None] * 50


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"features": ("lenght",)}, "missing_feature"),
        ({"label": "lenght"}, "missing_label"),
        ({"engagement": "2*lenght"}, "missing_column"),
    ],
)
def test_missing_column_is_named(read_files, options, code):
    for content in ("title,length\na,1\n", '{"title": "a", "length": 1}'):
        with assert_input_error(code, "'lenght'"):
            read_files(content, **options)


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        ("upvote_ratio", "counts votes"),
        ("Score", "counts votes"),
        ("total_awards_received", "counts awards"),
        ("gilded", "counts awards"),
        ("# Comments", "counts comments"),
        ("replies_count", "counts comments"),
        ("likeCount", "counts reactions"),
        ("statistics.viewCount", "counts views"),
        ("removed_by_category", "moderation"),
        ("Hit", "is the label"),
        ("claps", "engagement expression"),
        ("pts", "counts votes"),
    ],
)
def test_feature_recorded_after_posting_is_refused(column, reason):
    with assert_input_error("leaking_feature", reason):
        Reading({"score": "pts"}, features=(column,), label="hit", engagement="2*claps")


def test_feature_known_before_posting_is_accepted():
    names = ("followers", "author_karma", "previous_views", "is_reply", "quote", "word_count", "user.likes")
    assert Reading(features=names).features == names


def test_label_is_read_only_on_request(read_files):
    content = "title,label\na,1\nb,No\nc,TRUE\nd,\ne,0.0\n"
    assert read_files(content, label="label")["label"].to_list() == [True, False, True, None, False]
    assert read_files(content)["label"].count() == 0
    with assert_input_error("invalid_label", r"'2' \(line 7\)"):
        read_files(content + "f,2\n", label="label")


def test_label_column_fills_no_other_field(read_files):
    assert read_files("title,removed\na,1\n", label="removed").select("label", "removed").row(0) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("likes + 2*reposts", [1206, None]),
        ("(likes - -reposts) / 2", [601.5, None]),
        ("'Shares (all)' * 1.0 + score", [12, 1]),
        ("likes / score", [600, None]),
    ],
)
def test_engagement_defines_score(read_files, expression, expected):
    posts = read_files(
        "title,Likes,reposts,Shares (all),points\na,1.2k,3,10,2\nb,5,,1,0\n", engagement=expression
    )
    assert posts["score"].to_list() == expected
    assert posts["score"].dtype == pl.Series(expected).dtype


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "likes +",
        "2 likes",
        "3",
        "likes ** 2",
        "print(likes)",
        "likes[0]",
        "1e999*likes",
        "a\0",
        "-" * 600 + "a",
    ],
)
def test_malformed_engagement_is_refused(expression):
    with assert_input_error("invalid_engagement", r"likes \+ 2\*reposts"):
        Reading(engagement=expression)


def test_scores_are_floats_only_with_decimals(read_files):
    assert read_files("title,score\na,3.0\nb,1.2k\n").schema == SCHEMA
    posts = read_files("title,score\na,3\n", "title,score\nb,0.25\n")
    assert posts["score"].to_list() == [3, 0.25]
    assert normalize_posts(posts) is posts


def test_second_normalization_keeps_user_columns():
    reading = Reading(
        features=("platform", "pinned_by_desk", "type"), label="hit", engagement="score + 2*reposts"
    )
    columns = {
        "platform": "iOS",
        "pinned_by_desk": True,
        "type": "photo",
        "hit": "yes",
        "score": 1,
        "reposts": 2,
    }
    posts = normalize_posts({"title": "a", **columns}, reading)
    assert posts.select("score", "label", "original_platform").row(0) == (5, True, "iOS")
    assert normalize_posts(posts, reading).equals(posts)
    assert normalize_posts(posts).equals(posts)


def test_list_unused_columns_omits_fields_and_requested_columns():
    names = ["Headline", "score", "ups", "date", "time", "desk", "length", "label", "hit", "likes", "notes"]
    table = pl.DataFrame({name: ["1"] for name in names})
    reading = Reading(features=("Length",), label="hit", engagement="score + likes")
    assert list_unused_columns(table, reading) == ["ups", "desk", "label", "notes"]
    assert list_unused_columns(pl.DataFrame([{"snippet": {"title": "a"}, "etag": "b"}])) == ["etag"]

"""`PostFilter`: communities, keywords, topics and lift."""

import polars as pl
import pytest

from viralitynet.errors import InputError
from viralitynet.posts.read import normalize_posts
from viralitynet.triage.filters import PostFilter


def match_titles(predictor, titles, **filters):
    posts = normalize_posts([{"title": title} for title in titles])
    return PostFilter(**filters).matches_content(predictor, posts).to_list()


@pytest.mark.parametrize(
    ("keyword", "matching", "other"),
    [
        ("art", "Modern ART's end", "The party starts"),
        ("C++", "Why c++, again", "Why C and ObjC++"),
        ("$GME", "Buy $gme!", "Buy GME or $GMEX"),
        ("a.*b", "The pattern a.*b", "a and b"),
        ("(", "Sad :(", "Sad"),
        ("voter fraud", "Voter \u00a0Fraud claims", "Fraud by a voter"),
        ("don't", "Don\u2019t panic", "Don panics"),
        ("straße", "Die STRASSE", "Die Straßenbahn"),
        ("выборы", "ВЫБОРЫ прошли", "Перевыборы"),
        ("istanbul", "İSTANBUL", "İstanbullu"),
        ("選挙", "米大統領選挙の結果", "選手の結果"),
        ("iphone", "新しいiPhoneの価格", "新しいiPhones"),
        ("कम", "दाम कम है", "कमी है"),
    ],
)
def test_keywords_are_literal_whole_words(forecaster, keyword, matching, other):
    assert match_titles(forecaster, [matching, other], match=keyword) == [True, False]
    assert match_titles(forecaster, [matching, other], exclude=[keyword]) == [False, True]


def test_filters_combine_and_read_the_body(forecaster):
    posts = normalize_posts(
        [
            {"title": "Results", "selftext": "The ballot count", "subreddit": "News"},
            {"title": "Ballot results", "selftext": "A megathread", "subreddit": "news"},
            {"title": "Ballot results", "subreddit": "pics"},
            {"title": "Results", "subreddit": "news"},
        ]
    )
    post_filter = PostFilter(["r/NEWS"], match=["recount", "ballot"], exclude="megathread")
    assert post_filter.matches_content(forecaster, posts).to_list() == [True, False, False, False]
    assert post_filter.matches_content(forecaster, posts.clear()).to_list() == []


def test_topics_match_by_meaning(forecaster):
    titles = ["Voters allege rigged ballots and fraudulent elections", "My sourdough recipe", "A new comet"]
    assert match_titles(forecaster, titles, topics="election fraud") == [True, False, False]
    assert match_titles(forecaster, titles, topics="election fraud", match="comet") == [True, False, True]


def test_min_lift_overrides_the_default():
    scored = pl.DataFrame({"lift": [0.5, 1.0, 2.0, None]})
    assert PostFilter().matches_lift(scored, default=1).to_list() == [False, True, True, False]
    assert PostFilter(min_lift=0).matches_lift(scored, default=1).to_list() == [True, True, True, False]


@pytest.mark.parametrize(
    ("filters", "code"),
    [
        ({"match": [" "]}, "invalid_filter"),
        ({"topics": [3]}, "invalid_filter"),
        ({"exclude": ["a"] * 1001}, "invalid_filter"),
        ({"min_lift": float("nan")}, "invalid_min_lift"),
    ],
)
def test_invalid_filters_are_refused(filters, code):
    with pytest.raises(InputError) as error:
        PostFilter(**filters)
    assert error.value.code == code

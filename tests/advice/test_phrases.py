"""Titles are split into phrases, none of which is only function words."""

import pytest

from viralitynet.advice.phrases import MAX_PHRASES, split_phrases


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Fed is set to raise interest rates", ["Fed", "is set", "to raise interest rates"]),
        ("A letter from New York Times staff", ["A letter", "from New York Times", "staff"]),
        ("What the comet is made of", ["What the comet", "is made of"]),
        ("Here it is: a comet, at last", ["Here it is: a comet,", "at last"]),
        ("Comet - what it is: a guide", ["Comet -", "what it is: a guide"]),
        ("WHO and US clash", ["WHO", "and US clash"]),
        ("THE END OF IT ALL IS NEAR", ["THE END", "OF IT ALL IS NEAR"]),
        ("Comet tonight", ["Comet", "tonight"]),
        ("The comet", []),
        ("to the of and to a", []),
        ("", []),
    ],
)
def test_split_phrases_attaches_function_words(title, expected):
    phrases = split_phrases(title)
    assert [phrase.rstrip() for phrase in phrases] == expected
    assert "".join(phrases) == (title if expected else "")


def test_split_phrases_limits_phrase_count():
    title = "la " * 1000
    phrases = split_phrases(title)
    assert MAX_PHRASES / 2 < len(phrases) <= MAX_PHRASES
    assert "".join(phrases) == title

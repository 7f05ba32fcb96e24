"""Appendix C's nine features, against worked values."""

import math

import pytest

from viralitynet.features.metadata import MetadataEncoder
from viralitynet.posts.read import normalize_posts

# These two days are 5,686 and 6,052 days after 2005-06-23.
SATURDAY = {
    "title": "é" * 9,
    "created_utc": "2021-01-16T06:59:00Z",
    "subreddit": "a",
    "subreddit_subscribers": 99,
}
MONDAY = {
    "title": "x" * 99,
    "selftext": "y" * 20,
    "created_utc": "2022-01-17T12:00:00Z",
    "subreddit": "b",
    "subreddit_subscribers": 9999,
}


def test_encode_structure_matches_worked_values():
    posts = normalize_posts([SATURDAY, MONDAY])
    saturday, monday = MetadataEncoder.fit(posts).encode_structure(posts)
    age = math.log10(5686) / math.log10(6052)
    assert saturday == pytest.approx([1, 0, 5 / 6, age, 0.5, 0, 0, 0.5, 1], abs=1e-6)
    assert monday == pytest.approx([0, -1, 0, 1, 1, 1, 1, 1, 0], abs=1e-6)


def test_encoder_scales_new_posts_by_training_rows():
    encoder = MetadataEncoder.fit(normalize_posts([SATURDAY, MONDAY]))
    drafts = normalize_posts(
        [{"title": "z" * 9999, "created_utc": "2030-01-01", "subreddit": name} for name in "ac"]
    )
    assert encoder.encode_structure(drafts)[0, [4, 7]] == pytest.approx([2, 0.5])
    assert encoder.encode_communities(drafts).tolist() == [1, 0]
    assert encoder.encode_years(drafts).tolist() == [1, 1]

"""The feature groups against worked values, and the hashes that saved models rely on."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from viralitynet import Config, Encoder, Trends
from viralitynet.config import MINILM
from viralitynet.features.history import History
from viralitynet.features.inputs import ModelInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.features.registry import FEATURE_GROUPS
from viralitynet.posts.read import normalize_posts
from viralitynet.timeutils import DAY, HOUR

START = 19_723 * DAY  # Monday, 2024-01-01
HISTORY = [
    {
        "title": title,
        "author": author,
        "score": score,
        "created_utc": START + hours * HOUR,
        "subreddit": "space",
    }
    for title, author, score, hours in [
        ("Tax rules change", "bo", 10, 0),
        ("Comet visible tonight", "al", 100, 24),
        ("Bread recipe", "al", 1, 48),
        ("Comet seen tonight", "al", 900, 95),
    ]
]
DRAFT = {
    "title": "Comet visible tonight",
    "author": "AL",
    "subreddit": "space",
    "created_utc": START + 97 * HOUR,
}


@pytest.fixture(scope="module")
def build_inputs():
    encoder = Encoder(MINILM)

    def build(records, trends=None):
        posts = normalize_posts(records)
        context = TrendContext.build(posts, trends, encoder, "earlier")
        return ModelInputs(posts, TextEmbeddings.encode(posts, encoder), context, MetadataEncoder.fit(posts))

    return build


@pytest.fixture(scope="module")
def compute_group(build_inputs):
    earlier = build_inputs(HISTORY)
    history = History.build(earlier.posts, earlier.group_keys, earlier.texts.titles, Config())

    def compute(name, post, trends=None):
        group = FEATURE_GROUPS[name].fit(earlier.posts, Config())
        features = group.compute(
            build_inputs([post], trends), history.get_cutoff(np.array([post["created_utc"]]))
        )
        return {name: float(values[0]) for name, values in features.items()}

    return compute


def test_target_encoding_reads_only_labeled_posts(compute_group):
    features = compute_group("target_encoding", DRAFT)
    # The author's two labeled posts ranked 2nd of 2 and 1st of 3; the third is two hours old.
    assert features["author_count"] == 2
    assert features["author_mean_rank"] == pytest.approx((0.75 - 0.5 + 1 / 6 - 0.5) / 5, abs=1e-4)
    assert features["author_viral_rate"] == pytest.approx(1 / 5)
    assert features["author_mean_log_score"] == pytest.approx(np.log(101 * 2) / 2, abs=1e-4)
    assert (features["author_count_24h"], features["author_count_1h"], features["title_count"]) == (1, 0, 1)
    assert (features["author_first_post_age"], features["history_age"]) == (DAY, 49 * HOUR)
    assert np.isnan(features["domain_count"])


def test_neighbors_read_nearest_labeled_title(compute_group):
    features = compute_group("neighbors", DRAFT)
    assert features["nearest_cosine"] == pytest.approx(1.1, abs=0.002)
    assert features["nearest_target"] == pytest.approx(0.75**5)
    assert (features["nearest_age"], features["topic_count_24h"]) == (73 * HOUR, 1)


def test_trend_alignment_decays_with_age(compute_group):
    trends = Trends(pl.DataFrame({"date": [date(2024, 1, 1)], "term": [DRAFT["title"]], "weight": [7.0]}))
    weight = np.log(2) / 2  # the median weight, four days old with a half-life of three
    assert list(compute_group("trend_alignment", DRAFT, trends).values()) == pytest.approx([1, weight], 0.01)
    assert np.isnan(list(compute_group("trend_alignment", DRAFT).values())).all()


def test_post_features_match_worked_values(compute_group):
    assert compute_group("time", DRAFT) == {"hour": 1, "weekday": 4}
    assert compute_group("community", DRAFT) == {"in space": 1}
    features = compute_group("text_statistics", DRAFT | {"title": "Is it 42?", "url": "http://a.org/b/c"})
    names = ("title_words", "digits", "questions", "link_depth")
    assert [features[name] for name in names] == [3, 2, 1, 2]


def test_hashes_match_released_values(build_inputs):
    url = "https://www.example.org/a?utm_source=x"
    inputs = build_inputs(
        [{"title": "Hi", "subreddit": "space", "author": "Al", "url": url, "created_utc": 1700000000}]
    )
    assert inputs.group_keys.tolist() == [
        [
            4544754935598977847,
            2761838675138141212,
            4839018360998443161,
            -7399692650362190925,
            -1954230239269120911,
            6973738100100195461,
            2224831343567452406,
            -6295802918668835323,
        ]
    ]
    assert (len(inputs.ngrams.bucket), inputs.ngrams.bucket.sum()) == (20, 6204776)

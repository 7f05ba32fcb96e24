"""Segment effects on simulated posts, in which the true effects are planted."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from viralitynet.embeddings.vectors import Vectors
from viralitynet.importance.effects import estimate_effects
from viralitynet.timeutils import DAY

POST_COUNT = 3000
ROW = pl.int_range(pl.len())


def make_posts(seed=0):
    """Return posts over 100 days, of which a tenth are viral by chance."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "title": [" ".join(f"w{n}" for n in row) for row in rng.integers(300, size=(POST_COUNT, 6))],
            "created_utc": np.sort(rng.integers(100 * DAY, size=POST_COUNT)),
            "author": rng.integers(800, size=POST_COUNT),
            "site": [f"site{n}.example" for n in rng.integers(20, size=POST_COUNT)],
            "link": np.arange(POST_COUNT),
            "viral": rng.random(POST_COUNT) < 0.1,
            "draw": rng.random(POST_COUNT),
        }
    ).with_columns(subreddit=pl.lit("science"))


def inject_effect(posts, condition, rate, **columns):
    columns["viral"] = pl.col("draw") < rate
    return posts.with_columns(
        pl.when(condition).then(value).otherwise(name).alias(name) for name, value in columns.items()
    )


def add_words(words):
    return pl.lit(words + " ") + pl.col("title")


def find_effects(posts, kind=None, vectors=None, **options):
    vectors = np.random.default_rng(0).normal(size=(len(posts), 4)) if vectors is None else vectors
    effects = estimate_effects(posts, Vectors(vectors.astype(np.float16)), **options).effects
    return {effect.name: effect for effect in effects if kind in (None, effect.kind)}


def test_planted_phrases_are_found_once_with_their_effect():
    posts = inject_effect(make_posts(), ROW % 25 == 0, 0.6, title=add_words("The Purple Giraffe"))
    posts = inject_effect(posts, ROW % 5 == 1, 0, title=add_words("webinar"))
    effects = find_effects(posts)
    assert list(effects) == ["purple giraffe", "webinar"]
    is_member, viral = np.arange(POST_COUNT) % 25 == 0, posts["viral"].to_numpy()
    effect = effects["purple giraffe"]
    assert (effect.posts, effect.effect) == (
        120,
        pytest.approx(viral[is_member].mean() - viral[~is_member].mean()),
    )
    uncorrected = binomtest(int(viral[is_member].sum()), 120).proportion_ci()
    assert 0 < effect.low < uncorrected.low - effect.other_rate - 0.05
    assert effect.high > uncorrected.high - effect.other_rate + 0.05
    assert effects["webinar"].high < 0


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_labels_name_nothing(seed):
    posts = inject_effect(make_posts(seed), ROW % 25 == 0, 0.6, title=add_words("purple giraffe"))
    assert find_effects(posts.with_columns(pl.col("viral").shuffle(seed))) == {}


@pytest.mark.parametrize(
    ("condition", "columns"),
    [
        (ROW % 25 == 0, {"author": 1}),
        (ROW % 25 == 0, {"author": ROW % 2}),
        (ROW % 25 == 0, {"link": -1}),
        (ROW % 25 == 0, {"title": pl.lit("Purple giraffe!")}),
        (ROW < 120, {"created_utc": 0}),
    ],
    ids=["one author", "two authors", "one link", "one title", "one day"],
)
def test_burst_is_not_named(condition, columns):
    posts = inject_effect(make_posts(), ROW % 100 == 51, 0.1, title=add_words("purple giraffe"))
    posts = inject_effect(posts, condition, 1, **{"title": add_words("purple giraffe")} | columns)
    assert find_effects(posts) == {}


def test_single_author_community_is_compared():
    posts = inject_effect(make_posts(), ROW % 25 == 0, 0.6, title=add_words("giraffe")).with_columns(author=1)
    assert list(find_effects(posts)) == ["giraffe"]


def test_prolific_author_does_not_hide_a_phrase():
    posts = inject_effect(make_posts(), ROW % 5 < 2, 0.3, author=1)
    posts = inject_effect(posts, ROW % 21 == 0, 0.6, title=add_words("giraffe"))
    assert list(find_effects(posts)) == ["giraffe"]


def test_stop_words_are_not_phrases():
    posts = inject_effect(
        make_posts(), ROW % 10 == 0, 0.6, title=add_words("It\u2019s not what I don't do, of the")
    )
    assert find_effects(posts, "phrase") == {}


def test_planted_site_hours_and_topic_are_found():
    is_morning = pl.col("created_utc") % DAY // 10800 == 2
    posts = inject_effect(make_posts(), is_morning, 0.4)
    posts = inject_effect(posts, pl.col("site") == "site3.example", 0.6)
    posts = inject_effect(posts, ROW % 20 == 0, 0.6, title=add_words("comet orbit telescope"))
    vectors = np.random.default_rng(0).normal(size=(POST_COUNT, 5)) * [1, 1, 1, 1, 0]
    vectors[::20] = [0, 0, 0, 0, 2]
    effects = find_effects(posts, vectors=vectors)
    assert {(effect.kind, name) for name, effect in effects.items() if effect.low > 0} == {
        ("hours", "06:00-09:00 UTC"),
        ("site", "site3.example"),
        ("topic", "comet, orbit, telescope"),
        ("phrase", "comet orbit telescope"),
    }
    assert find_effects(posts, "hours", with_hours=False) == {}


def test_small_community_and_titles_without_words_are_handled():
    posts = make_posts().with_columns(
        subreddit=pl.when(ROW < 50).then(pl.lit("tiny")).otherwise("subreddit"),
        title=ROW.cast(pl.String),
        site=pl.lit(None, pl.String),
        author=pl.lit(None, pl.Int64),
    )
    results = estimate_effects(posts, Vectors(np.zeros((POST_COUNT, 4), np.float16)), with_hours=False)
    assert (results.small_communities, results.comparisons, results.effects) == (["tiny"], 0, [])

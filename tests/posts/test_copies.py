"""Copies of a post are merged, and different posts are not."""

import numpy as np
import polars as pl
import pytest

from tests.posts.corpus import CREATED, make_corpus, select_random
from viralitynet.config import Config
from viralitynet.posts.audit import audit, select_usable_posts
from viralitynet.posts.labels import compute_corpus_labels, compute_trailing_outcomes
from viralitynet.timeutils import DAY, HOUR

TIME = 1_709_251_237
POST = {"id": "abc1", "title": "Comet seen", "subreddit": "space", "created_utc": TIME, "score": 950}
ROUNDED_TIMES = {
    "seconds": CREATED,
    "minutes": CREATED // 60 * 60,
    "nearest minute": (CREATED + 30) // 60 * 60,
    "dates": CREATED // DAY * DAY,
    "scientific": (CREATED + 5000) // 10_000 * 10_000,
}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"created_utc": TIME - 37}),
        ({}, {"created_utc": TIME + 8 * HOUR, "title": "Comet seen (2024)"}),
        ({}, {"subreddit": None, "created_utc": TIME - 37}),
        ({}, {"subreddit": "The Space Forum"}),
        ({}, {"id": None, "subreddit": None, "created_utc": 1_709_250_000}),
        ({"id": "7"}, {"id": "7", "created_utc": TIME - 37}),
        ({"id": "p7"}, {"id": "p7", "title": "Comet seen (2024)", "created_utc": TIME - 37}),
        ({"id": None, "author": "ann"}, {"id": None, "created_utc": TIME + 23}),
    ],
)
def test_copies_merge_and_keep_precise_time_and_community(first, second):
    for posts in ([POST | first, POST | second], [POST | second, POST | first]):
        usable, report = select_usable_posts(posts)
        assert report.left_out == {"duplicate": 1}
        assert "copies_disagree" not in [finding.kind for finding in report.findings]
        assert usable["created_utc"][0] % 60 == 37
        assert usable["subreddit"][0] != "all"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"id": "abc2"}),
        ({"id": "1"}, {"id": "1", "subreddit": "news"}),
        ({"id": "1"}, {"id": "1", "title": "Other", "created_utc": TIME - 37}),
        ({"id": "1"}, {"id": "1", "created_utc": TIME + DAY}),
        ({"id": "post_1"}, {"id": "post_1", "title": "Other", "created_utc": TIME + 600}),
        ({"id": None}, {"id": None, "created_utc": TIME + 5}),
        ({"id": None, "author": "ann"}, {"id": None, "author": "bob"}),
        ({"id": None, "created_utc": TIME - 37}, {"id": None, "created_utc": TIME - 37 + HOUR, "score": 3}),
    ],
)
def test_different_posts_do_not_merge(first, second):
    assert audit([POST | first, POST | second]).left_out == {}


@pytest.mark.parametrize(
    ("retrieval_ages", "expected_score"),
    [((None, None), 950), ((9 * DAY, 2 * DAY), 2), ((60, None), 950), ((2 * DAY, 2 * DAY), 950)],
)
def test_later_reading_wins_in_either_order(retrieval_ages, expected_score):
    posts = [
        POST | {"score": score, "retrieved_on": age and TIME + age}
        for score, age in zip((2, 950), retrieval_ages, strict=True)
    ]
    for ordered in (posts, posts[::-1]):
        usable, report = select_usable_posts(ordered)
        assert usable["score"].to_list() == [expected_score]
        assert {finding.kind: finding.rows for finding in report.findings}["copies_disagree"] == 1


def label_posts(posts):
    usable, _ = select_usable_posts(posts)
    usable = usable.sort("created_utc", "title")
    labels = compute_trailing_outcomes(usable, Config())["viral"], compute_corpus_labels(usable, Config())
    return usable.select("title", "created_utc", "subreddit", "score", trailing=labels[0], corpus=labels[1])


@pytest.mark.parametrize("precision", ROUNDED_TIMES)
@pytest.mark.parametrize("ids", ["prefixed", "absent", "absent in the copy", "row numbers"])
def test_merging_a_reexport_keeps_the_labels(precision, ids):
    seed = list(ROUNDED_TIMES).index(precision)
    posts = make_corpus(800, stop="2021-02-01", communities=["a", "b"], seed=seed)
    posts = posts.with_columns(id=pl.format("1abc{}x", pl.row_index()))
    copy = posts.sample(fraction=0.8, shuffle=True, seed=seed).with_columns(ROUNDED_TIMES[precision])
    if ids == "row numbers":
        posts, copy = (table.with_columns(id=pl.row_index().cast(pl.String)) for table in (posts, copy))
    elif ids == "prefixed":
        copy = copy.with_columns(
            id="t3_" + pl.col("id"), subreddit="r/" + pl.col("subreddit").str.to_uppercase()
        )
    else:
        posts, copy = posts.drop("id") if ids == "absent" else posts, copy.drop("id")
    assert label_posts(pl.concat([copy, posts], how="diagonal")).equals(label_posts(posts))


def test_reposts_of_one_day_keep_their_scores_beside_a_dates_only_export():
    posts = pl.DataFrame([POST | {"id": None, "created_utc": TIME + 999 * n, "score": n} for n in range(5)])
    assert label_posts(pl.concat([posts, posts.with_columns(ROUNDED_TIMES["dates"])])).equals(
        label_posts(posts)
    )


@pytest.mark.parametrize(
    "config", [Config(), Config.paper(), Config(label="is_hit")], ids=["forecast", "paper", "label"]
)
@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_used_or_counted(config, seed):
    rng = np.random.default_rng(seed)

    def select_rows():
        return select_random(rng.uniform(0.02, 0.2), int(rng.integers(1 << 30)))

    posts = make_corpus(600, seed=seed).with_columns(
        *(pl.when(~select_rows()).then(name) for name in ("id", "title", "created_utc", "score")),
        **{name: select_rows() for name in ("removed", "stickied", "is_comment")},
        is_hit=pl.when(~select_rows()).then(select_rows()),
        retrieved_on=CREATED + pl.when(select_rows()).then(HOUR),
    )
    posts = pl.concat([posts, posts.sample(150, seed=seed)])
    usable, report = select_usable_posts(posts, config=config)
    assert len(report.left_out) >= 7
    assert usable.height == report.usable == posts.height - sum(report.left_out.values())
    assert usable["title"].is_unique().all()
    assert {finding.kind: finding.rows for finding in report.findings}.items() >= report.left_out.items()

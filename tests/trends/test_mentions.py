"""Surges of names and sites among posts."""

import json
import math
from datetime import date, timedelta

import polars as pl
import pytest

from viralitynet.errors import InputError
from viralitynet.timeutils import DAY
from viralitynet.trends.summary import build_post_trends
from viralitynet.trends.table import Trends

FIRST_DAY = 19_000


def make_date(index):
    return date(1970, 1, 1) + timedelta(FIRST_DAY + index)


def make_posts(additions, day_count=10):
    """Return 20 posts a day. `additions` maps a day to the fields of its first posts."""
    defaults = {"title": "Linux is down, as the news says", "url": "https://example.org/a", "author": None}
    rows = []
    for day in range(day_count):
        fields = [*additions.get(day, []), *[{}] * 20][:20]
        rows += [{**defaults, "created_utc": (FIRST_DAY + day) * DAY + 60, **extra} for extra in fields]
    return pl.DataFrame(rows, infer_schema_length=None)


def test_from_posts_finds_name_and_site():
    titles = ["Dolly Parton dies"] * 3 + ["RIP: DOLLY PARTON"]
    posts = make_posts({9: [{"title": title, "url": "https://www.tmz.com/x"} for title in titles]})
    weight = pytest.approx(4 * math.log(10))  # all 4 mentions are in a tenth of the posts
    assert Trends.from_posts(posts).table.rows() == [
        (make_date(9), "Dolly Parton", weight, "posts"),
        (make_date(9), "tmz.com", weight, "posts"),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        [{"title": "Buy Widgets", "author": "spammer"}] * 10,
        [{"title": "Outage"}, {"title": "an outage"}] * 5,
        [{"title": "Widgets"}] * 2,
    ],
    ids=["one author", "common word", "two posts"],
)
def test_from_posts_ignores_non_surges(fields):
    assert not Trends.from_posts(make_posts({9: fields}))


def test_from_posts_finds_slow_surge_over_week():
    posts = make_posts({day: [{"title": "Zig"}] for day in range(28, 35)}, day_count=35)
    table = Trends.from_posts(posts).table
    assert table.row(-1) == (make_date(34), "Zig", pytest.approx(math.log(5)), "posts")


def test_from_posts_depends_on_no_later_post_or_score():
    titles = {5: "Zig", 6: "Zig", 7: "Bun", 8: "zig and bun", 9: "ZIG"}
    posts = make_posts({day: [{"title": title}] * 2 * day for day, title in titles.items()})
    earlier = posts.filter(pl.col("created_utc") < (FIRST_DAY + 8) * DAY).with_columns(score=500)
    expected = Trends.from_posts(posts).table.filter(pl.col("date") < make_date(8))
    assert expected["term"].to_list() == ["Zig", "Zig", "Bun"]
    assert Trends.from_posts(earlier).table.equals(expected)


def test_trends_command_reads_posts(cli, tmp_path):
    posts = make_posts({9: [{"title": "Zig"}] * 5 + [{"title": "Bun", "subreddit": "js"}] * 5})
    posts.rename({"title": "teaser"}).write_csv(path := tmp_path / "posts.csv")
    arguments = ("trends", path, "--out", tmp_path / "trends.csv", "--column", "title=teaser", "--json")
    assert json.loads(cli(*arguments, "--from-posts").stdout)["terms"] == 2
    assert set(Trends.read(tmp_path / "trends.csv").table["term"]) == {"Bun", "Zig"}
    assert json.loads(cli(*arguments, "--from-posts", "--subreddit", "js").stdout)["terms"] == 0
    assert "--from-posts" in cli(*arguments, "--subreddit", "js").stderr


def test_build_post_trends_explains_empty_result_and_protects_input(tmp_path):
    make_posts({}, day_count=1).write_csv(path := tmp_path / "posts.csv")
    _, summary = build_post_trends(path)
    assert (summary.rows, summary.notes[0][:20]) == (0, "There are no surges.")
    with pytest.raises(InputError) as raised:
        build_post_trends(path, output_path=path)
    assert raised.value.code == "output_is_input"

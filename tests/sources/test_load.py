"""Loading posts and trends by name."""

import json
from dataclasses import replace
from datetime import date

import polars as pl
import pytest

from viralitynet.errors import InputError
from viralitynet.posts.options import Reading
from viralitynet.simulate import simulate
from viralitynet.sources.load import Sources, load_posts, load_trends
from viralitynet.timeutils import DAY, day_to_date

JULY_5, JULY_12 = 1625443200, 1626048000
SOURCES = Sources(("r/headlines", "r/Chatter"), ("wikipedia",), "2021-07-05", "2021-07-12")


@pytest.fixture(scope="module")
def july_dataset():
    return simulate(posts=1000, days=30, start=date(2021, 7, 1))


def test_load_trends_covers_windows_of_fetched_posts(internet, july_dataset):
    internet.set_data(july_dataset.posts, july_dataset.views)
    posts = load_posts(SOURCES)
    expected = july_dataset.posts.filter(
        pl.col("subreddit").is_in(["headlines", "chatter"]),
        pl.col("created_utc").is_between(JULY_5, JULY_12 - 1),
    )
    assert sorted(posts.select("id", "score").rows()) == sorted(expected.select("id", "score").rows())
    trends = load_trends(SOURCES, posts)
    requested_days = [request.path[-10:] for request in internet.wikimedia.requests]
    assert (requested_days[0], requested_days[-1], len(requested_days)) == ("2021/06/27", "2021/07/11", 15)
    assert date(2021, 6, 28) <= day_to_date(trends.first_day) < date(2021, 7, 5)


def test_load_fetches_only_new_days(internet, july_dataset):
    internet.set_data(july_dataset.posts, july_dataset.views)
    load_trends(SOURCES, load_posts(SOURCES))
    internet.reddit.requests.clear()
    internet.wikimedia.requests.clear()
    later = replace(SOURCES, until="2021-07-14")
    load_trends(later, load_posts(later))
    assert min(int(request.query["after"]) for request in internet.reddit.requests) == JULY_12 - 1
    assert [request.path[-5:] for request in internet.wikimedia.requests] == ["07/12", "07/13"]


def test_load_until_today_keeps_recent_posts_and_includes_newest_views(internet, july_dataset):
    internet.set_data(july_dataset.posts, july_dataset.views)
    internet.set_time("2021-07-20T09:00")
    sources = Sources(("hackernews",), ("wikipedia",), "2021-07-15")
    posts = load_posts(sources)
    assert len(posts) == july_dataset.posts["created_utc"].is_between(JULY_12 + 3 * DAY, internet.now).sum()
    load_trends(sources, posts)
    assert internet.wikimedia.requests[-1].path.endswith("07/19")


def test_sources_round_trip_is_independent_of_working_directory(july_dataset, tmp_path, monkeypatch):
    july_dataset.write(tmp_path / "dataset")
    monkeypatch.chdir(tmp_path)
    reading = Reading({"title": "title"}, "dmy")
    stored = json.dumps(
        Sources(("dataset",), ("dataset/views.parquet",), "2021-07-05", reading=reading).to_dict()
    )
    monkeypatch.chdir(tmp_path / "dataset")
    sources = Sources.from_dict(json.loads(stored))
    posts = load_posts(sources)
    assert sources.reading == reading
    assert posts.equals(july_dataset.posts.filter(pl.col("created_utc") >= JULY_5))
    assert load_trends(sources, posts).simulated
    assert load_trends(replace(sources, trends=()), posts) is None


def test_load_rejects_incomplete_sources(july_dataset):
    with pytest.raises(InputError) as caught:
        load_posts(Sources(("r/science",)))
    assert caught.value.code == "missing_since"
    with pytest.raises(InputError, match="fetch google-trends") as caught:
        load_trends(Sources((), ("google-trends",)), july_dataset.posts)
    assert caught.value.code == "no_trend_history"


@pytest.mark.parametrize(("stray_time", "extra_count"), [(0, 0), (2**33, 0), (JULY_5 - 900 * DAY, 9)])
def test_load_trends_skips_days_between_stray_time_and_corpus(
    internet, july_dataset, stray_time, extra_count
):
    internet.set_data(views=july_dataset.views)
    load_trends(SOURCES, pl.DataFrame({"created_utc": [stray_time, JULY_5, JULY_5 + DAY, None]}))
    assert len(internet.wikimedia.requests) == 10 + extra_count


def test_load_posts_applies_filters_to_feeds(internet, july_dataset):
    internet.set_data(july_dataset.posts)
    posts = load_posts(replace(SOURCES, reading=Reading(subreddits=("r/Chatter",), since=JULY_12 - 3 * DAY)))
    is_in_period = pl.col("created_utc").is_between(JULY_12 - 3 * DAY, JULY_12 - 1)
    assert sorted(posts["id"]) == sorted(july_dataset.posts.filter(is_in_period, subreddit="chatter")["id"])


@pytest.mark.parametrize(
    ("reading", "code", "name"),
    [
        (Reading(subreddits=("cats",)), "no_matching_feed", "cats"),
        (Reading(timezone="Asia/Kolkata"), "option_needs_file", "timezone"),
        (Reading({"title": "headline"}), "option_needs_file", "columns"),
    ],
)
def test_load_posts_refuses_options_without_effect(internet, reading, code, name):
    with pytest.raises(InputError, match=name) as caught:
        load_posts(replace(SOURCES, reading=reading))
    assert caught.value.code == code and not internet.reddit.requests


def test_stored_sources_drop_parsing_options_of_feeds():
    assert Sources.from_dict(replace(SOURCES, reading=Reading(timezone="Asia/Kolkata")).to_dict()) == SOURCES

import re
import time

import polars as pl
import pytest

from tests.mocks.internet import internet  # noqa: F401
from viralitynet.errors import InputError
from viralitynet.metrics import compute_auc_pr
from viralitynet.posts.labels import compute_corpus_labels
from viralitynet.posts.read import normalize_posts
from viralitynet.timeutils import DAY, HOUR, format_timestamp
from viralitynet.triage.filters import PostFilter
from viralitynet.triage.links import build_links
from viralitynet.triage.queue import build_queue, queue
from viralitynet.triage.ranking import score_posts
from viralitynet.triage.votes import fill_early_votes
from viralitynet.triage.watch import Watcher

TITLES = [
    "Astronomers land a rover on Mars",
    "Home cooks share a simple pasta recipe",
    "Big banks flee into government bonds",
    "Party leaders dispute the latest polls",
]


@pytest.fixture
def make_post(new_posts):
    def build_post(number, hours_ago=0, **fields):
        timestamp = new_posts[-1]["created_utc"] - hours_ago * HOUR
        return {
            "id": f"p{number}",
            "title": TITLES[number % 4],
            "subreddit": "headlines",
            "created_utc": timestamp,
        } | fields

    return build_post


def test_queue_without_votes_has_the_probability_of_predict(predictor, new_posts):
    result = queue(predictor, new_posts, 3)
    last_day_posts = [post for post in new_posts if post["created_utc"] >= new_posts[-1]["created_utc"] - DAY]
    expected = result.select("id").join(predictor.predict(last_day_posts), on="id", maintain_order="left")
    assert result["rank"].to_list() == [1, 2, 3]
    for name in ("probability", "lift"):
        assert result[name].to_list() == pytest.approx(expected[name].to_list(), rel=1e-3)
    assert result["reasons"].str.len_chars().min() > 10


def test_queue_does_not_rank_by_community_size(forecaster, dataset, new_posts):
    communities = dataset.posts.group_by("subreddit").agg(pl.col("score").mean()).sort("score")["subreddit"]
    posts = score_posts(forecaster, normalize_posts(new_posts)).sort("probability")
    small = posts.filter(subreddit=communities[1]).row(-1, named=True)
    is_less_likely = pl.col("probability") < 0.8 * small["probability"]
    large = posts.filter(is_less_likely, subreddit=communities[-1]).row(-1, named=True)
    pair = [post for post in new_posts if post["id"] in (small["id"], large["id"])]
    result = queue(forecaster, pair, hours=1000)
    assert result["id"].to_list() == [small["id"], large["id"]]
    assert result["expected_reach"][0] < result["expected_reach"][1]


def test_reach_rises_strictly_with_probability(predictor, new_posts):
    posts = normalize_posts([post | {"subreddit": "headlines"} for post in new_posts])
    scored = score_posts(predictor, posts).unique("probability").sort("probability")
    assert scored["expected_reach"].diff().min() > 0
    expected_mean = predictor.predict(posts)["expected_score"].mean()
    assert scored["expected_reach"].mean() == pytest.approx(expected_mean, rel=0.3)


@pytest.mark.parametrize("minutes", [30, 600])
def test_post_far_ahead_of_pace_leads_queue_and_watch(predictor, new_posts, make_post, minutes):
    post = make_post(0, score=5000)
    post["retrieved_on"] = post["created_utc"] + 60 * minutes
    first = queue(predictor, [*new_posts, post], 2).row(0, named=True)
    assert first["id"] == "p0" and first["probability"] > 0.9 and first["lift"] > 4
    assert 5000 <= first["score_low"] < first["expected_reach"] < first["score_high"] < 500_000
    assert first["reasons"].startswith(f"5,000 points after {minutes} minutes")
    with Watcher(predictor) as watcher:
        assert watcher.see([post])[0]["probability"] == pytest.approx(first["probability"], rel=1e-3)


@pytest.mark.parametrize(
    ("platform", "score", "age", "expected"),
    [
        ("hackernews", 1, HOUR, 1),
        ("reddit", 1, HOUR, None),
        (None, 1, HOUR, None),
        ("reddit", 2, 36 * HOUR - 1, 2),
        ("reddit", 2, 36 * HOUR, None),
        ("reddit", 900, 20, None),
        ("reddit", 900, None, None),
    ],
)
def test_only_real_counts_that_are_not_final_are_votes(make_post, platform, score, age, expected):
    post = make_post(0, platform=platform, score=score)
    posts = normalize_posts([post | {"retrieved_on": age and post["created_utc"] + age}])
    assert fill_early_votes(posts, int(time.time()))["early_score"].item() == expected


def test_assumed_growth_curve_improves_simulated_forecast(paper_model, dataset):
    posts = dataset.posts.filter(removed=False).tail(400)
    labels = compute_corpus_labels(posts, paper_model.config)
    before = score_posts(paper_model, posts.with_columns(early_score=pl.lit(None, pl.Int64)))
    after = score_posts(paper_model, posts)
    assert compute_auc_pr(labels, after["probability"]) > compute_auc_pr(labels, before["probability"]) + 0.2
    assert (after["lift"] / after["probability"]).to_list() == pytest.approx(
        (before["lift"] / before["probability"]).to_list()
    )
    assert after["note"].str.contains("assumed growth curve").all()
    assert not after["note"].str.contains("votes are ignored").any()


def test_coverage_accounts_for_every_row(paper_model, make_post):
    posts = [make_post(0), make_post(1), make_post(2, 30), make_post(3, selftext="[removed]")]
    result = build_queue(paper_model, posts, hours=24, post_filter=PostFilter(exclude="PASTA"))
    coverage = result.coverage
    assert result.stories["id"].to_list() == ["p0"]
    assert (coverage.excluded, coverage.outside_span, coverage.filtered_out, coverage.ranked) == (1, 1, 1, 1)
    assert coverage.start == format_timestamp(posts[0]["created_utc"] - DAY)


@pytest.mark.parametrize(("filters", "reason"), [({"match": "zebra"}, "keyword"), ({"min_lift": 999}, "999")])
def test_filter_without_a_match_gives_empty_queue(paper_model, make_post, filters, reason):
    result = build_queue(paper_model, [make_post(0)], post_filter=PostFilter(**filters))
    assert result.stories.is_empty() and reason in result.coverage.empty_reason
    assert queue(paper_model, [make_post(0)], **filters).columns == queue(paper_model, [make_post(0)]).columns


def test_queue_command_reads_young_posts_of_a_feed(internet, cli, paper_directory, dataset):  # noqa: F811
    stories = dataset.posts.tail(2).with_columns(id=pl.Series(["301", "302"]), title=pl.Series(TITLES[:2]))
    internet.set_data(stories.with_columns(created_utc=internet.now - HOUR, score=5000, removed=False))
    document = cli("queue", paper_directory, "hackernews", "--match", "mars", "--json").json
    assert [row["id"] for row in document["queue"]] == ["301"] and document["coverage"]["filtered_out"] == 1
    assert "points after 60 minutes" in document["queue"][0]["reasons"]


def test_queue_merges_duplicates(paper_model, make_post):
    posts = [
        make_post(0, url="https://example.org/a"),
        make_post(1, url="http://www.example.org/a/?utm_source=x", subreddit="chatter"),
        make_post(4, title=TITLES[0] + "!"),
        make_post(2),
        make_post(2, early_score=90_000, early_minutes=30),  # the same post, seen again
    ]
    voted_row, merged_row = queue(paper_model, posts).to_dicts()
    assert (voted_row["id"], voted_row["reposts"]) == ("p2", 0) and voted_row["expected_reach"] > 90_000
    assert voted_row["reasons"].startswith("90,000 points after 30 minutes")
    assert sorted([merged_row["id"], *merged_row["repost_ids"].split()]) == ["p0", "p1", "p4"]
    assert merged_row["reposts"] == 2
    assert merged_row["reasons"].endswith("posted 3 times in 2 communities")


@pytest.mark.parametrize(("hours_ago", "reposts"), [(72, [1]), (73, [0, 0])])
def test_queue_merges_equal_urls_only_within_three_days(paper_model, make_post, hours_ago, reposts):
    posts = [make_post(0, url="https://example.org/a"), make_post(1, hours_ago, url="https://example.org/a")]
    assert queue(paper_model, posts)["reposts"].to_list() == reposts


def test_queue_window_ends_at_newest_post(paper_model, make_post):
    posts = [make_post(0), make_post(1, 23), make_post(2, 60), make_post(3, 24 * 9)]
    assert set(queue(paper_model, posts, 2)["id"]) == {"p0", "p1"}
    assert set(queue(paper_model, posts, 20)["id"]) == {"p0", "p1", "p2"}
    assert set(queue(paper_model, posts, 20, hours=5)["id"]) == {"p0"}
    for timestamp in (None, int(time.time()) + 300 * DAY):
        assert set(queue(paper_model, [make_post(0), make_post(1, created_utc=timestamp)])["id"]) == {
            "p0",
            "p1",
        }
        assert queue(paper_model, [make_post(0, created_utc=timestamp)])["id"].to_list() == ["p0"]


def test_queue_excludes_unreviewable_posts(paper_model, make_post):
    unreviewable_posts = [
        make_post(1, selftext="[removed]"),
        make_post(2, title=" "),
        make_post(3, title="\x1f"),
    ]
    assert queue(paper_model, [make_post(0), *unreviewable_posts])["id"].to_list() == ["p0"]
    with pytest.raises(InputError) as caught:
        queue(paper_model, unreviewable_posts)
    assert caught.value.code == "empty_queue"
    with pytest.raises(InputError) as caught:
        queue(paper_model, [make_post(0)], hours=0)
    assert (caught.value.code, caught.value.values["hours"]) == ("invalid_queue_size", 0)


def test_queue_reasons_name_phrases_that_raise_probability(forecaster, new_posts):
    posts = {post["id"]: post for post in new_posts}
    rows_with_words = queue(forecaster, new_posts, 4).filter(pl.col("reasons").str.contains('helped by "'))
    assert len(rows_with_words)
    for row in rows_with_words.iter_rows(named=True):
        phrase = row["reasons"].split('helped by "')[1].split('"')[0]
        ablated_title = re.sub(rf"{re.escape(phrase)}\S*\s*", "", row["title"], count=1).strip()
        assert (
            forecaster.predict([posts[row["id"]] | {"title": ablated_title}])["probability"][0]
            < 0.96 * row["probability"]
        )


@pytest.mark.parametrize(
    ("fields", "link"),
    [
        ({"url": "https://example.org/a?b=1"}, "https://example.org/a?b=1"),
        ({"url": "javascript:alert(1)"}, None),
        ({"url": "data:text/html,https://example.org"}, None),
        ({"url": "https://example.org/\x1b[2J"}, None),
        (
            {"url": "file:///a", "id": "1abc2d", "platform": "reddit"},
            "https://www.reddit.com/comments/1abc2d",
        ),
        ({"id": "301", "platform": "hackernews"}, "https://news.ycombinator.com/item?id=301"),
        ({"id": "../../x", "platform": "reddit"}, None),
        ({"id": "1abc2d"}, None),
        ({"id": 10001, "subreddit": "politics"}, None),
        ({"permalink": "/r/guns/comments/557yg6/a/"}, "https://www.reddit.com/r/guns/comments/557yg6/a/"),
        (
            {"permalink": "https://example.org/1", "id": "1abc2d", "platform": "reddit"},
            "https://example.org/1",
        ),
        ({"permalink": "javascript:alert(1)"}, None),
        ({"permalink": "//example.org/r/a"}, None),
    ],
)
def test_links_accepts_only_http_urls(fields, link):
    assert build_links(normalize_posts([{"title": "Hello", **fields}]).row(0, named=True))["link"] == link


@pytest.mark.parametrize("title", ["\x1f", " \x1c\x1f "])
def test_queue_and_watch_skip_title_of_control_characters(forecaster, make_post, tmp_path, title):
    posts = [make_post(0, title=title), make_post(1)]
    assert queue(forecaster, posts)["id"].to_list() == ["p1"]
    with Watcher(forecaster, 10, state=tmp_path / "state.db") as watcher:
        assert [row["id"] for row in watcher.see(posts) if row.get("probability")] == ["p1"]


def test_queue_command_writes_table_json_and_file(cli, paper_directory, make_post, tmp_path):
    posts, output_path = tmp_path / "posts.jsonl", tmp_path / "queue.csv"
    pl.DataFrame(
        [make_post(0, title="=1+1 \x1b[2J[bold]", url="https://example.org/a"), make_post(1, url=None)]
    ).write_ndjson(posts)
    text = cli("queue", paper_directory, posts).stdout
    assert "[bold]" in text and "https://example.org/a" in text and "\x1b" not in text
    document = cli("queue", paper_directory, posts, "--top", 2, "--out", output_path, "--json").json
    assert [row["id"] for row in document["queue"]] == pl.read_csv(output_path)["id"].to_list()
    assert document["data_ends"]["posts"] and document["simulated"]
    assert "'=1+1" in output_path.read_text()
    for source in (posts, tmp_path):
        assert "also an input" in cli("queue", paper_directory, source, "--out", posts).stderr

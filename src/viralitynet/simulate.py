"""Simulate posts and pageviews with a known effect of trends."""

import tomllib
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from pathlib import Path
from string.templatelib import Template
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from viralitynet._typing import BoolArray, Float64Array, IndexArray
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_file
from viralitynet.posts.schema import SCHEMA
from viralitynet.timeutils import DAY, EPOCH, HOUR

WARMUP_DAYS = 14  # of views before the first post
EVENT_RATE, TRENDING_RATE = 0.035, 0.2  # per topic and day; the second follows from the first
BODY_RATE, REPOST_RATE, REMOVAL_RATE, PREFERRED_TOPIC_RATE = 0.15, 0.08, 0.02, 0.35
SPIKE_DECAY = 0.3  # the fraction of excess views that remains after a day
VOTE_TIME_CONSTANT_MINUTES = 360
# The terms of the log score.
COMMUNITY_MEAN_RANGE, DOMAIN_EFFECT_RANGE = (3.5, 2.1), (0.25, -0.25)
AUTHOR_STD, STORY_STD, TOPIC_STD = 0.45, 0.6, 0.2
PHRASE_STDS = {"subjects": 0.15, "predicates": 0.25, "prefixes": 0.45, "suffixes": 0.3, "body_sentences": 0}
HOUR_AMPLITUDE, PEAK_HOUR = 0.35, 14
YEARLY_DRIFT, MAX_DRIFT_YEARS = 0.25, 8
NOISE_SCALE, NOISE_DEGREES_OF_FREEDOM = 0.7, 6
REPOST_PENALTY, REMOVAL_PENALTY, MAX_LOG_SCORE = 0.4, 2, 16


@dataclass(frozen=True)
class SyntheticDataset:
    posts: pl.DataFrame  # the columns of SCHEMA, in time order
    views: pl.DataFrame  # date, article, views, simulated
    truth: pl.DataFrame  # each post's `topic`, and whether it was `trending` in the preceding week

    def write(self, directory: Path) -> list[Path]:
        """Write posts.parquet and views.parquet, replacing simulated files only, and return their paths."""
        tables = {directory / "posts.parquet": self.posts, directory / "views.parquet": self.views}
        for path in tables:
            if path.exists() and not _is_simulated_file(path):
                raise InputError("output_exists", t"{path} is not simulated data. Choose another directory.")
        for path, table in tables.items():
            with atomic_file(path) as temporary_path:
                table.write_parquet(temporary_path)
        return list(tables)


def simulate(
    posts: int = 20_000,
    days: int = 365,
    effect: float = 1.0,
    seed: int = 0,
    *,
    date_effect: float = 0.0,
    communities: int = 5,
    early_votes: bool = False,
    start: date = date(2021, 7, 1),
) -> SyntheticDataset:
    """Generate a dataset.

    Args:
        posts: The number of posts.
        days: The number of days that they span.
        effect: Added to the log score of a post whose topic spiked in the 7 preceding days.
        seed: The random seed. For a fixed seed, the two effects change only the outcomes.
        date_effect: The standard deviation of a weekly offset of all log scores.
        communities: The number of communities.
        early_votes: Whether to add vote counts from 10 to 120 minutes after posting.
        start: The first day of posts.

    Returns:
        The posts, the pageviews and the ground truth.
    """
    _check_range(t"`posts`", posts, 1, 20_000_000)
    _check_range(t"`days`", days, 1, 36_500)
    _check_range(t"`communities`", communities, 1, 10_000)
    _check_range(t"`effect`", effect, 0, 10)
    _check_range(t"`date_effect`", date_effect, 0, 10)
    _check_range(t"`seed`", seed, 0, np.inf)
    vocabulary = tomllib.loads(files("viralitynet").joinpath("simulate.toml").read_text(encoding="utf-8"))
    topics, domains = pl.Series(list(vocabulary["topics"])), pl.Series(vocabulary["domains"])
    views_rng, rng = np.random.default_rng(seed).spawn(2)
    first_day = (start - EPOCH).days
    views, events = _generate_views(vocabulary, first_day - WARMUP_DAYS, days + WARMUP_DAYS, views_rng)

    activity = 1.5 + np.sin(2 * np.pi * (np.arange(24) - 12) / 24)
    hours = rng.choice(24, posts, p=activity / activity.sum())
    seconds = np.sort(rng.integers(days, size=posts) * DAY + hours * HOUR + rng.integers(HOUR, size=posts))
    day, hour = seconds // DAY, seconds % DAY / HOUR
    author_count = max(posts // 20, 5)
    community, author = _sample_skewed(communities, posts, rng), _sample_skewed(author_count, posts, rng)

    # A repost shares the story (link, topic and story effect) of a post from about the last 3 days.
    row = np.arange(posts)
    has_body = rng.random(posts) < BODY_RATE
    original = np.maximum(row - rng.integers(1, max(3 * posts // days, 2), size=posts), 0)
    is_repost = rng.random(posts) < REPOST_RATE
    story = np.where(is_repost & ~is_repost[original] & ~has_body & ~has_body[original], original, row)
    preferred_topic = (community * 5 + rng.integers(3, size=posts)) % len(topics)
    is_preferred = rng.random(posts) < PREFERRED_TOPIC_RATE
    topic = np.where(is_preferred, preferred_topic, rng.integers(len(topics), size=posts))[story]
    domain = rng.integers(len(domains), size=posts)[story]
    title, body, title_effect = _generate_texts(vocabulary, topic, story, rng)

    prior_events: IndexArray = np.cumsum(events, axis=0) - events
    view_day = day + WARMUP_DAYS
    trending = prior_events[view_day, topic] > prior_events[view_day - TREND_WINDOW_DAYS, topic]
    community_mean = np.linspace(*COMMUNITY_MEAN_RANGE, communities)
    log_score = (
        community_mean[community]
        + title_effect
        + rng.normal(0, AUTHOR_STD, author_count)[author]
        + np.linspace(*DOMAIN_EFFECT_RANGE, len(domains))[domain] * ~has_body
        + HOUR_AMPLITUDE * np.cos(2 * np.pi * (hour - PEAK_HOUR) / 24)
        + YEARLY_DRIFT * day / max(365, days / MAX_DRIFT_YEARS)
        - REPOST_PENALTY * (story != row)
        + rng.normal(0, STORY_STD, posts)[story]
        + NOISE_SCALE * rng.standard_t(NOISE_DEGREES_OF_FREEDOM, posts)
        + effect * (trending - TRENDING_RATE)
        + date_effect * rng.normal(size=days // 7 + 1)[day // 7]
    )
    removed = rng.random(posts) < REMOVAL_RATE
    score = np.exp(np.minimum(log_score - REMOVAL_PENALTY * removed, MAX_LOG_SCORE)).astype(np.int64)
    comments = (score**0.8 * rng.lognormal(-0.7, 0.6, posts)).astype(np.int64)

    names = [*vocabulary["communities"], *(f"forum_{number:02}" for number in range(6, communities + 1))]
    url = pl.format("https://{}/story/{}", domains[domain], pl.Series(story))
    columns: dict[str, Any] = {
        "id": pl.format("simulated-{}", pl.Series(row)),
        "title": title,
        "selftext": pl.when(pl.Series(has_body & ~removed)).then(body).otherwise(pl.lit("")),
        "subreddit": pl.Series(names)[community],
        "author": pl.when(pl.Series(~removed)).then("user_" + pl.Series(author).cast(pl.String).str.zfill(4)),
        "url": pl.when(pl.Series(~has_body)).then(url),
        "created_utc": first_day * DAY + seconds,
        "score": score,
        "num_comments": comments,
        "subreddit_subscribers": np.exp(3 * community_mean + 4)[community],
        "retrieved_on": (first_day + 30) * DAY + seconds,
        **(_generate_early_votes(score, comments, rng) if early_votes else {}),
        "removed": removed,
        **dict.fromkeys(("is_comment", "stickied", "removed_later"), False),
        "simulated": True,
    }
    columns = {name: columns.get(name) for name in SCHEMA}
    table = pl.select(**columns).cast(SCHEMA)
    return SyntheticDataset(table, views, pl.DataFrame({"topic": topics[topic], "trending": trending}))


def _is_simulated_file(path: Path) -> bool:
    try:
        return bool(pl.read_parquet(path, columns=["simulated"], glob=False)["simulated"].all())
    except pl.exceptions.PolarsError:
        return False


def _check_range(name: Template, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError("out_of_range", t"{name} is {value:,}; it must be from {low} to {high:,}.")


def _sample_skewed(choice_count: int, size: int, rng: Generator) -> IndexArray:
    """Sample indices from a power-law distribution, in which the lowest are the most frequent."""
    return (choice_count * rng.random(size) ** 1.5).astype(np.int64)


def _generate_views(
    vocabulary: dict[str, Any], first_day: int, day_count: int, rng: Generator
) -> tuple[pl.DataFrame, BoolArray]:
    """Return daily views and the (days, topics) events. Views at least double only on an event's day."""
    groups = [topic["articles"] for topic in vocabulary["topics"].values()]
    groups += [[article] for article in vocabulary["unrelated_articles"]]
    articles = [article for group in groups for article in group]
    events = rng.random((day_count, len(groups))) < EVENT_RATE
    events[0] = False  # The first day has no baseline.
    spikes = np.repeat(events, list(map(len, groups)), axis=1)

    baseline = rng.uniform(1500, 6000, len(articles))
    level = np.tile(baseline, (day_count, 1))
    spike_factors = 3 + rng.lognormal(1, 0.7, level.shape)
    for day in range(1, day_count):
        decayed = baseline + SPIKE_DECAY * (level[day - 1] - baseline)
        level[day] = np.where(spikes[day], level[day - 1] * spike_factors[day], decayed)
    columns = {
        "date": pl.Series(np.repeat(first_day + np.arange(day_count), len(articles))).cast(pl.Date),
        "article": pl.Series(articles * day_count),
        "views": (level * rng.uniform(0.9, 1.1, level.shape)).ravel().astype(np.int64),
    }
    return pl.DataFrame(columns).with_columns(simulated=True), events[:, : len(vocabulary["topics"])]


def _generate_texts(
    vocabulary: dict[str, Any], topic: IndexArray, story: IndexArray, rng: Generator
) -> tuple[pl.Series, pl.Series, Float64Array]:
    """Return each post's title, its body, and the title's effect on the log score."""
    topics = vocabulary["topics"].values()
    title_effect, parts = rng.normal(0, TOPIC_STD, len(topics))[topic], {}
    for part, std in PHRASE_STDS.items():
        if part in vocabulary:
            phrases = vocabulary[part]
            indices = rng.integers(len(phrases), size=len(topic))
        else:  # Each topic has equally many phrases of its own.
            phrases = [phrase for entry in topics for phrase in entry[part]]
            count = len(phrases) // len(topics)
            indices = topic * count + rng.integers(count, size=len(topic))[story]
        effects = {phrase: rng.normal(0, std) for phrase in phrases}
        title_effect += np.array([effects[phrase] for phrase in phrases])[indices]
        parts[part] = pl.Series(phrases)[indices]
    clause = parts["subjects"] + " " + parts["predicates"]
    title = parts["prefixes"] + clause + parts["suffixes"]
    return title, clause + ". " + parts["body_sentences"], title_effect


def _generate_early_votes(score: IndexArray, comments: IndexArray, rng: Generator) -> dict[str, Any]:
    minutes = rng.uniform(10, 120, len(score)).round()
    expected_fraction = 1 - np.exp(-minutes / VOTE_TIME_CONSTANT_MINUTES)
    fraction = np.minimum(expected_fraction * rng.lognormal(-0.5, 0.7, len(score)), 1)
    early_score, early_comments = rng.binomial([score, comments], fraction)
    return {"early_score": early_score, "early_comments": early_comments, "early_minutes": minutes}

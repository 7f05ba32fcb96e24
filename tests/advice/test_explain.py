"""Explanations are faithful: ablating what they name changes `predict` more than a random ablation."""

import copy
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from viralitynet import Trends
from viralitynet.advice.explain import explain
from viralitynet.advice.phrases import MAX_PHRASES
from viralitynet.advice.trending import get_trending_terms

TITLE = "Breaking: Astronomers land a rover on Mars for the first time"


def predict_probabilities(predictor, *posts):
    return predictor.predict(list(posts), store=False)["probability"].to_numpy()


def sample_recent_posts(dataset, count, *, trending=False):
    posts = dataset.posts.filter(dataset.truth["trending"]) if trending else dataset.posts
    return posts.tail(300).sample(count, seed=0).select("title", "subreddit", "created_utc").to_dicts()


def explain_post(predictor, post):
    return explain(predictor, post["title"], subreddit=post["subreddit"], at=post["created_utc"])


def drop_term(predictor, term):
    clone = copy.copy(predictor)
    clone.trends = Trends(predictor.trends.table.filter(pl.col("term") != term))
    return clone


def test_explain_top_phrase_matters_more_than_random_phrase(predictor, dataset):
    rng, top_effects, random_effects = np.random.default_rng(0), [], []
    for post in sample_recent_posts(dataset, 6):
        result = explain_post(predictor, post)
        phrases = [phrase.text for phrase in result.words]
        assert " ".join(phrases) == post["title"]
        assert not {"a", "the", "to", "is", "on", "for"} & set(phrases)
        top_index = int(np.argmax([abs(phrase.effect) for phrase in result.words]))
        indices = (top_index, rng.integers(len(phrases)))
        ablated_posts = [
            {**post, "title": " ".join(phrases[:index] + phrases[index + 1 :])} for index in indices
        ]
        probability, *ablated = predict_probabilities(predictor, post, *ablated_posts)
        assert result.words[top_index].effect == pytest.approx(probability - ablated[0], abs=1e-3)
        top_effects.append(abs(probability - ablated[0]))
        random_effects.append(abs(probability - ablated[1]))
    assert np.mean(top_effects) > 1.5 * np.mean(random_effects)


def test_explain_top_term_matters_more_than_random_term(predictor, dataset):
    rng, top_effects, random_effects = np.random.default_rng(0), [], []
    for post in sample_recent_posts(dataset, 6, trending=True):
        result = explain_post(predictor, post)
        if not result.trends:
            continue
        random_term = rng.choice(
            [trend.term for trend in get_trending_terms(predictor, post["created_utc"], 512).terms]
        )
        effects = [
            result.probability - predict_probabilities(drop_term(predictor, term), post)[0]
            for term in (result.trends[0].term, random_term)
        ]
        assert result.trends[0].effect == pytest.approx(effects[0], abs=1e-4)
        top_effects.append(abs(effects[0]))
        random_effects.append(abs(effects[1]))
    assert len(top_effects) >= 4
    assert np.mean(top_effects) > 1.5 * np.mean(random_effects)


def test_explain_factor_effects_match_predict(predictor, dataset, timestamp):
    url = dataset.posts["url"].drop_nulls()[-200]
    post = {"title": TITLE, "subreddit": "headlines", "created_utc": timestamp}
    post |= {"author": "user_0000", "url": url, "selftext": "Does anybody know a better source?"}
    result = explain(
        predictor,
        TITLE,
        subreddit="headlines",
        at=timestamp,
        author="user_0000",
        url=url,
        body=post["selftext"],
    )
    effects = {factor.name: factor.effect for factor in result.factors}
    (probability,) = predict_probabilities(predictor, post)
    assert result.probability == pytest.approx(probability, abs=1e-3)
    for name, column in (("author", "author"), ("url", "url"), ("body", "selftext")):
        assert effects[name] == pytest.approx(
            probability - predict_probabilities(predictor, {**post, column: None})[0], abs=1e-4
        )
    unknown_community = predict_probabilities(predictor, {**post, "subreddit": "unheard_of"})[0]
    assert effects["community"] == pytest.approx(probability - unknown_community, abs=1e-4)
    first_hour = timestamp - timestamp % 86400 + timestamp % 3600
    hourly = predict_probabilities(
        predictor, *({**post, "created_utc": first_hour + 3600 * hour} for hour in range(24))
    )
    assert effects["hour"] == pytest.approx(probability - hourly.mean(), abs=1e-4)


def test_explain_lists_earlier_similar_posts(forecaster, paper_model, dataset, timestamp):
    similar = explain(forecaster, TITLE, subreddit="headlines", at=timestamp).similar
    assert len(similar) == 5
    assert "Mars" in similar[0].title
    earlier = dataset.posts.filter(pl.col("created_utc") < timestamp)
    assert {(post.title, post.score) for post in similar} <= set(earlier.select("title", "score").rows())
    assert explain(paper_model, TITLE).similar == []


@pytest.mark.parametrize(
    ("title", "word_count"), [("Comet", 0), ("=1+1\t<b>🚀</b>\n", 2), ("la " * 640, MAX_PHRASES)]
)
def test_explain_accepts_unusual_titles(forecaster, title, word_count):
    result = explain(forecaster, title, subreddit="unheard_of")
    assert len(result.words) == word_count
    assert result.trends == []
    assert "Unseen community" in result.note


@pytest.mark.parametrize(
    ("day_offset", "status"),
    [
        (-30, "no data"),
        (0, "no data"),
        (1, "spikes"),
        (20, "nothing spiked"),
        (37, "spikes"),
        (38, "no data"),
    ],
)
def test_trend_status_distinguishes_no_data_from_no_spikes(forecaster, day_offset, status):
    predictor, first_day = copy.copy(forecaster), date(2022, 3, 1)
    table = forecaster.trends.table.head(2)
    predictor.trends = Trends(table.with_columns(date=pl.Series([first_day, first_day + timedelta(30)])))
    at = f"{first_day + timedelta(day_offset)}T12:00Z"
    trending, explanation = get_trending_terms(predictor, at), explain(predictor, TITLE, at=at)
    assert trending.status == explanation.trends_status == status
    assert trending.note == explanation.trends_note
    assert (trending.note is None, trending.current) == (status == "spikes", status != "no data")


def test_explain_command_matches_python(cli, forecaster, forecaster_directory, timestamp):
    document = cli("explain", forecaster_directory, "--title", TITLE, "--at", timestamp, "--json").json
    expected = forecaster.explain(TITLE, at=timestamp)
    assert [word["effect"] for word in document["words"]] == pytest.approx(
        [word.effect for word in expected.words], abs=1e-3
    )
    assert document["data_ends"] == forecaster.data_ends
    text = cli("explain", forecaster_directory, "--title", TITLE, "--at", timestamp).stdout
    assert f"{expected.probability:.1%} chance" in text
    assert "the day's average hour" in text

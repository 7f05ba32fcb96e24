"""`compare` ranks what `predict` scores, and tests the gap against held-out pairs."""

import inspect
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

from viralitynet import InputError, Predictor
from viralitynet.advice.compare import compare
from viralitynet.advice.explain import explain
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.week import week
from viralitynet.advice.wording import WinCurve

TITLES = ["Breaking: Astronomers land a rover on Mars", "Old news: Nurses begin a clinical trial once again"]
NONSENSE = "to the of and to a in that is to for the of to"


def replace_curves(predictor, wording, community):
    wording_model = replace(predictor.wording_model, curves={"wording": wording, "community": community})
    return Predictor()._set_state(replace(predictor.state, wording_model=wording_model))


def test_compare_options_match_predict(predictor, timestamp):
    fields = {"url": "https://wire.example.org/a", "author": "user_0000"}
    times = [timestamp, timestamp + 5 * 3600]
    result = compare(predictor, TITLES, subreddits=["chatter", "headlines"], times=times, body="Hi", **fields)
    assert len({(option.title, option.subreddit, option.at) for option in result.options}) == 8
    assert [option.rank for option in result.options] == list(range(1, 9))
    relevant = [option for option in result.options if option.is_relevant]
    assert all(first.suitability >= second.suitability for first, second in pairwise(relevant))
    probabilities = [option.probability for option in relevant if option.subreddit == "headlines"]
    assert len(probabilities) == 4 and probabilities == sorted(probabilities, reverse=True)
    for option in result.options:
        post = {"title": option.title, "subreddit": option.subreddit, "created_utc": option.at}
        expected = predictor.predict([{**post, "selftext": "Hi", **fields}], store=False).row(0, named=True)
        assert option.probability == pytest.approx(expected["probability"], abs=1e-3)
        assert option.lift == pytest.approx(expected["lift"], abs=0.02)
    assert result.simulated
    assert result.data_ends == predictor.data_ends


def test_best_hours_exclude_hours_past_the_last_trend_window(predictor):
    uncovered_start = (int(predictor.trends.days[-1]) + 8) * 86400
    result = week(predictor, TITLES[1], at=uncovered_start - 3 * 3600, time_zone="UTC")
    assert len(result.hours) == 168
    assert {hour.hour for hour in result.best_hours} == {21, 22, 23}
    assert result.best_hour_soon == result.best_hours[0]
    assert len(week(predictor, TITLES[1], at=uncovered_start).best_hours) == 5


def test_compare_best_hours_are_top_of_local_week(predictor, timestamp):
    timestamp -= 2 * 86400  # so that every hour has trends
    result = compare(predictor, TITLES, times=[timestamp], time_zone="Asia/Kolkata")
    best = result.options[0]
    hours = week(predictor, best.title, at=timestamp, time_zone="Asia/Kolkata").hours
    assert len({(hour.weekday, hour.hour) for hour in hours}) == 168
    assert result.best_hours[0].probability == pytest.approx(max(hour.probability for hour in hours))
    assert result.best_hour_soon == max(hours[:24], key=lambda hour: hour.probability)
    for hour in result.best_hours:
        local = datetime.fromisoformat(hour.at)
        assert hour.at.endswith(":00:00+05:30")
        assert (hour.weekday, hour.hour) == (local.strftime("%A"), local.hour)
        assert 0 <= local.timestamp() - timestamp < 7 * 86400
        post = {"title": best.title, "subreddit": best.subreddit, "created_utc": int(local.timestamp())}
        expected = predictor.predict([post], store=False)["probability"][0]
        assert hour.probability == pytest.approx(expected, abs=1e-3)


def test_week_starts_at_next_full_local_hour(paper_model):
    hours = week(paper_model, "Comet", at="2025-01-01T00:00Z", time_zone="Asia/Kathmandu").hours
    assert [hour.at for hour in hours[:2]] == ["2025-01-01T06:00:00+05:45", "2025-01-01T07:00:00+05:45"]


@pytest.mark.parametrize(
    ("deadline", "expected_hours"),
    [("6pm", ["16:00", "17:00", "18:00"]), ("2025-01-02T16:59", ["16:00"]), ("15:50", ["15:10"])],
)
def test_advice_ends_at_deadline(forecaster, deadline, expected_hours):
    arguments = {"deadline": deadline, "time_zone": "America/New_York"}
    hours = week(forecaster, TITLES[0], at="2025-01-02T15:10", **arguments).hours
    assert [hour.at for hour in hours] == [f"2025-01-02T{hour}:00-05:00" for hour in expected_hours]
    result = compare(forecaster, TITLES[0], times="2025-01-02T15:10", **arguments)
    assert sorted(hour.at for hour in result.best_hours) == [hour.at for hour in hours]
    assert result.best_hour_soon == result.best_hours[0]
    assert hours[-1].at <= result.deadline


def test_compare_ties_equal_titles_in_largest_community(forecaster, dataset, timestamp):
    arguments = {"times": timestamp, "best_hours": False}
    best, other = (option.title for option in compare(forecaster, TITLES, **arguments).options)
    titles = [best, other, best.replace(" ", "\xa0", 1) + " "]
    result = compare(forecaster, titles, **arguments)
    assert [(option.rank, option.title_index) for option in result.options] == [(1, 0), (1, 2), (3, 1)]
    assert result.options[1].title == titles[2]
    assert result.options[0].probability == result.options[1].probability
    assert [option.subreddit for option in result.options[:1]] == dataset.posts["subreddit"].mode().to_list()
    assert (result.verdict.call, result.options[1].too_close) == ("tie", True)
    assert not any(option.is_best for option in result.options)


@pytest.mark.parametrize("title", [NONSENSE, "Breaking: " + "\u6708\u304c\u7dba\u9e97" * 9])
def test_compare_ranks_flagged_title_last(predictor, timestamp, title):
    result = compare(predictor, [title, TITLES[1]], times=timestamp, best_hours=False)
    best, flagged = result.options
    assert (best.title, best.is_best, result.verdict.call) == (TITLES[1], True, "one option")
    assert (flagged.is_relevant, flagged.is_best, flagged.too_close) == (False, False, None)
    assert f"Option 2: {flagged.note}" in repr(result)
    result = compare(predictor, [title], times=timestamp, best_hours=False, suggest=True)
    assert (result.verdict.call, result.options[0].is_best) == ("no relevant option", False)
    assert result.communities == [] and "No community" in result.communities_note


def test_compare_prefers_typical_community_to_higher_probability(forecaster, monkeypatch):
    predict = forecaster.predict
    scores = {"probability": [0.3, 0.15], "percentile": [95.0, 75.0], "relevance": [0.1, 0.6]}
    columns = pl.DataFrame(scores).with_columns(title_flag=None)
    monkeypatch.setattr(
        Predictor, "predict", lambda _, posts, store: predict(posts, store=store).with_columns(columns)
    )
    result = compare(forecaster, TITLES[0], subreddits=["chatter", "headlines"], best_hours=False)
    assert [(option.subreddit, option.suitability) for option in result.options] == [
        ("headlines", 75),
        ("chatter", 19),
    ]


def test_compare_skips_only_invisible_title(forecaster):
    result = compare(forecaster, [" \u200b", *TITLES], best_hours=False)
    assert sorted(option.title_index for option in result.options) == [1, 2]
    assert [(title.title_index, bool(title.note)) for title in result.skipped_titles] == [(0, True)]


def test_compare_ranks_unseen_community_after_known_ones(forecaster, timestamp):
    names = ["unseen", *forecaster.model.metadata.communities]
    options = compare(forecaster, TITLES, subreddits=names, times=[timestamp], best_hours=False).options
    relevant = [option for option in options if option.is_relevant]
    unseen, known = relevant[-len(TITLES) :], relevant[: -len(TITLES)]
    assert {option.subreddit for option in unseen} == {"unseen"}
    assert unseen[0].suitability > known[-1].suitability  # so suitability alone gives another order


def test_suggest_communities_ranks_fitting_ones_by_suitability(forecaster, timestamp):
    result = forecaster.suggest_communities(TITLES[0], at=timestamp)
    names = forecaster.compute_relevance(TITLES[0]).filter("fits")["subreddit"]
    posts = [{"title": TITLES[0], "subreddit": name, "created_utc": timestamp} for name in names]
    suitability = pl.col("percentile") * (2 * pl.col("relevance")).clip(0, 1)
    expected = (
        forecaster.predict(posts, store=False).select("subreddit", suitability).sort("percentile").reverse()
    )
    assert len(expected)
    assert [(community.subreddit, community.suitability) for community in result.communities] == [
        (name, pytest.approx(value, abs=1)) for name, value in expected.rows()
    ]
    assert (
        forecaster.suggest_communities(TITLES[0], at=timestamp, count=1).communities == result.communities[:1]
    )


def test_compare_accepts_scalar_arguments(paper_model, timestamp):
    (option,) = compare(paper_model, "Comet", subreddits="chatter", times=timestamp, best_hours=False).options
    assert (option.title, option.subreddit) == ("Comet", "chatter")
    assert datetime.fromisoformat(option.at).timestamp() == timestamp


@pytest.mark.parametrize(
    ("titles", "code"),
    [
        ([], "blank_title"),
        (["", " \u200b"], "blank_title"),
        (["\x1f"], "blank_title"),
        (["\u2800", "\u3164"], "blank_title"),
        (list(map(str, range(5001))), "too_many_options"),
    ],
)
def test_compare_rejects_invalid_titles(forecaster, titles, code):
    with pytest.raises(InputError) as caught:
        compare(forecaster, titles)
    assert caught.value.code == code


STRONG, USELESS = WinCurve(2000, 1000.0, 1.0, 1.0), WinCurve(900, 0.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("wording", "community", "call", "too_close"),
    [
        (STRONG, USELESS, "clear", False),
        (USELESS, STRONG, "too close to call", True),
        (WinCurve(10), STRONG, "too few pairs", None),
    ],
)
def test_compare_verdict_on_titles_uses_only_wording_pairs(
    forecaster, timestamp, wording, community, call, too_close
):
    result = compare(
        replace_curves(forecaster, wording, community), TITLES, times=timestamp, best_hours=False
    )
    verdict = result.verdict
    assert (verdict.call, verdict.basis, verdict.pairs) == (call, "wording", wording.pair_count)
    assert result.options[1].too_close == too_close


@pytest.mark.parametrize("basis", ["community", "time"])
def test_compare_verdict_on_one_title_ignores_wording_pairs(forecaster, timestamp, basis):
    choices = {
        "community": {"subreddits": ["chatter", "headlines"], "times": timestamp},
        "time": {"times": [timestamp, timestamp + 7 * 86400]},
    }
    predictor = replace_curves(forecaster, STRONG, USELESS)
    verdict = compare(predictor, TITLES[0], best_hours=False, **choices[basis]).verdict
    assert verdict.basis == basis and verdict.call != "clear"


def test_wording_model_survives_saving(forecaster, forecaster_directory, dataset):
    expected, loaded = forecaster.wording_model, Predictor.load(forecaster_directory).wording_model
    arguments = forecaster.normalize(dataset.posts.tail(5)), forecaster.model.metadata
    assert loaded.curves == expected.curves
    assert loaded.score_titles(*arguments).tolist() == expected.score_titles(*arguments).tolist()


def test_format_1_model_has_no_evidence_on_wording():
    predictor = Predictor.load(Path(__file__).parents[1] / "released/format1/forecast")
    verdict = predictor.compare(TITLES, best_hours=False).verdict
    assert (verdict.call, verdict.pairs, verdict.win_rate) == ("too few pairs", 0, None)


def test_compare_command_matches_python(cli, forecaster, forecaster_directory, timestamp):
    arguments = ["--title", TITLES[0], "--title", TITLES[1], "--subreddit", "r/Chatter", "--at", timestamp]
    document = cli("compare", forecaster_directory, *arguments, "--json").json
    expected = forecaster.compare(TITLES, subreddits=["chatter"], times=[timestamp])
    assert [(option["title"], option["probability"]) for option in document["options"]] == [
        (option.title, pytest.approx(option.probability, abs=1e-3)) for option in expected.options
    ]
    text_result = cli("compare", forecaster_directory, *arguments, "--time-zone", "Asia/Tokyo")
    assert expected.verdict.message in text_result.stdout
    assert "Best hours for the first option, Asia/Tokyo" in text_result.stdout
    assert "simulated" in text_result.stderr
    file_zone_result = cli("compare", forecaster_directory, *arguments, "--timezone", "Asia/Tokyo")
    assert file_zone_result.stdout == text_result.stdout
    error_result = cli("compare", forecaster_directory, "--title", "A", "--at", "soon")
    assert (error_result.code, "'soon' is not a time" in error_result.stderr) == (2, True)


def test_compare_command_takes_deadline_and_suggests_communities(cli, forecaster_directory):
    arguments = ["compare", forecaster_directory, "--title", TITLES[0], "--at", "2025-01-02T15:10"]
    text = cli(*arguments, "--title", NONSENSE, "--deadline", "6pm").stdout
    assert "up to 2025-01-02 18:00" in text and text.count("Thursday") == 3
    assert "2!" in text and "Where to post" in text
    error_result = cli(*arguments, "--deadline", "2025-01-01")
    assert error_result.code == 2 and "--deadline" in error_result.stderr


@pytest.mark.parametrize("function", [compare, explain, week])
def test_signature_resolves_with_scorer_first(function):
    first, *_ = inspect.signature(function).parameters.values()
    assert first.annotation is Scorer


def test_advice_omits_hours_for_coarse_training_times(forecaster, monkeypatch):
    assert week(forecaster, "Comet seen").hours_note is None
    monkeypatch.setitem(forecaster.card["data"], "coarse_times", True)
    comparison = forecaster.compare("Comet seen", times=["2024-03-01T03:00", "2024-03-01T15:00"])
    result, explanation = week(forecaster, "Comet seen"), forecaster.explain("Comet seen")
    assert result.hours == result.best_hours == comparison.best_hours == []
    assert (comparison.verdict.call, comparison.options[1].too_close) == ("too close to call", True)
    assert "hour" not in [factor.name for factor in explanation.factors]
    assert "only dates" in result.hours_note == comparison.hours_note == explanation.hours_note

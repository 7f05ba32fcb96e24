"""The headlines preset through Python and the command, on simulated tests with known lifts."""

import pickle

import numpy as np
import polars as pl
import pytest

from viralitynet import Config, Predictor, ViralityClassifier
from viralitynet.advice.trending import get_trending_terms
from viralitynet.advice.week import week
from viralitynet.config import MINILM, STATIC_ENCODER
from viralitynet.embeddings import checkpoint, finetune
from viralitynet.errors import InputError
from viralitynet.headlines.simulation import ENDING_LIFTS, simulate_experiments

PLAIN = "Teachers oppose the delayed rail project"
BEST, WORST = f"{PLAIN}, and the reason will surprise you", f"{PLAIN}, according to an annual report"
STATIC_CONFIG = Config.headlines(encoder=STATIC_ENCODER)


def test_lift_recovers_true_ratios_of_click_rates(headline_model):
    lifts = headline_model.predict([PLAIN + ending for ending in ENDING_LIFTS])["lift"].to_numpy()
    expected = np.array(list(ENDING_LIFTS.values()))
    assert lifts == pytest.approx(expected / np.exp(np.log(expected).mean()), rel=0.12)


def test_evaluate_is_accurate_and_calibrated_on_new_experiments(headline_model):
    result = headline_model.evaluate(simulate_experiments(500, seed=1))
    low, high = result["accuracy_interval"]
    assert 0.8 < low < result["accuracy"] < high < result["significant_accuracy"]
    assert result["calibration_gap"] < 0.05
    assert result["accuracy"] == pytest.approx(headline_model.card["held_out"]["accuracy"], abs=0.05)
    assert result["simulated"]


def test_evaluate_reports_training_titles(headline_model, caplog):
    assert headline_model.evaluate(simulate_experiments(10))["training_titles"] == 30
    assert "30 of these titles were trained on" in caplog.text


def test_experiments_without_an_effect_give_no_clear_verdict():
    table = simulate_experiments(200)
    clicks = np.random.default_rng(0).binomial(table["impressions"], 0.02)
    predictor = Predictor(STATIC_CONFIG).fit(table.with_columns(clicks=clicks))
    comparison = predictor.compare([BEST, WORST])
    assert comparison.verdict.call == "too close to call"
    assert comparison.options[0].lift < 1.1


def test_predict_keeps_rows_and_columns(headline_model):
    table = pl.DataFrame({"Headline": [BEST, None, WORST, "word " * 5000, BEST], "lift": range(5)})
    predictions = headline_model.predict(table)
    assert predictions["Headline"].equals(table["Headline"])
    assert predictions["lift_input"].to_list() == list(range(5))
    assert predictions["lift"][0] == predictions["lift"][4] > 1 > predictions["lift"][2]
    assert predictions["lift"].is_null().to_list() == [False, True, False, False, False]
    assert "blank" in predictions["note"][1]
    assert "first 500 characters" in predictions["note"][3]


def test_compare_gives_chances_that_sum_to_one(headline_model):
    nonsense = "to the of and to a in that is to for the of to"
    comparison = headline_model.compare([WORST, nonsense, BEST, " ", PLAIN])
    best, plain, worst, last = comparison.options
    assert [option.title_index for option in comparison.options] == [2, 4, 0, 1]
    assert best.probability + plain.probability + worst.probability == pytest.approx(1)
    assert best.probability / (best.probability + plain.probability) == pytest.approx(
        comparison.verdict.win_rate
    )
    assert (comparison.verdict.call, best.is_best) == ("clear", True)
    assert (last.title_flag, last.probability) == ("nonsense", None)
    assert comparison.skipped_titles[0].title_index == 3


def test_equal_titles_tie(headline_model):
    comparison = headline_model.compare([BEST, f" {BEST}"])
    assert comparison.verdict.call == "tie"
    assert [(option.rank, option.probability, option.is_best) for option in comparison.options] == [
        (1, 0.5, False)
    ] * 2


def test_explain_finds_the_ending(headline_model):
    strongest = max(headline_model.explain(BEST).words, key=lambda phrase: phrase.effect)
    weakest = min(headline_model.explain(WORST).words, key=lambda phrase: phrase.effect)
    assert strongest.text in "and the reason will surprise you"
    assert weakest.text in "according to an annual report"
    assert weakest.effect < 0 < strongest.effect


@pytest.mark.parametrize(
    "call",
    [
        lambda predictor: predictor.compare([BEST], subreddits=["news"]),
        lambda predictor: predictor.explain(BEST, at=0),
        lambda predictor: predictor.predict([BEST], history=[BEST]),
        lambda predictor: predictor.transform([BEST]),
        lambda predictor: predictor.compute_relevance(BEST),
        lambda predictor: week(predictor, BEST),
        get_trending_terms,
        lambda _: Predictor(Config.headlines(label="won")).fit(simulate_experiments(30)),
        lambda _: ViralityClassifier(STATIC_CONFIG).fit([BEST, WORST], [1, 0]),
    ],
)
def test_operations_on_posts_are_refused(headline_model, call):
    with pytest.raises(InputError) as error:
        call(headline_model)
    assert error.value.code == "wrong_preset"


def test_too_few_experiments_are_refused():
    with pytest.raises(InputError) as error:
        Predictor(STATIC_CONFIG).fit(simulate_experiments(19))
    assert (error.value.code, error.value.values["experiment_count"]) == ("too_few_experiments", 19)


def test_interrupted_fine_tuning_resumes_and_gives_the_same_model(monkeypatch, tmp_path):
    config = Config.headlines(encoder=f"{MINILM}:1", fine_tune=True, epochs=1, batch_size=12)
    table, embed_batch, calls = simulate_experiments(40), finetune.embed_batch, []

    def embed_until_interrupted(model, inputs):
        calls.append(len(inputs["input_ids"]))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return embed_batch(model, inputs)

    monkeypatch.setenv("VIRALITYNET_CACHE", str(tmp_path / "cache"))
    expected = Predictor(config).fit(table).predict([BEST, WORST])["lift"]
    monkeypatch.setattr(finetune, "embed_batch", embed_until_interrupted)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
        Predictor(config).fit(table)
    predictor = Predictor(config).fit(table)
    assert sum(calls) - calls[2] == 3 * (40 - predictor.card["held_out"]["experiments"])  # each title once
    assert not list((tmp_path / "cache" / "checkpoints").iterdir())

    pickle.loads(pickle.dumps(predictor)).save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").rglob("*.*")} == {".json", ".safetensors"}
    lifts = Predictor.load(tmp_path / "model").predict([BEST, WORST])["lift"]
    assert lifts.to_list() == pytest.approx(expected.to_list(), rel=1e-3)
    assert lifts[0] > lifts[1]


def test_commands_remember_column_names(cli, tmp_path):
    names = {"experiment_id": "Run", "title": "Teaser", "clicks": "Hits"}
    simulate_experiments(100).rename(names).write_csv(tests := tmp_path / "tests.csv")
    simulate_experiments(50, seed=1).write_parquet(standard_tests := tmp_path / "later.parquet")
    columns = [part for field, name in names.items() for part in ("--column", f"{field}={name}")]
    options = ("--preset", "headlines", "--encoder", f"{MINILM}:1", "--out", model := tmp_path / "model")
    assert "100 simulated tests of 300 titles" in cli("train", tests, *options, *columns).stdout
    assert cli("evaluate", model, tests, "--json").json["training_titles"] == 300
    assert cli("evaluate", model, standard_tests, "--json").json["accuracy"] > 0.75
    predictions = cli("predict", model, tests, *columns, "--json").json["predictions"]
    assert (len(predictions), list(predictions[0])[:2]) == (300, ["Run", "Teaser"])
    assert "lift" in cli("predict", model, tests).stdout


def test_compare_and_explain_commands(cli, headline_directory):
    titles = ("--title", WORST, "--title", BEST)
    assert cli("compare", headline_directory, *titles, "--json").json["options"][0]["title"] == BEST
    assert "A real edge" in cli("compare", headline_directory, *titles).stdout
    assert "typical rival" in cli("explain", headline_directory, "--title", BEST).stdout


@pytest.mark.parametrize(
    "command",
    [
        "queue MODEL TABLE",
        "watch MODEL",
        "refresh MODEL",
        "importance MODEL",
        "evaluate-alerts MODEL TABLE TABLE",
        "compare MODEL --title Hello --at 6pm",
        "audit TABLE --preset headlines",
        "study TABLE --preset headlines --out OUT",
        "train r/news --preset headlines --out OUT",
        "train TABLE --preset headlines --trends wikipedia --out OUT",
    ],
)
def test_commands_for_posts_are_refused(cli, headline_directory, tmp_path, command):
    table = tmp_path / "table.jsonl"
    table.write_text('{"id": "a", "title": "Hello", "created_utc": 1700000000, "alert": true}\n')
    paths = {"MODEL": headline_directory, "TABLE": table, "OUT": tmp_path / "out"}
    result = cli(*(paths.get(word, word) for word in command.split()))
    assert result.code == 2
    assert "preset" in result.stderr and "headlines" in result.stderr

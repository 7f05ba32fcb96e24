"""The decision rule, the placebo, the forward labels and the alignment regression, without training."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from viralitynet import Config, InputError, Trends
from viralitynet.config import MINILM
from viralitynet.experiments.alignment import estimate_association
from viralitynet.experiments.config import build_study_config
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.experiments.placebo import shift_trends
from viralitynet.experiments.runs import ModelRun
from viralitynet.experiments.scoring import SplitScorer
from viralitynet.experiments.verdict import SampleSize, decide_verdict
from viralitynet.metrics import bootstrap_metrics, compute_interval
from viralitynet.posts.read import normalize_posts
from viralitynet.reporting.intervals import BootstrapStatistic, resample_days

LARGE_SAMPLE = SampleSize(posts=1000, viral=100, days=50, with_trends=1000)


def make_gain(mean, standard_error):
    return BootstrapStatistic(mean, np.random.default_rng(0).normal(mean, standard_error, 40_000))


def make_corpus(posts, trends, preset="paper", seeds=1):
    config = getattr(Config, preset)(encoder=MINILM)
    return StudyCorpus(normalize_posts(posts), trends, build_study_config(config, seeds, 28, False))


def make_trends(days):
    """Each day has one term, which is the day's number."""
    return Trends(
        pl.DataFrame({"date": pl.Series(days).cast(pl.Date), "term": map(str, days), "weight": 1.0})
    )


@pytest.mark.parametrize(
    ("over_text_year", "over_placebo", "expected"),
    [
        ((0.02, 0.005), (0.02, 0.005), "help"),
        ((0.001, 0.0001), (0.001, 0.0001), "help"),
        ((0.02, 0.005), (0, 0.001), "do not help"),
        ((-0.02, 0.005), (0.02, 0.005), "do not help"),
        ((0.02, 0.005), (0, 0.002), "cannot tell"),
        ((0.02, 0.005), None, "cannot tell"),
        ((0, 0.001), None, "do not help"),
    ],
)
def test_decide_verdict_follows_intervals(over_text_year, over_placebo, expected):
    gains = make_gain(*over_text_year), over_placebo and make_gain(*over_placebo)
    assert decide_verdict(LARGE_SAMPLE, *gains).answer == expected


def test_decide_verdict_applies_bonferroni_correction():
    gains = make_gain(0.025, 0.01), make_gain(0.025, 0.005)
    single, corrected = (decide_verdict(LARGE_SAMPLE, *gains, test_count) for test_count in (1, 50))
    assert (single.answer, corrected.answer) == ("help", "cannot tell")
    # Normal quantiles: 1.96 at 5%, 3.29 at 0.1%, and 0.84 for a power of 80%.
    assert corrected.over_text_year.low == pytest.approx(0.025 - 0.0329, abs=0.001)
    assert single.smallest_detectable_gain == pytest.approx(0.0280, abs=0.0005)
    assert single.test_posts_needed == pytest.approx(1000 * (0.028 / 0.003) ** 2, rel=0.03)
    assert corrected.smallest_detectable_gain == pytest.approx(0.0413, abs=0.0005)


def test_resample_days_bounds_false_positive_rate_under_autocorrelation():
    """Scores and outcomes are autocorrelated but independent, so every significant gain is spurious."""
    rng, trial_count, daily_errors, combined_errors = np.random.default_rng(0), 300, 0, 0
    for seed in range(trial_count):
        days = rng.integers(56, size=600)
        outcomes = rng.normal(0, 2, 9)[(days + seed % 7) // 7] + rng.normal(0, 1.3, 600)
        labels, resamples = outcomes > np.quantile(outcomes, 0.9), resample_days(days, 100, seed)
        drifts = [np.convolve(rng.normal(size=62), np.ones(7), "valid")[days] for _ in range(2)]
        full, *references = (
            bootstrap_metrics(labels, drift + rng.normal(size=600), resamples)["auc_pr"]
            for drift in (*drifts, 0)
        )
        gains = full - references
        daily_errors += all(compute_interval(gain[:100])[0] > 0 for gain in gains)
        combined_errors += all(BootstrapStatistic(0, gain).to_estimate().low > 0 for gain in gains)
    assert combined_errors <= 0.025 * trial_count
    assert daily_errors >= 2 * combined_errors > 0


def test_shift_trends_moves_every_term_and_covers_same_days():
    days = np.concatenate([np.arange(17_000, 17_031), np.arange(17_090, 17_120), np.arange(17_300, 17_330)])
    shifted = shift_trends(make_trends(days), 28)
    assert shifted.days.tolist() == days.tolist()
    distance = shifted.table["date"].cast(pl.Int64) - shifted.table["term"].cast(pl.Int64)
    assert distance.abs().min() == 28
    assert shift_trends(make_trends(days[:55]), 28) is None


@pytest.mark.parametrize("preset", ["paper", "forecast"])
def test_forward_split_labels_have_no_leakage(dataset, trends, preset):
    # A community that first appears in a validation period has no threshold from the training rows.
    is_late = (pl.int_range(pl.len()) > 2000) & (pl.col("subreddit") == "chatter")
    posts = dataset.posts.with_columns(subreddit=pl.when(is_late).then(pl.lit("new")).otherwise("subreddit"))
    corpus = make_corpus(posts, trends, preset)
    times = corpus.posts["created_utc"].to_numpy()
    assert corpus.forward_split.test_rows.tolist() == list(range(len(times) // 4, len(times)))
    for index, before in enumerate(corpus.forward_split.folds):
        train, validation, test = before.rows
        assert train[-1] < validation[0]
        assert times[test[0]] - times[validation[-1]] >= 36 * 3600
        for changed, earlier in ((test, np.append(train, validation)), (validation, train)):
            factor = pl.when(pl.col("created_utc") >= times[changed[0]]).then(3).otherwise(1)
            changed_corpus = make_corpus(posts.with_columns(pl.col("score") * factor), trends, preset)
            after = changed_corpus.forward_split.folds[index]
            assert (after.labels[earlier] == before.labels[earlier]).all()
            assert after.labels[changed].sum() > before.labels[changed].sum()


def test_forward_split_skips_origins_without_viral_training_posts(dataset, trends):
    score = pl.when(pl.int_range(pl.len()) < 900).then(pl.col("score").clip(0, 50)).otherwise("score")
    corpus = make_corpus(dataset.posts.with_columns(score=score), trends)
    assert corpus.forward_split.test_rows[0] == len(corpus.posts) // 2


@pytest.mark.parametrize(("preset", "expected"), [("paper", True), ("forecast", False)])
def test_corpus_keeps_leaky_fields_only_for_paper_preset(dataset, trends, preset, expected):
    posts = make_corpus(
        dataset.posts.with_columns(selftext=pl.lit("Look. Edit: thanks")), trends, preset
    ).posts
    assert posts["selftext"].str.contains("thanks").any() == expected
    assert posts["subreddit_subscribers"].is_not_null().any() == expected


def make_runs(split, logits_by_seed):
    return [
        [
            ModelRun(
                fold.labels[fold.rows.validation],
                expit(logits[fold.rows.validation]),
                expit(logits[fold.rows.test]),
            )
            for logits in logits_by_seed
        ]
        for fold in split.folds
    ]


def test_forward_scores_average_seeds_and_rank_within_folds(dataset, trends):
    corpus = make_corpus(dataset.posts, trends, "forecast", seeds=3)
    split, labels = corpus.forward_split, corpus.labels
    logits = labels + np.random.default_rng(0).normal(-2, 1, (3, len(labels)))
    logits[:, split.folds[-1].rows.test] += 2  # a shift that a pooled ranking would penalize
    runs = {model: make_runs(split, logits) for model in corpus.roles.models}
    actual = SplitScorer(corpus, split, runs).compute_scores().models["forecast"]

    mean, fold_rows = logits.mean(axis=0), [fold.rows.test for fold in split.folds]
    for name, metric in (("auc_pr", average_precision_score), ("auc_roc", roc_auc_score)):
        values = [metric(labels[rows], mean[rows]) for rows in fold_rows]
        expected = np.average(values, weights=[labels[rows].sum() for rows in fold_rows])
        assert actual[name].value == pytest.approx(expected)
    assert actual["log_loss"].value == pytest.approx(
        log_loss(split.test_labels, expit(mean[split.test_rows]))
    )


def test_compute_verdict_includes_variance_between_seeds(dataset, trends):
    corpus = make_corpus(dataset.posts, trends, "forecast", seeds=3)
    split, noise = corpus.forward_split, np.random.default_rng(0).random(len(corpus.labels))

    def compute_verdict(signal_by_seed):
        runs = {model: make_runs(split, [noise] * 3) for model in corpus.roles.models}
        runs["forecast"] = make_runs(split, [noise + signal * corpus.labels for signal in signal_by_seed])
        return SplitScorer(corpus, split, runs).compute_verdict()

    # The mean of the seeds is the same, and separates the classes.
    consistent, mixed = compute_verdict([1, 1, 1]), compute_verdict([3, 0, 0])
    assert mixed.over_placebo.value == pytest.approx(consistent.over_placebo.value)
    # A fold's leave-one-out gains are (0, g, g), so the mean of three folds has an error of 2g/3/sqrt(3).
    expected = 0.385 * consistent.over_placebo.value
    assert mixed.smallest_detectable_gain == pytest.approx(2.8 * expected, rel=0.1)
    assert consistent.over_placebo.standard_error < expected / 10


def test_estimate_association_controls_for_community_and_week():
    rng = np.random.default_rng(0)
    days, communities = rng.integers(4, 74, 6000), rng.integers(2, size=6000)
    signal, stratum = rng.normal(size=6000), communities + (days - 4) // 7 / 10  # day 4 is a Monday
    viral = rng.random(6000) < 0.2 + 0.2 * stratum + 0.05 * signal
    confounded = 5 * stratum + rng.normal(size=6000)
    columns = {"week_before": signal + stratum, "placebo": confounded, "same_day": np.nan}
    posts = pl.DataFrame({"subreddit": communities, "day": days, "viral": viral, **columns})
    association = estimate_association(posts, resample_days(days, 300, 0))

    design = np.column_stack([signal, stratum[:, None] == np.unique(stratum)])
    assert association.week_before.value == pytest.approx(
        100 * np.linalg.lstsq(design, viral)[0][0], rel=0.03
    )
    assert association.week_before.low < 5 < association.week_before.high
    assert association.placebo.low < 0 < association.placebo.high
    assert association.same_day is None


def test_build_same_day_context_has_only_posting_day_terms(dataset):
    corpus = make_corpus(dataset.posts, make_trends(np.arange(18_700, 19_000)))
    context = corpus.build_same_day_context()
    assert context.windows.index.shape[1] == 1
    term_indices = context.windows.index[context.day, 0]
    assert [int(context.windows.terms[index]) for index in term_indices] == list(corpus.days)


def test_corpus_rejects_trends_of_another_period(dataset):
    with pytest.raises(InputError, match="2016-07-18") as error:
        make_corpus(dataset.posts, make_trends(np.arange(17_000, 17_100)))
    assert error.value.code == "trends_do_not_overlap"

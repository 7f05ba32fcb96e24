"""Verdicts on simulated data with known effects, with the real encoder and the paper's network."""

from dataclasses import replace

import numpy as np
import torch

from viralitynet import Config, Trends
from viralitynet.config import STATIC_ENCODER
from viralitynet.experiments.alignment import analyze_alignment
from viralitynet.experiments.config import build_study_config
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.experiments.placebo import shift_trends
from viralitynet.experiments.scoring import SplitScorer
from viralitynet.experiments.training import train_models
from viralitynet.simulate import simulate


def simulate_corpus(trend_offset=0, **effects):
    dataset = simulate(4000, 365, **effects)
    trends = shift_trends(Trends.from_views(dataset.views), trend_offset)
    return StudyCorpus(
        dataset.posts, trends, build_study_config(Config.paper(encoder=STATIC_ENCODER), 1, 28, True)
    )


def train_scorers(corpus, directory, random_split_models=()):
    """Train only the models that a verdict needs, and return the scorers by split name."""
    corpus.forward_split = replace(corpus.forward_split, models=corpus.roles.models)
    corpus.random_split = replace(corpus.random_split, models=random_split_models)
    runs = train_models(corpus, directory)
    return {split.name: SplitScorer(corpus, split, runs[split.name]) for split in corpus.splits}


def test_verdict_is_help_for_planted_effect(tmp_path):
    corpus = simulate_corpus(effect=4)
    verdict = train_scorers(corpus, tmp_path)["forward"].compute_verdict()
    assert verdict.answer == "help"
    assert verdict.over_text_year.value > 0.05
    association = analyze_alignment(corpus).overall
    assert association.beyond_placebo.low > 5
    assert association.same_day.high < 3  # the effect starts the day after a spike


def test_verdict_is_do_not_help_for_misdated_trends(tmp_path):
    # The trends are 28 days early, so only the placebo sees them on the days on which they have an effect.
    corpus = simulate_corpus(trend_offset=-28, effect=4)
    verdict = train_scorers(corpus, tmp_path)["forward"].compute_verdict()
    assert verdict.answer == "do not help"
    assert verdict.over_placebo.high < 0


def test_analyze_alignment_finds_no_effect_under_null():
    effect = analyze_alignment(simulate_corpus(effect=0)).overall.beyond_placebo
    assert effect.low < 0 < effect.high


def test_verdict_does_not_attribute_date_effect_to_trends(tmp_path):
    corpus = simulate_corpus(effect=0, date_effect=2)
    scorers = train_scorers(corpus, tmp_path, corpus.roles.models)
    gains = {
        (gain.model, gain.reference): gain.metrics["auc_pr"]
        for gain in scorers["random"].compute_scores().gains
    }
    assert gains["full", "text_year"].value > 0.15  # the paper's design would attribute this to the trends
    assert gains["placebo", "text_year"].value > 0.15
    assert gains["full", "placebo"].low < 0
    verdict = scorers["forward"].compute_verdict()
    assert verdict.answer != "help"


def test_train_models_gives_same_scores_in_parallel(dataset, trends, tmp_path):
    settings = build_study_config(Config.paper(encoder=STATIC_ENCODER, epochs=1, device="cpu"), 1, 28, True)
    corpus, thread_count, scores = StudyCorpus(dataset.posts, trends, settings), torch.get_num_threads(), []
    corpus.forward_split, corpus.random_split = (
        replace(corpus.forward_split, models=("full", "placebo")),
        None,
    )
    try:
        for core_count in (1, 3):
            torch.set_num_threads(core_count)
            runs = train_models(corpus, tmp_path / str(core_count))["forward"]
            scores.append(np.concatenate([run.test for folds in runs.values() for (run,) in folds]))
            assert torch.get_num_threads() == core_count
    finally:
        torch.set_num_threads(thread_count)
    np.testing.assert_allclose(*scores, atol=1e-6)

"""The verdict's error rates over seeded simulated worlds, with and without an effect of trends.

Parts: paper-null, paper-effect, forecast-null, forecast-effect. Each takes about four minutes.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Config, Trends
from viralitynet.config import STATIC_ENCODER
from viralitynet.experiments.config import FORWARD, MIN_SHIFT_DAYS, build_study_config
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.experiments.scoring import SplitScorer
from viralitynet.experiments.training import train_models
from viralitynet.experiments.verdict import CANNOT_TELL, DO_NOT_HELP, HELP, Verdict
from viralitynet.simulate import simulate

WORLD_SEEDS, POST_COUNT, DAY_COUNT = range(1, 21), 4000, 365
EFFECTS = {"null": 0.0, "effect": 2.0}


def run(context: BenchmarkContext) -> None:
    parts = [(preset, name) for preset in ("paper", "forecast") for name in EFFECTS]
    print_table(
        [
            count_verdicts(preset, EFFECTS[name], context.temporary_directory)
            for preset, name in parts
            if context.is_selected(f"{preset}-{name}")
        ]
    )


def count_verdicts(preset: str, effect: float, directory: Path) -> dict[str, str]:
    verdicts = [compute_verdict(preset, effect, seed, directory) for seed in WORLD_SEEDS]
    counts = Counter(verdict.answer for verdict in verdicts)
    gains = [verdict.over_text_year for verdict in verdicts]
    return {
        "Preset": preset,
        "Effect": f"{effect:g}",
        **{answer: str(counts[answer]) for answer in (HELP, CANNOT_TELL, DO_NOT_HELP)},
        "Mean gain over the model without trends": f"{np.mean([gain.value for gain in gains]):+.4f}",
        "Its standard deviation": f"{np.std([gain.value for gain in gains], ddof=1):.4f}",
        "Mean standard error": f"{np.mean([gain.standard_error for gain in gains]):.4f}",
    }


def compute_verdict(preset: str, effect: float, seed: int, directory: Path) -> Verdict:
    """Return the verdict of `study --quick`, without training the models that it does not depend on."""
    dataset = simulate(POST_COUNT, DAY_COUNT, effect, seed)
    config = Config(preset, encoder=STATIC_ENCODER, min_score=10, seed=seed)
    settings = build_study_config(config, None, MIN_SHIFT_DAYS, quick=True)
    corpus = StudyCorpus(dataset.posts, Trends.from_views(dataset.views), settings)
    corpus.forward_split = replace(corpus.forward_split, models=corpus.roles.models)
    corpus.random_split = None
    return SplitScorer(
        corpus, corpus.forward_split, train_models(corpus, directory)[FORWARD]
    ).compute_verdict()

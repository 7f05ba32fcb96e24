"""What the forecast's options are worth: other encoders, fine-tuning, and early votes.

Parts: encoders-CORPUS, fine-tune-CORPUS, early-votes. It runs only when a part is named.
"""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy import CORPORA, CorpusSplit, print_table
from benchmarks.harness import BenchmarkContext
from viralitynet import Predictor, Trends
from viralitynet.config import MINILM, STATIC_ENCODER
from viralitynet.simulate import simulate
from viralitynet.timeutils import DAY

POST_COUNT = 20_000
VARIANTS = {
    "encoders": {name: {"encoder": name} for name in (STATIC_ENCODER, f"{MINILM}:3", f"{MINILM}:6")},
    "fine-tune": {"Frozen": {"encoder": MINILM}, "Fine-tuned": {"fine_tune": True}},
}


def run(context: BenchmarkContext) -> None:
    if not context.only:
        print("Skipped, because it is slow. Name its parts with --only.")
        return
    for part, variants in VARIANTS.items():
        splits = [
            CorpusSplit.load(context, name) for name in CORPORA if context.is_selected(f"{part}-{name}")
        ]
        rows = [
            {"Corpus": split.name} | {name: validate(split, changes) for name, changes in variants.items()}
            for split in splits
        ]
        if rows:
            print_table(rows)
    if context.is_selected("early-votes"):
        print_table(evaluate_early_votes())


def validate(split: CorpusSplit, changes: dict[str, object]) -> str:
    """Return the model's own holdout accuracy on the posts before the later period, over two seeds."""
    configs = (replace(split.config, seed=seed, **changes) for seed in (0, 1))
    cards = [Predictor(config).fit(split.train_posts.tail(POST_COUNT)).card["held_out"] for config in configs]
    return " / ".join(f"{np.mean([card[metric] for card in cards]):.3f}" for metric in ("auc_pr", "auc_roc"))


def evaluate_early_votes() -> list[dict[str, str]]:
    dataset = simulate(POST_COUNT, early_votes=True)
    timestamps, start = dataset.posts["created_utc"], dataset.posts["created_utc"].quantile(0.8)
    predictor = Predictor().fit(
        dataset.posts.filter(timestamps < start - 1.5 * DAY), Trends.from_views(dataset.views)
    )
    test_posts = dataset.posts.filter(timestamps >= start)
    variants = {"Without early votes": test_posts.drop("^early_.*$"), "With them": test_posts}
    return [
        {"Simulated": name, "Base rate": f"{result['base_rate']:.3f}", "AUC-PR": f"{result['auc_pr']:.3f}"}
        for name, result in zip(variants, map(predictor.evaluate, variants.values()), strict=True)
    ]

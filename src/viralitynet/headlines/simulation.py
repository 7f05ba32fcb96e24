"""Simulated A/B tests in which the true effect of each wording is known."""

import numpy as np
import polars as pl

# The factor by which each ending multiplies the click rate.
ENDING_LIFTS = {
    "": 1.0,
    ", and the reason will surprise you": 1.6,
    ", a new video shows": 1.25,
    " this week": 1.0,
    ", according to an annual report": 0.7,
}
_SUBJECTS = ("Teachers", "Farmers", "Nurses", "Students", "Engineers", "Parents", "Drivers", "Scientists")
_VERBS = ("question", "support", "oppose", "discuss", "welcome", "examine")
_ADJECTIVES = ("local", "national", "proposed", "delayed", "revised", "regional")
_OBJECTS = ("water plan", "school budget", "rail project", "housing law", "energy deal", "health study")


def simulate_experiments(experiment_count: int = 200, *, seed: int = 0) -> pl.DataFrame:
    """Simulate tests of three titles each. Only a title's ending affects its click rate.

    Args:
        experiment_count: The number of tests.
        seed: The same seed gives the same table.

    Returns:
        `experiment_id`, `title`, `impressions`, `clicks` and `simulated`.
    """
    rng, rows = np.random.default_rng(seed), []
    for experiment in range(experiment_count):
        subject, adjective, noun = map(rng.choice, (_SUBJECTS, _ADJECTIVES, _OBJECTS))
        base_rate, impressions = rng.uniform(0.005, 0.04), int(rng.integers(1000, 5000))
        for ending in rng.choice(list(ENDING_LIFTS), 3, replace=False):
            title = f"{subject} {rng.choice(_VERBS)} the {adjective} {noun}{ending}"
            clicks = int(rng.binomial(impressions, base_rate * ENDING_LIFTS[ending]))
            rows.append((experiment, title, impressions, clicks, True))
    return pl.DataFrame(rows, ["experiment_id", "title", "impressions", "clicks", "simulated"], orient="row")

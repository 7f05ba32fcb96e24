"""Synthetic corpora with known faults."""

import numpy as np
import polars as pl

CREATED = pl.col("created_utc")


def parse_time(text):
    return int(np.datetime64(text, "s").astype(int))


def select_period(start, stop):
    return CREATED.is_between(parse_time(start), parse_time(stop), closed="left")


def select_random(share, seed=1):
    return pl.int_range(pl.len()).shuffle(seed) < share * pl.len()


def make_corpus(
    post_count=6000, start="2021-01-01", stop="2022-01-01", communities=("news",), unvoted_share=0.5, seed=0
):
    """Scores are heavy-tailed, except for `unvoted_share`, which scores 1 or, rarely, 0 or 2."""
    rng = np.random.default_rng(seed)
    voted_scores = 2 + np.ceil(rng.lognormal(1.5, 2, post_count)).astype(int)
    low_scores = rng.choice([0, 1, 2], post_count, p=[0.03, 0.92, 0.05])
    return pl.DataFrame(
        {
            "id": [f"{seed}-{index}" for index in range(post_count)],
            "title": [f"Post {index}" for index in range(post_count)],
            "subreddit": rng.choice(communities, post_count),
            "created_utc": np.sort(rng.integers(parse_time(start), parse_time(stop), post_count)),
            "score": np.where(rng.random(post_count) < unvoted_share, low_scores, voted_scores),
        }
    )


def freeze_scores(posts, mask):
    """Set the score of the rows in `mask` to 1, and their title to "Frozen"."""
    return posts.with_columns(is_frozen=mask).with_columns(
        score=pl.when("is_frozen").then(1).otherwise("score"),
        title=pl.when("is_frozen").then(pl.lit("Frozen")).otherwise("title"),
    )

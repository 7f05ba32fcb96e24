"""Detect selection bias: a sample from which the posts with low scores were cut."""

import polars as pl

MIN_SAMPLE_SIZE = 20
# A complete sample thins out toward its lowest score, on any scale, while a truncated one is densest there.
# The tail ratio is the width of the lowest quarter of the log scores over the width of the highest quarter.
LISTING_TAIL_RATIO, TRUNCATED_TAIL_RATIO = 0.35, 0.5
MIN_RELIABLE_POSTS = 100
LISTING_SPREAD = 4  # the highest score over the floor
# Counts cannot fall below zero, so a floor close to zero is no sign of truncation.
TRUNCATED_FLOOR, SORTED_LISTING_FLOOR, LISTING_FLOOR = 2, 10, 50
MAX_LISTING_POSTS = 1000  # the length of a Reddit listing


def compute_score_floors(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each community's `min_score`, `floor` (first percentile), `is_truncated` and `winners_only`."""
    score, floor, posts = pl.col("score"), pl.col("floor"), pl.col("posts")
    floors = rows.group_by("community").agg(
        posts=pl.len(), min_score=score.min(), floor=score.quantile(0.01, "lower")
    )
    candidates = floors.filter(floor >= TRUNCATED_FLOOR)
    lower_width = (score.quantile(0.25) / score.quantile(0.01, "lower")).log()
    shapes = (
        rows.filter(pl.col("community").is_in(candidates["community"].implode()))
        .group_by("community")
        .agg(
            is_count=pl.col("points").is_not_null().all(),
            spread=score.max() / score.quantile(0.01, "lower"),
            tail_ratio=lower_width / (score.quantile(0.99) / score.quantile(0.75)).log(),
            is_sorted=(score.diff() > 0).sum() * 10 < (score.diff() < 0).sum(),
        )
    )
    # The tail ratio of a small sample is noisy, so its spread and the majority of communities count too.
    is_small = posts < MIN_RELIABLE_POSTS
    is_sharp = (pl.col("tail_ratio") < LISTING_TAIL_RATIO) | (is_small & (pl.col("spread") < LISTING_SPREAD))
    is_majority_sharp = (is_sharp * posts).sum() > (posts * (floor >= SORTED_LISTING_FLOOR)).sum() / 2
    is_sharp = is_majority_sharp | (is_sharp & ~is_small)
    is_ranking = pl.col("is_sorted") & (floor >= SORTED_LISTING_FLOOR)
    is_reordered_ranking = pl.col("is_count") & (posts <= MAX_LISTING_POSTS) & (floor >= LISTING_FLOOR)
    is_listing = (is_sharp & (is_ranking | is_reordered_ranking)).fill_null(False)
    sample_size = pl.when(is_listing.all()).then(posts.sum()).otherwise(posts)
    floors = floors.join(shapes, "community", "left").with_columns(
        winners_only=is_listing & (sample_size >= MIN_SAMPLE_SIZE),
        is_truncated=(pl.col("tail_ratio") < TRUNCATED_TAIL_RATIO) & ~is_small,
    )
    return floors.sort("community")

"""Detect premature scores that are mixed with final ones, so that no period is wholly without votes."""

import polars as pl

from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.premature_scores import MIN_DISCUSSED_COMMENTS, MIN_POSTS
from viralitynet.timeutils import DAY, HOUR

# Voting leaves about as many posts at two points as at one, so a large excess of ones is suspect.
_MIN_ONES_SHARE, _MIN_ONES_RATIO = 0.6, 10
# Posts with many comments have had votes, so a smaller excess among them confirms a freeze.
_MIN_DISCUSSED_ONES_SHARE, _MIN_DISCUSSED_ONES_RATIO = 0.25, 5
_PRIOR_TWOS = 3  # so that a chance lack of twos in one of many small blocks confirms nothing
_BLOCK_DAYS = 30
# The end of an export is compared with the two weeks before it.
_TAIL_HOURS, _REFERENCE_DAYS = (1, 3, 6, 12, 24), 14
_HIGH_QUANTILE, _MIN_TAIL_Z_SCORE = 0.75, 4


def find_partial_freezes(rows: pl.LazyFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Return the communities with an excess of scores of 1, and the indices of the certainly frozen rows.

    The table has `community`, `posts`, `ones`, `first_day`, `last_day` and `is_confirmed`.
    """
    has_score_1, has_score_2 = pl.col("score") == 1, pl.col("score") == 2
    is_discussed = pl.col("num_comments") >= MIN_DISCUSSED_COMMENTS
    rows = rows.with_columns(block=pl.col("day") // _BLOCK_DAYS)
    counts = {
        "posts": pl.len(),
        "ones": has_score_1.sum(),
        "twos": has_score_2.sum(),
        "discussed": is_discussed.sum(),
        "discussed_ones": (is_discussed & has_score_1).sum(),
        "discussed_twos": (is_discussed & has_score_2).sum(),
    }
    blocks = rows.group_by("community", "block").agg(
        first_day=pl.min("day"), last_day=pl.max("day"), **counts
    )
    posts, ones, twos, discussed, discussed_ones, discussed_twos = map(pl.col, counts)

    def is_confirmed(*keys: str) -> pl.Expr:
        count = discussed_ones.sum()
        return (
            (count >= _MIN_DISCUSSED_ONES_SHARE * discussed.sum())
            & (count >= _MIN_DISCUSSED_ONES_RATIO * (discussed_twos.sum() + _PRIOR_TWOS))
        ).over(keys)

    is_suspect = (
        (posts.sum() >= MIN_POSTS)
        & (ones.sum() >= _MIN_ONES_SHARE * posts.sum())
        & (ones.sum() >= _MIN_ONES_RATIO * twos.sum())
        & (
            (discussed.sum() < MIN_POSTS)
            | (discussed_ones.sum() >= _MIN_DISCUSSED_ONES_SHARE * discussed.sum())
        )
    ).over("community")
    blocks = blocks.with_columns(is_confirmed=is_confirmed("community") | is_confirmed("community", "block"))
    affected = blocks.filter(pl.col("is_confirmed") | is_suspect).collect()
    communities = affected.group_by("community").agg(
        posts.sum(), ones.sum(), pl.min("first_day"), pl.max("last_day"), pl.col("is_confirmed").any()
    )
    frozen = rows.filter(has_score_1, is_discussed).join(
        affected.lazy().filter("is_confirmed"), ["community", "block"], "semi"
    )
    return communities.sort("posts", "community", descending=[True, False]), frozen.select("index").collect()[
        "index"
    ]


def is_score_unsettled(rows: pl.DataFrame, is_usable: pl.Expr) -> pl.Expr:
    """Mark the last 36 hours of an export without retrieval times, if its last posts lack high scores.

    Such an export was made right after its last post, however long ago that was.
    """
    time, score, end = pl.col("created_utc"), pl.col("score"), rows["created_utc"].max()
    has_unknown_age = pl.col("age").is_null()
    is_tail = time > pl.lit(end, pl.Int64) - LABEL_DELAY_SECONDS
    is_recent = time > pl.lit(end, pl.Int64) - _REFERENCE_DAYS * DAY
    recent = rows.lazy().filter(is_usable, is_recent, has_unknown_age).select("community", time, score)
    is_high = score > score.filter(~is_tail).quantile(_HIGH_QUANTILE).over("community")
    recent = recent.with_columns(is_high=is_high, is_tail=is_tail).drop_nulls("is_high")
    recent = recent.with_columns(rate=pl.col("is_high").filter(~pl.col("is_tail")).mean().over("community"))
    tests = {}
    for hours in _TAIL_HOURS:
        in_window = time > pl.lit(end, pl.Int64) - hours * HOUR
        expected, observed = (pl.col(name).filter(in_window).sum() for name in ("rate", "is_high"))
        tests[str(hours)] = (observed < expected / 2) & (
            expected - observed > _MIN_TAIL_Z_SCORE * expected.sqrt()
        )
    return is_tail & has_unknown_age & any(recent.select(**tests).collect().row(0))

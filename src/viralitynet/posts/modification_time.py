"""A file cannot hold a score that was retrieved after the file was last modified."""

import polars as pl

from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.timeutils import DAY

# A few posts may be dated after the file by mistake. More show that the modification time is wrong.
_MAX_FUTURE_SHARE = 0.01
# `compute_score_age` distrusts retrieval times if posts have many points within five minutes.
_MIN_AGE_SECONDS = 300


def fill_retrieval_times(batches: list[pl.DataFrame], modified_at: int) -> list[pl.DataFrame]:
    """Fill `retrieved_on` in one file's posts whose scores were not final at `modified_at`."""
    if not any((batch["created_utc"] > modified_at - LABEL_DELAY_SECONDS).any() for batch in batches):
        return batches
    created, has_score = pl.col("created_utc"), pl.col("score").is_not_null()
    # Local times that were read as UTC are less than a day ahead.
    is_future = created > modified_at + DAY
    future_count = sum(batch.select((is_future & has_score).sum()).item() for batch in batches)
    if future_count > _MAX_FUTURE_SHARE * sum(map(len, batches)):
        return batches
    is_recent = has_score & (created > modified_at - LABEL_DELAY_SECONDS) & ~is_future
    bound = pl.when(is_recent).then((created + _MIN_AGE_SECONDS).clip(lower_bound=modified_at))
    return [batch.with_columns(pl.col("retrieved_on").fill_null(bound)) for batch in batches]

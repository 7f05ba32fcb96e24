"""Separate attention from the artifacts of daily top lists: re-entries and automated traffic."""

import numpy as np
import polars as pl

from viralitynet._typing import Float64Array
from viralitynet.trends.daily_counts import DailyCounts
from viralitynet.trends.titles import is_miscased

BASELINE_DAYS = 7
# Readers lose interest over several days, whereas a script stops at once.
MIN_NEXT_DAY_SHARE = 0.05


def apply_top_list_rules(candidates: pl.DataFrame, views: DailyCounts, days: pl.DataFrame) -> pl.DataFrame:
    """Raise each candidate's `baseline` by earlier days, and set `retracted` by the next day."""
    # A table that was converted to lowercase as a whole keeps its titles.
    is_invalid = is_miscased(pl.col("term"))
    candidates = candidates.remove(is_invalid & (is_invalid.mean().over("date") < 0.5))
    keys, days = candidates["key"].to_numpy(), days.filter("is_top_list")

    def get_max_views(offset: int) -> Float64Array:
        """Return the views `offset` days later, or their upper bound; NaN if that day has no top list."""
        dates = candidates.select(pl.col("date") + pl.duration(days=offset))
        limits = dates.join(days, "date", "left", maintain_order="left")["censoring_limit"].to_numpy()
        return np.asarray(np.maximum(views.sum_days(keys, offset, offset), limits), np.float64)

    earlier = np.array([get_max_views(-lag) for lag in range(1, BASELINE_DAYS + 1)])  # (lags, candidates)
    # An article can be missing from one list with any number of views, so the day before that stands in.
    before_gap = np.where(candidates["previous_views"].is_null(), views.sum_days(keys, -2, -2), 0)
    return candidates.with_columns(
        baseline=pl.Series(np.max([earlier[0], np.nanmedian(earlier, axis=0), before_gap], axis=0)),
        retracted=pl.Series(get_max_views(1) < MIN_NEXT_DAY_SHARE * candidates["views"].to_numpy()),
    )

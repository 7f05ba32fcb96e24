"""The placebo: shifted trends, which identify the date but not the topics that had attention on it."""

import numpy as np
import polars as pl

from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.trends.table import Trends


def shift_trends(trends: Trends, shift: int) -> Trends | None:
    """Shift the terms circularly by `shift` days, or return None if wrapped days would move less than that.

    The cycle skips gaps longer than the trend window, so separate months keep trends on all their days.
    """
    starts = np.flatnonzero(np.diff(trends.days) > TREND_WINDOW_DAYS) + 1
    cycle = np.concatenate([np.arange(days[0], days[-1] + 1) for days in np.split(trends.days, starts)])
    if len(cycle) < 2 * shift:
        return None
    indices = np.searchsorted(cycle, trends.table["date"].cast(pl.Int64).to_numpy())
    return Trends(trends.table.with_columns(date=pl.Series(np.roll(cycle, -shift)[indices]).cast(pl.Date)))

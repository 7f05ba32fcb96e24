"""Infer how timestamps were rounded by the program that exported them."""

import polars as pl

from viralitynet.timeutils import DAY, HOUR

MINUTE = 60
# A spreadsheet writes epoch seconds as 1.70925E+09, or with fewer digits in a narrow column.
SCIENTIFIC_RESOLUTION = 10**4
_RESOLUTIONS = (DAY, 10**7, 10**6, 10**5, SCIENTIFIC_RESOLUTION, HOUR, MINUTE)  # in order of priority
_MIN_COARSE_SHARE, _MIN_LOCAL_MIDNIGHT_SHARE = 0.2, 0.9
_ZONE_OFFSET_STEP = 15 * MINUTE


def infer_resolution(timestamp: pl.Expr) -> pl.Expr:
    """The unit, in seconds, to which `timestamp` may have been rounded."""
    return pl.coalesce(*(pl.when(timestamp % unit == 0).then(unit) for unit in _RESOLUTIONS), 1)


def count_coarse_times(timestamps: pl.Series) -> int:
    """Count the times that do not identify an hour. Return 0 if they are too few to distort hourly rates."""
    count = int(((timestamps % DAY == 0) | (timestamps % SCIENTIFIC_RESOLUTION == 0)).sum())
    # Dates in another zone have one time of day in UTC, or two with daylight saving time.
    times_of_day = timestamps.filter(timestamps % _ZONE_OFFSET_STEP == 0) % DAY
    midnight_count = int(times_of_day.unique_counts().top_k(2).sum())
    if midnight_count >= _MIN_LOCAL_MIDNIGHT_SHARE * len(timestamps):
        return max(count, midnight_count)
    return count if count >= _MIN_COARSE_SHARE * len(timestamps) else 0

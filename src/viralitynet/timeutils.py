"""Time units and conversions. A timestamp is in epoch seconds, and a day is `timestamp // DAY`, in UTC."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy as np

from viralitynet._typing import IndexArray
from viralitynet.errors import InputError

HOUR = 3600
DAY = 24 * HOUR
EPOCH = date(1970, 1, 1)


def get_current_time() -> int:
    """Call it as `timeutils.get_current_time()`, so that tests can replace it."""
    return int(time.time())


def get_current_day() -> int:
    return get_current_time() // DAY


def day_to_date(day: int) -> date:
    return EPOCH + timedelta(days=int(day))


def format_day(day: int) -> str:
    return day_to_date(day).isoformat()


def format_timestamp(timestamp: float) -> str:
    """Format as ISO 8601 in UTC, such as 2024-03-01T14:30:00Z."""
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=int(timestamp))).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_day(text: str) -> int:
    try:
        return (date.fromisoformat(text.strip()) - EPOCH).days
    except ValueError:
        raise InputError("invalid_date", t"{text!r} is not a date. Write it as YYYY-MM-DD.") from None


def get_weekdays(timestamps: IndexArray) -> IndexArray:
    """Monday is 0. The epoch began on a Thursday."""
    return (timestamps // DAY + 3) % 7


def get_years(timestamps: IndexArray) -> IndexArray:
    return np.asarray(timestamps.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970)

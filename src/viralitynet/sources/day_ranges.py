"""Half-open ranges of epoch days."""

from collections.abc import Iterable

from viralitynet.errors import InputError
from viralitynet.timeutils import get_current_day, parse_day


def parse_day_range(since: str | None, until: str | None) -> range:
    """Parse ISO dates into a range that ends today at the latest."""
    if since is None:
        raise InputError("missing_since", t"Set `since` to the first day to download, such as 2024-01-01.")
    start, tomorrow = parse_day(since), get_current_day() + 1
    stop = tomorrow if until is None else parse_day(until)
    if start >= tomorrow:
        raise InputError("future_date", t"`since` {since} is in the future in UTC. Use an earlier day.")
    if stop <= start:
        raise InputError("empty_day_range", t"`until` {until} is exclusive, and must come after {since}.")
    return range(start, min(stop, tomorrow))


def group_consecutive_days(days: Iterable[int]) -> list[range]:
    ranges: list[range] = []
    for day in days:
        start = ranges.pop().start if ranges and ranges[-1].stop == day else day
        ranges.append(range(start, day + 1))
    return ranges

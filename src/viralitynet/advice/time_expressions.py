"""The grammar of relative times, such as "6pm", "tomorrow 9am" and "in 3 hours". Input is lowercase."""

import re
from datetime import date, timedelta

from viralitynet.timeutils import DAY, HOUR

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_NAMED_HOURS = {"morning": 9, "noon": 12, "midday": 12, "afternoon": 15, "evening": 18, "night": 20}
_NAMED_HOURS["midnight"] = 24
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven")
_QUANTITIES = {word: float(number) for number, word in enumerate((*_NUMBER_WORDS, "twelve"), start=1)}
_QUANTITIES |= {"half an": 0.5, "an": 1, "a": 1}
_UNIT_SECONDS = {"m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}

_TERM = rf"(\d{{1,3}}(?:\.\d+)?|(?:{'|'.join(_QUANTITIES)})\b) ?(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?"
_TERM += r"|d(?:ays?)?|w(?:eeks?)?)(?![a-z])"
_TERMS = rf"(?:{_TERM}(?: and | )?)+"
_DURATION_PATTERN = re.compile(rf"(?:in |within |\+){_TERMS}|{_TERMS}from now")
_DAY = r"(?:on |this |(?P<next>next ))?(?P<day>[a-z]{3,9}|\d{4}-\d\d-\d\d)"
_TIME = (
    rf"(?:at |(?P<this>this ))?(?:(?:12 )?(?P<name>{'|'.join(_NAMED_HOURS)})"
    r"|(?P<hour12>0?[1-9]|1[0-2])(?:[:.](?P<minute12>[0-5]\d))? ?(?P<meridiem>[ap])\.?m\.?"
    r"|(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)"
)
_DAY_AND_TIME_PATTERNS = [
    re.compile(f"(?:by )?{pattern}") for pattern in (_TIME, f"{_DAY}(?: {_TIME})?", f"{_TIME} {_DAY}")
]


def parse_duration(expression: str) -> tuple[int, int] | None:
    """Return the whole days and the remaining seconds of "in 2 days 3 hours"."""
    if not _DURATION_PATTERN.fullmatch(expression):
        return None
    days, seconds = 0, 0
    for quantity, unit in re.findall(_TERM, expression):
        length = round((_QUANTITIES.get(quantity) or float(quantity)) * _UNIT_SECONDS[unit[0]])
        whole_days = length // DAY if unit[0] in "dw" else 0
        days, seconds = days + whole_days, seconds + length - whole_days * DAY
    return days, seconds


def parse_day_and_time(expression: str, today: date) -> tuple[list[date], timedelta | None] | None:
    """Return the dates that the expression may mean, earliest first, and the wall time since midnight.

    The list is empty if no day is named, and the time is None if none is named.
    """
    match = next(filter(None, (pattern.fullmatch(expression) for pattern in _DAY_AND_TIME_PATTERNS)), None)
    if match is None:
        return None
    fields = match.groupdict()
    day, time_of_day = fields.get("day") or (fields["this"] and "today"), _get_time_of_day(fields)
    if day is None:
        return [], time_of_day
    if day[0].isdigit():  # Only a named time needs this grammar; other dates are absolute times.
        return _parse_iso_date(day, time_of_day) if fields["name"] else None
    offsets = _get_day_offsets(day, today, is_next=bool(fields.get("next")))
    if day == "tonight" and offsets:
        time_of_day = _get_night_time(time_of_day, has_meridiem=bool(fields["meridiem"]))
        if time_of_day > timedelta(days=1):  # At 00:30, "tonight 1am" is in the night that began yesterday.
            offsets = [-1, 0]
    return ([today + timedelta(offset) for offset in offsets], time_of_day) if offsets else None


def _parse_iso_date(text: str, time_of_day: timedelta | None) -> tuple[list[date], timedelta | None] | None:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return None
    return ([day], time_of_day) if 1970 < day.year < 2200 else None


def _get_time_of_day(fields: dict[str, str | None]) -> timedelta | None:
    hour12, minute12, hour, minute, second = (
        int(fields[name] or 0) for name in ("hour12", "minute12", "hour", "minute", "second")
    )
    if name := fields["name"]:
        return timedelta(hours=_NAMED_HOURS[name])
    if hour12:
        return timedelta(hours=hour12 % 12 + (0 if fields["meridiem"] == "a" else 12), minutes=minute12)
    return timedelta(hours=hour, minutes=minute, seconds=second) if fields["hour"] else None


def _get_night_time(time_of_day: timedelta | None, *, has_meridiem: bool) -> timedelta:
    """With "tonight", 9:30 is in the evening and 1am is on the next date."""
    if time_of_day is None:
        return timedelta(hours=_NAMED_HOURS["night"])
    if time_of_day >= timedelta(hours=13):
        return time_of_day
    return time_of_day + timedelta(hours=24 if has_meridiem or time_of_day < timedelta(hours=5) else 12)


def _get_day_offsets(day: str, today: date, *, is_next: bool) -> list[int]:
    if not is_next and day in ("today", "tonight", "tomorrow"):
        return [int(day == "tomorrow")]
    for weekday, name in enumerate(WEEKDAYS):
        if name.lower().startswith(day):
            offset = (weekday - today.weekday()) % 7
            return [offset or 7] if is_next else [offset, offset + 7]
    return []

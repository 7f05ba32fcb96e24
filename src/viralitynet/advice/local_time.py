"""Parse and format times in the user's time zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from viralitynet import timeutils
from viralitynet.advice.time_expressions import parse_day_and_time, parse_duration
from viralitynet.errors import InputError
from viralitynet.io.timestamps import parse_timestamp

TimeLike = int | float | str | datetime | None

_MINUTE = 60  # a time that names the current minute has not passed
_END_OF_DAY = timedelta(days=1, seconds=-1)
_MAX_EXPRESSION_LENGTH = 100
_TIME_OF_DAY_PATTERN = re.compile(r"\d[:t]\d|\d ?[ap]\.?m\b|\d{9}")  # the last is epoch seconds


class LocalClock:
    """`time_zone` is an IANA name, or None for the system's zone."""

    def __init__(self, time_zone: str | None) -> None:
        try:
            self.zone = ZoneInfo(time_zone) if time_zone else None
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            message = t"There is no time zone {time_zone!r}. Give one such as Europe/Paris or UTC."
            raise InputError("unknown_time_zone", message) from error
        self.now = timeutils.get_current_time()
        self.zone_name = time_zone or str(self.to_datetime(self.now).tzname())

    def to_datetime(self, timestamp: int) -> datetime:
        return datetime.fromtimestamp(timestamp, UTC).astimezone(self.zone)

    def format_time(self, timestamp: int) -> str:
        return self.to_datetime(timestamp).isoformat()

    def parse_time(self, value: TimeLike) -> int:
        """Return epoch seconds. A time without an offset is local, and "6pm" is the next such time."""
        return self._parse_time(value, self.now, is_deadline=False)

    def parse_deadline(self, value: TimeLike, timestamps: list[int]) -> int | None:
        """Return epoch seconds that none of `timestamps` exceeds, or None for a blank value.

        A day without a time is the end of that day. A bare "6pm" follows the earliest timestamp.
        """
        if value is None or not str(value).strip():
            return None
        deadline, latest = self._parse_time(value, min(timestamps), is_deadline=True), max(timestamps)
        if latest < deadline + _MINUTE:
            return max(deadline, latest)
        deadline_text, latest_text = self.format_time(deadline), self.format_time(latest)
        if latest == self.now:
            raise InputError(
                "deadline_passed", t"The `deadline` {deadline_text} has passed. Give a later one."
            )
        raise InputError(
            "time_after_deadline",
            t"The posting time {latest_text} is after the `deadline` {deadline_text}. "
            t"Give an earlier time or a later deadline.",
        )

    def _parse_time(self, value: TimeLike, start: int, *, is_deadline: bool) -> int:
        text = "" if value is None else str(value).strip()
        expression = " ".join(text.lower().replace(",", " ").split())
        if expression in ("now", ""):
            return self.now
        if len(expression) <= _MAX_EXPRESSION_LENGTH:
            if (timestamp := self._resolve_expression(expression, start, is_deadline)) is not None:
                return timestamp
            with suppress(InputError):
                timestamp = self._parse_absolute_time(value if isinstance(value, int | float) else text)
                if timestamp >= 0 and not re.fullmatch(r"\d{1,7}(\.\d*)?", text):  # "18.30" is no epoch time
                    if is_deadline and not _TIME_OF_DAY_PATTERN.search(expression):
                        day = self.to_datetime(timestamp).date()
                        return self._localize_time(datetime.combine(day, time()) + _END_OF_DAY)
                    return timestamp
        raise InputError(
            "invalid_time",
            t"{value!r} is not a time from 1970 to 2199. Write 6pm, tomorrow 9am, friday 17:00, in 3 hours, "
            t"2025-03-31T18:00 or epoch seconds.",
        )

    def _resolve_expression(self, expression: str, start: int, is_deadline: bool) -> int | None:
        """Resolve a relative time. A bare time of day follows `start`, and all other forms follow now."""
        now = self.to_datetime(self.now)
        if duration := parse_duration(expression):
            # Days are calendar days, and seconds are elapsed time: they differ across a DST transition.
            day_count, seconds = duration
            return (self._localize_time(now + timedelta(day_count)) if day_count else self.now) + seconds
        if is_deadline and expression.removeprefix("by ") == "tonight":
            expression = "today"
        if not (parsed := parse_day_and_time(expression, now.date())):
            return None
        days, time_of_day = parsed
        if time_of_day is None:
            current_time = timedelta(hours=now.hour, minutes=now.minute, seconds=now.second)
            time_of_day = _END_OF_DAY if is_deadline else current_time
        earliest = self.now if days else start
        days = days or [self.to_datetime(start).date() + timedelta(offset) for offset in (0, 1)]
        candidates = [
            self._localize_time((datetime.combine(day, time()) + time_of_day).replace(fold=fold))
            for day in days
            for fold in (0, 1)  # the hour in which DST ends occurs twice
        ]
        return next((timestamp for timestamp in candidates if timestamp + _MINUTE > earliest), candidates[0])

    def _parse_absolute_time(self, value: str | float) -> int:
        timestamp = parse_timestamp(value)
        # The system's zone has no name to pass, so detect a naive time by its dependence on the zone.
        if timestamp == parse_timestamp(value, "Etc/GMT-1"):
            return timestamp
        return self._localize_time(datetime.fromtimestamp(timestamp, UTC))

    def _localize_time(self, wall_time: datetime) -> int:
        return int(wall_time.replace(tzinfo=self.zone).timestamp())

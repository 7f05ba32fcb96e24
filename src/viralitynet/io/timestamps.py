"""Parse times to epoch seconds: numbers and common formats with polars, other text with dateutil."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal
from zoneinfo import ZoneInfo

import dateutil.parser
import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string, find_unparsed_indices
from viralitynet.io.numbers import parse_numbers
from viralitynet.timeutils import DAY

DateOrder = Literal["dmy", "mdy"]

_MIN_EPOCH_NUMBER = 10**8  # 1973; a smaller number, such as 1800, is more likely a time of day
_TIMESTAMP_RANGE = (-2_208_988_800, 7_258_118_400)  # the years 1900 to 2200
_SERIAL_DAY_RANGE = (30_000, 60_000)  # 1982 to 2064, as spreadsheets count days
_EPOCH_SERIAL_DAY = 25_569
_YEAR_LAST = r"^\s*(?:[A-Za-z]+\.?,? )?(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})\b"
_DATE_FORMATS = {None: (), "dmy": ("%d/%m/%Y", "%d.%m.%Y"), "mdy": ("%m/%d/%Y",)}
_TIME_FORMATS = (" %H:%M:%S", "T%H:%M:%S", " %H:%M", "", " %H:%M:%S%.f", "T%H:%M:%S%.f")
# Forms that dateutil rejects. It would also invert the sign of UTC+5:30, as POSIX does.
_REWRITES = (
    (r"(?i)(utc|gmt)(?=[+-]\d)| \([\w ]+\)$|日", ""),
    (r"[年月] ?", "-"),
    ("\N{MINUS SIGN}", "-"),
    (r"(?<= )(\d{1,2})\.(\d\d)\.(\d\d)$", r"\1:\2:\3"),
    (r"(?<= )(\d{1,2})\.(\d\d)$", r"\1:\2"),
)


def parse_timestamp(value: str | float | date, zone: str = "UTC") -> int:
    """Parse one time like `parse_timestamps`. A blank value is invalid too."""
    # The common forms avoid the overhead of a polars call.
    if isinstance(value, int | float) and _MIN_EPOCH_NUMBER <= value < 1.99e9:
        return int(value)
    text = value.isoformat() if isinstance(value, date) else str(value)
    with suppress(ValueError):
        if re.match(r"(19|20)\d\d-\d\d-\d\d", text):
            return _to_timestamp(datetime.fromisoformat(text), zone)
    timestamp = parse_timestamps(pl.Series("time", [text]), zone=zone, strict=False)[0]
    if timestamp is None:
        raise InputError("invalid_time", t"{text[:60]!r} is not a time. Write it as 2024-03-01 14:30.")
    return int(timestamp)


def parse_timestamps(
    values: pl.Series, date_order: DateOrder | None = None, zone: str = "UTC", *, strict: bool = True
) -> pl.Series:
    """Return Int64 epoch seconds, with null for a missing value and, unless `strict`, for an invalid one.

    `zone` applies to times without an offset. An ambiguous day and month always raise "ambiguous_date".
    """
    if values.dtype in (pl.Date, pl.Datetime):
        timestamps = _localize_times(values, zone)
    elif values.dtype.is_numeric():
        timestamps = _parse_numeric(values.cast(pl.Float64), zone)
    else:
        timestamps = _parse_text(cast_to_string(values), date_order, zone)
    if strict and len(indices := find_unparsed_indices(values, timestamps)):
        column, value = values.name, cast_to_string(values)[indices[0]][:60]
        raise InputError(
            "invalid_time",
            t"The column {column!r} holds {value!r}, which is not a time. "
            t"Write times as 2024-03-01 14:30, with an offset such as +01:00 if needed, or as epoch seconds.",
        )
    return timestamps.alias(values.name)


def infer_date_order(values: pl.Series) -> DateOrder | None:
    """Return the order of the first date that allows only one, such as 31/01/2024."""
    if values.dtype != pl.String or values.cast(pl.Float64, strict=False).count() == values.count():
        return None
    if not values.str.contains(_YEAR_LAST).any():
        return None
    is_day_first = pl.col("first").is_between(13, 31) & ~pl.col("may_start_with_year")
    dates = _split_year_last_dates(values).filter(is_day_first | pl.col("second").is_between(13, 31))
    return None if dates.is_empty() else "dmy" if dates["first"][0] > 12 else "mdy"


def _split_year_last_dates(values: pl.Series) -> pl.DataFrame:
    text = values.filter(values.str.contains(_YEAR_LAST))
    first, mark, second, year = text.str.extract_groups(_YEAR_LAST).struct.unnest()
    columns = {"first": first.cast(pl.Int32, strict=False), "second": second.cast(pl.Int32, strict=False)}
    # 24-03-15 is as likely to be 2024-03-15 as 24 March 2015.
    return pl.DataFrame(
        columns | {"text": text, "may_start_with_year": (mark == "-") & (year.str.len_bytes() == 2)}
    )


def _get_range(values: pl.Series) -> tuple[float, float]:
    return values.min() or 0, values.max() or 0  # type: ignore[return-value]


def _mask_outside(values: pl.Series, low: float, high: float) -> pl.Series:
    minimum, maximum = _get_range(values)
    return values if low <= minimum <= maximum <= high else values.set(~values.is_between(low, high), None)


def _localize_times(times: pl.Series, zone: str) -> pl.Series:
    if getattr(times.dtype, "time_zone", None) is None and zone != "UTC":
        times = times.cast(pl.Datetime("us")).dt.replace_time_zone(
            zone, ambiguous="earliest", non_existent="null"
        )
    return _mask_outside(times.dt.epoch("s"), *_TIMESTAMP_RANGE)


def _parse_numeric(numbers: pl.Series, zone: str) -> pl.Series:
    """Parse spreadsheet serial days, compact dates such as 20240301, or epoch seconds to nanoseconds."""
    if numbers.null_count() == len(numbers):
        return numbers.cast(pl.Int64)
    low, high = _get_range(numbers)
    if high <= _SERIAL_DAY_RANGE[1]:
        seconds = ((_mask_outside(numbers, *_SERIAL_DAY_RANGE) - _EPOCH_SERIAL_DAY) * DAY).round()
        return _localize_times((seconds.cast(pl.Int64, strict=False) * 1000).cast(pl.Datetime("ms")), zone)
    integers = numbers.floor().cast(pl.Int64, strict=False)
    for digit_count in (8, 10, 12, 14):
        if 1990 <= low / 10 ** (digit_count - 4) <= high / 10 ** (digit_count - 4) < 2100:
            times = (
                integers.cast(pl.String).str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", strict=False)
            )
            if times.null_count() == integers.null_count() or digit_count == 8:
                return _localize_times(times, zone)
    # No two of the units share a plausible value.
    while _get_range(integers)[1] >= 10**11:
        integers = (integers // 1000).zip_with((integers >= 10**11).fill_null(False), integers)
    return _mask_outside(integers, _MIN_EPOCH_NUMBER, _TIMESTAMP_RANGE[1])


def _parse_text(text: pl.Series, date_order: DateOrder | None, zone: str) -> pl.Series:
    timestamps = _parse_numeric(text.cast(pl.Float64, strict=False), zone)
    if timestamps.null_count() == text.null_count():
        return timestamps
    # The format of one value usually fits the whole column.
    sample = text.filter(timestamps.is_null() & text.str.contains(r"\d")).head(1)
    date_order = date_order or infer_date_order(text)
    dates = ("%Y-%m-%d", "%Y/%m/%d", *_DATE_FORMATS[date_order])
    for time_format in ("%+", *(day + time for day in dates for time in _TIME_FORMATS)):
        if sample.str.to_datetime(time_format, strict=False).count():
            times = text.str.to_datetime(time_format, strict=False, time_unit="us")
            timestamps = timestamps.fill_null(_localize_times(times, zone))
            break
    remaining = text.filter(timestamps.is_null()).drop_nulls().unique(maintain_order=True)
    if remaining.is_empty():
        return timestamps
    if date_order is None:
        _check_unambiguous(remaining)
    parsed = pl.Series([_parse_with_dateutil(value, date_order, zone) for value in remaining], dtype=pl.Int64)
    parsed = _mask_outside(parsed, *_TIMESTAMP_RANGE)
    if parsed.has_nulls():
        parsed = parsed.fill_null(_parse_numeric(parse_numbers(remaining), zone))
    return timestamps.fill_null(text.replace_strict(remaining, parsed, default=None))


def _check_unambiguous(values: pl.Series) -> None:
    first, second = pl.col("first"), pl.col("second")
    is_ambiguous = pl.col("may_start_with_year") | ((first != second) & (first <= 12) & (second <= 12))
    if len(ambiguous := _split_year_last_dates(values).filter(is_ambiguous)["text"]):
        column, value = values.name, ambiguous[0][:60]
        raise InputError(
            "ambiguous_date",
            t"The column {column!r} has dates such as {value!r}, and none shows the order of day, month and "
            t"year. Set `date_order` to dmy or mdy, or write dates as 2024-03-01.",
        )


def _parse_with_dateutil(text: str, date_order: DateOrder | None, zone: str) -> int | None:
    text = " ".join(unicodedata.normalize("NFKC", text[:200]).split())
    if re.fullmatch(r"[\d,]*(\.\d*)?", text):  # dateutil would read 180000 as a date
        return None
    # dateutil swaps the day and the month if that makes a valid date, so it gets them in ISO order.
    if match := re.match(_YEAR_LAST, text):
        day, month = match.group(3, 1) if date_order == "mdy" else match.group(1, 3)
        century = "" if len(match[4]) == 4 else "19" if match[4] >= "70" else "20"
        text = f"{century}{match[4]}-{month}-{day}{text[match.end() :]}"
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    with suppress(ValueError, ArithmeticError):
        # A missing year, month or day comes from the default, and then the two results differ.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 2))
        times = {dateutil.parser.parse(text, default=default, tzinfos=_get_offset) for default in defaults}
        if len(times) == 1:
            return _to_timestamp(times.pop(), zone)
    return None


def _get_offset(abbreviation: str | None, offset: int | None) -> int | None:
    if abbreviation and offset is None:
        raise ValueError(f"The time zone {abbreviation} is ambiguous.")
    return offset


def _to_timestamp(time: datetime, zone: str) -> int:
    time = time if time.tzinfo else time.replace(tzinfo=UTC if zone == "UTC" else ZoneInfo(zone))
    return int(time.timestamp() // 1)

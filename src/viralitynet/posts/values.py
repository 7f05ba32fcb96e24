"""Parse a table's times, numbers and flags, and collect the values that could not be parsed."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl

from viralitynet.io.cells import MISSING_TOKENS, PADDING, cast_to_string, find_unparsed_indices, strip_cells
from viralitynet.io.columns import LINE_COLUMN
from viralitynet.io.numbers import parse_numbers
from viralitynet.io.timestamps import DateOrder, parse_timestamps

# Up to this many rows, a Python loop is faster than one polars expression.
MAX_LOOP_ROWS = 64
ROW_COLUMN = "__row__"  # preserves row numbers through the filter by community
_FLAG_VALUES = dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False) | dict.fromkeys(
    ("true", "t", "yes", "y", "x", "1", "1.0", "removed", "deleted", "moderator", "[removed]", "[deleted]"),
    True,
)
_EPOCH_SECONDS_RANGE = (10**9, 1_990_000_000)  # A larger number may be a compact date such as 1990010100.
_MAX_EXAMPLES = 3


class ValueParser:
    """Parse the columns of consecutive batches. With `strict_times`, an invalid time raises."""

    def __init__(self, date_order: DateOrder | None, timezone: str, *, strict_times: bool) -> None:
        self.date_order, self.timezone, self.strict_times = date_order, timezone, strict_times
        self.row_count = 0  # before the current batch
        self._invalid_counts: Counter[tuple[str, str]] = Counter()  # by column and expected kind of value
        self._invalid_examples: dict[tuple[str, str], list[str]] = {}

    def get_warnings(self) -> list[str]:
        return [
            f"{column!r} is not {kind} in {count:,} of the rows, where it counts as empty: "
            f"{', '.join(self._invalid_examples[column, kind])}."
            for (column, kind), count in self._invalid_counts.items()
        ]

    def parse_times(self, values: pl.Series, batch: pl.DataFrame) -> pl.Series:
        if (integers := _cast_to_integers(values)) is not None:
            low, high = _EPOCH_SECONDS_RANGE
            if ((integers >= low) & (integers < high)).all():
                return integers
        timestamps = parse_timestamps(values, self.date_order, self.timezone, strict=self.strict_times)
        return self._count_invalid(values, timestamps, "a time", batch)

    def parse_scores(self, values: pl.Series, batch: pl.DataFrame) -> pl.Series:
        """Return Int64, or Float64 if a value has decimals."""
        if (integers := _cast_to_integers(values)) is not None:
            return integers
        numbers = parse_numbers(values, are_integers=True)
        return narrow_to_integers(self._count_invalid(values, numbers, "a number", batch))

    def parse_counts(self, values: pl.Series, batch: pl.DataFrame) -> pl.Series:
        if (integers := _cast_to_integers(values)) is not None:
            return integers
        numbers = parse_numbers(values, are_integers=True)
        counts = numbers.cast(pl.Int64, strict=False)
        return self._count_invalid(values, counts.set(counts != numbers, None), "an integer", batch)

    def parse_flags(self, values: pl.Series, batch: pl.DataFrame, *, default: bool = False) -> pl.Series:
        if values.dtype != pl.Boolean:
            # A column such as 'removed_by' holds a reason or a name, and any of them means true.
            other = True if "_by" in values.name else None
            flags = map_strings(values, lambda text: _FLAG_VALUES.get(text.lower(), other), pl.Boolean())
            values = self._count_invalid(values, flags, "true or false", batch)
        return values.fill_null(default) if values.has_nulls() else values

    def get_row_numbers(self, batch: pl.DataFrame) -> pl.Series:
        if ROW_COLUMN in batch.columns:
            return batch[ROW_COLUMN]
        return pl.int_range(1, batch.height + 1, eager=True).alias(ROW_COLUMN) + self.row_count

    def describe_value(self, values: pl.Series, index: int, batch: pl.DataFrame) -> str:
        line = batch[LINE_COLUMN][index] if LINE_COLUMN in batch.columns else None
        position = f"line {line}" if line else f"row {self.get_row_numbers(batch)[index]}"
        return f"{cast_to_string(values)[index][:40]!r} ({position})"

    def _count_invalid(
        self, values: pl.Series, parsed: pl.Series, kind: str, batch: pl.DataFrame
    ) -> pl.Series:
        """Record the values that `parsed` lost, and return `parsed`."""
        if len(indices := find_unparsed_indices(values, parsed)):
            self._invalid_counts[values.name, kind] += len(indices)
            examples = self._invalid_examples.setdefault((values.name, kind), [])
            for index in indices.head(_MAX_EXAMPLES - len(examples)):
                examples.append(self.describe_value(values, index, batch))
        return parsed


def repeat_value(value: object, dtype: pl.DataType, count: int) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, count)


def map_distinct(values: pl.Series, function: Callable[[str | None], Any], dtype: pl.DataType) -> pl.Series:
    """Apply `function` to the text of each distinct value, null included."""
    values = cast_to_string(values)
    if len(values) <= MAX_LOOP_ROWS:
        return pl.Series(list(map(function, values.to_list())), dtype=dtype)
    distinct = values.unique()
    results = list(map(function, distinct.to_list()))
    if len(set(results)) == 1:
        return repeat_value(results[0], dtype, len(values))
    if results == distinct.to_list():
        return values
    return values.replace_strict(distinct, pl.Series(results, dtype=dtype), return_dtype=dtype)


def map_strings(values: pl.Series, function: Callable[[str], Any], dtype: pl.DataType) -> pl.Series:
    """Apply `function` to each distinct stripped value. A missing value becomes null."""

    def map_value(value: str | None) -> Any:
        text = (value or "").strip(PADDING)
        return None if text in MISSING_TOKENS else function(text)

    return map_distinct(values, map_value, dtype)


def narrow_to_integers(numbers: pl.Series) -> pl.Series:
    integers = numbers.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(numbers).all() else numbers


def join_time_of_day(dates: pl.Series, batch: pl.DataFrame) -> pl.Series:
    """Append the time of day from a separate 'time' column."""
    if dates.name == "time" or "time" not in batch.columns or dates.dtype.is_numeric():
        return dates
    # A workbook gives a date with midnight appended, and a time of day with its day zero prepended.
    days = strip_cells(dates).str.replace(r"[ T]00:00:00(\.0+)?$", "")
    times = strip_cells(batch["time"]).str.replace(r"^1899-12-3[01] ", "")
    if times.str.contains(r"^\d{9}").all() and not times.has_nulls() and not days.str.contains(":").any():
        return batch["time"]  # Epoch seconds are more precise than a date.
    has_time = times.str.contains(r"(?i)^\d{1,2}(:\d\d|\s*[ap]m)")
    is_split = (has_time & ~days.str.contains(":")).fill_null(False)
    return (days + " " + times).zip_with(is_split, days).alias(dates.name) if is_split.any() else dates


def _cast_to_integers(values: pl.Series) -> pl.Series | None:
    """Return Int64 if every value is a plain integer, which is the common case."""
    if values.dtype != pl.String and not values.dtype.is_integer():
        return None
    integers = values.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == values.null_count() else None

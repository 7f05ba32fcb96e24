"""Convert Python values to polars, and define blank and missing cells."""

import math
from contextlib import suppress
from datetime import date, time
from typing import Any

import msgspec
import polars as pl

from viralitynet.errors import InputError

# All that `str.isspace` accepts, plus NUL, the zero-width space and the byte-order mark.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\x00\u200b\ufeff"
# What R, pandas, SQL and spreadsheets write for a null. Never applied to titles.
NULL_TOKENS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "None", "\\N")
# Outside free text, what people type for a null counts too.
MISSING_TOKENS = (*NULL_TOKENS, "", "na", "none", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?")
_MIN_SCREENED_ROWS = 5_000
_ENCODER = msgspec.json.Encoder(enc_hook=str)


def strip_cells(values: pl.Series) -> pl.Series:
    text = cast_to_string(values)
    if len(text) < _MIN_SCREENED_ROWS:
        return text.str.strip_chars(PADDING)
    # Testing the first and last byte for printable ASCII is far cheaper than stripping.
    octets = text.cast(pl.Binary)
    first, last = (octets.bin.get(index, null_on_oob=True) - ord("!") for index in (0, -1))  # wraps around
    candidates = text.filter((first > ord("~") - ord("!")) | (last > ord("~") - ord("!")))
    is_stripped = 2 * len(candidates) < len(text) and candidates.str.strip_chars(PADDING).equals(candidates)
    return text if is_stripped else text.str.strip_chars(PADDING)


def parse_strings(values: pl.Series) -> pl.Series:
    """Return the stripped text, with null for a missing-value token."""
    text = strip_cells(values)
    is_missing = text.is_in(MISSING_TOKENS)
    return text.set(is_missing, None) if is_missing.any() else text


def find_unparsed_indices(values: pl.Series, parsed: pl.Series) -> pl.Series:
    """Return the indices at which `parsed` is null although `values` is not missing."""
    if parsed.null_count() == values.null_count():
        return pl.Series(dtype=pl.UInt32)
    indices = parsed.is_null().arg_true()
    return indices.filter(parse_strings(values.gather(indices)).is_not_null())


def cast_to_string(values: pl.Series) -> pl.Series:
    """Cast any dtype to text: 2024.0 becomes "2024", and nested values become JSON."""
    if values.dtype == pl.String:
        return values
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        return cast_to_string(build_series(values.name, values.to_list()))
    return values.cast(pl.String)


def build_series(name: str, values: list[Any]) -> pl.Series:
    """Return a numeric series if all values are numbers, and otherwise a string series."""
    types = set(map(type, values)) - {type(None)}
    for allowed_types, dtype in (({str}, pl.String), ({int}, pl.Int64), ({int, float}, pl.Float64)):
        if types <= allowed_types:
            try:
                series = pl.Series(name, values, dtype)
                return series.fill_nan(None) if dtype == pl.Float64 else series
            except OverflowError, TypeError, UnicodeError:  # an integer beyond 64 bits, or a lone surrogate
                break
    if types == {dict}:
        with suppress(TypeError, ValueError, RecursionError):
            return pl.Series(
                name, [None if value is None else _ENCODER.encode(value) for value in values]
            ).cast(pl.String)
    return pl.Series(name, [None if value is None else _format_value(value) for value in values], pl.String)


def _format_value(value: Any) -> str | None:
    if type(value).__module__ == "numpy":
        value = str(value) if value.dtype.kind == "M" else value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, dict | list | tuple):
        try:
            return _ENCODER.encode(value).decode()
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError("invalid_field", t"A nested value cannot be read as text ({error}).") from error
    return str(value).encode(errors="replace").decode()

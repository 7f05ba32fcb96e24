"""Parse numbers as people and spreadsheets write them: 1,234, 1.234,5, 1.2k or 5 points."""

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string


def parse_numbers(values: pl.Series, *, are_integers: bool = False) -> pl.Series:
    """Return Float64, with null for anything but a finite number. With `are_integers`, 1.234 means 1234."""
    if values.dtype.is_numeric() or values.dtype == pl.Null:
        numbers = values.cast(pl.Float64)
    else:
        values = cast_to_string(values)
        numbers = values.cast(pl.Int64 if are_integers else pl.Float64, strict=False).cast(pl.Float64)
        if numbers.null_count() > values.null_count():
            distinct = values.drop_nulls().unique()
            numbers = values.replace_strict(distinct, _parse_formatted(distinct, are_integers), default=None)
    return numbers.set(~numbers.is_finite(), None)


def _parse_formatted(values: pl.Series, are_integers: bool) -> pl.Series:
    text = values.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace("\u2212", "-")
    text = text.str.replace_all(r"[ '\u2019](\d{3})\b", "$1").str.replace(r"\s*(\+|points?|comments?)$", "")
    scale = text.str.extract(r"\d ?([km])$").replace_strict({"k": 1e3, "m": 1e6}, default=1.0)
    text = text.str.replace(r"(\d) ?[km]$", "$1")
    decimal, grouping = ",." if _has_decimal_comma(text, are_integers) else ".,"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}([{decimal}]\d*)?$"
    text = text.str.replace_all(grouping, "", literal=True).zip_with(text.str.contains(grouped), text)
    numbers = text.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
    return (numbers * scale).round().zip_with(scale > 1, numbers)


def _has_decimal_comma(text: pl.Series, are_integers: bool) -> bool:
    is_ambiguous = text.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    unambiguous = text.filter(~is_ambiguous & text.str.contains(r"^[+-]?[\d.,]+(e[+-]?\d+)?$"))
    comma_count = unambiguous.str.contains(r"^[^,]*,\d+(e.*)?$|\..*\.").sum()
    point_count = unambiguous.str.contains(r"^[^.]*\.\d+(e.*)?$|,.*,").sum()
    if comma_count or point_count or not are_integers:
        return comma_count > point_count
    # In integers such as 1.234 the mark groups thousands, unless perhaps all of them end in .000.
    numbers = text.filter(text.str.contains(r"\d"))
    if len(numbers) > 1 and numbers.str.contains(r"[.,]000$").all():
        column, value = text.name, numbers.min()
        raise InputError(
            "ambiguous_number",
            t"In the column {column!r}, {value!r} may be thousands or have three decimals. "
            t"Save the column as plain integers.",
        )
    return text.filter(is_ambiguous).str.contains(r"\.").any()

"""Select columns and nested fields from records, Python lists and any library's data frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import methodcaller
from typing import Any

import polars as pl

from viralitynet.io.cells import build_series, cast_to_string
from viralitynet.io.columns import ColumnSelector, build_source_names, normalize_column_name

Column = pl.Series | list[Any]


def build_frame(
    header: Sequence[str], get_column: Callable[[int], Column], selector: ColumnSelector
) -> pl.DataFrame:
    """Build the table that `selector` asks for. `get_column` receives an index into `header`."""
    header = [name.encode(errors="replace").decode() for name in header]  # polars rejects a lone surrogate
    nested = {
        name: values
        for name, index in selector.select_nested_fields(header).items()
        if (values := extract_field(get_column(index), selector.paths[name][1:])) is not None
    }
    shadowed = set(map(selector.find_shadowed_column, nested))
    indices = selector.select_columns(header, nested)
    selected = {name: get_column(index) for name, index in indices.items() if name not in shadowed}
    columns = [
        build_series(name, values) if isinstance(values, list) else values.alias(name)
        for name, values in (selected | nested).items()
    ]
    if selector.keep_source:
        names = build_source_names(header)
        columns += [_build_source_series(name, get_column(index)) for index, name in enumerate(names)]
    return pl.DataFrame(columns)


def records_to_frame(
    records: Sequence[Mapping[str, Any]], selector: ColumnSelector, keys: Sequence[str] = ()
) -> pl.DataFrame:
    """Build a table of the selected keys. Variants of one key, such as `Title` and `title`, are merged."""
    keys = keys or [key for key in dict.fromkeys(chain.from_iterable(records)) if isinstance(key, str)]
    known_keys = [key for key in keys if key in selector]

    def get_column(index: int) -> list[Any]:
        return _get_values(records, _match_keys(keys[index], known_keys) or [keys[index]])

    return build_frame(keys, get_column, selector)


def table_to_frame(table: Any, selector: ColumnSelector) -> pl.DataFrame | None:
    """Convert the selected columns of any library's data frame. Return None for any other object."""
    if isinstance(table, pl.DataFrame):
        return build_frame(table.columns, table.to_series, selector)
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(table):
        table = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
        header = list(map(str, table.columns))
        table = table.set_axis(build_source_names(header), axis=1)  # narwhals needs unique names
    else:
        header = []
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return table_to_frame(pl.DataFrame(table), selector) if hasattr(table, "__arrow_c_stream__") else None

    def get_column(index: int) -> Column:
        column = frame[:, index]
        dtype = getattr(column.to_native(), "dtype", None)
        may_mix_types = (
            getattr(dtype, "categories", column.to_native()).dtype == "object" if header else False
        )
        return column.to_list() if may_mix_types else column.to_polars()  # Arrow cannot mix types.

    return build_frame(header or frame.columns, get_column, selector)


def concat_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack tables with any columns. A column whose types conflict becomes text."""
    dtypes: dict[str, set[pl.DataType]] = {}
    for column in chain.from_iterable(frames):
        if column.dtype != pl.Null:
            dtypes.setdefault(column.name, set()).add(column.dtype)
    conflicts = [
        name for name, types in dtypes.items() if len(types) > 1 and not all(t.is_numeric() for t in types)
    ]
    if conflicts:
        frames = [
            frame.with_columns(cast_to_string(frame[name]) for name in conflicts if name in frame)
            for frame in frames
        ]
    return pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()


def extract_field(column: Column, path: Sequence[str]) -> Column | None:
    """Return the values at `path`, or None if no row has that field. A numeric part indexes lists."""
    if not path:
        return column
    part = path[0]
    if not isinstance(column, list):
        if column.dtype == pl.Struct and (names := _match_keys(part, column.struct.fields)):
            return extract_field(column.struct.field(names[0]), path[1:])
        if column.dtype == pl.List and part.isdecimal():
            return extract_field(column.list.get(int(part), null_on_oob=True), path[1:])
        return None
    types = set(map(type, column))
    if part.isdecimal() and list in types:
        index = int(part)
        items = [value[index] if type(value) is list and index < len(value) else None for value in column]
        return extract_field(items, path[1:])
    if not any(issubclass(kind, dict) for kind in types):
        return None
    records = [value if isinstance(value, dict) else {} for value in column]
    names = _match_keys(part, set().union(*records))
    return extract_field(_get_values(records, names), path[1:]) if names else None


def _match_keys(name: str, keys: Iterable[Any]) -> list[str]:
    """Return the spellings of `name` among `keys`, the exact one first."""
    normalized = normalize_column_name(name)
    matches = [key for key in keys if isinstance(key, str) and normalize_column_name(key) == normalized]
    return sorted(matches, key=lambda key: (key != name, key))


def _get_values(records: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> list[Any]:
    """Return each record's value for the first of `keys` that it has."""
    if len(keys) == 1:
        return list(map(methodcaller("get", keys[0]), records))
    return [next((record[key] for key in keys if key in record), None) for record in records]


def _build_source_series(name: str, values: Column) -> pl.Series:
    """Keep the values' own type if one polars type holds them all, and otherwise use text."""
    if not isinstance(values, list):
        return values.alias(name)
    values = [None if isinstance(value, float) and value != value else value for value in values]
    if len(set(map(type, values)) - {type(None)}) <= 1:
        with suppress(TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
            if (series := pl.Series(name, values)).to_list() == values:
                return series
    return build_series(name, values)

"""Turn the text cells of a CSV file or a worksheet into a table."""

import math
from collections.abc import Sequence

import polars as pl

from viralitynet.io.cells import PADDING, strip_cells
from viralitynet.io.columns import BLANK_COLUMN, LINE_COLUMN, ColumnSelector, build_source_names


def clean_grid(grid: pl.DataFrame, header: Sequence[str], selector: ColumnSelector) -> pl.DataFrame:
    """Select columns, and drop blank rows, repeated headers and a final row of totals.

    `grid` has a column for each cell of `header`, and LINE_COLUMN. A single column keeps its blank rows.
    With `selector.keep_source`, those rows stay, and are null in the selected columns.
    """
    indices = selector.select_columns(header)
    table = pl.DataFrame([grid.to_series(index).alias(name) for name, index in indices.items()])
    blank_rows = _find_rows(grid, [""] * len(header)) if len(header) > 1 else []
    skipped_rows = set(blank_rows)
    if len(indices) > 1:
        skipped_rows.update(_find_rows(table, [header[index].strip(PADDING) for index in indices.values()]))
        last_row = next((row for row in reversed(range(grid.height)) if row not in skipped_rows), 0)
        if _ends_with_totals(table.head(last_row + 1)):
            skipped_rows.add(last_row)
    is_included = ~pl.int_range(pl.len()).is_in(list(skipped_rows))
    if not selector.keep_source:
        table = table.hstack([grid[LINE_COLUMN]])
        return table.filter(is_included) if skipped_rows else table
    source = [grid.to_series(index).alias(name) for index, name in enumerate(build_source_names(header))]
    table = table.select(pl.when(is_included).then(pl.all()).name.keep()).hstack([*source, grid[LINE_COLUMN]])
    return table.with_columns(pl.int_range(pl.len()).is_in(blank_rows).alias(BLANK_COLUMN))


def _find_rows(grid: pl.DataFrame, cells: Sequence[str]) -> list[int]:
    """Return the indices of the rows that start with `cells`, narrowing them column by column."""
    indices = pl.int_range(grid.height, eager=True)
    for column, cell in zip(grid, cells, strict=False):
        if indices.is_empty():
            break
        candidates = column if len(indices) == grid.height else column.gather(indices)
        indices = indices.filter((strip_cells(candidates) == cell).fill_null(not cell))
    return indices.to_list()


def _ends_with_totals(table: pl.DataFrame) -> bool:
    """Whether the last row holds only the word Total and the sums of the rows above."""
    if table.height < 3:
        return False
    cells = {name: text for name, cell in table.row(-1, named=True).items() if (text := (cell or "").strip())}
    labels = [name for name in cells if cells[name].lower().rstrip("s:") in ("total", "grand total", "sum")]
    if len(labels) != 1 or len(cells) < 2:
        return False
    columns = (strip_cells(table[name]).cast(pl.Float64, strict=False) for name in cells.keys() - labels)
    return all(column[-1] is not None and math.isclose(column[-1], column[:-1].sum()) for column in columns)

"""Read Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from pathlib import Path

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.io.columns import LINE_COLUMN, MAX_HEADER_ROW, SOURCE_PREFIX, ColumnSelector
from viralitynet.io.grids import clean_grid

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_CELLS = 50_000_000


def read_worksheet(
    content: bytes,
    path: Path,
    selector: ColumnSelector,
    sheet: str | None,
    on_warning: streams.WarningCallback,
) -> pl.DataFrame:
    """Read the named `sheet`, or else the first sheet that has a key column."""
    import fastexcel

    try:
        if content.startswith(b"PK"):
            _check_size(zipfile.ZipFile(io.BytesIO(content)), path)
        workbook = fastexcel.read_excel(content)
        names = workbook.sheet_names
        if sheet is not None and sheet not in names:
            raise InputError(
                "unknown_sheet", t"{path} has no sheet {sheet!r}. Set `sheet` to one of {names}."
            )
        tables = {}
        for name in [sheet] if sheet else names:
            grid = pl.DataFrame(workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            tables[name] = _extract_table(grid, selector)
            if selector.score_header(tables[name].columns)[0]:
                break
        else:  # No sheet has the preferred key, such as a title; another key, such as a text, will do.
            name = max(tables, key=lambda name: any(map(selector.is_key, tables[name].columns)), default="")
        table = tables.get(name, pl.DataFrame())
        if any(map(selector.is_key, table.columns)):
            if sheet is None and (others := [other for other in names if other != name]):
                on_warning(f"{path}: read the sheet {name!r} and not {', '.join(map(repr, others))}.")
            if selector.keep_source and table.height:
                first_row = table[LINE_COLUMN][0] - 1
                typed = workbook.load_sheet(
                    name, header_row=None, skip_rows=first_row, schema_sample_rows=None
                )
                table = _restore_cell_types(table, pl.DataFrame(typed))
    except InputError:
        raise
    except (
        fastexcel.FastExcelError,
        pl.exceptions.PolarsError,
        RuntimeError,
        ValueError,
        *streams.CORRUPTION_ERRORS,
    ) as error:
        raise streams.build_corrupt_error(path, error) from error
    return table


def _extract_table(grid: pl.DataFrame, selector: ColumnSelector) -> pl.DataFrame:
    rows = grid.head(MAX_HEADER_ROW).fill_null("").rows()
    if not rows:
        return pl.DataFrame()
    header = max(rows, key=selector.score_header)
    grid = grid.with_columns(pl.int_range(1, pl.len() + 1).alias(LINE_COLUMN))
    return clean_grid(grid.slice(rows.index(header) + 1), header, selector)


def _restore_cell_types(table: pl.DataFrame, typed_grid: pl.DataFrame) -> pl.DataFrame:
    """Replace each source column that holds only numbers, dates or booleans by those values."""
    names = [name for name in table.columns if name.startswith(SOURCE_PREFIX)]
    for name, values in zip(names, typed_grid, strict=True):
        # fastexcel reads text such as "NA" as null in a typed column.
        if values.dtype == pl.String or values.null_count() > table[name].null_count():
            continue
        if values.dtype.is_float() and ((values == values.round()) & (values.abs() < 2**53)).all():
            values = values.cast(pl.Int64)
        elif values.dtype == pl.Datetime and (values.dt.year() == 1899).all():  # a workbook's day zero
            values = values.dt.time()
        elif values.dtype == pl.Datetime and (values == values.dt.truncate("1d")).all():
            values = values.dt.date()
        table = table.with_columns(values.alias(name))
    return table


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """fastexcel allocates the bounding box of all cells, so one distant cell can cost gigabytes."""
    streams.check_document_size(sum(member.file_size for member in archive.infolist()), path)
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            xml = archive.read(name)
            # Up to column Z, even a full sheet is within the limit.
            if not (columns := set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', xml))):
                continue
            width = max(
                sum((code - 64) * 26**power for power, code in enumerate(column[::-1])) for column in columns
            )
            height = max(map(int, re.findall(rb' r="[A-Z]+(\d{1,9})"[^>/]*>', xml)), default=0)
            if width * height > MAX_CELLS:
                raise InputError(
                    "too_many_cells",
                    t"{path} has a sheet that spans {height:,} rows and {width:,} columns; the limit is "
                    t"{MAX_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV.",
                )

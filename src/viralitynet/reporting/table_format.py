"""Format a table as display text, CSV or LaTeX."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from viralitynet.io.write import encode_csv
from viralitynet.reporting.intervals import Estimate

Cell = str | int | float | Estimate | None
TEXT, COUNT, SCORE, GAIN, POINTS = "", ",", ".4f", "+.4f", "+.2f"  # format specs

_MISSING = "\N{EN DASH}"
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+")
_MAX_CELL_LENGTH, _LATEX_WRAP_LENGTH = 600, 40
_LATEX_ESCAPES = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    # A bracket or star after a row's \\ would be parsed as that command's option.
    | {symbol: "{" + symbol + "}" for symbol in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", _MISSING: "--"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class ReportTable:
    title: str
    note: str
    columns: dict[str, str]  # heading -> format spec
    rows: Sequence[Sequence[Cell]]

    @property
    def is_numeric(self) -> list[bool]:
        return [spec != TEXT for spec in self.columns.values()]

    def format_rows(self) -> list[list[str]]:
        return [list(map(_format_cell, row, self.columns.values(), strict=True)) for row in self.rows]

    def to_csv(self, *, simulated: bool) -> bytes:
        """Numbers keep full precision, and an interval adds two columns."""
        columns: dict[str, Sequence[object]] = {}
        for index, heading in enumerate(self.columns):
            columns[heading] = cells = [row[index] for row in self.rows]
            if any(isinstance(cell, Estimate) for cell in cells):
                for suffix, attribute in {"": "value", " low": "low", " high": "high"}.items():
                    columns[heading + suffix] = [getattr(cell, attribute, None) for cell in cells]
        if simulated:
            columns["simulated"] = [True] * len(self.rows)
        return encode_csv(pl.DataFrame(columns, strict=False).fill_nan(None))

    def to_latex(self, *, simulated: bool) -> bytes:
        rows = self.format_rows()
        wrapped = {index for row in rows for index, cell in enumerate(row) if len(cell) > _LATEX_WRAP_LENGTH}
        alignments = ["r" if is_numeric else "l" for is_numeric in self.is_numeric]
        for index in wrapped:
            alignments[index] = rf"p{{{0.6 / len(wrapped):.2f}\linewidth}}"
        header, *body = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
            for row in [self.columns, *rows]
        )
        caption = f"{self.title}. {self.note}{' Simulated data.' if simulated else ''}"
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}; text outside Latin scripts needs LuaLaTeX or XeLaTeX.",
            r"\begin{table}[htbp]",
            r"\centering\footnotesize",
            rf"\caption{{{caption.translate(_LATEX_ESCAPES)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrink only to fit
            rf"\begin{{tabular}}{{{''.join(alignments)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "".join(line + "\n" for line in lines).encode()


def truncate_text(text: str, max_length: int) -> str:
    """Collapse whitespace and control characters, and truncate to `max_length`."""
    text = _UNPRINTABLE.sub(" ", text).strip()
    return text if len(text) <= max_length else text[: max_length - 1].rstrip() + "\N{HORIZONTAL ELLIPSIS}"


def _format_cell(cell: Cell, spec: str) -> str:
    if isinstance(cell, str):
        return truncate_text(cell, _MAX_CELL_LENGTH)
    if isinstance(cell, Estimate):
        value, low, high = (_format_cell(number, spec) for number in (cell.value, cell.low, cell.high))
        return f"{value} [{low}, {high}]"
    return _MISSING if cell is None or math.isnan(cell) else format(cell, spec)

"""The style and Matplotlib helpers that all figures share."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viralitynet.reporting.intervals import Estimate

WIDTH_INCHES = 4.2  # legible on a phone, and in one column of a paper
# The colorblind-safe Okabe-Ito palette. Line styles and markers differ too, for grayscale print.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, RED, PURPLE, LIGHT_BLUE, BLACK = PALETTE
GRAY, LIGHT_GRAY = "#999999", "#c4c4c4"
_DATE_KEYS = {"svg": "Date", "pdf": "CreationDate"}
_RC_PARAMS = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.wspace": 0.06,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "text.parse_math": False,  # "$" in user text is literal
    "svg.fonttype": "none",
    "svg.hashsalt": "viralitynet",
    "pdf.fonttype": 42,
}


def render_figure(
    create_figure: Callable[[], Figure], formats: Sequence[str], *, simulated: bool
) -> dict[str, bytes]:
    """Create a figure in the report's style, and return it in each of `formats`: "svg" or "pdf"."""
    buffers = {name: io.BytesIO() for name in formats}
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        # The SVG stores text, so the viewer's fonts supply the missing glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = create_figure()
        if simulated:
            figure.suptitle("Simulated data", x=0.995, ha="right", size=8, color="#666666")
        # Compute the layout once for all formats.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        for name, buffer in buffers.items():
            figure.savefig(buffer, format=name, metadata={_DATE_KEYS[name]: None})
    return {name: buffer.getvalue() for name, buffer in buffers.items()}


def create_panels(
    count: int, height: float, *, column_count: int = 1, **options: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, list(figure.subplots(count // column_count, column_count, squeeze=False, **options).flat)


def add_legend(figure: Figure) -> None:
    """Add the first panel's legend below the figure."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, columnspacing=1.2)


def set_row_labels(panel: Axes, labels: Sequence[str]) -> None:
    """Label the rows at y = 0, 1, 2, ... from the top."""
    panel.set_yticks(range(len(labels)), labels)
    panel.set_ylim(len(labels) - 0.4, -0.6)


def plot_interval(
    panel: Axes, y: float, estimate: Estimate, color: str, marker: str = "o", label: str = ""
) -> None:
    panel.plot([estimate.low, estimate.high], [y, y], color=color)
    panel.plot(estimate.value, y, marker, markersize=5, color=color, label=label)

"""The tables, figures and page of an importance report. A study includes the same ones."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.figure import Figure

from viralitynet.importance.analysis import ImportanceResults
from viralitynet.importance.effects import SegmentEffect
from viralitynet.importance.tables import build_tables, select_clearest_effects
from viralitynet.reporting import plotting
from viralitynet.reporting.intervals import Estimate
from viralitynet.reporting.page import render_page
from viralitynet.reporting.table_format import truncate_text

_MAX_FIGURE_COMMUNITIES, _EFFECTS_PER_DIRECTION = 8, 6


def render_report(results: ImportanceResults) -> str:
    figures = {
        name: plotting.render_figure(plot_figure, ["svg"], simulated=results.simulated)["svg"]
        for name, plot_figure in list_figures(results).items()
    }
    return render_page(
        "importance/report.html.jinja",
        "What drives virality?",
        build_tables(results),
        figures,
        simulated=results.simulated,
        importance=results,
    )


def list_figures(results: ImportanceResults) -> dict[str, Callable[[], Figure]]:
    """Return the function that draws each figure, by file name."""
    figures: dict[str, Callable[[], Figure]] = {}
    if groups := results.groups:
        rows = [(group.name, Estimate(group.importance, group.low, group.high, 0)) for group in groups]
        figures["importance-groups"] = partial(_plot_estimates, rows, "Loss of AUC-ROC when shuffled")
    for number, community in enumerate(list(results.communities)[:_MAX_FIGURE_COMMUNITIES], start=1):
        if effects := select_clearest_effects(results, community, _EFFECTS_PER_DIRECTION):
            figures[f"importance-community-{number}"] = partial(_plot_effects, effects)
    return figures


def _plot_effects(effects: Sequence[SegmentEffect]) -> Figure:
    rows = [
        (
            f"{truncate_text(row.name, 24)} ({row.kind})",
            Estimate(100 * row.effect, 100 * row.low, 100 * row.high, 0),
        )
        for row in effects
    ]
    return _plot_estimates(rows, "Difference in viral rate (points)")


def _plot_estimates(rows: Sequence[tuple[str, Estimate]], axis_label: str) -> Figure:
    figure, (panel,) = plotting.create_panels(1, 0.9 + 0.24 * len(rows))
    for y, (_, estimate) in enumerate(rows):
        color = plotting.BLUE if estimate.low > 0 else plotting.RED if estimate.high < 0 else plotting.GRAY
        plotting.plot_interval(panel, y, estimate, color)
    panel.axvline(0, color=plotting.BLACK, linewidth=0.8)
    panel.locator_params(axis="x", nbins=4)
    panel.set_xlabel(axis_label, loc="right")
    plotting.set_row_labels(panel, [truncate_text(label, 34) for label, _ in rows])
    return figure

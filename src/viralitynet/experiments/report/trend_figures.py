"""The figures that the paper lacks: paired gains, alignment and the trend timeline."""

from collections.abc import Callable
from functools import partial

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from viralitynet.experiments.alignment import SAME_DAY, WEEK_BEFORE, AlignmentResults
from viralitynet.experiments.config import FORWARD, MODEL_NAMES, PLACEBO, RANDOM
from viralitynet.experiments.diagnostics import TrendTimeline
from viralitynet.experiments.results import StudyResults
from viralitynet.experiments.verdict import MIN_EFFECT_SIZE
from viralitynet.reporting import plotting
from viralitynet.reporting.plotting import BLACK, BLUE, ORANGE
from viralitynet.reporting.table_format import truncate_text

_SPLIT_STYLES = {FORWARD: (BLUE, "o"), RANDOM: (ORANGE, "s")}


def plot_gains(results: StudyResults) -> Figure:
    pairs = results.roles.comparisons
    figure, (panel,) = plotting.create_panels(1, 1.2 + 0.5 * len(pairs))
    for index, (split, scores) in enumerate(results.splits.items()):
        for row, pair in enumerate(pairs):
            y, label = row + 0.3 * index - 0.15 * (len(results.splits) - 1), f"{split.capitalize()} split"
            gain = scores.get_gain(*pair)["auc_pr"]
            plotting.plot_interval(panel, y, gain, *_SPLIT_STYLES[split], "" if row else label)
    panel.locator_params(axis="x", nbins=3)
    panel.axvline(0, color=BLACK, linewidth=0.8)
    label = f"The paper's gain, {MIN_EFFECT_SIZE}"
    panel.axvline(MIN_EFFECT_SIZE, color=plotting.GRAY, linestyle=":", label=label)
    panel.set_xlabel("Gain in AUC-PR, with its paired 95% interval", loc="right")
    plotting.set_row_labels(panel, [" over\n".join(MODEL_NAMES[model] for model in pair) for pair in pairs])
    plotting.add_legend(figure)
    return figure


def plot_alignment(alignment: AlignmentResults) -> Figure:
    figure, (panel,) = plotting.create_panels(1, 3.1)
    for name, label, color, line_format in (
        (WEEK_BEFORE, "The week before", BLUE, "o-"),
        (PLACEBO, "Placebo", plotting.PURPLE, "s--"),
        (SAME_DAY, "The same day (no forecast)", ORANGE, "^:"),
    ):
        if rates := alignment.by_quintile[name]:
            panel.plot(rates, line_format, color=color, label=label)
    panel.axhline(0, color=BLACK, linewidth=0.8)
    panel.set_xticks(range(5), ["Lowest", "Second", "Middle", "Fourth", "Highest"])
    panel.set(xlabel="Quintile of alignment with the trends", ylabel="Excess viral rate (points)")
    plotting.add_legend(figure)
    return figure


def plot_timeline(timeline: TrendTimeline) -> Figure:
    term_count = len(timeline.top_spikes)
    figure = Figure((plotting.WIDTH_INCHES, 2.2 + 0.2 * term_count), layout="constrained")
    total_panel, term_panel = figure.subplots(2, sharex=True, height_ratios=[6, max(term_count, 2)])
    days, weights = zip(*timeline.daily_weight, strict=True)
    total_panel.vlines(days, 0, weights, plotting.LIGHT_BLUE, linewidth=max(min(200 / len(days), 3), 0.4))
    total_panel.set(ylabel="Daily weight", ylim=(0, None))
    max_weight = max((weight for spikes in timeline.top_spikes.values() for _, weight in spikes), default=1)
    for row, spikes in enumerate(timeline.top_spikes.values()):
        days, weights = zip(*spikes, strict=True)
        sizes = [4 + (20 if timeline.equal_weights else 90) * weight / max_weight for weight in weights]
        term_panel.scatter(days, [row] * len(days), sizes, color=BLUE, alpha=0.75, linewidths=0)
    plotting.set_row_labels(term_panel, [truncate_text(term, 22) for term in timeline.top_spikes])
    locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
    term_panel.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    term_panel.set_xlabel("Day (UTC)")
    term_panel.grid(axis="y")
    return figure


def list_figures(results: StudyResults) -> dict[str, Callable[[], Figure]]:
    if results.alignment is None or results.timeline is None:
        return {}
    return {
        "gains": partial(plot_gains, results),
        "alignment": partial(plot_alignment, results.alignment),
        "timeline": partial(plot_timeline, results.timeline),
    }

"""The paper's figures, with its numbering."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viralitynet.experiments.config import MODEL_NAMES, PAPER_VARIANTS, RANDOM
from viralitynet.experiments.diagnostics import Diagnostics
from viralitynet.experiments.report.model_styles import MODEL_COLORS, get_line_style
from viralitynet.experiments.results import StudyResults
from viralitynet.experiments.scoring import PAPER_METRIC_NAMES
from viralitynet.reporting import plotting
from viralitynet.reporting.plotting import GRAY, add_legend, create_panels
from viralitynet.reporting.table_format import truncate_text

MAX_COMMUNITIES = 50


def plot_ablation(results: StudyResults) -> Figure:
    variants = [model for model in PAPER_VARIANTS if model in results.splits[RANDOM].models]
    figure, panels = _create_metric_panels([MODEL_NAMES[model] for model in variants])
    colors = [MODEL_COLORS[model] for model in variants]
    for metric, panel in panels.items():
        values = [results.splits[RANDOM].models[model][metric].value for model in variants]
        panel.bar_label(panel.barh(range(len(values)), values, color=colors), fmt="%.3f", padding=3)
        panel.margins(x=0.15)
    return figure


def plot_curves(diagnostics: Diagnostics, base_rate: float) -> Figure:
    figure, (pr_panel, roc_panel) = create_panels(2, 6.0, subplot_kw={"xlim": (0, 1), "ylim": (0, 1.02)})
    for model, curves in diagnostics.curves.items():
        pr_panel.plot(curves.recall, curves.precision, **get_line_style(model))
        roc_panel.plot([0, *curves.false_positive_rate], [0, *curves.recall], **get_line_style(model))
    pr_panel.plot([0, 1], [base_rate] * 2, GRAY, linewidth=0.8, label="Chance")
    roc_panel.plot([0, 1], [0, 1], GRAY, linewidth=0.8)
    pr_panel.set(xlabel="Recall", ylabel="Precision")
    roc_panel.set(xlabel="False positive rate", ylabel="True positive rate")
    add_legend(figure)
    return figure


def plot_intervals(results: StudyResults) -> Figure:
    models = results.splits[RANDOM].models
    figure, panels = _create_metric_panels([MODEL_NAMES[model] for model in models])
    for metric, panel in panels.items():
        for row, model in enumerate(models):
            plotting.plot_interval(panel, row, models[model][metric], MODEL_COLORS.get(model, GRAY))
        panel.grid(axis="x")
    return figure


def plot_communities(results: StudyResults) -> Figure:
    rows = [row for row in results.splits[RANDOM].communities if row.viral][:MAX_COMMUNITIES]
    rows.sort(key=lambda row: -row.metrics["auc_pr"])
    labels = [f"{truncate_text(row.community, 16)} ({row.viral:,})" for row in rows]
    figure, panels = _create_metric_panels(labels, column_count=len(PAPER_METRIC_NAMES))
    for metric, panel in panels.items():
        panel.barh(range(len(rows)), [row.metrics[metric] for row in rows], color=plotting.LIGHT_BLUE)
        panel.set_xticks([0, 0.5, 1], ["0", ".5", "1"])
        panel.grid(axis="x")
    base_rates = [row.viral / row.posts for row in rows]
    panels["auc_pr"].plot(base_rates, range(len(rows)), "k|", label="Base rate, the AUC-PR of chance")
    add_legend(figure)
    return figure


def plot_confusion(diagnostics: Diagnostics) -> Figure:
    figure, panels = create_panels(2, 2.4, column_count=2, sharey=True)
    titles = "Threshold 0.5", f"Chosen, {diagnostics.threshold:.2f}"
    for panel, title, counts in zip(panels, titles, diagnostics.confusion.values(), strict=True):
        rates = counts / np.sum(counts, axis=1, keepdims=True).clip(1)
        panel.pcolormesh(rates, cmap="Blues", vmin=0, vmax=1)
        for (row, column), rate in np.ndenumerate(rates):
            text, color = f"{counts[row][column]:,}\n{rate:.1%}", "white" if rate > 0.6 else "black"
            panel.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color)
        panel.set(title=title, xlabel="Predicted", ylim=(2, 0))
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks([0.5, 1.5], ["Not viral", "Viral"])
    panels[0].set_ylabel("Actual")
    return figure


def plot_training(results: StudyResults) -> Figure:
    figure, panels = create_panels(3, 6.0)
    for column, label in enumerate(["Training loss", "Validation loss", "Validation AUC-PR"]):
        for model, runs in results.training.items():
            for seed_index, epochs in enumerate(runs):
                style = get_line_style(model)
                style["marker"] = "." if len(epochs) == 1 else ""
                if seed_index:
                    style.update(alpha=0.3, linewidth=0.7, label=None)
                panels[column].plot(range(1, len(epochs) + 1), np.array(epochs)[:, column], **style)
        panels[column].set(xlabel="Epoch", ylabel=label)
        panels[column].locator_params(axis="x", integer=True, nbins=5, min_n_ticks=1)
    add_legend(figure)
    return figure


def plot_threshold_sweep(diagnostics: Diagnostics) -> Figure:
    threshold = diagnostics.threshold
    figure, (panel,) = create_panels(1, 2.8)
    panel.plot(*zip(*diagnostics.sweep, strict=True), color=plotting.BLUE, label="Full model")
    panel.axvline(threshold, color=plotting.RED, linestyle="--", label=f"Chosen, {threshold:.2f}")
    panel.axvline(0.5, color=GRAY, linestyle=":", label="Default, 0.5")
    panel.set(xlabel="Threshold on the raw score", ylabel="Validation F1", xlim=(0, 1), ylim=(0, None))
    add_legend(figure)
    return figure


def plot_calibration(diagnostics: Diagnostics) -> Figure:
    figure, (raw, calibrated, histogram) = create_panels(3, 7.5)
    for model, curves in diagnostics.curves.items():
        style, counts = get_line_style(model), curves.score_counts
        for panel, bins in ((raw, curves.raw_bins), (calibrated, curves.calibrated_bins)):
            panel.plot(
                [bin_.predicted for bin_ in bins], [bin_.observed for bin_ in bins], marker=".", **style
            )
        histogram.stairs(counts, np.linspace(0, 1, len(counts) + 1), linewidth=1.3, **style)
    for panel, label in ((raw, "Raw score"), (calibrated, "Calibrated probability")):
        limits = 0, max(panel.get_xlim()[1], panel.get_ylim()[1])
        panel.plot(limits, limits, GRAY, linewidth=0.8, label="Perfect")
        panel.set(xlabel=label, ylabel="Observed viral rate", xlim=limits, ylim=limits)
    histogram.set(xlabel="Raw score", ylabel="Test posts", xlim=(0, 1))
    add_legend(figure)
    return figure


def plot_tsne(diagnostics: Diagnostics) -> Figure:
    tsne = diagnostics.tsne
    x, y, viral, communities = map(np.array, (tsne.x, tsne.y, tsne.viral, tsne.community))
    by_label = [("Not viral", ~viral, plotting.LIGHT_GRAY, "o"), ("Viral", viral, plotting.RED, "^")]
    largest = [name for name, _ in Counter(tsne.community).most_common(len(plotting.PALETTE))]
    by_community = [
        (truncate_text(name, 20), communities == name, color, marker)
        for name, color, marker in zip(largest, plotting.PALETTE, "osD^vPX", strict=False)
    ]
    if (is_other := ~np.isin(communities, largest)).any():
        by_community.insert(0, ("All others", is_other, plotting.LIGHT_GRAY, "o"))

    figure, (upper, lower) = create_panels(2, 8.0)
    for panel, title, groups in ((upper, "By label", by_label), (lower, "By community", by_community)):
        for _, mask, color, marker in groups:
            panel.scatter(x[mask], y[mask], 11, color, marker=marker, linewidths=0)
        # Explicit labels, because the automatic legend omits those that start with "_".
        labels = [label for label, *_ in groups]
        spacing = {"markerscale": 2, "columnspacing": 0.5, "handletextpad": 0}
        panel.legend(labels, loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, **spacing)
        panel.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return figure


def _create_metric_panels(row_labels: list[str], column_count: int = 1) -> tuple[Figure, dict[str, Axes]]:
    height = (0.55 + 0.2 * max(len(row_labels), 3)) * len(PAPER_METRIC_NAMES) / column_count + 0.5
    figure, panels = create_panels(len(PAPER_METRIC_NAMES), height, column_count=column_count, sharey=True)
    plotting.set_row_labels(panels[0], row_labels)
    for panel, label in zip(panels, PAPER_METRIC_NAMES.values(), strict=True):
        panel.set_xlabel(label)
        panel.locator_params(axis="x", nbins=4)
    return figure, dict(zip(PAPER_METRIC_NAMES, panels, strict=True))


def list_figures(results: StudyResults) -> dict[str, Callable[[], Figure]]:
    if (diagnostics := results.diagnostics) is None:
        return {}
    return {
        "figure2a-ablation": partial(plot_ablation, results),
        "figure2b-curves": partial(plot_curves, diagnostics, results.splits[RANDOM].base_rate),
        "figure3-intervals": partial(plot_intervals, results),
        "figure4-communities": partial(plot_communities, results),
        "figure5-confusion": partial(plot_confusion, diagnostics),
        "figure6-training": partial(plot_training, results),
        "figure7-threshold": partial(plot_threshold_sweep, diagnostics),
        "figure8-calibration": partial(plot_calibration, diagnostics),
        "figure9-tsne": partial(plot_tsne, diagnostics),
    }

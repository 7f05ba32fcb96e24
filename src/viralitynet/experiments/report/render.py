"""Render a study's output files, as pairs of relative path and content."""

from collections.abc import Iterator

import msgspec
import numpy as np

from viralitynet.experiments.config import MODEL_NAMES
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.experiments.directory import REPORT_FILE_NAME
from viralitynet.experiments.report import paper_figures, trend_figures
from viralitynet.experiments.report.summary import summarize_results
from viralitynet.experiments.report.tables import build_tables
from viralitynet.experiments.results import StudyResults
from viralitynet.experiments.runs import RunsByModel
from viralitynet.experiments.verdict import MIN_EFFECT_SIZE
from viralitynet.importance.report import list_figures as list_importance_figures
from viralitynet.io.write import encode_csv
from viralitynet.reporting.page import render_page
from viralitynet.reporting.plotting import render_figure


def render_predictions(corpus: StudyCorpus, runs: dict[str, RunsByModel]) -> Iterator[tuple[str, bytes]]:
    for split in corpus.splits:
        posts = corpus.posts[split.test_rows].select("id", "title", "subreddit", "created_utc", "simulated")
        posts = posts.with_columns(fold=split.test_fold_indices + 1, viral=split.test_labels)
        for model, folds in runs[split.name].items():
            scores = {
                f"score_seed_{seed}": np.concatenate([run.test for run in seed_runs])
                for seed, seed_runs in zip(split.seeds, zip(*folds, strict=True), strict=False)
            }
            yield f"predictions/{split.name}-{model}.csv", encode_csv(posts.with_columns(**scores))


def render_report(results: StudyResults) -> Iterator[tuple[str, bytes]]:
    """Yield results.json, the tables, the figures and, last, the self-contained HTML page."""
    yield "results.json", msgspec.json.format(msgspec.json.encode(results), indent=1)
    tables = build_tables(results)
    for name, table in tables.items():
        yield f"tables/{name}.csv", table.to_csv(simulated=results.simulated)
        yield f"tables/{name}.tex", table.to_latex(simulated=results.simulated)

    plot_functions = trend_figures.list_figures(results) | list_importance_figures(results.importance)
    plot_functions |= paper_figures.list_figures(results)
    figures = {}
    for name, plot_figure in plot_functions.items():
        files = render_figure(plot_figure, ["svg", "pdf"], simulated=results.simulated)
        figures[name] = files["svg"]
        yield from ((f"figures/{name}.{suffix}", content) for suffix, content in files.items())

    page = render_page(
        "experiments/report/report.html.jinja",
        "Does outside attention predict virality?" if results.has_trends else "What predicts virality?",
        tables,
        figures,
        simulated=results.simulated,
        results=results,
        importance=results.importance,
        summary=summarize_results(results),
        model_names=MODEL_NAMES,
        min_effect_size=MIN_EFFECT_SIZE,
        max_communities=paper_figures.MAX_COMMUNITIES,
    )
    yield REPORT_FILE_NAME, page.encode()

"""The paper's diagnostics of the first seed's models on the random split, and of the labels and trends."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from msgspec import Struct, field
from scipy.special import logit
from sklearn.manifold import TSNE

from viralitynet import metrics
from viralitynet._typing import BoolArray, IndexArray
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.experiments.config import PAPER_VARIANTS
from viralitynet.experiments.corpus import EvaluationSplit, StudyCorpus
from viralitynet.experiments.runs import ModelRun, RunsByModel, sample_tsne_rows
from viralitynet.features.trend_alignment import find_nearest_terms
from viralitynet.models.calibration import Calibration
from viralitynet.timeutils import day_to_date
from viralitynet.trends.windows import find_evergreen_terms

COMMENT_WEIGHTS = (0.0, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0)
MAX_CURVE_POINTS, HISTOGRAM_BINS, MAX_ERRORS, MAX_SPIKES, MAX_QUICK_TSNE_POSTS = 250, 40, 10, 15, 500


class ModelCurves(Struct, frozen=True):
    recall: list[float]
    precision: list[float]
    false_positive_rate: list[float] = field(name="false_alarm_rate")
    score_counts: list[int]  # a histogram over [0, 1]
    raw_bins: list[metrics.CalibrationBin]
    raw_error: float = field(name="raw_gap")
    calibrated_bins: list[metrics.CalibrationBin]  # after Platt scaling on the validation rows
    calibrated_error: float = field(name="calibrated_gap")


class Misclassification(Struct, frozen=True):
    title: str
    community: str
    day: date
    points: float | None
    raw_score: float
    nearest_terms: list[tuple[str, float]] = field(default_factory=list)  # term, cosine similarity


class TsneProjection(Struct, frozen=True):
    x: list[float]
    y: list[float]
    viral: list[bool]
    community: list[str]


class Diagnostics(Struct, frozen=True):
    threshold: float
    curves: dict[str, ModelCurves]
    confusion: dict[str, list[list[int]]]  # of the full model, at the "default" and the "chosen" threshold
    sweep: list[tuple[float, float]]  # threshold, validation F1
    false_positives: list[Misclassification]
    false_negatives: list[Misclassification]
    tsne: TsneProjection


class LabelStability(Struct, frozen=True):
    beta: float  # the comment weight
    viral: int
    viral_share: float
    jaccard: float
    flipped_share: float


class TrendTimeline(Struct, frozen=True):
    daily_weight: list[tuple[date, float]]
    top_spikes: dict[str, list[tuple[date, float]]]  # by term
    equal_weights: bool


def compute_diagnostics(corpus: StudyCorpus, split: EvaluationSplit, runs: RunsByModel) -> Diagnostics:
    run, rows = runs[corpus.roles.full][0][0], split.folds[0].rows
    validation_labels, labels = corpus.labels[rows.validation], corpus.labels[rows.test]
    best_threshold = metrics.find_best_threshold(validation_labels, run.validation)
    confusion = {
        name: metrics.compute_confusion_matrix(labels, run.test, threshold).tolist()
        for name, threshold in {"default": 0.5, "chosen": best_threshold}.items()
    }
    thresholds = sorted([*np.linspace(0, 1, 101).tolist(), best_threshold])
    ranking = np.argsort(-run.test, kind="stable")
    errors = ranking[labels[ranking] != (run.test[ranking] >= best_threshold)]
    return Diagnostics(
        best_threshold,
        {model: _compute_curves(labels, runs[model][0][0]) for model in PAPER_VARIANTS if model in runs},
        confusion,
        [(value, metrics.compute_f1(validation_labels, run.validation, value)) for value in thresholds],
        _describe_errors(corpus, split, run, errors[~labels[errors]][:MAX_ERRORS]),
        _describe_errors(corpus, split, run, errors[labels[errors]][::-1][:MAX_ERRORS]),
        _project_encodings(corpus, split, run),
    )


def compute_label_stability(corpus: StudyCorpus) -> list[LabelStability]:
    """Compare the study's labels with those under other comment weights (Appendix B)."""
    rows = []
    for beta in sorted({*COMMENT_WEIGHTS, corpus.config.comment_weight}):
        labels = corpus.compute_labels(corpus.posts, replace(corpus.config, comment_weight=beta))
        jaccard = float((corpus.labels & labels).sum() / (corpus.labels | labels).sum())
        flipped_share = float((corpus.labels != labels).mean())
        rows.append(LabelStability(beta, int(labels.sum()), float(labels.mean()), jaccard, flipped_share))
    return rows


def build_timeline(corpus: StudyCorpus) -> TrendTimeline | None:
    if corpus.trends is None:
        return None
    period = day_to_date(corpus.days[0] - TREND_WINDOW_DAYS), day_to_date(corpus.days[-1])
    table, weight = corpus.trends.confirmed_table.filter(pl.col("date").is_between(*period)), pl.col("weight")
    top_terms = (
        table.filter(~pl.col("term").is_in(find_evergreen_terms(corpus.trends)))
        .group_by("term")
        .agg("date", "weight", peak=weight.max(), total=weight.sum())
        .sort(-pl.col("peak"), -pl.col("total"), "term")
        .head(MAX_SPIKES)
    )
    spikes = {term: list(zip(days, weights, strict=True)) for term, days, weights, *_ in top_terms.rows()}
    daily_weights = table.group_by("date").agg(weight.sum()).sort("date").rows()
    return TrendTimeline(daily_weights, spikes, table["weight"].n_unique() == 1)


def _compute_curves(labels: BoolArray, run: ModelRun) -> ModelCurves:
    _, true_positives, false_positives = metrics.compute_curve(labels, run.test)
    recall = true_positives / true_positives[-1]
    false_positive_rate = false_positives / max(false_positives[-1], 1)
    precision = true_positives / (true_positives + false_positives)
    # Subsample evenly along the ROC curve, so that its steep start keeps its detail.
    distance = recall + false_positive_rate
    indices = np.unique(np.searchsorted(distance, np.linspace(0, distance[-1], MAX_CURVE_POINTS)))
    validation, test = (logit(scores.clip(1e-12, 1 - 1e-12)) for scores in (run.validation, run.test))
    probabilities = Calibration.fit(validation, run.validation_labels)(test)
    return ModelCurves(
        recall[indices].round(5).tolist(),
        precision[indices].round(5).tolist(),
        false_positive_rate[indices].round(5).tolist(),
        np.histogram(run.test, HISTOGRAM_BINS, (0, 1))[0].tolist(),
        metrics.compute_calibration_bins(labels, run.test),
        metrics.compute_calibration_error(labels, run.test),
        metrics.compute_calibration_bins(labels, probabilities),
        metrics.compute_calibration_error(labels, probabilities),
    )


def _describe_errors(
    corpus: StudyCorpus, split: EvaluationSplit, run: ModelRun, test_indices: IndexArray
) -> list[Misclassification]:
    rows = split.test_rows[test_indices]
    posts = corpus.posts[rows].select("title", "subreddit", pl.from_epoch("created_utc").dt.date(), "score")
    scores = pl.Series("raw_score", run.test[test_indices])
    errors = [Misclassification(*row) for row in posts.with_columns(scores).rows()]
    if errors and (context := corpus.get_trend_context(split.evergreen)):
        titles = corpus.embeddings.titles.take(rows)
        term_indices, cosines = find_nearest_terms(titles, replace(context, day=context.day[rows]))
        for row, rank in np.argwhere(term_indices >= 0):
            term = context.windows.terms[term_indices[row, rank]]
            errors[row].nearest_terms.append((term, float(cosines[row, rank])))
    return errors


def _project_encodings(corpus: StudyCorpus, split: EvaluationSplit, run: ModelRun) -> TsneProjection:
    rows = sample_tsne_rows(split)[: MAX_QUICK_TSNE_POSTS if corpus.settings.quick else None]
    tsne = TSNE(
        perplexity=min(30, len(rows) / 3), max_iter=500, init="random", random_state=corpus.config.seed
    )
    x, y = tsne.fit_transform(run.encodings[: len(rows)].astype(np.float32)).astype(float).round(2).T.tolist()
    return TsneProjection(x, y, corpus.labels[rows].tolist(), corpus.posts["subreddit"][rows].to_list())

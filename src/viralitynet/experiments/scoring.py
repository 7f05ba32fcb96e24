"""Score the runs of one evaluation split: metrics, paired gains and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field
from scipy.special import logit

from viralitynet import metrics
from viralitynet._typing import BoolArray, Float64Array, IndexArray
from viralitynet.experiments.config import (
    BASELINES,
    FORECASTS,
    FORWARD,
    FULL,
    NETWORKS,
    TEXT_ONLY,
    TEXT_TRENDS,
    TEXT_YEAR,
)
from viralitynet.experiments.corpus import EvaluationSplit, StudyCorpus
from viralitynet.experiments.runs import ModelRun, RunsByModel
from viralitynet.experiments.verdict import CANNOT_TELL, SampleSize, Verdict, decide_verdict
from viralitynet.models.calibration import Calibration, sigmoid
from viralitynet.reporting.intervals import BootstrapStatistic, Estimate, resample_days

PAPER_METRIC_NAMES = {"auc_pr": "AUC-PR", "auc_roc": "AUC-ROC", "f1": "F1"}
METRIC_NAMES = PAPER_METRIC_NAMES | {"log_loss": "Log loss"}
_ABLATIONS = [(TEXT_YEAR, TEXT_ONLY), (TEXT_TRENDS, TEXT_ONLY), (FULL, TEXT_TRENDS), (FULL, TEXT_ONLY)]


class PairedGain(Struct, frozen=True):
    model: str
    reference: str = field(name="over")
    metrics: dict[str, Estimate]  # the model's minus the reference's, so a lower log loss is negative


class CommunityScores(Struct, frozen=True):
    community: str
    posts: int
    viral: int
    metrics: dict[str, float]


class SplitScores(Struct, frozen=True):
    sizes: dict[str, int]  # the last fold's training and validation rows, and the test rows of all folds
    base_rate: float
    thresholds: list[float]  # maximize the full model's validation F1: per seed, or per forward fold
    models: dict[str, dict[str, Estimate]]
    auc_pr_by_seed: dict[str, list[float]]
    gains: list[PairedGain]
    communities: list[CommunityScores]  # of the full model

    def get_gain(self, model: str, reference: str) -> dict[str, Estimate]:
        return next(gain.metrics for gain in self.gains if (gain.model, gain.reference) == (model, reference))


@dataclass(frozen=True)
class _Prediction:
    """The mean of some seeds' logits on one fold's test rows."""

    scores: Float64Array
    calibrated_logits: Float64Array
    threshold: float


class SplitScorer:
    """Metrics of models that share the resamples of days and of seeds, so that differences are paired.

    The forward split scores the mean of the seeds' logits. The random split scores single networks, as the
    paper does, and averages their metrics. Folds have different models, so posts are ranked within a fold.
    """

    def __init__(self, corpus: StudyCorpus, split: EvaluationSplit, runs: RunsByModel) -> None:
        settings, seed, test = corpus.settings, corpus.config.seed, split.test_rows
        self.split, self.runs, self.roles, self.labels = split, runs, corpus.roles, split.test_labels
        self.fold_indices = split.test_fold_indices
        self.resamples = resample_days(corpus.days[test], settings.resamples, seed)
        shape = len(split.folds), len(split.seeds), 2 * settings.resamples
        self.seed_noise = np.random.default_rng(seed + 2).normal(size=shape)
        context = corpus.get_trend_context(split.evergreen)
        self.has_trends = context.covered[test] if context else np.zeros(len(test), bool)
        self._predictions: dict[tuple[str, int, tuple[int, ...]], _Prediction] = {}

        # Indices into the test rows, largest community first.
        self.all_rows = np.arange(len(test))
        groups = corpus.posts[test].with_row_index().group_by("subreddit").agg("index").rows()
        groups.sort(key=lambda group: (-len(group[1]), group[0]))
        self.community_rows = {name: np.array(rows) for name, rows in groups}

    def compute_scores(self) -> SplitScores:
        statistics = {model: self._bootstrap_metrics(model, self.all_rows) for model in self.runs}
        full, last_fold = self.roles.full, self.split.folds[-1].rows
        pairs = [*self.roles.comparisons, *_ABLATIONS, *((full, model) for model in BASELINES)]

        def estimate_gain(model: str, reference: str) -> PairedGain:
            gains = {name: statistics[model][name] - statistics[reference][name] for name in METRIC_NAMES}
            return PairedGain(model, reference, _to_estimates(gains))

        return SplitScores(
            sizes={
                part: len(rows) for part, rows in last_fold._replace(test=self.all_rows)._asdict().items()
            },
            base_rate=float(self.labels.mean()),
            thresholds=[
                self._get_prediction(full, fold, seeds).threshold
                for fold in range(len(self.split.folds))
                for seeds in self._group_seeds(self._list_seeds(full))
            ],
            models={model: _to_estimates(statistics[model]) for model in self.runs},
            auc_pr_by_seed={
                model: [
                    self._compute_values(model, self.all_rows, [seed])["auc_pr"]
                    for seed in self._list_seeds(model)
                ]
                for model in self.runs
            },
            gains=[estimate_gain(*pair) for pair in pairs if set(pair) <= set(self.runs)],
            communities=[
                CommunityScores(
                    name, len(rows), int(self.labels[rows].sum()), self._compute_values(full, rows)
                )
                for name, rows in self.community_rows.items()
            ],
        )

    def compute_verdict(self, rows: IndexArray | None = None, test_count: int = 1) -> Verdict:
        rows, roles = self.all_rows if rows is None else rows, self.roles
        sample_size = self._count_posts(rows)
        if roles.baseline is None:
            return Verdict(CANNOT_TELL, "the study has no trends", sample_size)
        if reason := sample_size.insufficient_data_reason:
            return Verdict(CANNOT_TELL, reason, sample_size)
        full, baseline = (
            self._bootstrap_metrics(model, rows)["auc_pr"] for model in (roles.full, roles.baseline)
        )
        over_placebo = (
            full - self._bootstrap_metrics(roles.placebo, rows)["auc_pr"] if roles.placebo else None
        )
        return decide_verdict(sample_size, full - baseline, over_placebo, test_count)

    def compute_group_verdicts(self, groups: dict[str, IndexArray]) -> dict[str, Verdict]:
        """`groups` holds indices into the test rows. The intervals have a Bonferroni correction."""
        if self.roles.baseline is None:
            return {}
        test_count = sum(not self._count_posts(rows).insufficient_data_reason for rows in groups.values())
        return {name: self.compute_verdict(rows, test_count) for name, rows in groups.items()}

    def _count_posts(self, rows: IndexArray) -> SampleSize:
        day_count = len(np.unique(self.resamples.group_indices[rows]))
        return SampleSize(
            len(rows), int(self.labels[rows].sum()), day_count, int(self.has_trends[rows].sum())
        )

    def _list_seeds(self, model: str) -> list[int]:
        return list(range(len(self.runs[model][0])))

    def _group_seeds(self, seeds: Sequence[int]) -> list[tuple[int, ...]]:
        return [tuple(seeds)] if self.split.name == FORWARD else [(seed,) for seed in seeds]

    def _get_prediction(self, model: str, fold: int, seeds: tuple[int, ...]) -> _Prediction:
        if (key := (model, fold, seeds)) not in self._predictions:
            runs = [self.runs[model][fold][seed] for seed in seeds]
            self._predictions[key] = _average_runs(runs, is_calibrated=model in FORECASTS)
        return self._predictions[key]

    def _score_fold(
        self, model: str, fold: int, seeds: Sequence[int], rows: IndexArray, resamples: metrics.Resamples
    ) -> Float64Array:
        """Return (sum and weight, metrics, resamples) for those of `rows` that are in `fold`."""
        rows = rows[self.fold_indices[rows] == fold]
        labels, resamples = self.labels[rows], resamples.select_rows(rows)
        fold_rows, sums = rows - np.searchsorted(self.fold_indices, fold), []
        for group in self._group_seeds(seeds):
            prediction = self._get_prediction(model, fold, group)
            # Networks use the full model's threshold, as in the paper. Other scores have other scales.
            threshold = self._get_prediction(
                self.roles.full if model in NETWORKS else model, fold, group
            ).threshold
            sums.append(_sum_metrics(labels, prediction, fold_rows, threshold, resamples))
        return np.asarray(np.mean(sums, axis=0))

    def _score_folds(
        self, model: str, rows: IndexArray, seeds: Sequence[int], resamples: metrics.Resamples | None = None
    ) -> dict[int, Float64Array]:
        """Without `resamples`, every day counts once."""
        day_count = len(self.resamples.counts)
        resamples = resamples or metrics.Resamples(
            self.resamples.group_indices, np.ones((day_count, 1), np.float32)
        )
        folds = np.unique(self.fold_indices[rows]).tolist()
        return {fold: self._score_fold(model, fold, seeds, rows, resamples) for fold in folds}

    def _compute_values(self, model: str, rows: IndexArray, seeds: Sequence[int] = ()) -> dict[str, float]:
        values = _combine_folds(self._score_folds(model, rows, seeds or self._list_seeds(model)))
        return dict(zip(METRIC_NAMES, values[:, 0].tolist(), strict=True))

    def _bootstrap_metrics(self, model: str, rows: IndexArray) -> dict[str, BootstrapStatistic]:
        """Replicates vary by resampled days, plus noise with the jackknife variance of each fold's seeds."""
        seeds = self._list_seeds(model)
        folds = self._score_folds(model, rows, seeds)
        replicates = _combine_folds(self._score_folds(model, rows, seeds, self.resamples))
        if len(seeds) > 1:
            subsets = [self._score_folds(model, rows, seeds[:seed] + seeds[seed + 1 :]) for seed in seeds]
            for fold in folds:
                values = np.hstack([_combine_folds(folds | {fold: subset[fold]}) for subset in subsets])
                deviations = (values - values.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / len(seeds))
                replicates += deviations @ self.seed_noise[fold]
        statistics = map(BootstrapStatistic, _combine_folds(folds)[:, 0].tolist(), replicates, strict=True)
        return dict(zip(METRIC_NAMES, statistics, strict=True))


def _average_runs(runs: list[ModelRun], *, is_calibrated: bool) -> _Prediction:
    def average_logits(scores: list[Float64Array]) -> Float64Array:
        return np.asarray(logit(np.clip(scores, 1e-15, 1 - 1e-15)).mean(axis=0))

    labels = runs[0].validation_labels
    validation, test = (
        average_logits([run.validation for run in runs]),
        average_logits([run.test for run in runs]),
    )
    calibrated = test if is_calibrated else Calibration.fit(validation, labels).compute_logits(test)
    return _Prediction(sigmoid(test), calibrated, metrics.find_best_threshold(labels, sigmoid(validation)))


def _sum_metrics(
    labels: BoolArray,
    prediction: _Prediction,
    rows: IndexArray,
    threshold: float,
    resamples: metrics.Resamples,
) -> Float64Array:
    """Weight the ranking metrics by the number of viral posts, and the log loss by the number of posts."""
    ranking = metrics.bootstrap_metrics(labels, prediction.scores[rows], resamples, threshold)
    values = np.stack([ranking[name] for name in PAPER_METRIC_NAMES])
    weights = resamples.sum_rows(labels) * ~np.isnan(values)
    logits = prediction.calibrated_logits[rows]
    loss, post_count = (
        resamples.sum_rows(row) for row in (np.logaddexp(0, logits) - labels * logits, np.ones(len(rows)))
    )
    return np.stack([np.vstack([np.nan_to_num(values) * weights, loss]), np.vstack([weights, post_count])])


def _combine_folds(folds: dict[int, Float64Array]) -> Float64Array:
    """Return (metrics, resamples). A resample without a viral post is uninformative, so it is NaN."""
    sums, weights = np.sum(list(folds.values()), axis=0)
    return np.asarray(sums / np.where(weights > 0, weights, np.nan))


def _to_estimates(statistics: dict[str, BootstrapStatistic]) -> dict[str, Estimate]:
    return {name: statistic.to_estimate() for name, statistic in statistics.items()}

"""The results of a study: the schema of results.json, and the only input of the report."""

import platform
from importlib.metadata import version

import numpy as np
from msgspec import Struct

from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.experiments.alignment import AlignmentResults, analyze_alignment
from viralitynet.experiments.config import FORWARD, NETWORKS, RANDOM, ModelRoles, StudyConfig
from viralitynet.experiments.corpus import StudyCorpus, format_period
from viralitynet.experiments.diagnostics import (
    Diagnostics,
    LabelStability,
    TrendTimeline,
    build_timeline,
    compute_diagnostics,
    compute_label_stability,
)
from viralitynet.experiments.importance import analyze_corpus_importance
from viralitynet.experiments.named_articles import NamedArticleResults, analyze_named_articles
from viralitynet.experiments.placebo import shift_trends
from viralitynet.experiments.runs import RunsByModel
from viralitynet.experiments.scoring import SplitScorer, SplitScores
from viralitynet.experiments.verdict import Verdict
from viralitynet.importance.analysis import ImportanceResults
from viralitynet.posts.audit import Audit
from viralitynet.reporting.intervals import resample_days
from viralitynet.trends.table import Trends

FORMAT_VERSION = 1
_LIBRARIES = ("viralitynet", "torch", "numpy", "polars", "scikit-learn", "lightgbm", "sentence-transformers")


class FoldSummary(Struct, frozen=True):
    test_period: str
    sizes: dict[str, int]


class CorpusSummary(Struct, frozen=True):
    posts: int
    viral: int
    communities: int
    period: str
    forward_test_period: str
    forward_folds: list[FoldSummary]
    has_comment_counts: bool
    label_rule: str
    trend_source: str | None
    trend_lag: str | None
    fingerprints: dict[str, str]  # SHA-256 of the studied posts and of the trend table
    audit: Audit


class StudyResults(Struct, frozen=True):
    format: int
    simulated: bool
    verdict: Verdict  # on the forward split
    random_split_verdict: Verdict | None  # by the same rule; None for a forecast, like `diagnostics`
    roles: ModelRoles
    community_verdicts: dict[str, Verdict]  # Bonferroni-corrected
    period_verdicts: dict[str, Verdict]  # Bonferroni-corrected
    splits: dict[str, SplitScores]  # "forward", and "random" under the paper preset
    importance: ImportanceResults
    alignment: AlignmentResults | None  # None without trends, like `timeline`
    named_articles: NamedArticleResults | None
    platform_attention: NamedArticleResults | None  # of the names that surge among the posts themselves
    diagnostics: Diagnostics | None
    training: dict[str, list[list[list[float]]]]  # ModelRun.epochs on the random split, by model and seed
    label_stability: list[LabelStability]
    timeline: TrendTimeline | None
    data: CorpusSummary
    settings: StudyConfig
    encoder_dimension: int
    versions: dict[str, str]

    @property
    def has_trends(self) -> bool:
        return self.timeline is not None


def analyze_runs(corpus: StudyCorpus, runs: dict[str, RunsByModel], trend_source: str | None) -> StudyResults:
    scorers = {split.name: SplitScorer(corpus, split, runs[split.name]) for split in corpus.splits}
    forward, random_split, random_runs = scorers[FORWARD], corpus.random_split, runs.get(RANDOM, {})
    test_rows = corpus.forward_split.test_rows
    periods = {name: np.flatnonzero(np.isin(test_rows, rows)) for name, rows in corpus.periods.items()}
    return StudyResults(
        format=FORMAT_VERSION,
        simulated=corpus.is_simulated,
        verdict=forward.compute_verdict(),
        random_split_verdict=scorers[RANDOM].compute_verdict() if random_split else None,
        roles=corpus.roles,
        community_verdicts=forward.compute_group_verdicts(forward.community_rows),
        period_verdicts=forward.compute_group_verdicts(periods),
        splits={name: scorer.compute_scores() for name, scorer in scorers.items()},
        importance=analyze_corpus_importance(corpus),
        alignment=None if corpus.trends is None else analyze_alignment(corpus),
        named_articles=_analyze_names(corpus, corpus.trends),
        platform_attention=_analyze_names(corpus, Trends.from_posts(corpus.posts)),
        diagnostics=compute_diagnostics(corpus, random_split, random_runs) if random_split else None,
        training={
            model: [run.epochs.tolist() for run in model_runs]
            for model, (model_runs,) in random_runs.items()
            if model in NETWORKS
        },
        label_stability=compute_label_stability(corpus),
        timeline=build_timeline(corpus),
        data=CorpusSummary(
            posts=len(corpus.posts),
            viral=int(corpus.labels.sum()),
            communities=corpus.posts["subreddit"].n_unique(),
            period=corpus.period,
            forward_test_period=format_period(corpus.days[test_rows]),
            forward_folds=[
                FoldSummary(
                    format_period(corpus.days[fold.rows.test]),
                    {part: len(rows) for part, rows in fold.rows._asdict().items()},
                )
                for fold in corpus.forward_split.folds
            ],
            has_comment_counts=bool(corpus.posts["num_comments"].is_not_null().any()),
            label_rule=corpus.describe_label_rule(),
            trend_source=trend_source,
            trend_lag=trend_source and f"1 to {TREND_WINDOW_DAYS} days",
            fingerprints=corpus.fingerprints,
            audit=corpus.audit,
        ),
        settings=corpus.settings,
        encoder_dimension=corpus.embeddings.titles.dimension,
        versions={name: version(name) for name in _LIBRARIES}
        | {"python": platform.python_version(), "encoder": corpus.encoder_identity},
    )


def _analyze_names(corpus: StudyCorpus, trends: Trends | None) -> NamedArticleResults | None:
    if trends is None or not len(trends):
        return None
    placebo = shift_trends(trends, corpus.settings.shift)
    resamples = resample_days(corpus.days, corpus.settings.resamples, corpus.config.seed)
    return analyze_named_articles(corpus.posts, corpus.labels, trends, placebo, resamples)

"""The association between virality and a title's similarity to the trends, within community and week."""

import numpy as np
import polars as pl
from msgspec import Struct, field

from viralitynet._typing import Float64Array
from viralitynet.experiments.config import PLACEBO
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.experiments.verdict import SampleSize
from viralitynet.features.trend_alignment import find_nearest_terms
from viralitynet.metrics import Resamples
from viralitynet.reporting.intervals import BootstrapStatistic, Estimate, resample_days

WEEK_BEFORE, SAME_DAY = "week_before", "same_day"


class Association(Struct, frozen=True):
    """Effects are in percentage points of viral rate per standard deviation of alignment."""

    posts: int
    viral_rate: float
    week_before: Estimate | None
    placebo: Estimate | None
    beyond_placebo: Estimate | None
    same_day: Estimate | None


class AlignmentResults(Struct, frozen=True):
    overall: Association
    by_quintile: dict[str, list[float]] = field(name="by_fifth")
    communities: dict[str, Association]  # Bonferroni-corrected
    periods: dict[str, Association]  # Bonferroni-corrected


def analyze_alignment(corpus: StudyCorpus) -> AlignmentResults:
    """No model is fitted, so this uses every post."""
    contexts = {
        WEEK_BEFORE: corpus.get_trend_context(corpus.evergreen),
        PLACEBO: corpus.get_trend_context(corpus.evergreen, placebo=True),
        SAME_DAY: corpus.build_same_day_context(),
    }
    alignments = {
        name: find_nearest_terms(corpus.embeddings.titles, context, 1)[1][:, 0] if context else np.nan
        for name, context in contexts.items()
    }
    posts = corpus.posts.select("subreddit", day=corpus.days, viral=corpus.labels, **alignments)
    posts = posts.with_row_index()
    resamples = resample_days(corpus.days, corpus.settings.resamples, corpus.config.seed)

    def estimate_groups(groups: dict[str, pl.DataFrame]) -> dict[str, Association]:
        test_count = sum(map(_is_testable, groups.values()))
        return {
            name: estimate_association(group, resamples.select_rows(group["index"]), test_count)
            for name, group in groups.items()
        }

    communities = sorted(posts.partition_by("subreddit"), key=len, reverse=True)
    return AlignmentResults(
        estimate_association(posts, resamples),
        {name: _compute_quintile_rates(posts, name) for name in alignments},
        estimate_groups({group["subreddit"][0]: group for group in communities}),
        estimate_groups({name: posts[rows] for name, rows in corpus.periods.items()}),
    )


def estimate_association(posts: pl.DataFrame, resamples: Resamples, test_count: int = 1) -> Association:
    """`posts` has 'subreddit', 'day', 'viral', and a column for each alignment (NaN without trends)."""
    slopes = {name: _fit_slope(posts, name, resamples) for name in (WEEK_BEFORE, PLACEBO, SAME_DAY)}
    actual, placebo = slopes[WEEK_BEFORE], slopes[PLACEBO]
    slopes["beyond_placebo"] = actual - placebo if actual and placebo else None
    estimates = {name: slope.to_estimate(test_count) if slope else None for name, slope in slopes.items()}
    return Association(len(posts), float(posts["viral"].to_numpy().mean()), **estimates)


def _compute_quintile_rates(posts: pl.DataFrame, column: str) -> list[float]:
    """Return the excess viral rate, in percentage points, in ascending quintiles of `column`."""
    alignment, viral = _remove_fixed_effects(posts.filter(pl.col(column).is_not_nan()), column)
    ranked = viral[np.argsort(alignment, kind="stable")]
    return [100 * float(part.mean()) for part in np.array_split(ranked, 5)] if len(ranked) >= 5 else []


def _is_testable(posts: pl.DataFrame) -> bool:
    sample_size = SampleSize(len(posts), int(posts["viral"].sum()), posts["day"].n_unique(), len(posts))
    return sample_size.insufficient_data_reason is None


def _fit_slope(posts: pl.DataFrame, column: str, resamples: Resamples) -> BootstrapStatistic | None:
    """Regress the label on the standardized `column` by least squares, with fixed effects."""
    rows = posts[column].is_not_nan().arg_true()
    posts, resamples = posts[rows], resamples.select_rows(rows)
    alignment, viral = _remove_fixed_effects(posts, column)
    sum_of_squares = np.sum(alignment**2)
    if not _is_testable(posts) or sum_of_squares < 1e-9:
        return None
    scale = 100 * np.sqrt(sum_of_squares / len(posts))
    denominators = resamples.sum_rows(alignment**2)
    slopes = resamples.sum_rows(alignment * viral) / np.where(denominators > 0, denominators, np.nan)
    return BootstrapStatistic(float(scale * np.sum(alignment * viral) / sum_of_squares), scale * slopes)


def _remove_fixed_effects(posts: pl.DataFrame, column: str) -> tuple[Float64Array, Float64Array]:
    """Return `column` and the label, minus their means within community and week."""
    week = (pl.col("day") + 3) // 7  # starts on Monday
    values = pl.col(column, "viral").cast(pl.Float64)
    centered = posts.select(values - values.mean().over("subreddit", week))
    return centered[column].to_numpy(), centered["viral"].to_numpy()

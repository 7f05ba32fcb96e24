"""Find the articles whose daily views spike above the previous day's (section 4.1.3 of the paper)."""

import numpy as np
import polars as pl

from viralitynet.trends.daily_counts import DailyCounts, unpack_keys
from viralitynet.trends.titles import decode_titles, is_article, is_noise
from viralitynet.trends.top_lists import apply_top_list_rules

MIN_VIEWS = 3000
MIN_RATIO = 2.0
MAX_SPIKES_PER_DAY = 512
MIN_HOURS_RATIO = 0.9  # of the hours counted on the previous day to those on the day itself
# A day with this many articles, all of them over this many views, is cut off above MIN_VIEWS.
MIN_TOP_LIST_SIZE, MIN_TOP_LIST_VIEWS = 100, 4500
SPIKE_RULE = "A spike needs two days in a row: the second with over 3,000 views, twice those of the first."


def find_spikes(views: pl.DataFrame) -> pl.DataFrame:
    """Convert normalized views to `date`, `term`, `weight` and `retracted`, strongest first on each day."""
    days = _summarize_days(views)
    terms, counts = _count_views(views)
    candidates = _find_candidates(terms, counts).join(_pair_days(days), on="date", maintain_order="left")
    candidates = candidates.with_columns(
        baseline=pl.coalesce("previous_views", "censoring_limit").cast(pl.Float64), retracted=False
    )
    # Without an entrant or a rank, popular articles are a fixed selection, whose views are complete.
    has_entrant = pl.col("previous_views").is_null().any().over("date")
    is_listed = candidates.select(pl.col("is_top_list") & (pl.col("is_ranked") | has_entrant)).to_series()
    if is_listed.any():
        listed = apply_top_list_rules(candidates.filter(is_listed), counts, days)
        candidates = pl.concat([candidates.filter(~is_listed), listed])
    ratio = pl.col("views") / pl.col("baseline")
    return (
        candidates.lazy()
        .filter(ratio >= MIN_RATIO)
        .with_columns(weight=ratio * (pl.col("views") - pl.col("baseline")).log1p())
        .sort("date", "weight", "key", descending=[False, True, False])
        .filter(pl.row_index().over("date") < MAX_SPIKES_PER_DAY)
        .filter(~is_noise(pl.col("term")))
        .select("date", "term", "weight", "retracted")
        .collect()
    )


def find_comparable_days(views: pl.DataFrame) -> pl.Series:
    """Return each date whose previous day was counted."""
    return _pair_days(_summarize_days(views))["date"]


def _count_views(views: pl.DataFrame) -> tuple[pl.Series, DailyCounts]:
    """Return the sorted terms, and their views."""
    views = views.select("date", "article", "views").filter(pl.col("views") > 0)  # 0 can mean missing
    titles = views["article"].unique()
    decoded = decode_titles(titles)
    title_indices = views["article"].cast(pl.Enum(titles)).to_physical().to_numpy()
    term_indices = (decoded.rank("dense").cast(pl.Int64).to_numpy() - 1)[title_indices]
    days = views["date"].cast(pl.Int64).to_numpy()
    return decoded.unique().sort(), DailyCounts.sum_rows(term_indices, days, views["views"].to_numpy())


def _find_candidates(terms: pl.Series, views: DailyCounts) -> pl.DataFrame:
    """Select the articles over MIN_VIEWS whose views rose by MIN_RATIO or have no `previous_views`."""
    keys, counts = views.keys, views.counts
    previous = np.where(np.diff(keys, prepend=-1) == 1, np.roll(counts, 1), 0)
    mask = (counts > MIN_VIEWS) & (counts >= MIN_RATIO * previous) & is_article(terms).to_numpy()[keys >> 32]
    term_indices, days = unpack_keys(keys[mask])
    return pl.DataFrame(
        {
            "date": pl.Series(days).cast(pl.Date),
            "term": terms.gather(term_indices),
            "key": keys[mask],
            "views": counts[mask],
            "previous_views": pl.Series(previous[mask]).replace(0, None),
        }
    )


def _summarize_days(views: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each `date`. `censoring_limit` is the most views of an article absent from it."""
    min_views = pl.min("views")
    is_ranked = pl.col("rank").is_not_null().all() if "rank" in views.columns else pl.lit(False)
    is_top_list = is_ranked | ((pl.len() >= MIN_TOP_LIST_SIZE) & (min_views > MIN_TOP_LIST_VIEWS))
    return views.group_by("date").agg(
        is_ranked=is_ranked,
        is_top_list=is_top_list,
        censoring_limit=pl.when(is_top_list).then(min_views.clip(1)).otherwise(MIN_VIEWS),
        hours=pl.max("hours").fill_null(24) if "hours" in views.columns else pl.lit(24),
    )


def _pair_days(days: pl.DataFrame) -> pl.DataFrame:
    """Return each `date` whose previous day was counted, with the columns of that previous day."""
    pairs = days.with_columns(pl.col("date") + pl.duration(days=1)).join(days, on="date", suffix="_next")
    return pairs.filter(pl.col("hours") >= MIN_HOURS_RATIO * pl.col("hours_next")).select(days.columns)

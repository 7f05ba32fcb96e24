"""Combine the permutation importance and the segment effects into one result."""

import numpy as np
import polars as pl
from msgspec import Struct

from viralitynet.config import Config
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.group_keys import GROUP_KEYS, NO_KEY, hash_group_keys
from viralitynet.features.history import History
from viralitynet.importance.effects import MIN_COMMUNITY_POSTS, SegmentEffect, estimate_effects
from viralitynet.importance.permutation import GroupImportance, HoldoutSummary, measure_groups
from viralitynet.models.ensemble.holdout import Holdout
from viralitynet.reporting.intervals import MIN_CLASS_SIZE, MIN_DAYS


class ImportanceResults(Struct, frozen=True):
    groups: list[GroupImportance]  # most important first
    holdout: HoldoutSummary | None
    effects: list[SegmentEffect]
    communities: dict[str, int]
    comparisons: int
    reposts: int
    downsampled: int
    label: str
    simulated: bool
    notes: list[str]


def analyze_importance(
    posts: pl.DataFrame,
    titles: Vectors,
    holdout: Holdout | None,
    config: Config,
    *,
    label: str,
    simulated: bool,
    has_coarse_times: bool,
    notes: list[str],
) -> ImportanceResults:
    """`posts` and `titles` are those of `estimate_effects`. `notes` precede the result's own."""
    groups: list[GroupImportance] = []
    summary, notes = None, list(notes)
    if holdout is not None and min(holdout.labels.sum(), (~holdout.labels).sum()) < MIN_CLASS_SIZE:
        notes.append(
            f"Feature groups are not measured: that needs {MIN_CLASS_SIZE} viral test posts and as many "
            f"others, and {holdout.labels.sum():,} of the {len(holdout.labels):,} test posts are viral."
        )
    elif holdout is not None:
        groups, summary = measure_groups(holdout, config.features, config.seed)
        if summary.days < MIN_DAYS:
            notes.append(
                f"The test posts span fewer than {MIN_DAYS} days, so the groups' intervals come from "
                "resampling runs of consecutive posts. They may understate the variation between days."
            )
    segments = estimate_effects(posts, titles, with_hours=not has_coarse_times)
    if has_coarse_times:
        notes.append("Hours are not compared, because the posts' times are too coarse.")
    if names := segments.small_communities:
        notes.append(
            f"A community is compared if it has {MIN_COMMUNITY_POSTS} distinct posts, with {MIN_CLASS_SIZE} "
            f"of each outcome. These have fewer: {', '.join(names[:10])}"
            + (f" and {len(names) - 10:,} more." if len(names) > 10 else ".")
        )
    counts = segments.communities, segments.comparisons, segments.reposts, segments.downsampled
    return ImportanceResults(groups, summary, segments.effects, *counts, label, simulated, notes)


def build_history_table(history: History, sites: pl.Series) -> tuple[pl.DataFrame, Vectors]:
    """Return the labeled posts for `estimate_effects`. A history stores hashes, which `sites` resolve."""
    keys = pl.DataFrame(history.keys, list(GROUP_KEYS), orient="row").select(pl.all().replace(NO_KEY, None))
    names = sites.drop_nulls().unique().to_list()
    blank_posts = pl.DataFrame({"title": [""] * len(names)}).with_columns(
        subreddit=pl.lit(""), author=None, created_utc=0
    )
    site_keys = hash_group_keys(blank_posts.head(len(names)), [(name, None) for name in names])
    site = keys["domain"].replace_strict(
        site_keys[:, list(GROUP_KEYS).index("domain")].tolist(), names, default=None, return_dtype=pl.String
    )
    posts = history.table.select(
        "subreddit", "created_utc", "title", "viral", keys["author"], keys["link"], site=site
    )
    rows = np.flatnonzero(history.is_score_final)
    return posts[rows], history.titles.take(rows)

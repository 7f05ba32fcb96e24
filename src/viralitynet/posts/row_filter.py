"""Decide for each row whether it can be labeled, and if not, why."""

from typing import NamedTuple

import polars as pl

from viralitynet.config import Config
from viralitynet.platforms.registry import PLATFORMS
from viralitynet.posts.copies import merge_copies
from viralitynet.posts.finality import compute_score_age, is_score_final, may_be_reddit_score
from viralitynet.posts.partial_freeze import find_partial_freezes, is_score_unsettled
from viralitynet.posts.premature_scores import TimeRange, find_frozen_periods
from viralitynet.posts.schema import HAS_TITLE
from viralitynet.posts.score_floors import MIN_SAMPLE_SIZE, compute_score_floors
from viralitynet.timeutils import DAY, parse_day

# A row gets the first reason that applies.
REASONS = (
    *("comment", "no_title", "no_time", "no_score", "no_label"),
    *("duplicate", "removed", "stickied", "winners_only", "frozen"),
)
FROZEN_CAUSES = ("read_early", "recent", "unvoted", "period", "unsettled", "discussed")
IS_USABLE = pl.col("reason").is_null()
# Whether a normalized row may be a labeled post under the forecast preset, whatever its score.
IS_LIVE = (
    (~pl.col("removed") | pl.col("removed_later"))
    & ~pl.col("is_comment")
    & ~pl.col("stickied")
    & HAS_TITLE
    & pl.col("created_utc").is_not_null()
)
MIN_REAL_TIMESTAMP = parse_day("1990-01-01") * DAY
# A corpus is unvoted if this share of its scores is 1 and none reaches the limit.
UNVOTED_ONES_SHARE, UNVOTED_SCORE_LIMIT = 0.95, 5


class RowFilterResult(NamedTuple):
    posts: pl.DataFrame  # the input, with the most precise time among each post's copies
    rows: pl.DataFrame  # for each post: community, day, score, age, is_final, reason, cause and more
    conflict_count: int  # posts whose copies disagree on the outcome
    score_floors: pl.DataFrame  # from `compute_score_floors`
    frozen_periods: list[TimeRange]
    partial_freezes: pl.DataFrame  # from `find_partial_freezes`


def filter_rows(posts: pl.DataFrame, config: Config) -> RowFilterResult:
    time, score, is_removed = pl.col("created_utc"), pl.col("score"), pl.col("removed")
    if config.preset == "forecast":  # A later removal is unknown at posting time.
        is_removed = is_removed & ~pl.col("removed_later")
    is_placeholder_time = (time < MIN_REAL_TIMESTAMP) & (time.median() >= MIN_REAL_TIMESTAMP)
    outcome = "label" if config.label else "score"
    reason = _select_reason(
        comment=pl.col("is_comment"),
        no_title=~HAS_TITLE & ~is_removed,
        no_time=time.is_null() | is_placeholder_time,
        **{f"no_{outcome}": pl.col(outcome).is_null() & ~is_removed},
    )
    reasons = posts.select(reason).to_series()
    posts, is_copy, conflict_count = merge_copies(posts, reasons.is_null())
    is_count = posts["score"].dtype.is_integer() and not (config.label or config.engagement)
    initial_scores = {name: platform.initial_score for name, platform in PLATFORMS.items()}
    rows = posts.select(
        pl.col("created_utc", "score", "num_comments", "label", "stickied"),
        removed=is_removed,
        day=time // DAY,
        community=pl.col("subreddit").cast(pl.Enum(posts["subreddit"].unique().sort())),
        age=pl.when(not config.label).then(compute_score_age(config)),
        is_final=is_score_final(config),
        may_be_reddit=may_be_reddit_score() & is_count,
        # The score on Reddit's scale, which starts at 1; null where the scale is unknown.
        points=pl.when(is_count).then(score + 1 - _map_platforms(posts, initial_scores, default=1)),
        reason=reasons,
    )
    rows = _exclude_rows(rows, duplicate=pl.lit(is_copy))
    # Removed posts are most of a full listing's low scores, so the floors include them.
    floors = compute_score_floors(rows.filter(IS_USABLE, not config.label).drop_nulls("score"))
    rows = _exclude_rows(
        rows,
        removed=pl.col("removed"),
        stickied=pl.col("stickied"),
        winners_only=pl.col("community").is_in(floors.filter("winners_only")["community"].implode()),
    )
    rows, periods, partial_freezes = _exclude_frozen_rows(rows, config)
    return RowFilterResult(posts, rows, conflict_count, floors, periods, partial_freezes)


def _map_platforms(posts: pl.DataFrame, values: dict[str, int], default: int) -> pl.Expr:
    present = [name for name in posts["platform"].unique().drop_nulls() if name in values]
    return pl.coalesce(*(pl.when(platform=name).then(values[name]) for name in present), default)


def _exclude_frozen_rows(
    rows: pl.DataFrame, config: Config
) -> tuple[pl.DataFrame, list[TimeRange], pl.DataFrame]:
    """Apply each rule to the rows that the earlier ones keep, and record the rule in `cause`."""
    rows = rows.with_row_index().with_columns(cause=pl.lit(None, pl.Enum(FROZEN_CAUSES)))

    def exclude(cause: str, condition: pl.Expr) -> pl.DataFrame:
        is_excluded = pl.when(IS_USABLE & condition)
        return rows.with_columns(
            pl.coalesce("reason", is_excluded.then(pl.lit("frozen", pl.Enum(REASONS)))),
            pl.coalesce("cause", is_excluded.then(pl.lit(cause, pl.Enum(FROZEN_CAUSES)))),
        )

    def has_index(indices: pl.Series) -> pl.Expr:
        return pl.lit(pl.repeat(False, rows.height, eager=True).scatter(indices, True))

    rows = exclude("read_early", ~pl.col("is_final") & pl.col("age").is_not_null())
    rows = exclude("recent", ~pl.col("is_final"))
    periods: list[TimeRange] = []
    for is_reddit in (True, False):
        columns = pl.col("index", "community", "created_utc", "points", "num_comments", "age")
        is_selected = IS_USABLE & (pl.col("may_be_reddit") == is_reddit) & pl.col("points").is_not_null()
        usable = rows.lazy().filter(is_selected).select(columns).collect()
        points = usable["points"]
        if (
            is_reddit
            and len(points) >= MIN_SAMPLE_SIZE
            and (points == 1).sum() >= UNVOTED_ONES_SHARE * len(points)
            and (points < UNVOTED_SCORE_LIMIT).all()
        ):
            rows = exclude("unvoted", has_index(usable["index"]))
        elif len(points):
            is_frozen, new_periods = find_frozen_periods(usable, is_reddit=is_reddit)
            rows, periods = (
                exclude("period", has_index(usable["index"].filter(is_frozen))),
                periods + new_periods,
            )
    if not config.label:
        rows = exclude("unsettled", is_score_unsettled(rows, IS_USABLE))
    partial_freezes, indices = find_partial_freezes(rows.lazy().filter(IS_USABLE, "may_be_reddit"))
    return exclude("discussed", has_index(indices)).drop("index"), periods, partial_freezes


def _select_reason(**conditions: pl.Expr) -> pl.Expr:
    dtype = pl.Enum(REASONS)
    return pl.coalesce(pl.when(condition).then(pl.lit(name, dtype)) for name, condition in conditions.items())


def _exclude_rows(rows: pl.DataFrame, **conditions: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(pl.coalesce("reason", _select_reason(**conditions)))

"""The audit's checks, each of which yields findings with a message for the user."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from viralitynet.config import TREND_WINDOW_DAYS, Config
from viralitynet.errors import InputError
from viralitynet.platforms.communities import NO_COMMUNITY
from viralitynet.posts.change_points import find_change_points, find_gaps
from viralitynet.posts.feature_leakage import measure_feature_aucs
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.labels import check_label_classes, suggest_min_score
from viralitynet.posts.premature_scores import ARCHIVE_MONTHS, MIN_POSTS, MIN_VOTED_SCORE, PARTIAL_LOW_SHARE
from viralitynet.posts.row_filter import IS_USABLE, RowFilterResult
from viralitynet.posts.score_floors import MIN_SAMPLE_SIZE
from viralitynet.posts.time_resolution import count_coarse_times
from viralitynet.timeutils import DAY, HOUR, format_day

Severity = Literal["refusal", "warning", "note"]  # most severe first

MIN_RECOMMENDED_POSTS = 500
MAX_PLAUSIBLE_FEATURE_AUC = 0.95
# `min_score` is too high if the posts that reach it are under this share of those above the percentile.
MIN_VIRAL_YIELD = 0.2
MAX_RUN_GAP_DAYS = 7
# The shares of excluded posts, and of posts without trends, from which a note becomes a warning.
EXCLUDED_WARNING_SHARE, UNCOVERED_WARNING_SHARE = 0.01, 0.05
# Scores recorded before and after this age are final, but not comparable with each other.
COMPARABLE_SCORE_AGE_SECONDS = 3 * DAY
MIN_AGE_RATIO, AGE_WINDOW_DAYS = 2, 120
MAX_DAILY_FROZEN_SHARE = 0.2
MAX_TRANSIENT_DAYS = 90
_EXCLUSION_MESSAGES = {
    "comment": "Comments are mixed in with the posts",
    "no_title": "Some rows have no title",
    "no_time": "Some rows have no time",
    "no_score": "Some rows have no score, which is not a score of 0",
    "no_label": "Some rows have no label",
    "duplicate": "Some posts are duplicates; the copy that was recorded last is kept",
    "stickied": "Some posts were pinned, so they did not compete for attention like the others",
    "removed": "Some posts were removed or deleted, which ended their voting early",
}
_FINAL_HOURS = LABEL_DELAY_SECONDS // HOUR
_FROZEN_MESSAGES = {
    "read_early": f"'retrieved_on' is under {_FINAL_HOURS} hours after posting",
    "recent": f"the post is under {_FINAL_HOURS} hours old",
    "unsettled": f"the post was under {_FINAL_HOURS} hours old at the export, whose last scores are low,",
    "unvoted": "the score is from a corpus in which nearly all posts have one point",
    "discussed": "the post has one point despite many comments",
}
_DAY, _AGE, _REASON = pl.col("day"), pl.col("age"), pl.col("reason")


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    message: str
    rows: int = 0  # the number of affected rows


def describe_exclusions(result: RowFilterResult, excluded_counts: dict[str, int]) -> Iterator[Finding]:
    total = result.rows.height
    for reason, count in excluded_counts.items():
        if reason == "frozen":
            cause = _describe_frozen_scores(result)
        elif reason == "winners_only":
            scores = _format_scores(result.score_floors.filter("winners_only"), "min_score")
            cause = f"This is a winners-only listing, without unsuccessful posts (lowest score in {scores})"
        else:
            cause = _EXCLUSION_MESSAGES[reason]
        is_minor = reason in ("removed", "stickied") or count / total < EXCLUDED_WARNING_SHARE
        message = f"{cause}. Left out: {count:,} of {total:,} rows ({count / total:.1%})."
        yield Finding(reason, "note" if is_minor else "warning", message, count)
    if count := result.conflict_count:
        message = (
            f"The copies of {count:,} of the posts disagree on the score, the comment count or the label. "
            "The later reading is kept: the one with the later 'retrieved_on', or else with the higher score."
        )
        is_minor = count / total < EXCLUDED_WARNING_SHARE
        yield Finding("copies_disagree", "note" if is_minor else "warning", message, count)


def find_fatal_error(rows: pl.DataFrame, exclusions: list[Finding], config: Config) -> InputError | None:
    """Return the error that makes training impossible, if there is one."""
    if rows.is_empty():
        return InputError("no_posts", t"There are no posts. Check the file and any community or date filter.")
    if config.label and rows["label"].null_count() == rows.height:
        return InputError(
            "missing_column",
            t"The column {config.label!r} is missing or empty. Name the column of the outcome with `label`.",
            columns=[config.label],
        )
    required = ("created_utc",) if config.label else ("score", "created_utc")
    if missing := [name for name in required if rows[name].null_count() == rows.height]:
        return InputError(
            "missing_column",
            t"The column {' and the column '.join(map(repr, missing))} is missing or empty. "
            t"If it has another name, map it with `columns`, as in {missing[0]}=NAME.",
            columns=missing,
        )
    scores, labels = rows.select(pl.col("score", "label").filter(IS_USABLE))
    if scores.is_empty():
        cause = max(exclusions, key=lambda finding: finding.rows)
        return InputError(
            "no_usable_posts",
            t"No row can carry a label. {cause.message} Get all posts of a period that has ended.",
            reason=cause.kind,
        )
    if config.label:
        return check_label_classes(config.label, int(labels.sum()), len(labels), 1)
    if len(scores) >= MIN_SAMPLE_SIZE and (scores == (score := scores[0])).all():
        return InputError(
            "constant_score", t"Every usable post has a score of {score}, so none is viral. Check 'score'."
        )
    return None


def check_sample(result: RowFilterResult) -> Iterator[Finding]:
    """Warn of a sample that is small, truncated, possibly frozen or has gaps."""
    usable = result.rows.filter(IS_USABLE)
    if 0 < usable.height < MIN_RECOMMENDED_POSTS:
        message = f"Usable posts: only {usable.height:,}. A model needs thousands; get a longer period."
        yield Finding("few_posts", "warning", message, usable.height)

    if count := count_coarse_times(usable["created_utc"]):
        message = (
            f"The times of {count:,} of {usable.height:,} usable posts are coarse: dates only, or rounded as "
            "in 1.70925E+09. A model of these posts gives no advice on hours."
        )
        yield Finding("coarse_times", "warning", message, count)

    truncated = result.score_floors.filter("is_truncated")
    if count := usable.join(truncated, "community", "semi").height:
        message = (
            f"Low-scoring posts are missing (scores start in {_format_scores(truncated, 'floor')}). Rates "
            "and probabilities hold for posts that reached this score, and are too high for a new post."
        )
        yield Finding("score_floor", "warning", message, count)

    start, *_, stop = ARCHIVE_MONTHS
    is_doubtful = pl.col("created_utc").is_between(start * HOUR, stop * HOUR, "left") & _AGE.is_null()
    is_mostly_ones = (pl.col("may_be_reddit") & (pl.col("score") == 1)).mean() >= PARTIAL_LOW_SHARE
    if usable.height >= MIN_POSTS and usable.select(is_doubtful.all() & is_mostly_ones).item():
        message = (
            "All posts date from July to October 2023, when Reddit's public archive recorded many scores too "
            "early, and most have one point. Add an earlier or later month, so that the audit can compare."
        )
        yield Finding("doubtful_period", "warning", message, usable.height)

    if not (freezes := result.partial_freezes).is_empty():
        items = [
            f"{row['ones'] / row['posts']:.0%} of the scores are exactly 1 from "
            + _format_ranges([(row["first_day"], row["last_day"], row["community"])])
            for row in freezes.iter_rows(named=True)
        ]
        cause = "Many" if freezes["is_confirmed"].all() else "Unless these posts are spam, many"
        message = (
            f"Scores look partly frozen: {_join_items(items)}. {cause} of them were recorded before any "
            "vote, and count as failures. Get the scores of these posts again."
        )
        yield Finding("partly_frozen", "warning", message, int(freezes["ones"].sum()))

    dated_posts = result.rows.select("community", "day", "reason").drop_nulls("day")
    if gaps := find_gaps(dated_posts.remove(_REASON.is_in(["no_time", "comment"]))):
        yield Finding("gap", "warning", f"There are gaps without any post: {_format_ranges(gaps)}.")


def check_outcome(result: RowFilterResult, config: Config) -> Iterator[Finding]:
    """Warn of a `min_score` that is off the scores' scale, and of features that reveal the label."""
    is_usable = result.rows["reason"].is_null()
    scores = result.rows["score"].filter(is_usable)
    if not config.label and len(scores) >= MIN_SAMPLE_SIZE:
        count = int((scores >= config.min_score).sum())
        if count < MIN_VIRAL_YIELD * (1 - config.percentile / 100) * len(scores):
            message = (
                f"A viral post needs a score of {config.min_score}, which {count:,} of {len(scores):,} "
                f"usable posts reach, so {'few' if count else 'none'} can be viral. On this scale, set the "
                f"min_score option to {suggest_min_score(scores, config)}."
            )
            yield Finding("min_score_too_high", "warning", message, len(scores) - count)
    if config.features and len(scores):
        for name, auc in measure_feature_aucs(result.posts.filter(is_usable), config).items():
            if auc > MAX_PLAUSIBLE_FEATURE_AUC:
                message = (
                    f"The feature {name!r} alone predicts the label with an AUC-ROC of {auc:.2f}, which is "
                    "implausible for a value known at posting time. Remove it if it was recorded later."
                )
                yield Finding("leaky_feature", "warning", message, len(scores))


def check_change_points(rows: pl.DataFrame) -> Iterator[tuple[int | None, Finding]]:
    """Yield each change, with its epoch day if it is a lasting change in how the data was collected."""
    is_valid_day = (_REASON.eq_missing("frozen").mean() < MAX_DAILY_FROZEN_SHARE).over("day")
    rows = rows.filter(IS_USABLE | (_REASON == "removed"), is_valid_day)
    is_old_score = pl.when("is_final").then(_AGE >= COMPARABLE_SCORE_AGE_SECONDS)
    for day, *_ in find_change_points(rows, is_old_score, min_change=0.6, by_community=False):
        medians = _AGE.filter(_DAY.lt(day)).median(), _AGE.filter(_DAY.ge(day)).median().alias("after")
        before, after = rows.filter((_DAY - day).abs() < AGE_WINDOW_DAYS).select(medians).row(0)
        if None not in (before, after) and max(before, after) >= MIN_AGE_RATIO * min(before, after):
            message = (
                f"The age of the scores when recorded changes on {format_day(day)}, from about "
                f"{_format_age(before)} to {_format_age(after)}. The two periods are not fully comparable."
            )
            yield day, Finding("score_age_change", "warning", message)

    changes = find_change_points(rows, pl.col("removed"), min_change=0.1, by_community=True)
    for day, before, after in changes:
        message = (
            f"The removal rate changes on {format_day(day)}, from {before:.0%} to {after:.0%}. "
            "The remaining posts are selected differently in the two periods."
        )
        # A change that is soon reversed is a wave of spam or of moderation.
        nearby = [change for change in changes if abs(change.day - day) < MAX_TRANSIENT_DAYS]
        is_transient = any((change.rate_after > change.rate_before) != (after > before) for change in nearby)
        yield None if is_transient else day, Finding("removal_change", "warning", message)

    is_voted = pl.when(IS_USABLE).then(pl.col("points") >= MIN_VOTED_SCORE)
    for day, before, after in find_change_points(rows, is_voted, min_change=0.3, by_community=True):
        message = (
            f"The share of posts with {MIN_VOTED_SCORE - 1} votes or more changes on {format_day(day)}, from "
            f"{before:.0%} to {after:.0%}. Some scores may have been recorded early."
        )
        yield None, Finding("votes_change", "warning", message)


def check_trend_coverage(rows: pl.DataFrame, trend_days: ArrayLike) -> Iterator[Finding]:
    """Report the usable posts whose trend window has none of the `trend_days`."""
    covered_days = np.add.outer(np.asarray(trend_days, np.int64), np.arange(1, TREND_WINDOW_DAYS + 1))
    days = rows.filter(IS_USABLE)["day"].to_numpy()
    if len(uncovered := days[~np.isin(days, covered_days)]):
        message = (
            f"The trends do not cover the week before {len(uncovered):,} of {len(days):,} usable posts "
            f"({_format_days(uncovered)}). They are kept, without trends."
        )
        is_minor = len(uncovered) / len(days) < UNCOVERED_WARNING_SHARE
        yield Finding("trends_missing", "note" if is_minor else "warning", message, len(uncovered))


def _describe_frozen_scores(result: RowFilterResult) -> str:
    causes, frozen = [], result.rows.select("cause", "day").drop_nulls("cause")
    for cause, message in _FROZEN_MESSAGES.items():
        if len(days := frozen.filter(cause=cause)["day"]):
            causes.append(f"{message} for {len(days):,} of them ({_format_days(days)})")
    if ranges := [(start // 24, (stop - 1) // 24, name) for start, stop, name in result.frozen_periods]:
        causes.append(f"few or no posts got votes from {_format_ranges(ranges, limit=8)}")
    return f"Scores were frozen before they were final: {', and '.join(causes)}"


def _format_days(days: ArrayLike) -> str:
    distinct_days = np.unique(days)
    runs = np.split(distinct_days, np.flatnonzero(np.diff(distinct_days) > MAX_RUN_GAP_DAYS) + 1)
    return _format_ranges((run[0], run[-1], None) for run in runs)


def _format_scores(floors: pl.DataFrame, column: str) -> str:
    rows = floors.select("community", column).iter_rows()
    return _join_items([f"{_format_community(name)}: {score:,.12g}" for name, score in rows])


def _format_ranges(ranges: Iterable[tuple[int, int, str | None]], limit: int = 4) -> str:
    items = []
    for first, last, community in ranges:
        days = format_day(first) if first == last else f"{format_day(first)} to {format_day(last)}"
        items.append(days if community is None else f"{days} in {_format_community(community)}")
    return _join_items(items, limit)


def _format_community(name: str) -> str:
    return "the corpus" if name == NO_COMMUNITY else name[:60]


def _join_items(items: list[str], limit: int = 4) -> str:
    return "; ".join(items if len(items) <= limit else [*items[:limit], f"and {len(items) - limit:,} more"])


def _format_age(seconds: float) -> str:
    return f"{seconds / HOUR:.0f} hours" if seconds < 3 * DAY else f"{seconds / DAY:.0f} days"

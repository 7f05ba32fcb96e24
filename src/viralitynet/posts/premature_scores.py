"""Detect periods in which scores were recorded before users had voted ("frozen" scores).

Posts are counted in cells of one community and one hour. A CUSUM test over the hours finds runs in which the
rate of voted posts is far below the community's baseline rate, so a quiet community is not flagged.
"""

from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from viralitynet.timeutils import HOUR

MIN_VOTED_SCORE = 3  # a post is "voted" from this score on; "low" means at most 1, and "ones" exactly 1
MIN_VOTED_RATE = 0.05  # a lower baseline gives the test no power
LOG_LIKELIHOOD_THRESHOLD = 20.0
MIN_RUN_HOURS = 24  # a shorter run is a burst of spam
MAX_EXTENSION_HOURS = 45 * 24
MIN_POSTS = 50  # for the rules that have no baseline
# The share of low scores that confirms a run, and the share of ones that suffices without a baseline.
PARTIAL_LOW_SHARE, CORPUS_LOW_SHARE, COMMUNITY_LOW_SHARE = 0.7, 0.9, 0.97
HIGH_ONES_SHARE, EXTREME_ONES_SHARE = 0.9, 0.985
# Ones among posts with many comments show that only the comment counts were refreshed.
MIN_DISCUSSED_COMMENTS, MIN_DISCUSSED_POSTS, DISCUSSED_ONES_SHARE = 10, 10, 0.85
# A partial freeze must halve the voted posts in most of the communities that expect enough of them.
MIN_EXPECTED_VOTED, MIN_AFFECTED_COMMUNITIES, MIN_AFFECTED_SHARE = 10, 3, 0.8
# A freeze does not change the number of posts, unlike a new community's growth or a wave of spam.
MIN_START_VOLUME_RATIO, MAX_VOLUME_RATIO = 0.2, 2
PARTIAL_ONES_SHARE = 0.8
# A community is exempt from a run in which it keeps most of its voted rate.
EXEMPT_MIN_VOTED, EXEMPT_RATE_RATIO, EXEMPT_DEFAULT_RATE, EXEMPT_MIN_RATE = 5, 0.75, 0.3, 0.02
# Month boundaries in epoch hours. In Reddit's archive, July 2023 is partly frozen, August to October fully.
ARCHIVE_MONTHS = [int(datetime(2023, month, 1, tzinfo=UTC).timestamp()) // HOUR for month in range(7, 12)]
ARCHIVE_MIN_Z_SCORE = 4

_HOUR, _POSTS, _VOTED, _ONES, _BASELINE = map(pl.col, ("hour", "posts", "voted", "ones", "baseline"))
_EXPECTED_VOTED = _BASELINE * _POSTS
_HAS_UNKNOWN_AGES = pl.col("known_ages") < _POSTS / 2
_HAS_UNVOTED_DISCUSSIONS = (pl.col("discussed") >= MIN_DISCUSSED_POSTS) & (
    pl.col("discussed_ones") >= DISCUSSED_ONES_SHARE * pl.col("discussed")
)


def _compute_increment(reference_rate: pl.Expr) -> pl.Expr:
    """CUSUM increment: -ln P(unvoted) per post, offset so that it is zero at `reference_rate`."""
    increment = -(1 - _BASELINE).log() * (_POSTS - _VOTED / reference_rate)
    return pl.when(_BASELINE >= MIN_VOTED_RATE).then(increment).otherwise(0.0)


NO_VOTE_STATISTIC = _compute_increment((_BASELINE / 4).clip(upper_bound=MIN_VOTED_RATE))
LOW_VOTE_STATISTIC = _compute_increment(_BASELINE / 3) / 3


class TimeRange(NamedTuple):
    start: int  # epoch hours
    stop: int  # exclusive
    community: str | None = None  # None for the whole corpus


def find_frozen_periods(posts: pl.DataFrame, *, is_reddit: bool) -> tuple[pl.Series, list[TimeRange]]:
    """Return a mask of the frozen rows of `posts`, and the frozen periods.

    Only `is_reddit` enables the rules about the archive's months and about scores of exactly 1.
    """
    posts = posts.with_columns(hour=pl.col("created_utc") // HOUR)
    score, is_discussed = pl.col("points"), pl.col("num_comments") >= MIN_DISCUSSED_COMMENTS
    cells = posts.group_by("community", "hour").agg(
        posts=pl.len(),
        voted=(score >= MIN_VOTED_SCORE).sum(),
        low=(score <= 1).sum(),
        ones=(score == 1).sum() * int(is_reddit),
        known_ages=pl.col("age").count(),
        discussed=is_discussed.sum(),
        discussed_ones=(is_discussed & (score == 1)).sum() * int(is_reddit),
    )
    cells, is_valid = cells.sort("hour", "community").with_columns(frozen=False), ~pl.col("frozen")
    baseline = ((_VOTED * is_valid).sum() / ((_POSTS * is_valid).sum() + 1)).over("community")
    archive_months = _find_archive_months(cells) if is_reddit else []
    periods: list[TimeRange] = []
    for _ in range(3):  # Frozen cells bias the baseline, so estimate it again without them.
        cells = cells.with_columns(baseline=baseline)
        previous_periods, periods = periods, _find_corpus_periods(cells, archive_months)
        cells = cells.with_columns(frozen=_mask_cells(cells, periods))
        if periods == previous_periods:
            break
    community_periods = _find_community_periods(cells.filter(is_valid))
    if not periods and not community_periods:
        return pl.repeat(False, posts.height, eager=True), []
    cells = cells.select("community", "hour", pl.col("frozen") | _mask_cells(cells, community_periods))
    posts = posts.select("community", "hour").join(cells, ["community", "hour"], maintain_order="left")
    return posts["frozen"], periods + community_periods


def _find_corpus_periods(cells: pl.DataFrame, archive_months: list[TimeRange]) -> list[TimeRange]:
    active = cells.filter(_BASELINE >= MIN_VOTED_RATE).with_columns(
        expected=_EXPECTED_VOTED, no_vote=NO_VOTE_STATISTIC, low_vote=LOW_VOTE_STATISTIC
    )
    hourly = active.drop("community", "baseline", "frozen").group_by("hour").sum().sort("hour")
    runs = _find_confirmed_runs(hourly, "no_vote", CORPUS_LOW_SHARE)
    partial_runs = _find_confirmed_runs(hourly, "low_vote", PARTIAL_LOW_SHARE)
    runs += [run for run in partial_runs if _is_corpus_wide(run, active)]
    return _merge_ranges([_extend_run(run, hourly) for run in runs] + archive_months)


def _merge_ranges(ranges: list[TimeRange]) -> list[TimeRange]:
    merged: list[TimeRange] = []
    for time_range in sorted(ranges):
        if merged and time_range.start <= merged[-1].stop:
            merged[-1] = merged[-1]._replace(stop=max(merged[-1].stop, time_range.stop))
        else:
            merged.append(time_range)
    return merged


def _is_corpus_wide(run: TimeRange, cells: pl.DataFrame) -> bool:
    cells = cells.filter(_HOUR.is_between(run.start, run.stop, "left"))
    totals = cells.group_by("community").agg(pl.sum("voted", "expected"))
    totals = totals.filter(pl.col("expected") >= MIN_EXPECTED_VOTED)
    affected_count = (totals["voted"] < totals["expected"] / 2).sum()
    return affected_count >= max(MIN_AFFECTED_COMMUNITIES, MIN_AFFECTED_SHARE * totals.height)


def _find_community_periods(cells: pl.DataFrame) -> list[TimeRange]:
    # A mostly frozen community has a low baseline, so use the lower confidence bound of its best month.
    posts, voted = (count.sum().over("community", _HOUR // (30 * 24)) for count in (_POSTS, _VOTED))
    cells = cells.with_columns(lower_bound=(voted - 2 * voted.sqrt()) / posts)
    best_rate = pl.when(_BASELINE < MIN_VOTED_RATE).then(pl.max("lower_bound").over("community"))
    cells = cells.with_columns(baseline=best_rate.otherwise(_BASELINE))
    cells = cells.with_columns(
        expected=_EXPECTED_VOTED, no_vote=NO_VOTE_STATISTIC, low_vote=LOW_VOTE_STATISTIC
    )
    cusums = [pl.col(name).cum_sum() for name in ("no_vote", "low_vote")]
    totals = cells.group_by("community").agg(
        pl.sum("posts", "ones", "known_ages", "discussed", "discussed_ones"),
        start=_HOUR.min(),
        stop=_HOUR.max() + 1,
        peak=pl.max_horizontal((cusum - cusum.cum_min().clip(upper_bound=0)).max() for cusum in cusums),
    )
    is_always_frozen = (_POSTS >= MIN_POSTS) & (
        ((_ONES / _POSTS >= EXTREME_ONES_SHARE) & _HAS_UNKNOWN_AGES)
        | ((_ONES / _POSTS >= HIGH_ONES_SHARE) & _HAS_UNVOTED_DISCUSSIONS)
    )
    periods = list(map(TimeRange._make, totals.filter(is_always_frozen)["start", "stop", "community"].rows()))
    candidates = totals.filter(~is_always_frozen, pl.col("peak") >= LOG_LIKELIHOOD_THRESHOLD)
    cells = cells.join(candidates, "community", "semi", maintain_order="left")
    for (community,), hourly in cells.partition_by("community", as_dict=True).items():
        runs = _find_confirmed_runs(hourly, "no_vote", COMMUNITY_LOW_SHARE) + _find_partial_runs(hourly)
        periods += _merge_ranges([_extend_run(run, hourly)._replace(community=community) for run in runs])
    return sorted(periods, key=lambda period: (period.start, period.community))


def _find_confirmed_runs(hourly: pl.DataFrame, statistic: str, min_low_share: float) -> list[TimeRange]:
    hours = hourly["hour"]
    is_confirmed = (pl.col("low") >= min_low_share * _POSTS) | _HAS_UNVOTED_DISCUSSIONS
    return [
        TimeRange(hours[start], hours[stop - 1] + 1)
        for start, stop in _find_cusum_runs(hourly[statistic].to_list())
        if start == 0 or stop == len(hours) or hours[stop] - hours[start - 1] > MIN_RUN_HOURS
        if hourly[start:stop].select(pl.exclude("community").sum()).select(is_confirmed).item()
        if start > 0 or _compute_volume_ratio(hourly, start, stop) >= MIN_START_VOLUME_RATIO
    ]


def _compute_volume_ratio(hourly: pl.DataFrame, start: int, stop: int) -> float:
    """The posts per hour in rows `start` to `stop`, over those in the other rows; 1 if there are none."""
    hours, counts = hourly["hour"].to_numpy(), hourly["posts"].to_numpy()
    inside_hours, inside_count = hours[stop - 1] - hours[start] + 1, counts[start:stop].sum()
    outside_hours, outside_count = hours[-1] - hours[0] + 1 - inside_hours, counts.sum() - inside_count
    return float(inside_count / inside_hours * outside_hours / outside_count) if outside_count else 1.0


def _find_partial_runs(hourly: pl.DataFrame) -> list[TimeRange]:
    """Find runs in which one community's voted posts turned into ones, while its volume stayed the same."""
    runs = []
    for run in _find_confirmed_runs(hourly, "low_vote", PARTIAL_LOW_SHARE):
        start, stop = hourly["hour"].search_sorted(pl.Series([run.start, run.stop]))
        totals = hourly[start:stop].select(pl.sum("posts", "ones"))
        has_usual_volume = (
            1 / MAX_VOLUME_RATIO < _compute_volume_ratio(hourly, start, stop) < MAX_VOLUME_RATIO
        )
        if has_usual_volume and totals.select(_ONES >= PARTIAL_ONES_SHARE * _POSTS).item():
            runs.append(run)
    return runs


def _find_cusum_runs(increments: list[float]) -> list[tuple[int, int]]:
    """Return the index ranges from a trough of the cumulative sum to the next peak, with hysteresis."""
    runs = []
    total = trough = peak = 0.0
    start = stop = 0
    in_run = False
    for index, increment in enumerate(increments, 1):
        total += increment
        if not in_run:
            if total <= trough:
                trough, start = total, index
            elif total - trough >= LOG_LIKELIHOOD_THRESHOLD:
                in_run, peak, stop = True, total, index
        elif total > peak:
            peak, stop = total, index
        elif peak - total >= LOG_LIKELIHOOD_THRESHOLD:
            runs.append((start, stop))
            in_run, trough, start = False, total, index
    return [*runs, (start, stop)] if in_run else runs


def _extend_run(run: TimeRange, hourly: pl.DataFrame) -> TimeRange:
    """Add the partly frozen hours on both sides of `run`."""

    def find_edge(side: pl.DataFrame, default: int) -> int:
        # The Poisson log-likelihood ratio of a third of the baseline to the baseline, summed outward.
        ratio = (side["expected"] * 2 / 3 - side["voted"] * np.log(3)).cum_sum().to_numpy()
        is_significant = ratio.max(initial=0) >= LOG_LIKELIHOOD_THRESHOLD / 4
        return int(side["hour"][int(ratio.argmax())]) if is_significant else default

    before = hourly.filter(_HOUR.is_between(run.start - MAX_EXTENSION_HOURS, run.start - 1)).reverse()
    after = hourly.filter(_HOUR.is_between(run.stop, run.stop + MAX_EXTENSION_HOURS))
    return TimeRange(find_edge(before, run.start), find_edge(after, run.stop - 1) + 1)


def _find_archive_months(cells: pl.DataFrame) -> list[TimeRange]:
    """Test ARCHIVE_MONTHS with a weaker rule: under half of the voted rate of the other months."""
    july, august, *_, november = ARCHIVE_MONTHS
    in_archive = _HOUR.is_between(july, november, "left")
    rates = cells.filter(~in_archive).group_by("community").agg(rate=_VOTED.sum() / _POSTS.sum())
    cells = cells.filter(in_archive).join(rates, "community", "left")
    totals = cells.filter(_HOUR.ge(august)).select(pl.sum("posts", "ones", "known_ages"))
    is_mostly_ones = (_POSTS >= MIN_POSTS) & (_ONES >= HIGH_ONES_SHARE * _POSTS) & _HAS_UNKNOWN_AGES
    periods = []
    for start, stop in pairwise(ARCHIVE_MONTHS):
        month = cells.filter(_HOUR.is_between(start, stop, "left"))
        if month.is_empty() or month.select(pl.sum("low") < PARTIAL_LOW_SHARE * _POSTS.sum()).item():
            continue
        if (month := month.drop_nulls("rate")).is_empty():
            is_frozen = totals.select(is_mostly_ones).item()
        else:
            expected, voted = month.select((pl.col("rate") * _POSTS).sum(), _VOTED.sum()).row(0)
            is_frozen = voted < expected / 2 and expected - voted > ARCHIVE_MIN_Z_SCORE * expected**0.5
        if is_frozen:
            periods.append(TimeRange(start, stop))
    return periods


def _mask_cells(cells: pl.DataFrame, periods: list[TimeRange]) -> pl.Series:
    """Mark the cells within `periods`, except those of exempt communities."""
    if not periods:
        return pl.repeat(False, cells.height, eager=True)
    by = None if periods[0].community is None else "community"
    schema = {"start": pl.Int64(), "stop": pl.Int64(), "community": cells["community"].dtype}
    ranges = pl.DataFrame(periods, schema, orient="row")
    cells = cells.join_asof(ranges, left_on="hour", right_on="start", by=by, check_sortedness=False)
    inside = _HOUR.lt(pl.col("stop")).fill_null(False)
    posts, voted = ((count * inside).sum().over("community", "start") for count in (_POSTS, _VOTED))
    outside_rate = ((_VOTED * ~inside).sum() / (_POSTS * ~inside).sum()).over("community")
    min_rate = (outside_rate * EXEMPT_RATE_RATIO).fill_nan(EXEMPT_DEFAULT_RATE).clip(EXEMPT_MIN_RATE)
    return cells.select(inside & ((voted < EXEMPT_MIN_VOTED) | (voted < posts * min_rate))).to_series()

"""Trend windows: the top-weighted terms of the seven days before each day (section 3.3 of the paper)."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.errors import InputError
from viralitynet.trends.table import SourceRows, Trends

WINDOW_SIZE = 512
EVERGREEN_SHARE = 0.6
EVERGREEN_MIN_DAYS = 28


@dataclass(frozen=True)
class Windows:
    """One row per requested day, by descending weight. The arrays are (days, width), with width >= 1."""

    terms: list[str]
    index: NDArray[np.int32]  # into `terms`; padded with -1
    weight: Float32Array  # summed over the window; padded with 0
    age: Float32Array  # days since the term's latest spike; padded with 0


class _Ranking(NamedTuple):
    term: IndexArray
    weight: Float64Array
    last_day: IndexArray


def build_windows(
    trends: Trends,
    days: ArrayLike,
    *,
    evergreen: Literal["all", "earlier"] | Collection[str],
    size: int = WINDOW_SIZE,
    lags: tuple[int, int] = (1, TREND_WINDOW_DAYS),
) -> Windows:
    """Return the window of each epoch day d: the terms at `lags` (minimum, maximum) days before d.

    Evergreen terms are excluded. They are computed from "all" days or from the days "earlier" than d, or
    given as a set; only "all" leaks later data. Ties go to the later spike, then to alphabetical order.
    """
    vocabulary, sources = trends.arrays
    if evergreen == "all":
        excluded = _find_evergreen_indices(sources)
    elif evergreen == "earlier":
        excluded = None
    elif isinstance(evergreen, str):
        raise InputError("invalid_evergreen", t"{evergreen!r} is not 'all', 'earlier' or a set of terms.")
    else:
        indices = {term: bisect_left(vocabulary, term) for term in evergreen}
        excluded = np.array([i for term, i in indices.items() if term in vocabulary[i : i + 1]], np.int64)

    unique_days, inverse = np.unique(np.asarray(days, np.int64), return_inverse=True)
    rankings = []
    for day in unique_days.tolist():
        by_source = (_rank_terms(rows, day, lags, excluded, size) for rows in sources)
        rankings.append(_fuse_rankings([ranking for ranking in by_source if ranking]))
    shape = (len(unique_days), max([1, *(min(size, len(ranking.term)) for ranking in rankings)]))
    index = np.full(shape, -1, np.int32)
    weight, age = np.zeros((2, *shape), np.float32)
    for row, (day, ranking) in enumerate(zip(unique_days.tolist(), rankings, strict=True)):
        count = min(size, len(ranking.term))
        index[row, :count] = ranking.term[:count]
        weight[row, :count] = ranking.weight[:count]
        age[row, :count] = day - ranking.last_day[:count]

    mask = index >= 0
    used_terms, index[mask] = np.unique(index[mask], return_inverse=True)
    terms = [vocabulary[term] for term in used_terms.tolist()]
    return Windows(terms, index[inverse], weight[inverse], age[inverse])


def has_window(trends: Trends, days: IndexArray) -> BoolArray:
    """Whether each epoch day's window has a term, evergreen or not."""
    return np.searchsorted(trends.days, days) > np.searchsorted(trends.days, days - TREND_WINDOW_DAYS)


def find_evergreen_terms(trends: Trends) -> list[str]:
    """Return the terms that `evergreen="all"` excludes."""
    vocabulary, sources = trends.arrays
    return [vocabulary[term] for term in _find_evergreen_indices(sources).tolist()]


def _find_evergreen_indices(sources: list[SourceRows]) -> IndexArray:
    terms = [rows.term[_is_evergreen(rows.occurrence_count, len(rows.unique_days))] for rows in sources]
    return np.unique(np.concatenate([np.empty(0, np.int64), *terms]))


def _is_evergreen(occurrence_count: IndexArray, day_count: int) -> BoolArray:
    return (occurrence_count / day_count > EVERGREEN_SHARE) & (day_count >= EVERGREEN_MIN_DAYS)


def _rank_terms(
    rows: SourceRows, day: int, lags: tuple[int, int], excluded: IndexArray | None, size: int
) -> _Ranking | None:
    """Rank one source's top `size` terms at `lags` days before `day`."""
    stop_day = day - lags[0] + 1
    start, stop = np.searchsorted(rows.day, (day - lags[1], stop_day))
    # A retraction rests on the day after the spike, so it must not apply until that day has ended.
    selected = start + np.flatnonzero(~rows.is_retracted[start:stop] | (rows.day[start:stop] + 1 >= day))
    if not len(selected):
        return None
    term, weight, last_row = _sum_by_term(rows.term[selected], rows.weight[selected])
    last_row = selected[last_row]
    if excluded is None:
        day_count = int(np.searchsorted(rows.unique_days, stop_day))
        mask = ~_is_evergreen(rows.occurrence_count[last_row], day_count)
    else:
        mask = ~np.isin(term, excluded)
    if mask.sum() > size:  # A partial selection shortens the sort, which is the slow step.
        mask &= weight >= np.partition(weight[mask], -size)[-size]
    return _sort_terms(term[mask], weight[mask], rows.day[last_row[mask]], size) if mask.any() else None


def _fuse_rankings(rankings: list[_Ranking]) -> _Ranking:
    """Merge by reciprocal rank fusion, which is independent of the sources' units."""
    if not rankings:
        return _Ranking(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))
    if len(rankings) == 1:
        return rankings[0]
    term, _, day = map(np.concatenate, zip(*rankings, strict=True))
    order = np.argsort(day, kind="stable")
    reciprocal_rank = np.concatenate([1 / np.arange(1, len(ranking.term) + 1) for ranking in rankings])
    term, score, last_row = _sum_by_term(term[order], reciprocal_rank[order])
    fused = _sort_terms(term, score, day[order][last_row], len(term))
    # Each rank takes its weight from the oldest source, so that adding a source does not change the unit.
    return fused._replace(weight=rankings[0].weight.take(np.arange(len(term)), mode="clip"))


def _sum_by_term(term: IndexArray, weight: Float64Array) -> tuple[IndexArray, Float64Array, IndexArray]:
    """Return the sorted unique terms, their summed weights and the indices of their last rows."""
    order = np.sort(term << 32 | np.arange(len(term))) & 0xFFFFFFFF  # a stable argsort, several times faster
    starts = np.flatnonzero(np.diff(term[order], prepend=-1))
    last_row = order[np.append(starts[1:], len(term)) - 1]
    return term[last_row], np.add.reduceat(weight[order], starts), last_row


def _sort_terms(term: IndexArray, weight: Float64Array, day: IndexArray, limit: int) -> _Ranking:
    order = np.lexsort((-day, -weight))[:limit]  # stable, so ties stay in alphabetical order
    return _Ranking(term[order], weight[order], day[order])

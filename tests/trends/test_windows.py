"""Windows, evergreen terms, and several sources together."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows, find_evergreen_terms

START_DAY = 19_000


def make_frame(rows, names):
    table = pl.DataFrame(
        list(rows), dict(zip(names, (pl.Int64, pl.String, pl.Float64), strict=True)), orient="row"
    )
    return table.with_columns((pl.col("date") + START_DAY).cast(pl.Date))


def make_trends(rows, source=None):
    rows = make_frame(rows, ("date", "term", "weight"))
    return Trends(rows if source is None else rows.with_columns(source=pl.lit(source)))


def build_window(trends, day, evergreen="earlier", **options):
    """Return (term, weight, age) by descending weight."""
    result = build_windows(trends, [START_DAY + day], evergreen=evergreen, **options)
    rows = zip(result.index[0], result.weight[0], result.age[0], strict=True)
    return [(result.terms[index], weight, age) for index, weight, age in rows if index >= 0]


def list_terms(trends, day, *arguments, **options):
    return [term for term, _, _ in build_window(trends, day, *arguments, **options)]


def test_build_windows_sums_previous_seven_days():
    trends = make_trends([(2, "too old", 99), (3, "A", 2), (9, "A", 3), (6, "B", 4), (10, "same day", 99)])
    assert build_window(trends, 10) == [("A", 5, 1), ("B", 4, 4)]
    assert build_window(trends, 10, lags=(0, 0)) == [("same day", 99, 0)]


def test_build_windows_follows_requested_days_and_pads():
    trends = make_trends([(0, "A", 2), (1, "B", 3), (50, "unused", 1)])
    result = build_windows(trends, START_DAY + np.array([2, 30, 1, 2]), evergreen="all")
    assert result.terms == ["A", "B"]
    assert result.index.tolist() == [[1, 0], [-1, -1], [0, -1], [1, 0]]
    assert result.weight.tolist() == [[3, 2], [0, 0], [2, 0], [3, 2]]
    assert build_windows(make_trends([]), [START_DAY], evergreen="all").index.tolist() == [[-1]]


def test_build_windows_keeps_512_terms_after_excluding_evergreen():
    trends = make_trends((offset % 7, f"T{offset}", offset + 1) for offset in range(700))
    assert list_terms(trends, 7, {"T699", "unknown"}) == [f"T{offset}" for offset in range(698, 186, -1)]


def test_build_windows_breaks_ties_by_day_then_alphabet():
    rows = [(0, "a", 1), (1, "z", 1), (1, "é", 1), (1, "b", 1)]
    assert (
        list_terms(make_trends(rows), 2) == list_terms(make_trends(reversed(rows)), 2) == ["b", "z", "é", "a"]
    )


def test_find_evergreen_terms_requires_60_percent_of_28_days():
    def make_series(day_count):
        spans = {"always": day_count, "19 days": 19, "18 days": 18}
        return make_trends((offset, term, 1) for term, span in spans.items() for offset in range(span))

    assert find_evergreen_terms(make_series(27)) == []
    assert find_evergreen_terms(make_series(30)) == ["19 days", "always"]
    assert list_terms(make_series(30), 5, "all") == ["18 days"]
    assert list_terms(make_series(30), 27) == ["always"] and list_terms(make_series(30), 28) == []


ROWS = st.dictionaries(
    st.tuples(st.integers(0, 44), st.sampled_from("ABCDE")), st.integers(1, 9), max_size=40
)


@given(ROWS, st.integers(0, 50), st.integers(15, 45))
def test_build_windows_matches_reference_loop(rows, day, steady_days):
    rows |= {(offset, "steady"): 1 for offset in range(steady_days)} | {
        (offset, f"day {offset}"): 2 for offset in range(45)
    }
    earlier = [key for key in rows if key[0] < day]
    day_count, term_counts = len({offset for offset, _ in earlier}), Counter(term for _, term in earlier)
    weights, latest = Counter(), {}
    for offset, term in sorted(earlier):
        if offset >= day - 7 and not (day_count >= 28 and term_counts[term] > 0.6 * day_count):
            weights[term] += rows[offset, term]
            latest[term] = day - offset
    order = sorted(weights, key=lambda term: (-weights[term], latest[term], term))[:6]
    trends = make_trends((*key, weight) for key, weight in rows.items())
    assert build_window(trends, day, size=6) == [(term, weights[term], latest[term]) for term in order]


@given(st.integers(0, 2**32 - 1), st.integers(2, 45), st.sampled_from(["earlier", frozenset({"A1"})]))
def test_build_windows_has_no_leakage_from_later_days(seed, day, evergreen):
    def simulate_trends(future_seed):
        views, searches = [], []
        for offset in range(50):
            rng = np.random.default_rng([seed if offset < day else future_seed, offset])
            scale = 1 if offset < day else 10 ** rng.integers(0, 4)
            if rng.random() < 0.9:
                views += [
                    (offset, f"A{index}", rng.integers(1, 30_000) * scale)
                    for index in rng.choice(9, 6, replace=False)
                ]
            searches += [
                (offset, f"A{index}", rng.integers(1, 9) * 1000 * scale)
                for index in rng.choice(4, 3, replace=False)
            ]
        wikipedia = Trends.from_views(make_frame(views, ("date", "article", "views")))
        return wikipedia.extend(make_trends(searches[3 * (seed % 50) :], "searches"))

    assert build_window(simulate_trends(1), day, evergreen) == build_window(
        simulate_trends(2), day, evergreen
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("source", [None, "searches"])
def test_build_windows_balances_sources_regardless_of_unit(unit, source):
    wikipedia = make_trends([(0, "first", 1), *((9, f"W{offset}", 20 + offset**2) for offset in range(600))])
    searches = make_trends(((9, f"S{offset}", unit * (1 + offset)) for offset in range(600)), source)
    result = build_window(wikipedia.extend(searches), 10)
    assert Counter(term[0] for term, _, _ in result) == {"W": 256, "S": 256}
    assert [weight for _, weight, _ in result] == [weight for _, weight, _ in build_window(wikipedia, 10)]


def test_build_windows_promotes_term_in_two_sources():
    first = make_trends([(0, "A", 9), (0, "B", 8), (0, "both", 7)], "one")
    second = make_trends([(1, "X", 900), (1, "Y", 800), (1, "both", 700)], "other")
    assert list_terms(first.extend(second), 2) == ["X", "A", "both", "Y", "B"]


@pytest.mark.parametrize(("old_stop", "new_start"), [(12, 8), (10, 10), (20, 0)])
def test_extend_counts_each_day_once_and_keeps_unit(old_stop, new_start):
    rows = [
        (offset, f"T{(offset + index) % 9}", 20 + 3 * index + offset)
        for offset in range(20)
        for index in range(4)
    ]
    old, new = make_trends(rows[: 4 * old_stop]), make_trends(rows[4 * new_start :])
    assert old.extend(new).table.equals(make_trends(rows).table)
    events = make_trends((offset, f"event {offset}", 1) for offset in range(20))
    assert old.extend(events).extend(new).table.equals(make_trends(rows).extend(events).table)


def test_extend_replaces_corrected_weight():
    assert build_window(make_trends([(0, "A", 10), (1, "B", 10)]).extend(make_trends([(1, "B", 14)])), 2) == [
        ("B", 14, 1),
        ("A", 10, 2),
    ]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_write_preserves_sources_and_simulated_flag(tmp_path, suffix):
    views = make_frame([(0, "=A", 4000), (1, "=A", 9000), (1, "NaN", 7000)], ("date", "article", "views"))
    trends = Trends.from_views(views.with_columns(simulated=True)).extend(make_trends([(1, "null", 1e6)]))
    trends.write(tmp_path / f"trends{suffix}")
    reloaded = Trends.read(tmp_path / f"trends{suffix}")
    assert reloaded.simulated and reloaded.table.equals(trends.table)
    assert (reloaded.first_day, reloaded.last_day, reloaded.table["source"].n_unique()) == (
        START_DAY + 1,
        START_DAY + 1,
        2,
    )

"""Spikes against worked examples and a reference loop."""

import math
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet.errors import InputError
from viralitynet.trends.summary import build_trends
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows


def make_date(offset):
    return date(2022, 3, 1) + timedelta(days=offset)


def compute_spikes(rows, **columns):
    views = pl.DataFrame(
        [(make_date(index), *rest) for index, *rest in rows], ["date", "article", "views"], orient="row"
    )
    result = Trends.from_views(views.with_columns(**columns)).table
    return {((day - make_date(0)).days, term): weight for day, term, weight, *_ in result.rows()}


def test_find_spikes_applies_weight_formula_and_thresholds():
    before = {"Death": 2000, "Doubled": 4000, "Almost": 4000, "Small": 10, "Just_over": 1000}
    after = {"Death": 402_000, "Doubled": 8000, "Almost": 7999, "Small": 3000, "Just_over": 3001}
    rows = [(0, *item) for item in before.items()] + [(1, *item) for item in after.items()]
    # 201 ln 400,001; 3.001 ln 2,002; 2 ln 4,001
    expected = {(1, "Death"): 2592.7437, (1, "Just over"): 22.81331, (1, "Doubled"): 16.58860}
    assert compute_spikes(rows) == pytest.approx(expected, rel=1e-6)


def test_find_spikes_imputes_3000_for_missing_count():
    rows = [(0, "Other", 50_000), (0, "Zero", 0), (1, "New", 9000), (1, "Zero", 6000), (1, "Low", 5999)]
    assert compute_spikes(rows) == pytest.approx(
        {(1, "New"): 3 * math.log(6001), (1, "Zero"): 2 * math.log(3001)}
    )


def test_find_spikes_imputes_minimum_count_in_top_list():
    rows = [(0, "Other", 50_000), (0, "Special:Search", 10_000), (1, "New", 30_000), (1, "Entrant", 12_000)]
    assert compute_spikes(rows, rank=1) == pytest.approx({(1, "New"): 3 * math.log(20_001)})


@pytest.mark.parametrize(("size", "limit"), [(1000, 10_000), (1000, 5000), (100, 40_000), (1500, 7000)])
def test_find_spikes_detects_top_list_without_ranks(size, limit):
    rows = [(0, f"Article {index}", limit + index) for index in range(size)]
    rows += [(1, "New", 3 * limit), (1, "Entrant", 2 * limit - 1)]
    assert compute_spikes(rows) == pytest.approx({(1, "New"): 3 * math.log(2 * limit + 1)})


def make_top_lists(**thousands):
    """Each keyword is an article's daily views in thousands. The lists end at 10,000; 0 is unlisted."""
    thousands["Last"] = [10] * max(map(len, thousands.values()))
    return [
        (index, article, 1000 * count)
        for article, counts in thousands.items()
        for index, count in enumerate(counts)
        if count
    ]


def test_find_spikes_ignores_recovery_and_reentry_in_top_list():
    rows = make_top_lists(
        Recovery=[80, 80, 80, 80, 20, 90], Reentry=[0, 0, 0, 70, 0, 60], Event=[40, 40, 40, 40, 20, 200]
    )
    expected = {(3, "Reentry"): 7 * math.log(60_001), (5, "Event"): 5 * math.log(160_001)}
    assert compute_spikes(rows, rank=1) == pytest.approx(expected)


def test_find_spikes_keeps_published_rule_for_fixed_selection_of_popular_articles():
    rows = make_top_lists(Recovery=[80, 80, 20, 90], **{f"Other{index}": [10] * 4 for index in range(600)})
    assert compute_spikes(rows) == pytest.approx({(3, "Recovery"): 4.5 * math.log(70_001)})


def test_find_spikes_drops_miscased_titles_from_top_list():
    rows = make_top_lists(Comet=[0, 50], iPhone=[0, 50], privacy_policy=[0, 50])
    assert set(compute_spikes(rows, rank=1)) == {(1, "Comet"), (1, "iPhone")}
    lowercase_rows = [(index, article.lower(), count) for index, article, count in rows]
    assert len(compute_spikes(lowercase_rows, rank=1)) == 3


def make_ranked_views(rows):
    rows = [(make_date(index), article, count, 1) for index, article, count in rows]
    return pl.DataFrame(rows, ["date", "article", "views", "rank"], orient="row")


def get_window(trends, index):
    windows = build_windows(trends, [(make_date(index) - date(1970, 1, 1)).days], evergreen="earlier")
    return windows.terms, windows.index.tolist(), windows.weight.tolist(), windows.age.tolist()


def test_automated_traffic_leaves_windows_after_next_day(tmp_path):
    views = make_ranked_views(make_top_lists(Script=[0, 900, 0], Death=[0, 800, 200], Small=[0, 30, 0]))
    views.write_csv(tmp_path / "views.csv")
    _, summary = build_trends(tmp_path / "views.csv", output_path=tmp_path / "trends.csv")
    assert [row["term"] for row in summary.strongest] == ["Death", "Small"]
    assert summary.notes[0].startswith("1 of the spikes")
    extended = Trends.from_views(views.filter(pl.col("date") < make_date(2))).extend(Trends.from_views(views))
    for trends in (Trends.read(tmp_path / "trends.csv"), extended):
        assert get_window(trends, 2)[0] == ["Death", "Script", "Small"]
        assert get_window(trends, 3)[0] == ["Death", "Small"]


@given(
    st.dictionaries(
        st.sampled_from(["Ant", "Bee", "Cow"]),
        st.lists(st.sampled_from([0, 15, 40, 900]), min_size=6),
        min_size=1,
    ),
    st.integers(2, 5),
)
def test_top_list_window_does_not_depend_on_later_days(thousands, index):
    views = make_ranked_views(make_top_lists(**thousands))
    earlier = views.filter(pl.col("date") < make_date(index))
    assert get_window(Trends.from_views(views), index) == get_window(Trends.from_views(earlier), index)


def test_find_spikes_skips_days_without_previous_day():
    assert list(compute_spikes([(0, "Ant", 9000), (2, "Ant", 90_000), (3, "Ant", 900_000)])) == [(3, "Ant")]


def test_find_spikes_skips_day_after_incomplete_day():
    hours = pl.Series([6, 24, 23, 24])
    assert list(compute_spikes([(index, "Ant", 4000 * 3**index) for index in range(4)], hours=hours)) == [
        (2, "Ant"),
        (3, "Ant"),
    ]


def test_find_spikes_keeps_top_512_per_day():
    result = compute_spikes([(0, "Other", 1), *((1, f"A{index}", 6000 + index) for index in range(600))])
    assert set(result) == {(1, f"A{index}") for index in range(88, 600)}


def test_find_spikes_excludes_namespaces_and_noise_only():
    excluded = [
        "Main_Page",
        "-",
        "Special:Search",
        "User_talk:X",
        "WP:NPOV",
        "Google_Classroom",
        "Deaths_in_2022",
    ]
    excluded += ["List_of_comets", "Mercury_(disambiguation)", "index.php", "March_2", "Undefined"]
    excluded += ["XXX_(soundtrack)", ".xyz", "Fiji/"]
    included = [
        "Dune:_Part_Two",
        "NaN",
        "AC/DC",
        "What_If...?",
        '"Heroes"',
        "2024",
        "100%_Wolf",
        "Help!",
        "null",
        ".NET",
        "XXXTentacion",
    ]
    rows = [(0, "Other", 1), *((1, title, 9000) for title in [*excluded, *included, "Halley%27s_Comet"])]
    assert {term for _, term in compute_spikes(rows)} == {
        "Halley's Comet",
        *(title.replace("_", " ") for title in included),
    }


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 5), st.sampled_from(["Ant", "Bee", "Cow"])),
        st.integers(1, 30_000),
        min_size=1,
    )
)
def test_find_spikes_matches_reference_loop(views):
    expected = {}
    for (index, article), count in views.items():
        previous = views.get((index - 1, article), 3000)
        if (
            any(other_index == index - 1 for other_index, _ in views)
            and count > 3000
            and count / previous >= 2
        ):
            expected[index, article] = count / previous * math.log(count - previous + 1)
    assert compute_spikes([(*key, count) for key, count in views.items()]) == pytest.approx(expected)


def test_build_trends_applies_options_and_summarizes(tmp_path):
    path = tmp_path / "views.csv"
    path.write_text(
        "date,article,hits\n01/03/2022,Old,10000\n02/03/2022,New,30000\n02/03/2022,Main_Page,40000\n"
    )
    options = {"columns": {"views": "hits"}, "date_order": "dmy", "top_list": True}
    trends, summary = build_trends(path, output_path=tmp_path / "trends.parquet", **options)
    assert trends.table.rows() == [(make_date(1), "New", pytest.approx(3 * math.log(20_001)))]
    assert trends.table.equals(Trends.read(path, **options).table)
    assert trends.table.equals(pl.read_parquet(tmp_path / "trends.parquet"))
    assert (summary.rows, summary.first, summary.views.articles) == (1, make_date(1), 3)
    assert summary.views.top == {"date": make_date(1), "article": "New", "views": 30_000}


def test_trends_read_rejects_views_without_spikes(tmp_path):
    (path := tmp_path / "views.csv").write_text("date,article,views\n2022-03-01,Comet,10000\n")
    with pytest.raises(InputError) as raised:
        Trends.read(path)
    assert (raised.value.code, raised.value.values["files"]) == ("no_trends", str(path))

"""Times and numbers, in all accepted formats."""

from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.tables import assert_input_error
from viralitynet.io.cells import PADDING, find_unparsed_indices, strip_cells
from viralitynet.io.numbers import parse_numbers
from viralitynet.io.timestamps import parse_timestamp, parse_timestamps

MIDNIGHT = 1_710_460_800  # 2024-03-15 00:00 UTC
AFTERNOON = MIDNIGHT + 14 * 3600 + 30 * 60


def parse_values(*values, **options):
    return parse_timestamps(pl.Series("when", values), **options).to_list()


@pytest.mark.parametrize(
    "value",
    [
        *(
            AFTERNOON,
            float(AFTERNOON),
            AFTERNOON + 0.9,
            AFTERNOON * 1000,
            AFTERNOON * 10**6,
            AFTERNOON * 10**9,
        ),
        *(f"{AFTERNOON}", f"{AFTERNOON}.0", f" {AFTERNOON}000 ", "1.710513e9", "1,710,513,000"),
        *("2024-03-15T14:30:00Z", "2024-03-15T14:30:00.000Z", "2024-03-15 14:30:00", "2024-03-15t14:30"),
        *(
            "2024-03-15 14:30:00 UTC",
            "2024-03-15T20:00:00+05:30",
            "2024-03-15 06:30:00.25-08",
            "20240315T143000Z",
        ),
        *(
            "2024/3/15 14:30",
            "2024年3月15日 14:30",
            "15.03.2024 14:30",
            "15. 3. 2024 14.30",
            "15/3/24 14:30",
            "3/15/2024, 2:30 PM",
        ),
        *("15 Mar 2024 14:30", "15-Mar-24 2:30pm", "March 15th, 2024 at 8:00:00\u202fPM UTC+5:30"),
        *("Fri, 15 Mar 2024 06:30:00 -0800", "Fri Mar 15 14:30:00 +0000 2024", "Fri Mar 15 14:30:00 2024"),
        *("Fri Mar 15 2024 15:30:00 GMT+0100 (Central European Time)", "45366.6041666667", "20240315143000"),
        datetime(2024, 3, 15, 14, 30),
        datetime(2024, 3, 15, 9, 30, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_parse_timestamps_accepts_common_formats(value):
    assert parse_values(value, None) == [AFTERNOON, None]
    assert parse_timestamp(value) == AFTERNOON


@pytest.mark.parametrize(
    "value", [date(2024, 3, 15), "2024-03-15", 20240315, "2024031500", 45366, "3/15/24 12 am"]
)
def test_parse_timestamps_gives_midnight_for_date(value):
    assert parse_values(value) == [MIDNIGHT]


def test_parse_timestamps_accepts_mixed_and_missing_values():
    mixed = ["2024-03-15 14:30:00", f"{AFTERNOON}", f"{AFTERNOON}000", "15 March 2024 14:30", "NA", " "]
    assert parse_values(*mixed) == [AFTERNOON] * 4 + [None] * 2


def test_parse_timestamps_infers_or_requires_date_order():
    third_of_april, fourth_of_march = 1_617_408_000, 1_614_816_000
    assert (
        parse_values("03/04/2021", "13/04/2021")[0]
        == parse_values("03/04/2021", date_order="dmy")[0]
        == third_of_april
    )
    assert (
        parse_values("03/04/2021", "04/13/2021")[0]
        == parse_values("03/04/2021", date_order="mdy")[0]
        == fourth_of_march
    )
    assert parse_values("01/01/2021") == [1_609_459_200]
    with assert_input_error("ambiguous_date", "03/04/2021.*`date_order`"):
        parse_values("03/04/2021", "05/06/2021")


def test_parse_timestamps_applies_zone_to_naive_times_only():
    assert (
        parse_values("2024-03-15 20:00", "2024-03-15T14:30Z", f"{AFTERNOON}", zone="Asia/Kolkata")
        == [AFTERNOON] * 3
    )


@pytest.mark.parametrize(
    "invalid",
    [
        "tomorrow",
        "2024-02-30",
        "2024-03-15 25:00",
        "2024-03-15 14:30 CST",
        "14:30",
        "1e30",
        "3/15/2024",
        "1800",
        "180000",
        "March 2024",
        "5 min",
    ],
)
def test_parse_timestamps_reports_invalid_value(invalid):
    with assert_input_error("invalid_time", f"'when' holds '{invalid}'"):
        parse_values("15/3/2024", invalid)
    assert parse_values("15/3/2024", invalid, strict=False) == [MIDNIGHT, None]


def test_parse_timestamps_does_not_guess_position_of_short_year():
    with assert_input_error("ambiguous_date", "'24-03-15'"):
        parse_values("24-03-15")
    assert parse_values("15-03-24", date_order="dmy") == parse_values("03-15-24") == [MIDNIGHT]


@pytest.mark.parametrize("value", ["", "NA", "soon", 1800, float("nan"), float("inf"), "2024-02-30"])
def test_parse_timestamp_rejects_blank_or_invalid_value(value):
    with assert_input_error("invalid_time", f"'{value}'"):
        parse_timestamp(value)


@given(
    st.lists(st.integers(10**9, 4 * 10**9), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%d.%m.%Y %H:%M:%S %z", "%B %d, %Y %I:%M:%S %p %z"]),
    st.integers(-12 * 60, 14 * 60),
)
def test_parse_timestamps_inverts_strftime(timestamps, time_format, minutes):
    times = (
        datetime.fromtimestamp(timestamp, UTC).astimezone(timezone(timedelta(minutes=minutes)))
        for timestamp in timestamps
    )
    assert parse_values(*(time.strftime(time_format) for time in times), date_order="dmy") == timestamps


@pytest.mark.parametrize(
    "texts",
    [
        ["1200", "5", "-17"],
        ["1200.0", "5.0", "\u221217"],
        ["1,200", " 5 ", "-17"],
        ["1.200", "5", "-17"],
        ["1.200,00", "5,00", "-17,00"],
        ["1\xa0200", "\uff15", "-17"],
        ["1'200", "5e0", "-1.7E+01"],
        ["1.2k", "5 points", "-17"],
        ["1200.000", "5.000", "-17.000"],
    ],
)
def test_parse_numbers_accepts_formatted_integers(texts):
    assert parse_numbers(pl.Series(texts), are_integers=True).to_list() == [1200, 5, -17]


@pytest.mark.parametrize("texts", [["12,000", "45,000"], ["12.000", "45.000", "n/a"]])
def test_parse_numbers_rejects_ambiguous_thousands(texts):
    with assert_input_error("ambiguous_number", "'views', '12.000'"):
        parse_numbers(pl.Series("views", texts), are_integers=True)


def test_parse_numbers_handles_fractions_and_invalid_values():
    assert parse_numbers(pl.Series(["1.234", "2", "n/a"])).to_list() == [1.234, 2, None]
    assert parse_numbers(pl.Series(["1,234", "0,5"])).to_list() == [1.234, 0.5]
    assert parse_numbers(pl.Series(["1,234", "1,234,567"])).to_list() == [1234, 1234567]
    for invalid in ("about 5", "inf", "1,2,3"):
        values = pl.Series(["1", "n/a", invalid])
        assert find_unparsed_indices(values, parse_numbers(values)).to_list() == [2]


def test_padding_includes_all_whitespace():
    assert set(filter(str.isspace, map(chr, range(0x110000)))) <= set(PADDING)


@pytest.mark.parametrize("template", ["{0}a", "a{0}"])
def test_strip_cells_finds_one_padded_cell_in_long_column(template):
    cells = pl.Series(["b", None, "", "é"] + ["c"] * 10_000)
    for character in PADDING:
        padded = pl.concat([cells, pl.Series([template.format(character)])])
        assert strip_cells(padded).to_list() == [*cells, "a"]

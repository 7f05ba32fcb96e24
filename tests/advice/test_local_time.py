"""Times are parsed and formatted in the user's zone."""

import time
from datetime import UTC, datetime

import pytest

from viralitynet import InputError, timeutils
from viralitynet.advice.local_time import LocalClock


def to_epoch(*utc_fields):
    return int(datetime(*utc_fields, tzinfo=UTC).timestamp())


NOW = to_epoch(2025, 3, 29, 12, 0, 30)  # the day before daylight saving time starts in Paris


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, NOW),
        ("now", NOW),
        ("2025-01-10T18:00", to_epoch(2025, 1, 10, 17)),
        (" 2025-07-10 18:00 ", to_epoch(2025, 7, 10, 16)),
        ("2025-07-10T18:00Z", to_epoch(2025, 7, 10, 18)),
        ("2025-07-10T18:00-04:00", to_epoch(2025, 7, 10, 22)),
        ("2025-03-30T02:30", to_epoch(2025, 3, 30, 1, 30)),  # in the skipped hour
        ("10 July 2025 18:00", to_epoch(2025, 7, 10, 16)),
        ("20250710", to_epoch(2025, 7, 9, 22)),
        (datetime(2025, 7, 10, 18), to_epoch(2025, 7, 10, 16)),
        (datetime(2025, 7, 10, 18, 0, 0, 500, UTC), to_epoch(2025, 7, 10, 18)),
        (1752170400, 1752170400),
        ("1752170400.7", 1752170400),
        (1752170400000, 1752170400),
        ("18:00", to_epoch(2025, 3, 29, 17)),
        ("13:00", to_epoch(2025, 3, 29, 12)),  # the current minute
        ("9:00", to_epoch(2025, 3, 30, 7)),
        ("6pm", to_epoch(2025, 3, 29, 17)),
        ("6:30 PM", to_epoch(2025, 3, 29, 17, 30)),
        ("6.30p.m.", to_epoch(2025, 3, 29, 17, 30)),
        ("12am", to_epoch(2025, 3, 29, 23)),
        ("12pm", to_epoch(2025, 3, 30, 10)),
        ("noon", to_epoch(2025, 3, 30, 10)),
        ("midnight", to_epoch(2025, 3, 29, 23)),
        ("today 9am", to_epoch(2025, 3, 29, 8)),
        ("tonight", to_epoch(2025, 3, 29, 19)),
        ("tonight at 9:30", to_epoch(2025, 3, 29, 20, 30)),
        ("tonight 1am", to_epoch(2025, 3, 30, 0)),
        ("this evening", to_epoch(2025, 3, 29, 17)),
        ("this morning", to_epoch(2025, 3, 29, 8)),  # has passed
        ("tomorrow", to_epoch(2025, 3, 30, 11, 0, 30)),
        ("tomorrow 9am", to_epoch(2025, 3, 30, 7)),
        ("9 am Tomorrow", to_epoch(2025, 3, 30, 7)),
        ("tomorrow morning", to_epoch(2025, 3, 30, 7)),
        ("friday 17:00", to_epoch(2025, 4, 4, 15)),
        ("on Tues, at noon", to_epoch(2025, 4, 1, 10)),
        ("saturday 6pm", to_epoch(2025, 3, 29, 17)),
        ("saturday 9am", to_epoch(2025, 4, 5, 7)),
        ("next saturday 6pm", to_epoch(2025, 4, 5, 16)),
        ("2025-07-10 6pm", to_epoch(2025, 7, 10, 16)),
        ("2025-07-10 noon", to_epoch(2025, 7, 10, 10)),
        ("in 3 hours", NOW + 3 * 3600),
        ("in an hour", NOW + 3600),
        ("in half an hour", NOW + 1800),
        ("in 1h30m", NOW + 5400),
        ("two hours and 5 minutes from now", NOW + 7500),
        ("in 24 hours", NOW + 24 * 3600),
        ("in 1 day", NOW + 23 * 3600),
    ],
)
def test_parse_time_accepts_supported_formats(value, expected, monkeypatch):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: NOW)
    assert LocalClock("Europe/Paris").parse_time(value) == expected


@pytest.mark.parametrize(
    "value",
    [
        "soon",
        "13pm",
        "6",
        "in 3",
        "in 3 months",
        "someday 9am",
        "6pm EST",
        "friday monday",
        "03/04/2025",
        "25:00",
        "2025",
        "18.30",
        "0001-01-01",
        "2300-01-01",
        -5,
        1e30,
        float("nan"),
    ],
)
def test_parse_time_rejects_invalid_value(value):
    with pytest.raises(InputError, match="2025-03-31T18:00") as caught:
        LocalClock("Europe/Paris").parse_time(value)
    assert caught.value.code == "invalid_time" and caught.value.values["value"] is value


@pytest.mark.parametrize(
    ("value", "expected"),
    [("tonight 1am", to_epoch(2025, 3, 5, 1)), ("tonight 12:15", to_epoch(2025, 3, 6, 0, 15))],
)
def test_parse_time_continues_the_night_after_midnight(value, expected, monkeypatch):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: to_epoch(2025, 3, 5, 0, 30))
    assert LocalClock("UTC").parse_time(value) == expected


def test_parse_time_finds_second_occurrence_of_repeated_hour(monkeypatch):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: to_epoch(2025, 10, 26, 0, 45))
    assert LocalClock("Europe/Paris").parse_time("2:30am") == to_epoch(2025, 10, 26, 1, 30)


@pytest.mark.parametrize(
    ("value", "start", "expected"),
    [
        (" ", NOW, None),
        ("13:00", NOW, NOW),
        ("tonight", NOW, to_epoch(2025, 3, 29, 22, 59, 59)),
        ("today", NOW, to_epoch(2025, 3, 29, 22, 59, 59)),
        ("tomorrow", NOW, to_epoch(2025, 3, 30, 21, 59, 59)),
        ("2025-03-30", NOW, to_epoch(2025, 3, 30, 21, 59, 59)),
        ("2025-03-30T00:00", NOW, to_epoch(2025, 3, 29, 23)),
        (1752170400, NOW, 1752170400),
        ("6pm", to_epoch(2025, 7, 10, 8), to_epoch(2025, 7, 10, 16)),
    ],
)
def test_parse_deadline_resolves_value(value, start, expected, monkeypatch):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: NOW)
    assert LocalClock("Europe/Paris").parse_deadline(value, [start]) == expected


@pytest.mark.parametrize(
    ("timestamps", "code"), [([NOW], "deadline_passed"), ([NOW - 9**5, NOW + 60], "time_after_deadline")]
)
def test_parse_deadline_rejects_later_time(timestamps, code, monkeypatch):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: NOW)
    with pytest.raises(InputError, match="2025-03-29T09:00") as caught:
        LocalClock("Europe/Paris").parse_deadline("today 9am", timestamps)
    assert caught.value.code == code


@pytest.mark.parametrize("name", ["Paris", "Europe", "../zoneinfo/UTC", "a\0b"])
def test_local_clock_rejects_unknown_zone(name):
    with pytest.raises(InputError, match="Europe/Paris") as caught:
        LocalClock(name)
    assert (caught.value.code, caught.value.values["time_zone"]) == ("unknown_time_zone", name)


def test_local_clock_defaults_to_system_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        timestamp = LocalClock(None).parse_time("2025-07-10T18:00")
        text = LocalClock(None).format_time(to_epoch(2025, 1, 10, 18))
    time.tzset()
    assert (timestamp, text) == (to_epoch(2025, 7, 10, 22), "2025-01-10T13:00:00-05:00")

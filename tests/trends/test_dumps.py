"""Summing pageview dumps."""

import bz2
import gzip
from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.trends.dumps import sum_dumps
from viralitynet.trends.read import read_trend_inputs


def write_dump(directory, name, *lines):
    text = "".join(f"{line}\n" for line in lines).encode()
    (directory / name).write_bytes(
        {"gz": gzip.compress, "bz2": bz2.compress}.get(name.split(".")[-1], bytes)(text)
    )
    return directory / name


def read_views(*paths):
    return [(str(day), *rest) for day, *rest in read_trend_inputs(*paths).views.rows()]


def test_sum_dumps_adds_english_sites_by_start_of_hour(tmp_path):
    other_sites = ['"" Z1 9 0', "de Cat 900 0", "en.b Cat 900 0", "en.m.d Cat 900 0"]
    write_dump(
        tmp_path, "pageviews-20220228-230000", "en Cat 1 0", "en NaN 7 0", "en.m Cat 20 0", *other_sites
    )
    write_dump(
        tmp_path, "pageviews-20220301-000000.gz", "en Cat 300 0", 'en "Heroes" 2 0', r'en.m "\"Heroes\"" 3 0'
    )
    write_dump(tmp_path, "pageviews-20220301-010000.gz", "en Cat 4000 0")
    assert read_views(tmp_path, tmp_path / "pageviews-20220301-010000.gz") == [
        ("2022-02-28", "Cat", 321, 2),
        ("2022-02-28", "NaN", 7, 2),
        ("2022-02-28", '"Heroes"', 5, 2),
        ("2022-03-01", "Cat", 4000, 1),
    ]


def test_sum_dumps_adds_access_methods_with_or_without_page_id(tmp_path):
    lines = ["de.wikipedia Cat 1 desktop 900 A900", "en.wikibooks Cat 1 desktop 900 A900"]
    lines += ["en.wikipedia Cat 6678 desktop 15 A3C12", "en.wikipedia Cat null mobile-web 5 X5"]
    lines += ["en.wikipedia Cat mobile-app 100 B100", "en.wikipedia null 7 desktop 2 A2"]
    assert read_views(write_dump(tmp_path, "pageviews-20220301-user.bz2", *lines)) == [
        ("2022-03-01", "Cat", 120, 24),
        ("2022-03-01", "null", 2, 24),
    ]


def test_sum_dumps_expands_months_into_days(tmp_path):
    lines = ["en.wikipedia Cat 6678 desktop 28 A1Z2[3\\4]5^6_7", "en.wikipedia Cat mobile-web 10 _10"]
    result = read_views(write_dump(tmp_path, "pageviews-202203-user.bz2", *lines))
    assert [(day[-2:], views) for day, _, views, _ in result] == [
        ("01", 1),
        ("26", 2),
        ("27", 3),
        ("28", 4),
        ("29", 5),
        ("30", 6),
        ("31", 17),
    ]
    with pytest.raises(InputError, match="not in 2022-02"):
        read_views(write_dump(tmp_path, "pageviews-202202-user.bz2", *lines))


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32 - 1), kind=st.sampled_from(["hourly", "daily", "monthly"]))
def test_sum_dumps_keeps_rows_for_spikes_across_blocks_and_files(tmp_path_factory, seed, kind):
    rng, directory, totals, files = (
        np.random.default_rng(seed),
        tmp_path_factory.mktemp("dumps"),
        Counter(),
        {},
    )
    for title in sorted(f"Café_{index}" for index in range(25)):
        for site, access in (("en", "desktop"), ("en.m", "mobile-web")):
            for day in (date(2022, 2, 27) + timedelta(days=index) for index in range(4)):
                for hour in (1, 24):
                    views = int(rng.integers(1, rng.choice([50, 2500])))
                    totals[day, title] += views
                    end = datetime(*day.timetuple()[:3]) + timedelta(hours=hour)
                    complete_line = f"en.wikipedia {title} {hour} {access} {views} {chr(64 + day.day)}{views}"
                    name, line = {
                        "hourly": (f"{end:%Y%m%d-%H}0000.gz", f"{site} {title} {views} 0"),
                        "daily": (f"{day:%Y%m%d}-user.bz2", complete_line),
                        "monthly": (f"{day:%Y%m}-user.bz2", complete_line),
                    }[kind]
                    files.setdefault(f"pageviews-{name}", []).append(line)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK_BYTES", 501 if kind == "hourly" else 2001)
        result = sum_dumps(
            [write_dump(directory, name, *lines) for name, lines in files.items()], min_views=3000
        )
    one_day = timedelta(days=1)
    expected = {
        (day, title): views
        for (day, title), views in totals.items()
        if max(views, totals[day + one_day, title]) >= 3000
    }
    assert {(day, title): views for day, title, views, _ in result.rows()} == expected


@pytest.mark.parametrize("name", ["pageviews-20220301-010000.gz", "pageviews-20220301-user.bz2"])
def test_sum_dumps_names_truncated_file(tmp_path, name):
    line = "en T{} 5 0" if name.endswith("gz") else "en.wikipedia T{} 1 desktop 5 A5"
    path = write_dump(tmp_path, name, *map(line.format, range(2000)))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is cut short"):
        read_views(path)


@pytest.mark.parametrize(
    ("name", "lines", "code"),
    [
        ("views.gz", ["en Cat 5 0"], "invalid_dump_name"),
        ("pageviews-20221301-010000.gz", ["en Cat 5 0"], "invalid_dump_name"),
        ("pageviews-20220301-automated.bz2", ["en.wikipedia Cat 1 desktop 5 A5"], "bot_pageviews"),
        ("pageviews-20220301-010000.gz", ["<html>Not found</html>"], "invalid_dump"),
        ("pageviews-20220301-010000.gz", ["en.wikipedia Cat 1 desktop 5 A5"], "invalid_dump"),
        ("pageviews-20220301-010000.gz", ["en Cat 5 0", "en Dog many 0"], "corrupt_dump"),
    ],
)
def test_sum_dumps_rejects_invalid_dump(tmp_path, name, lines, code):
    with pytest.raises(InputError, match=name) as raised:
        read_views(write_dump(tmp_path, name, *lines))
    assert raised.value.code == code


def test_sum_dumps_rejects_overlong_line(tmp_path):
    with pytest.raises(InputError, match="16 MiB"):
        read_views(write_dump(tmp_path, "pageviews-20220301-010000.gz", "en Cat 5 0", "x" * (17 << 20)))

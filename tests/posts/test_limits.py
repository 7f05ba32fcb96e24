"""Input past a stated limit is rejected within a cap on memory."""

import os
import subprocess
import sys

import pytest
import xlsxwriter
import zstandard

from tests.io.tables import assert_input_error
from viralitynet.io import streams
from viralitynet.posts import limits
from viralitynet.posts.read import Reading, read_posts, read_source_table

# Caps what the readers may add to the process, reads each file, and prints a line for it.
MEMORY_CAPPED_SCRIPT = """
import re, resource, sys
import polars as pl
from viralitynet.errors import InputError
from viralitynet.posts.read import read_posts
limit, cap_mib, *paths = sys.argv[1:]
pl.read_csv(b"starts,the,threads\\n1,2,3\\n")
field = {"RLIMIT_DATA": "VmData", "RLIMIT_AS": "VmSize"}[limit]
used = int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(getattr(resource, limit), (used + (int(cap_mib) << 20),) * 2)
for path in paths:
    try:
        print(read_posts(path).height, "rows")
    except InputError as error:
        print(error)
"""
# The start of the file, what then repeats for 4 GiB, and the expected error.
REPEATING_CASES = [
    (b"title,score\n", b"a", "line or field of over 16 MiB"),
    (b'title,score\n"', b"a\n", "line or field of over 16 MiB"),
    (b"title,score\n", b",", "line or field of over 16 MiB"),
    (b'{"title": "a"}\n{"title": "', b"a", "line or field of over 16 MiB"),
    (b'[{"title": "', b"a", "line or field of over 16 MiB"),
    (b"[", b'{"title": "a"},', "over 512 MiB"),
    (b"", b"\n", "blank space"),
]
FINITE_CASES = [
    (b'{"title": "a", "x": ' + b"[" * 200_000 + b"]" * 200_000 + b"}", "too deeply nested"),
    (b'{"data": ' * 100 + b"{}" + b"}" * 100, "too deeply nested"),
    (b"title" + b",x" * 1999 + b"\na" * 1_000_000, "most rows lack"),
    (b"title" + b",x" * 5000 + b"\na\n", "over 2,000 columns"),
    (b"".join(b'{"title": "a", "k%d": 1}\n' % n for n in range(5000)), "over 2,000 different keys"),
    (b'title,body\na,"' + b"word\n" * 3_000_000 + b'"\n', "1 rows"),
    (b'{"title": "a", "x": ' + b"[" * 200 + b"]" * 200 + b"}", "1 rows"),
]


def read_under_memory_cap(paths, limit="RLIMIT_DATA", cap_mib=1024):
    command = [sys.executable, "-c", MEMORY_CAPPED_SCRIPT, limit, str(cap_mib), *paths]
    environment = os.environ | {"POLARS_MAX_THREADS": "2"}  # Each thread takes address space.
    return subprocess.check_output(command, text=True, timeout=600, env=environment).splitlines()


def write_short_rows(path, row_count):
    rows = zstandard.compress(b"a,1\n" * 200_000, 19)
    path.write_bytes(zstandard.compress(b"title,score\n") + rows * (row_count // 200_000))
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
def test_read_posts_enforces_limits_under_memory_cap(tmp_path):
    cases = [
        (zstandard.compress(start) + zstandard.compress(part * ((4 << 20) // len(part))) * 1024, expected)
        for start, part, expected in REPEATING_CASES
    ]
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "title")
        sheet.write("XFD1048576", "stray")
    cases += [*FINITE_CASES, ((tmp_path / "far.xlsx").read_bytes(), "50,000,000 cells")]
    paths = [tmp_path / str(index) for index in range(len(cases))]
    for path, (content, _) in zip(paths, cases, strict=True):
        path.write_bytes(content)

    for line, (_, expected) in zip(read_under_memory_cap(paths), cases, strict=True):
        assert expected in line


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
@pytest.mark.parametrize("limit", ["RLIMIT_DATA", "RLIMIT_AS"])
def test_read_posts_reports_memory_cap_instead_of_aborting(tmp_path, limit):
    paths = [write_short_rows(tmp_path / f"{count}.csv", count) for count in (200_000, 15_000_000)]
    small, large = read_under_memory_cap(paths, limit, 1280)
    assert small == "200000 rows"
    assert "the memory limit of this process (ulimit) is reached after" in large


@pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")
@pytest.mark.parametrize("limit", ["RLIMIT_DATA", "RLIMIT_AS"])
def test_read_posts_refuses_before_parsing_if_memory_cap_is_near(tmp_path, limit):
    [line] = read_under_memory_cap([write_short_rows(tmp_path / "large.csv", 15_000_000)], limit, 192)
    assert "reading needs 512 MiB" in line


@pytest.mark.parametrize("read", [read_posts, read_source_table])
@pytest.mark.parametrize(
    ("name", "value", "code"), [("MAX_ROWS", 100, "too_many_rows"), ("MAX_BYTES", 30_000, "table_too_large")]
)
def test_limits_count_the_kept_posts_of_all_files(tmp_path, monkeypatch, read, name, value, code):
    monkeypatch.setattr(limits, name, value)
    for index in range(10):
        (tmp_path / f"{index}.csv").write_text("title,subreddit\n" + f"A title,s{index}\n" * 100)
    read(tmp_path, reading=Reading(subreddits=("s3",)))
    with assert_input_error(code, "`subreddits`"):
        read(tmp_path)


def test_file_far_past_row_limit_is_refused_before_the_limit_is_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 100)
    monkeypatch.setattr(limits, "_MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    (path := tmp_path / "posts.csv").write_text("title,score\n" + "a,1\n" * 1000)
    assert read_posts(path).height == 1000
    # Reading as far as this row would raise another error.
    path.write_text("title,score\n" + "a,1\n" * 900 + "a,1,extra\n" + "a,1\n" * 1100)
    with assert_input_error("too_many_rows", "1,000 posts"):
        read_posts(path)

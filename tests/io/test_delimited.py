"""CSV as programs write it and as people type it."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.io.tables import assert_input_error, read_table
from viralitynet.errors import InputError
from viralitynet.io import streams
from viralitynet.io.columns import LINE_COLUMN, MAX_COLUMNS

CLEAN = 'title,score\n"Rates rise, again",5\n"He said ""no""",7\nnull,9\n'
ROWS = [("Rates rise, again", "5"), ('He said "no"', "7"), ("null", "9")]


@pytest.fixture
def read_rows(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        rows = read_table(tmp_path / "table.csv", ("title", "score"), **options).rows()
        return [tuple((cell or "").strip() or None for cell in row) for row in rows]

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", "\n,\n", "\n  \n", ",\n")),
        CLEAN.replace("title,score", " TITLE , Score"),
        "My posts\n\nExported on,2024-03-01\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN + "Total,21\n",
        CLEAN.replace("null", "\ufefftitle,score\nnull"),
        'sep=;\ntitle;score\nRates rise, again;5\n"He said ""no""";7\nnull;9\n',
        'title\tscore\nRates rise, again\t5\nHe said "no"\t7\nnull\t9\n',
        '"", title, score\n"1", "Rates rise, again", 5\n"2", "He said ""no""", 7\n"3", null, 9\n',
    ],
)
def test_csv_variants_give_the_same_rows(read_rows, text):
    assert read_rows(text) == ROWS


def test_csv_single_column_has_one_row_per_line(read_rows):
    text = 'title\nRates rise, again; why?\n"Heroes" is back\n\n27" screens\n""\n'
    text += '"Quoted, ""twice"""\n"Open\n\n\n'
    titles = [
        "Rates rise, again; why?",
        '"Heroes" is back',
        None,
        '27" screens',
        None,
        'Quoted, "twice"',
        '"Open',
    ]
    assert read_rows(text) == [(title,) for title in titles]


def test_csv_keeps_partly_filled_and_short_rows(read_rows):
    text = "title,score,notes\n,,later\n,,\nShort\n"
    assert read_rows(text) == [(None, None), ("Short", None)]


def test_csv_lone_carriage_return_does_not_end_row(read_rows):
    assert read_rows("title,score\nOld\rMac,1\n") == [("Old\rMac", "1")]


def test_csv_keeps_total_row_that_is_not_a_sum(read_rows):
    assert read_rows(CLEAN + "Total,4\n") == [*ROWS, ("Total", "4")]


def test_csv_is_not_mistaken_for_zlib(read_rows):
    assert read_rows("title,score\nx^2 is a square,1\n") == [("x^2 is a square", "1")]


@pytest.mark.parametrize(
    "title", ['"Heroes" is back', '"Heroes" is "back"', '27" screens', '"Open', 'He said "no"']
)
def test_csv_stray_quotes_do_not_swallow_rows(read_rows, title):
    text = f'title,score\n{title},1\nNext,2\n"Quoted, twice",3\n30" too,4\n'
    assert read_rows(text) == [(title, "1"), ("Next", "2"), ("Quoted, twice", "3"), ('30" too', "4")]


@pytest.mark.parametrize("chunk_size", [24, 1000])
def test_csv_reports_line_numbers_and_other_columns(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
    (path := tmp_path / "table.csv").write_text('Export\ntitle,My notes\na,"x\ny\nz"\n\nb,\nc,d\n')
    table = read_table(path, ("title", "My notes"), keep_lines=True)
    assert table.columns == ["title", "My notes", LINE_COLUMN]
    assert table.rows() == [("a", "x\ny\nz", 3), ("b", None, 7), ("c", "d", 8)]


def test_csv_reads_the_maximum_number_of_columns(read_rows):
    padding = ",x" * (MAX_COLUMNS - 2)
    assert read_rows(f'title,score{padding}\n"é, b",1{padding}\n') == [("é, b", "1")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_csv_detects_western_encodings(read_rows, encoding):
    title = "Café owners in São Paulo protest the “big” €5 tax"
    assert read_rows(f"title;score\r\n{title};1\r\n".encode(encoding)) == [(title, "1")]


def test_csv_that_is_valid_utf8_is_never_read_as_cp1252(read_rows):
    title = "Apple should repay Ireland €13B, European Commission rules"
    assert read_rows(f"title\n{title}\n") == [(title,)]


def test_csv_in_other_code_page_needs_encoding(read_rows):
    title = "Привет мир как дела"
    content = f"title,score\n{title},1\n".encode("cp1251")
    assert read_rows(content, encoding="cp1251") == [(title, "1")]
    for encoding in (None, "utf-8", "ascii"):
        with assert_input_error("unknown_encoding", "`encoding`"):
            read_rows(content, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("title,score\nFine,1\nRates rise, again,5\n", "too_many_fields", "line 3,"),
        ("title,score\nFine,1,,lost", "too_many_fields", "line 2,"),
        ('title,score\nFine,1\n"Never closed,5\nNext,6\n', "unclosed_quote", "line 3:"),
        ("title,id,score\n" + "Fine,a,1\n" * 40 + "Cut sh", "corrupt_file", "line 42 "),
        (" \n", "empty_file", "table.csv"),
    ],
)
def test_csv_errors_name_the_cause(read_rows, text, code, message):
    with assert_input_error(code, message):
        read_rows(text)


CELLS = st.text(' ab,;\t"\n\ré🚀\\', max_size=8).map(lambda middle: f"x{middle}x") | st.just("")
allow_function_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@allow_function_fixtures
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    chunk_size=st.integers(40, 200),
)
def test_csv_round_trips_standard_library_output(
    read_rows, monkeypatch, rows, separator, quoting, chunk_size
):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("title", "other", "score"), *rows])
    assert read_rows(text.getvalue()) == [(row[0] or None, row[2] or None) for row in rows if any(row)]


@allow_function_fixtures
@given(body=st.text('ab,,""\n\n\r ', max_size=60), header=st.sampled_from(["title\n", "title,score\n"]))
def test_csv_result_is_independent_of_chunk_size(read_rows, monkeypatch, header, body):
    outcomes = []
    for chunk_size in (13, 20, 1000):
        monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
        try:
            outcomes.append(read_rows(header + body))
        except InputError:
            outcomes.append("refused")
    assert outcomes[0] == outcomes[1] == outcomes[2]

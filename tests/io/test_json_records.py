"""JSON lines, documents and envelopes."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.io.tables import assert_input_error, read_table
from viralitynet.io import streams
from viralitynet.io.json_records import decode_json_line

A, B = {"title": "NaN", "score": 1, "media": {"title": "inner"}}, {"title": "2024", "score": 2}
ROWS = [("NaN", 1), ("2024", 2)]


def build_listing(*posts):
    children = [{"kind": "t3", "data": post} for post in posts]
    return {"kind": "Listing", "data": {"after": None, "children": children}}


def format_lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posts.json"


@pytest.fixture
def read_rows(path):
    def write_and_read(text):
        path.write_text(text, encoding="utf-8")
        return read_table(path, ("title", "score")).rows()

    return write_and_read


@pytest.mark.parametrize("chunk_size", [16, 100, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        format_lines(A, B),
        "\ufeff" + format_lines(A, B).replace("\n", "\r\n\r\n"),
        format_lines(A, {"Title": "2024", "SCORE": 2}),
        json.dumps([A, B]),
        json.dumps([A, B], indent=2),
        json.dumps(A, indent=2) + json.dumps(B, indent=2),
        json.dumps(build_listing(A, B), indent=2),
        format_lines(build_listing(A), build_listing(), build_listing(B)),
        json.dumps({"data": [A, B], "error": None}),
        json.dumps({"hits": [A | {"children": [B]}, B], "nbHits": 2}),
        json.dumps({"title": "My export", "posts": [A, B]}),
        json.dumps({"count": 2, "news": [A], "science": [B]}),
        json.dumps({"abc": A, "abd": B}),
        json.dumps({"title": {"0": "NaN", "1": "2024"}, "score": {"0": 1, "1": 2}}),
        json.dumps({"title": ["NaN", "2024"], "score": [1, 2]}),
        json.dumps({"columns": ["title", "score"], "index": [0, 1], "data": ROWS}),
    ],
)
def test_json_unwraps_envelopes(read_rows, monkeypatch, text, chunk_size):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
    assert read_rows(text) == ROWS


def test_json_accepts_nan_and_lone_surrogates(read_rows):
    text = '{"title": "half \\ud83d", "score": NaN}\n{"title": 7, "score": 2}\n'
    assert read_rows(text) == [("half ?", None), ("7", 2)]


def test_json_reads_key_that_first_appears_late(read_rows, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 64)
    assert read_rows(format_lines(*[{"title": "a"}] * 50, {"title": "b", "Score": 3}))[-1] == ("b", 3)


@pytest.mark.parametrize("key", ["items", "children", "data", "results"])
def test_json_object_with_title_is_not_an_envelope(read_rows, key):
    assert read_rows(format_lines({"title": "Parent", "score": 1, key: [{"title": "child"}]})) == [
        ("Parent", 1)
    ]


@pytest.mark.parametrize("index", [0, 1, 2])
def test_json_lines_skip_and_report_invalid_line(path, index):
    lines = [json.dumps(A), json.dumps(B)]
    lines.insert(index, '{"title": "Tw')
    path.write_text("\n".join(lines) + "\n")
    warnings = []
    assert read_table(path, ("title", "score"), on_warning=warnings.append).rows() == ROWS
    assert warnings == [f"{path}: left out 1 of the lines, which are not JSON: line {index + 1}."]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        (format_lines(A, B)[:-9], "corrupt_file", "line 2"),
        (json.dumps([A, B])[:-1], "corrupt_file", "cut short"),
        (format_lines(A) + "oops\n" * 2, "corrupt_file", "most lines.*line 2"),
        (json.dumps({"data": None, "error": "Timeout"}), "saved_error", "Timeout"),
        (json.dumps(["a", "b"]), "not_an_object", "'a'"),
        ("```json\n" + format_lines(A) + "```", "not_a_table", "code fence"),
        ("<!DOCTYPE html><title>Sign in</title>", "not_a_table", "web page"),
    ],
)
def test_json_errors_name_the_cause(read_rows, text, code, message):
    with assert_input_error(code, rf"posts\.json .*{message}"):
        read_rows(text)


def test_json_predicates_skip_records_but_not_truncation(path):
    predicates = {"score": lambda score: score == 2}
    path.write_text(format_lines(A, B, A))
    assert read_table(path, predicates=predicates, keep_lines=True).rows() == [("2024", 2)]
    path.write_text(format_lines(A, B, A)[:-4])
    with assert_input_error("corrupt_file", "line 3"):
        read_table(path, predicates=predicates)


def test_decode_json_line_unwraps_reddit_envelope():
    assert decode_json_line(json.dumps({"kind": "t3", "data": A}).encode()) == A
    assert decode_json_line(b'{"title": "a", "data": {}}\r\n') == {"title": "a", "data": {}}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b'{"title": "Tw', "invalid_json"),
        (b"\xff", "invalid_json"),
        (b"[{}]", "not_an_object"),
        (b"{} {}", "not_an_object"),
    ],
)
def test_decode_json_line_rejects_anything_but_one_object(line, code):
    with assert_input_error(code):
        decode_json_line(line)


KEYS = st.sampled_from(["title", "score", "data", "children", "columns", "error", "x"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.text(), ANY_JSON), min_size=1, max_size=4))
def test_json_title_is_independent_of_other_fields(read_rows, pairs):
    assert read_rows(format_lines(*({"extra": extra, "title": title} for title, extra in pairs))) == [
        (title,) for title, _ in pairs
    ]


ODD_RECORDS = st.sampled_from(
    [A, B, {"TITLE": "b"}, {"title": None}, {"data": [A, B]}, {"title": "c", "posts": [B]}, B | {'"\\': 1}]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ODD_RECORDS, max_size=6))
def test_json_lines_result_is_independent_of_chunk_size(read_rows, monkeypatch, records):
    outcomes = []
    for chunk_size in (16, 1 << 20):
        monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_size)
        outcomes.append(read_rows(format_lines(A, *records)))
    assert outcomes[0] == outcomes[1]

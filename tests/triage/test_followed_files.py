"""FollowedFiles reads appends, rewrites and cut lines without losing later posts."""

import json

import pytest

from viralitynet.posts.options import Reading
from viralitynet.predictor.reading import ModelReader
from viralitynet.triage.followed_files import FollowedFiles

HEADERS = {".jsonl": "", ".csv": "id,title,subreddit\n"}


def format_line(suffix, index):
    if suffix == ".csv":
        return f'p{index},"Comet, part {index}",space\n'
    return json.dumps({"id": f"p{index}", "title": f"Comet, part {index}", "subreddit": "space"}) + "\n"


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def read_ids(files):
    ids = files.read_changes()["id"].to_list()
    assert files.errors == []
    return ids


@pytest.fixture(params=HEADERS)
def path(request, tmp_path):
    (path := tmp_path / f"posts{request.param}").touch()
    return path


def test_read_changes_returns_only_appended_rows(path):
    files = FollowedFiles([path], ModelReader(Reading()))
    assert read_ids(files) == []
    append_text(path, HEADERS[path.suffix] + format_line(path.suffix, 0))
    assert read_ids(files) == ["p0"]
    line = format_line(path.suffix, 1)
    append_text(path, line[:10])
    assert read_ids(files) == []
    append_text(path, line[10:])
    assert read_ids(files) == ["p1"]
    assert (files.posts["id"].to_list(), files.list_warnings()) == (["p0", "p1"], [])


def test_read_changes_detects_rewrite_of_equal_size(path):
    files = FollowedFiles([path], ModelReader(Reading()))
    for indices in ([0, 1], [2, 1], []):
        path.write_text(HEADERS[path.suffix] + "".join(format_line(path.suffix, i) for i in indices))
        assert read_ids(files) == files.posts["id"].to_list() == [f"p{index}" for index in indices]


@pytest.mark.parametrize("cut_index", [0, 1, 2])
def test_cut_line_does_not_block_other_posts(path, cut_index):
    lines = [format_line(path.suffix, index) for index in range(3)]
    lines[cut_index] = lines[cut_index][:10] + "\n"
    path.write_text(HEADERS[path.suffix] + "".join(lines))
    files = FollowedFiles([path], ModelReader(Reading()))
    assert set(read_ids(files)) >= {f"p{index}" for index in range(3) if index != cut_index}
    append_text(path, format_line(path.suffix, 3))
    assert "p3" in read_ids(files)


def test_record_after_cut_on_same_line_is_recovered(tmp_path):
    (path := tmp_path / "posts.jsonl").write_text(format_line(".jsonl", 0)[:20] + format_line(".jsonl", 1))
    files = FollowedFiles([path], ModelReader(Reading()))
    assert read_ids(files) == ["p1"]
    assert "left out 1 of the lines" in files.list_warnings()[0]


def test_invalid_file_keeps_its_rows_and_does_not_block_others(tmp_path):
    files = FollowedFiles([tmp_path], ModelReader(Reading()))
    assert read_ids(files) == []
    (tmp_path / "a.json").write_text('[{"id": "a", "title": "A comet"}]')
    assert read_ids(files) == ["a"]
    (tmp_path / "a.json").write_text('[{"id": "a", "tit')
    (tmp_path / "b.jsonl").write_text(format_line(".jsonl", 0))
    files.read_changes()
    assert files.posts["id"].to_list() == ["a", "p0"]
    assert ["a.json" in str(error) for error in files.errors] == [True]

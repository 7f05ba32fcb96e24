"""The demo writes only to a directory of its own."""

import pytest

from viralitynet import demo
from viralitynet.posts.read import read_posts
from viralitynet.simulate import simulate


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_demo_rejects_directory_without_marker(cli, tmp_path, monkeypatch):
    simulate(50, 9).write(tmp_path / "world")
    (tmp_path / "scores.csv").write_text("the user's scores")
    expected = read_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    result = cli("demo", "--out", ".")
    assert result.code == 2
    assert "is not a demo" in result.stderr
    assert "Choose another" in result.stderr
    assert read_files(tmp_path) == expected


def test_run_demo_can_be_repeated_after_interruption_and_its_posts_are_readable(tmp_path, monkeypatch):
    def interrupt_training(*_):
        raise InterruptedError

    monkeypatch.setattr(demo.Predictor, "fit", interrupt_training)
    for _ in range(2):
        with pytest.raises(InterruptedError):
            demo.run_demo(tmp_path / "demo")
    assert len(read_posts(tmp_path / "demo" / "world")) == demo.POST_COUNT

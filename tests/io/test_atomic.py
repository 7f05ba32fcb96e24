"""Atomic writes keep permissions, and survive killed writers, concurrent access and full disks."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from viralitynet.io.atomic import atomic_directory, atomic_file, read_directory
from viralitynet.io.write import SUFFIXES, write_table
from viralitynet.models.serialization import ModelFiles, read_model, write_model

resource = pytest.importorskip("resource")

# Pauses after the given number of renames; 0 is while it writes the files.
PAUSING_WRITER = """
import sys
from pathlib import Path
from viralitynet.io.atomic import atomic_directory

def pause_if_due():
    if rename_count == int(sys.argv[2]):
        print(flush=True)
        input()

def rename_and_pause(source, destination, rename=Path.rename):
    global rename_count
    rename(source, destination)
    rename_count += 1
    pause_if_due()

rename_count, Path.rename = 0, rename_and_pause
with atomic_directory(Path(sys.argv[1])) as directory:
    (directory / "version").write_text("new")
    pause_if_due()
"""


@contextmanager
def start_paused_writer(target, rename_count):
    command = [sys.executable, "-c", PAUSING_WRITER, target, str(rename_count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        yield process


def write_version(target, version):
    with atomic_directory(target) as directory:
        (directory / "version").write_text(version)


def read_version(target):
    return read_directory(target, lambda path: (path / "version").read_text())


def build_model_files(version, size=4):
    return ModelFiles({"card": version}, {"weights": {"values": np.full(size, version)}})


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture(autouse=True)
def standard_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_atomic_file_keeps_mode_and_stages_privately(tmp_path, mode):
    write_table(pl.DataFrame({"a": [1]}), target := tmp_path / "scores.csv")
    assert get_mode(target) == 0o644
    target.chmod(mode)
    with atomic_file(target) as temporary_path:
        assert get_mode(temporary_path.parent) == 0o700
        temporary_path.write_text("new")
    assert (get_mode(target), target.read_text(), list_names(tmp_path)) == (mode, "new", ["scores.csv"])


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o555])
def test_write_model_keeps_directory_mode_and_narrowest_file_mode(tmp_path, mode):
    write_model(build_model_files(1), model := tmp_path / "model")
    assert (get_mode(model), set(map(get_mode, model.iterdir()))) == (0o755, {0o644})
    (model / "card.json").chmod(0o640)
    model.chmod(mode)
    write_model(build_model_files(2), model)
    assert (get_mode(model), set(map(get_mode, model.iterdir()))) == (mode, {0o640})
    assert (read_model(model).documents["card"], list_names(tmp_path)) == (2, ["model"])


@pytest.mark.parametrize(("rename_count", "expected"), [(0, "old"), (1, "old"), (2, "new"), (3, "new")])
def test_reader_leaves_live_writer_alone(tmp_path, rename_count, expected):
    write_version(target := tmp_path / "model", "old")
    with start_paused_writer(target, rename_count) as writer:
        names = list_names(tmp_path)
        assert (read_version(target), list_names(tmp_path)) == (expected, names)
        writer.communicate(b"\n")
    assert (writer.returncode, read_version(target), list_names(tmp_path)) == (0, "new", ["model"])


@pytest.mark.parametrize(("rename_count", "expected"), [(0, "old"), (1, "old"), (2, "new"), (3, "new")])
def test_reader_cleans_up_after_killed_writer(tmp_path, rename_count, expected):
    write_version(target := tmp_path / "model", "old")
    with start_paused_writer(target, rename_count) as writer:
        writer.send_signal(signal.SIGKILL)
    assert (read_version(target), list_names(tmp_path)) == (expected, ["model"])


def test_writer_between_renames_of_another_keeps_mode_and_loses_to_it(tmp_path):
    write_version(target := tmp_path / "model", "old")
    target.chmod(0o700)
    with start_paused_writer(target, 1) as writer:
        write_version(target, "other")
        assert (read_version(target), get_mode(target)) == ("other", 0o700)
        writer.communicate(b"\n")
    assert (writer.returncode, read_version(target), list_names(tmp_path)) == (0, "new", ["model"])


def test_writer_removes_unlocked_leftovers_of_its_target_only(tmp_path):
    for name in (".model.previous", ".model.0123abcd.part", ".model.notes"):
        (tmp_path / name).mkdir(mode=0o700)
        (tmp_path / name / "version").write_text("old")
    write_version(tmp_path / "model", "new")
    assert (list_names(tmp_path), get_mode(tmp_path / "model")) == ([".model.notes", "model"], 0o700)


def test_concurrent_readers_see_whole_models(tmp_path):
    write_model(build_model_files(0), model := tmp_path / "model")
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(write_model, build_model_files(version), model) for version in range(60)]
        while not all(write.done() for write in writes):
            files = read_model(model)
            assert files.arrays["weights"]["values"][0] == files.documents["card"]
    assert [write.exception() for write in writes] == [None] * 60
    assert list_names(tmp_path) == ["model"]


@pytest.mark.parametrize("name", ["model", *(f"table{suffix}" for suffix in SUFFIXES)])
def test_failed_write_raises_os_error_and_keeps_previous_version(tmp_path, name):
    def write_values(count):
        if name == "model":
            write_model(build_model_files(1, count), tmp_path / name)
        else:
            write_table(pl.DataFrame({"value": np.random.default_rng(0).random(count)}), tmp_path / name)

    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    write_values(4)
    expected, limits = read_files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            write_values(100_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (raised.value.errno, read_files()) == (errno.EFBIG, expected)

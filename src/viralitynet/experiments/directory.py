"""A study's output directory. Only files that a study wrote are replaced or removed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_file
from viralitynet.io.output_directory import check_output_directory

# This subdirectory holds the cached runs, the lock and the manifest of output files.
STUDY_MARKER = ".viralitynet-study"
REPORT_FILE_NAME = "report.html"


@contextmanager
def lock_study_directory(path: Path) -> Iterator[Path]:
    """Lock `path` against other studies, and yield the directory for cached runs."""
    check_output_directory(path, STUDY_MARKER, "study")
    (path / STUDY_MARKER).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / STUDY_MARKER / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            "study_running", t"Another study is running in {path}. Wait for it, or change `out`."
        ) from None
    with lock:
        yield path / STUDY_MARKER


def write_output_files(directory: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Write `files` in order, and remove the previous study's files that are not among them."""
    manifest, names = directory / STUDY_MARKER / "files.txt", []
    previous_names = set(manifest.read_text(encoding="utf-8").splitlines()) if manifest.exists() else set()
    for name, content in files:
        with atomic_file(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
        names.append(name)
    for path in list(directory.glob("*/*")):
        if path.relative_to(directory).as_posix() in previous_names.difference(names):
            path.unlink()
    with atomic_file(manifest) as temporary_path:
        temporary_path.write_text("\n".join(names), encoding="utf-8")

"""Recognize the directories that this package wrote, which are the only ones that it may overwrite."""

from pathlib import Path

from viralitynet.errors import InputError

# Every output directory holds a marker entry whose name matches one of these patterns.
MARKER_PATTERNS = ("viralitynet.json", ".viralitynet-*")


def check_output_directory(path: Path, marker: str, kind: str) -> None:
    """Raise unless `path` is missing, empty, or an earlier output of this `kind`, which holds `marker`."""
    if path.exists() and not (path / marker).exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            "output_exists", t"{path} exists and is not a {kind}, so it is unchanged. Choose another path."
        )

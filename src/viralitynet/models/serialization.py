"""A model directory: safetensors and JSON files, and a manifest with the format version and checksums."""

import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_directory, read_directory
from viralitynet.io.output_directory import check_output_directory
from viralitynet.models.migrations import MIGRATIONS

FORMAT_VERSION = max(MIGRATIONS) + 1
MANIFEST = "viralitynet.json"


class _Manifest(msgspec.Struct):
    format: int
    checksums: dict[str, int] = {}


@dataclass
class ModelFiles:
    """The contents of a model directory, by file name without suffix."""

    documents: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, dict[str, NDArray[Any]]] = field(default_factory=dict)
    directories: dict[str, Path] = field(default_factory=dict)

    def get_document[T](self, name: str, document_type: type[T]) -> T:
        return msgspec.convert(self.documents[name], document_type)

    def set_table(self, name: str, table: pl.DataFrame) -> None:
        """Numbers, which may not be null, go to safetensors; text and dates to JSON."""
        numbers = table.select(pl.selectors.numeric() | pl.selectors.boolean())
        self.arrays[name] = {column.name: column.to_numpy() for column in numbers}
        self.documents[name] = table.drop(numbers.columns).cast(pl.String).to_dict(as_series=False)

    def get_table(self, name: str) -> pl.DataFrame:
        texts = [pl.Series(column, values, pl.String) for column, values in self.documents[name].items()]
        return pl.DataFrame(texts + [pl.Series(*column) for column in sorted(self.arrays[name].items())])


def check_model_destination(path: Path) -> None:
    """Raise if saving a model to `path` would destroy anything but a model."""
    read_directory(path, _check_only_model_files)


def _check_only_model_files(path: Path) -> None:
    check_output_directory(path, MANIFEST, "model")
    if (path / MANIFEST).exists():
        for file in sorted(_list_files(path) - set(_read_manifest(path).checksums) - {".DS_Store"}):
            raise InputError(
                "foreign_file", t"{path} holds {file}, which would be lost. Move it, or choose another path."
            )


def write_model(files: ModelFiles, path: Path) -> None:
    check_model_destination(path)
    with atomic_directory(path) as directory:
        for name, document in files.documents.items():
            indent = -1 if name in files.arrays else 2  # tables are compact
            (directory / f"{name}.json").write_bytes(
                msgspec.json.format(msgspec.json.encode(document), indent=indent)
            )
        for name, arrays in files.arrays.items():
            contiguous = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
            save_file(contiguous, directory / f"{name}.safetensors")
        for name, source in files.directories.items():
            shutil.copytree(source, directory / name)
        checksums = {name: _compute_checksum(directory / name) for name in sorted(_list_files(directory))}
        (directory / MANIFEST).write_bytes(msgspec.json.encode(_Manifest(FORMAT_VERSION, checksums)))


def read_model(path: Path) -> ModelFiles:
    """Verify the files, and migrate their contents to the current format in memory."""
    return read_directory(path, _read_model_files)


def _read_model_files(path: Path) -> ModelFiles:
    if not (path / MANIFEST).is_file():
        cause = (
            f"holds no {MANIFEST}" if path.is_dir() else "is a file" if path.exists() else "does not exist"
        )
        raise InputError("not_a_model", t"{path} {cause}, so it is not a model. Name a model's directory.")
    manifest, files = _read_manifest(path), ModelFiles()
    for name, checksum in manifest.checksums.items():
        file = path / name
        if not file.is_file() or _compute_checksum(file) != checksum:
            raise _build_corruption_error(path, f"{name} {'has changed' if file.is_file() else 'is missing'}")
        if "/" in name:
            subdirectory = name.partition("/")[0]
            files.directories[subdirectory] = path.resolve() / subdirectory
        elif file.suffix == ".json":
            files.documents[file.stem] = msgspec.json.decode(file.read_bytes())
        else:
            files.arrays[file.stem] = load_file(file)
    for version in range(manifest.format, FORMAT_VERSION):
        MIGRATIONS[version](files.documents, files.arrays)
    return files


def _read_manifest(path: Path) -> _Manifest:
    try:
        manifest = msgspec.json.decode((path / MANIFEST).read_bytes(), type=_Manifest)
    except msgspec.DecodeError as error:
        raise _build_corruption_error(path, f"{MANIFEST} cannot be read ({error})") from error
    if manifest.format > FORMAT_VERSION:
        raise InputError(
            "newer_format",
            t"{path} has format {manifest.format}, and the limit is {FORMAT_VERSION}. Upgrade viralitynet.",
        )
    if manifest.format < 1 or not manifest.checksums:
        raise _build_corruption_error(path, f"{MANIFEST} is incomplete")
    return manifest


def _build_corruption_error(path: Path, cause: str) -> InputError:
    return InputError(
        "corrupt_model",
        t"The model {path} is damaged: {cause}. Copy it again, or train into a new directory.",
    )


def _list_files(path: Path) -> set[str]:
    return {file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()} - {MANIFEST}


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum

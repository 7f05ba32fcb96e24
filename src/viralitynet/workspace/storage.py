"""A workspace's files. Every path is built from a generated id, and never from a user's text.

lock, job.lock      held during a change; held by a job's process while it lives
job.json, job.log   the latest job, and its process's stderr
tmp/                the job's temporary files, which its process may have no chance to remove
selected.json       the id of the model that is served
models/ID/          entry.json, which is written last; model/; trends.parquet
uploads/ID/         preview.json, which is written last; upload.SUFFIX
"""

import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_file
from viralitynet.io.cache import get_cache_directory
from viralitynet.io.output_directory import check_output_directory
from viralitynet.workspace.records import Job, ModelEntry, TrainingData, UploadPreview

GB = 10**9
_MARKER = ".viralitynet-workspace"
# Uploads that no model and no job uses are kept for a user who is still choosing their columns.
_MAX_UNUSED_UPLOADS, _MAX_UNUSED_UPLOAD_SECONDS = 4, 24 * 3600


def get_default_directory() -> Path:
    """A run that is isolated with `$VIRALITYNET_CACHE` neither sees nor changes the user's own models."""
    if directory := os.environ.get("VIRALITYNET_WORKSPACE"):
        return Path(directory)
    parent = get_cache_directory() if os.environ.get("VIRALITYNET_CACHE") else user_data_path("viralitynet")
    return parent / "workspace"


def generate_id() -> str:
    return secrets.token_hex(8)


class Storage:
    """Callers hold `lock` during a change. It is reentrant, and excludes other threads and processes."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory, self.max_bytes = directory.expanduser().resolve(), max_bytes
        check_output_directory(self.directory, _MARKER, "workspace")
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.directory / _MARKER).touch()
        self.lock = FileLock(self.directory / "lock")
        self.job_lock_path, self.log_path = self.directory / "job.lock", self.directory / "job.log"
        self.temporary_directory = self.directory / "tmp"

    def read_job(self) -> Job | None:
        return _read_record(self.directory / "job.json", Job)

    def write_job(self, job: Job | None) -> None:
        _write_record(self.directory / "job.json", job)

    def is_worker_alive(self, exit_timeout: float = 0) -> bool:
        """Unlike a process id, which can be reused, a lock is released when its holder dies."""
        with self.lock, suppress(Timeout), FileLock(self.job_lock_path, timeout=exit_timeout):
            return False
        return True

    def read_selected_id(self) -> str | None:
        return _read_record(self.directory / "selected.json", str)

    def write_selected_id(self, model_id: str) -> None:
        _write_record(self.directory / "selected.json", model_id)

    def get_model_path(self, model_id: str) -> Path:
        return self._get_item_directory("model", model_id) / "model"

    def get_trends_path(self, model_id: str) -> Path:
        return self._get_item_directory("model", model_id) / "trends.parquet"

    def read_entries(self) -> list[ModelEntry]:
        """Oldest first."""
        entries = (_read_record(path, ModelEntry) for path in self.directory.glob("models/*/entry.json"))
        return sorted(filter(None, entries), key=lambda entry: entry.created)

    def read_entry(self, model_id: str) -> ModelEntry:
        entry = _read_record(self._get_item_directory("model", model_id) / "entry.json", ModelEntry)
        if entry is None:
            raise _build_unknown_id_error("model", model_id)
        return entry

    def write_entry(self, entry: ModelEntry) -> None:
        _write_record(self._get_item_directory("model", entry.id) / "entry.json", entry)

    def build_upload_path(self, upload_id: str, suffixes: str) -> Path:
        return self._get_item_directory("upload", upload_id) / f"upload{suffixes}"

    def find_upload_path(self, upload_id: str) -> Path:
        for path in self._get_item_directory("upload", upload_id).glob("upload*"):
            return path
        raise _build_unknown_id_error("upload", upload_id)

    def read_preview(self, upload_id: str) -> UploadPreview:
        preview = _read_record(self._get_item_directory("upload", upload_id) / "preview.json", UploadPreview)
        if preview is None:
            raise _build_unknown_id_error("upload", upload_id)
        return preview

    def write_preview(self, preview: UploadPreview) -> None:
        _write_record(self._get_item_directory("upload", preview.id) / "preview.json", preview)

    def describe_source(self, data: TrainingData) -> str:
        return ", ".join(dict.fromkeys(data.feeds or (self.read_preview(item).name for item in data.uploads)))

    def delete_model(self, model_id: str) -> None:
        """Delete the model, and those of its uploads that nothing else uses."""
        entry, directory = self.read_entry(model_id), self._get_item_directory("model", model_id)
        (directory / "entry.json").unlink()
        shutil.rmtree(directory)
        for upload_id in set(entry.data.uploads) - self._list_used_uploads():
            shutil.rmtree(self._get_item_directory("upload", upload_id), ignore_errors=True)

    def collect_garbage(self) -> None:
        """Delete what killed processes left unfinished, and uploads that were abandoned."""
        if (job := self.read_job()) is None or job.status != "running" or not self.is_worker_alive():
            shutil.rmtree(self.temporary_directory, ignore_errors=True)
        for directory in self.directory.glob("models/*/"):
            if not (directory / "entry.json").exists():
                shutil.rmtree(directory)
        used_ids = self._list_used_uploads()
        unused = [path for path in self.directory.glob("uploads/*/") if path.name not in used_ids]
        unused_by_age = sorted((time.time() - path.stat().st_mtime, path) for path in unused)
        for index, (age, directory) in enumerate(unused_by_age):
            if index >= _MAX_UNUSED_UPLOADS or age > _MAX_UNUSED_UPLOAD_SECONDS:
                shutil.rmtree(directory)

    def count_bytes(self) -> int:
        total = 0
        for path in filter(Path.is_file, self.directory.rglob("*")):
            with suppress(FileNotFoundError):  # a temporary file of an atomic write
                total += path.stat().st_size
        return total

    def check_quota(self, added_bytes: int = 0) -> None:
        if self.count_bytes() + added_bytes > (limit := self.max_bytes):
            raise InputError(
                "workspace_full",
                t"Models and uploads may take {limit / GB:g} GB, and this would exceed it. Delete a model.",
                limit=limit,
            )

    def _list_used_uploads(self) -> set[str]:
        users: list[Job | ModelEntry | None] = [self.read_job(), *self.read_entries()]
        return {upload_id for user in users if user for upload_id in user.data.uploads}

    def _get_item_directory(self, kind: str, item_id: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{16}", item_id):
            raise _build_unknown_id_error(kind, item_id)
        return self.directory / f"{kind}s" / item_id


def _build_unknown_id_error(kind: str, item_id: str) -> InputError:
    return InputError(f"unknown_{kind}", t"There is no {kind} {item_id!r}. It may have been deleted.")


def _read_record[T](path: Path, record_type: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=record_type | None)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise InputError("corrupt_workspace", t"{path} is damaged ({error}). Restore or delete it.") from None


def _write_record(path: Path, record: object) -> None:
    with atomic_file(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(record))

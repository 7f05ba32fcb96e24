"""`Workspace`: named models in one directory, and the background jobs that train them."""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from viralitynet.errors import InputError
from viralitynet.workspace import validation
from viralitynet.workspace.records import Job, JobKind, ModelEntry, TrainingData, UploadPreview
from viralitynet.workspace.storage import GB, Storage, generate_id, get_default_directory

__all__ = ["Job", "ModelEntry", "TrainingData", "UploadPreview", "Workspace"]

DEFAULT_MAX_GB = 10
_POLL_INTERVAL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 15


class Workspace:
    """The models of the start page. All state is on disk, so several processes can share a workspace.

    One job runs at a time, in a process that outlives its caller.

    Args:
        directory: The default is `$VIRALITYNET_WORKSPACE`, or else `workspace` in `$VIRALITYNET_CACHE` if
            that is set, or else in the user's data directory.
        max_gb: The limit on the size of the models and uploads.
        settings: Fields of `Config` for every training run, such as {"device": "cpu"}.
    """

    def __init__(
        self,
        directory: Path | str | None = None,
        *,
        max_gb: float = DEFAULT_MAX_GB,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0 < max_gb < float("inf"):
            raise InputError("invalid_setting", t"`max_gb` is {max_gb}. It must be above 0.")
        self.storage = Storage(Path(directory or get_default_directory()), round(max_gb * GB))
        self.settings = dict(settings or {})
        with self.storage.lock:
            self.storage.collect_garbage()

    def list_models(self) -> list[ModelEntry]:
        """Return the models, oldest first."""
        return self.storage.read_entries()

    def get_model_path(self, model_id: str) -> Path:
        """Return the directory that `Predictor.load` and every command accept."""
        return self.storage.get_model_path(self.storage.read_entry(model_id).id)

    def get_selected_model(self) -> ModelEntry | None:
        """Return the model that was selected last, or else the oldest."""
        entries, selected_id = self.list_models(), self.storage.read_selected_id()
        return min(entries, key=lambda entry: entry.id != selected_id, default=None)

    def select_model(self, model_id: str) -> None:
        """Make every server of this workspace serve the model."""
        with self.storage.lock:
            self.storage.write_selected_id(self.storage.read_entry(model_id).id)

    def delete_model(self, model_id: str) -> None:
        """Delete the model, and the uploads that only it uses."""
        with self.storage.lock:
            if (job := self.get_job()) and job.model_id == model_id:
                self.dismiss_job(job.id)
            self.storage.delete_model(model_id)

    def add_upload(
        self, path: Path | str, name: str | None = None, sheet: str | None = None
    ) -> UploadPreview:
        """Copy a file into the workspace.

        Args:
            path: A table in any format that `read_posts` reads.
            name: The name to show. The default is the file's own.
            sheet: The worksheet to preview.

        Returns:
            The id for `TrainingData.uploads`, the file's columns, and the fields that they were matched to.
        """
        from viralitynet.workspace.preview import build_preview  # A job's process starts faster without it.

        path = Path(path).expanduser()
        name = validation.normalize_file_name(name or path.name)
        preview = build_preview(path, generate_id(), name, sheet)
        target = self.storage.build_upload_path(preview.id, validation.extract_suffixes(name))
        with self.storage.lock:
            self.storage.collect_garbage()
            self.storage.check_quota(path.stat().st_size)
            target.parent.mkdir(parents=True)
            shutil.copy2(path, target)  # The modification time shows which scores were not yet final.
            self.storage.write_preview(preview)
        return preview

    def start_audit(self, data: TrainingData) -> Job:
        """Start to download or read `data`, and to check whether a model can be trained on it."""
        data = validation.normalize_data(data)
        return self._start_job("audit", self.storage.describe_source(data), data, None)

    def start_training(self, data: TrainingData, name: str) -> Job:
        """Start to train a new model on `data`. Its `name` is a label, which no other model may have."""
        data, name = validation.normalize_data(data), validation.normalize_model_name(name)
        with self.storage.lock:
            if any(entry.name.casefold() == name.casefold() for entry in self.list_models()):
                raise InputError("name_in_use", t"A model is already called {name!r}. Choose another name.")
            return self._start_job("train", name, data, generate_id())

    def start_refresh(self, model_id: str, upload_id: str | None = None) -> Job:
        """Start to train a model again: on its feeds' latest days, or on its files and `upload_id`.

        A file of A/B tests replaces the earlier one, because a test that is in both would count twice.
        """
        with self.storage.lock:
            entry = self.storage.read_entry(model_id)
            data = entry.data
            if upload_id:
                data = replace(data, uploads=(*(data.uploads if data.kind == "posts" else ()), upload_id))
            return self._start_job("refresh", entry.name, validation.normalize_data(data), model_id)

    def get_job(self) -> Job | None:
        """Return the latest job, unless it was dismissed."""
        with self.storage.lock:
            job = self.storage.read_job()
            if job and job.status == "running" and not self.storage.is_worker_alive():
                return replace(job, status="interrupted")
            return job

    def wait_for_job(self) -> Job | None:
        """Return the latest job once it has ended."""
        while (job := self.get_job()) and job.status == "running":
            time.sleep(_POLL_INTERVAL_SECONDS)
        return job

    def cancel_job(self, job_id: str) -> None:
        """Stop the job if it is running, and wait for its process to exit. No model is changed."""
        with self.storage.lock:
            if (job := self._require_job(job_id)).status == "running":
                self.storage.write_job(replace(job, status="cancelled"))
                self.storage.is_worker_alive(_EXIT_TIMEOUT_SECONDS)

    def restart_job(self, job_id: str) -> Job:
        """Run a job again. Its downloads and embeddings are cached."""
        with self.storage.lock:
            job = self._require_job(job_id)
            if job.kind == "train":
                return self.start_training(job.data, job.name)
            return self._start_job(job.kind, job.name, job.data, job.model_id)

    def dismiss_job(self, job_id: str) -> None:
        """Forget a job that has ended."""
        with self.storage.lock:
            if (job := self._require_job(job_id)).status == "running":
                raise _build_busy_error(job)
            self.storage.write_job(None)
            self.storage.collect_garbage()

    def _require_job(self, job_id: str) -> Job:
        if (job := self.get_job()) is None or job.id != job_id:
            raise InputError("unknown_job", t"There is no job {job_id!r}. Another may have replaced it.")
        return job

    def _start_job(self, kind: JobKind, name: str, data: TrainingData, model_id: str | None) -> Job:
        job, storage = Job(id=generate_id(), kind=kind, name=name, data=data, model_id=model_id), self.storage
        with storage.lock:
            if (previous := self.get_job()) and previous.status == "running":
                raise _build_busy_error(previous)
            if storage.is_worker_alive(_EXIT_TIMEOUT_SECONDS):
                raise InputError("job_running", "The previous job is still stopping. Try again in a moment.")
            for upload_id in data.uploads:
                storage.read_preview(upload_id)
            shutil.rmtree(storage.temporary_directory, ignore_errors=True)
            storage.check_quota()
            storage.write_job(job)
            job = replace(job, process_id=self._spawn_worker(job.id))
            storage.write_job(job)
            storage.collect_garbage()
        return job

    def _spawn_worker(self, job_id: str) -> int:
        """Return the process id once the process holds the job lock, or has died."""
        arguments = (str(self.storage.directory), self.storage.max_bytes, job_id, self.settings)
        # -P keeps the working directory off the import path.
        command = [sys.executable, "-P", "-m", "viralitynet.workspace.worker"]
        with self.storage.log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [*command, msgspec.json.encode(arguments).decode()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log_file,
                start_new_session=True,  # Neither Ctrl-C nor a closed terminal reaches it.
            )
        assert process.stdout is not None
        with process.stdout:
            process.stdout.read()  # until the worker closes it
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
        return process.pid


def _build_busy_error(job: Job) -> InputError:
    return InputError("job_running", t"The job for {job.name!r} is running. Wait for it, or cancel it.")

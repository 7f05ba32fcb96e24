"""The process that runs one job. It reports through the job's file, and exits when that says to."""

import gc
import logging
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
from filelock import FileLock

from viralitynet.console import log, observe_progress
from viralitynet.errors import InputError
from viralitynet.io.cache import get_cache_directory
from viralitynet.workspace.records import Job
from viralitynet.workspace.storage import Storage

if TYPE_CHECKING:  # The parent waits until this process holds the job lock, so heavy imports come later.
    from viralitynet.workspace.progress import JobProgress

_REPORT_INTERVAL_SECONDS = 0.3
_MIN_FREE_BYTES = 256 << 20


def main() -> NoReturn:
    gc.set_threshold(100_000)  # Importing PyTorch creates many long-lived objects.
    directory, max_bytes, job_id, settings = msgspec.json.decode(sys.argv[1])
    storage = Storage(Path(directory), max_bytes)
    # Tasks change the working directory, to which this path may be relative.
    os.environ["VIRALITYNET_CACHE"] = str(get_cache_directory().absolute())
    with FileLock(storage.job_lock_path):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # closes the pipe on which the parent waits
        job = replace(_read_running_job(storage, job_id), process_id=os.getpid())
        threading.Thread(target=_exit_when_cancelled, args=(storage, job_id), daemon=True).start()
        storage.temporary_directory.mkdir(exist_ok=True)
        tempfile.tempdir = str(storage.temporary_directory)
        from viralitynet.workspace.progress import JobProgress

        progress = JobProgress(storage, job)
        log.handlers = [logging.StreamHandler(), progress]
        log.setLevel(logging.INFO)
        threading.Thread(target=_report_progress, args=(storage, progress), daemon=True).start()
        try:
            _run_job(storage, progress, settings)
        except BaseException as error:  # A panic of polars is not an Exception.
            _fail_job(storage, progress, error)


def _run_job(storage: Storage, progress: JobProgress, settings: dict[str, Any]) -> NoReturn:
    from viralitynet.workspace import tasks

    with observe_progress(progress.update):
        if progress.job.kind == "audit":
            _finish_job(storage, tasks.run_audit(storage, progress, settings))
        predictor = tasks.run_training(storage, progress, settings)
    with storage.lock:  # so that a job is either cancelled or saved
        _read_running_job(storage, progress.job.id)
        _finish_job(storage, tasks.save_model(storage, progress, predictor))


def _exit_when_cancelled(storage: Storage, job_id: str) -> NoReturn:
    """This thread takes no lock, because the holder of that may be waiting for this process to exit."""
    while True:
        time.sleep(_REPORT_INTERVAL_SECONDS)
        _read_running_job(storage, job_id)


def _report_progress(storage: Storage, progress: JobProgress) -> NoReturn:
    try:
        while True:
            with storage.lock:
                if _read_running_job(storage, progress.job.id) != progress.job:
                    storage.write_job(progress.job)
            _check_free_space(storage.directory, get_cache_directory())
            time.sleep(_REPORT_INTERVAL_SECONDS)
    except Exception as error:
        _fail_job(storage, progress, error)


def _check_free_space(*directories: Path) -> None:
    """Downloads and embeddings go to the cache, which the workspace's quota does not cover."""
    if any(shutil.disk_usage(path).free < _MIN_FREE_BYTES for path in directories if path.exists()):
        raise InputError(
            "disk_full", t"The server's disk has under {_MIN_FREE_BYTES >> 20} MiB left. Free some."
        )


def _read_running_job(storage: Storage, job_id: str) -> Job:
    """Exit if the job was cancelled or its workspace deleted. Every write is atomic, so that is safe."""
    job = storage.read_job()
    if job is None or (job.id, job.status) != (job_id, "running"):
        os._exit(0)
    return job


def _fail_job(storage: Storage, progress: JobProgress, error: BaseException) -> NoReturn:
    try:
        traceback.print_exception(error)
        _finish_job(storage, progress.build_failed_job(error))
    finally:  # If the failure cannot be recorded, the job counts as interrupted.
        os._exit(1)


def _finish_job(storage: Storage, job: Job) -> NoReturn:
    with storage.lock:
        _read_running_job(storage, job.id)
        shutil.rmtree(storage.temporary_directory, ignore_errors=True)
        storage.collect_garbage()
        storage.write_job(replace(job, detail=None))
        os._exit(0)


if __name__ == "__main__":
    main()

"""Train every model of a study. Each finished run is cached on disk, so an interrupted study resumes."""

import hashlib
import itertools
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np
import torch

from viralitynet.console import log, track_progress
from viralitynet.embeddings.device import select_device
from viralitynet.experiments.config import BASELINES, FORECASTS, MODEL_NAMES, NETWORKS
from viralitynet.experiments.corpus import EvaluationSplit, StudyCorpus
from viralitynet.experiments.runs import (
    ModelRun,
    RunsByModel,
    TrainingJob,
    build_network_inputs,
    run_baseline,
    run_forecast,
    run_network,
)
from viralitynet.io.atomic import atomic_file
from viralitynet.models.network.training import Trainer

CACHE_VERSION = 2  # increment it when a change to training invalidates cached runs
TIMING_SAMPLE_SIZE = 512
# Each worker holds the trend terms in memory, and needs the GIL for part of each step.
MAX_WORKERS = 4

_Runner = Callable[[TrainingJob], ModelRun]


def train_models(corpus: StudyCorpus, cache_directory: Path) -> dict[str, RunsByModel]:
    """Return the runs by split name, training and caching those that `cache_directory` lacks."""
    jobs = {cache_directory / name: job for split in corpus.splits for name, job in _iter_jobs(corpus, split)}
    finished = {path: run for path in jobs if (run := _load_run(path))}
    pending = {path: job for path, job in jobs.items() if path not in finished}
    if finished:
        log.info("Resuming: %d of %d runs are done.", len(finished), len(jobs))
    run_numbers = itertools.count(len(finished) + 1)

    def execute_job(path: Path, runner: _Runner) -> None:
        job = jobs[path]
        fold = f", fold {job.fold_index + 1}" if len(job.split.folds) > 1 else ""
        description = f"{MODEL_NAMES[job.model]}, {job.split.name} split{fold}, seed {job.seed}"
        log.info("Run %d of %d: %s", next(run_numbers), len(jobs), description)
        finished[path] = runner(job)
        with atomic_file(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **vars(finished[path]))

    if networks := {path: job for path, job in pending.items() if job.model in NETWORKS}:
        _train_networks(networks, execute_job, select_device(corpus.config.device))
    # These use every core by themselves.
    for models, runner in ((FORECASTS, run_forecast), (BASELINES, run_baseline)):
        for path in (path for path, job in pending.items() if job.model in models):
            execute_job(path, runner)

    runs: dict[str, RunsByModel] = {
        split.name: {model: [[] for _ in split.folds] for model in split.models} for split in corpus.splits
    }
    for path, job in jobs.items():
        runs[job.split.name][job.model][job.fold_index].append(finished[path])
    return runs


def _iter_jobs(corpus: StudyCorpus, split: EvaluationSplit) -> Iterator[tuple[str, TrainingJob]]:
    """Yield each job with its file name, which hashes everything that determines its result."""
    config = replace(corpus.config, device="")
    key = (CACHE_VERSION, corpus.fingerprints, corpus.encoder_identity, config, corpus.settings.shift)
    for index, fold in enumerate(split.folds):
        digest = hashlib.sha256(msgspec.json.encode(key))
        for array in (*fold.rows, fold.labels):
            digest.update(array.tobytes())
        for model in split.models:
            for seed in split.seeds[: 1 if model in BASELINES else None]:
                name = f"{split.name}{index}-{model}-{seed}-{digest.hexdigest()[:16]}.npz"
                yield name, TrainingJob(corpus, split, model, index, seed)


def _load_run(path: Path) -> ModelRun | None:
    try:
        with path.open("rb") as file:
            return ModelRun(**np.load(file))
    except FileNotFoundError:
        return None
    except zipfile.BadZipFile, EOFError, ValueError, TypeError:
        log.warning("%s is corrupt, so that run is repeated.", path)
        return None


def _train_networks(
    jobs: dict[Path, TrainingJob], execute_job: Callable[[Path, _Runner], None], device: torch.device
) -> None:
    """Train several networks at a time: a batch of 64 is too small to keep several cores busy."""
    core_count, is_cancelled = torch.get_num_threads(), threading.Event()
    worker_count = min(core_count, len(jobs), MAX_WORKERS) if device.type == "cpu" else 1
    for job in jobs.values():  # Texts are embedded here, with every core, and not by the workers.
        build_network_inputs(job)

    def run_with_progress(job: TrainingJob) -> ModelRun:
        def report_step(post_count: float) -> None:
            if is_cancelled.is_set():
                raise CancelledError
            advance(post_count * costs[job.config.use_trends])

        run = run_network(job, report_step)
        report_step((job.config.epochs - len(run.epochs)) * len(job.fold.rows.train))
        return run

    def estimate_seconds(job: TrainingJob) -> float:
        return costs[job.config.use_trends] * len(job.fold.rows.train) * job.config.epochs

    executor = ThreadPoolExecutor(worker_count, "study", torch.set_num_threads, (core_count // worker_count,))
    try:
        examples = {job.config.use_trends: job for job in jobs.values()}
        costs = {
            key: executor.submit(_measure_seconds_per_post, job).result() for key, job in examples.items()
        }
        total = np.ceil(sum(map(estimate_seconds, jobs.values())))
        duration = timedelta(seconds=np.ceil(total / worker_count))
        log.info("The %d networks need about %s, less if they stop early.", len(jobs), duration)
        with track_progress("Training the networks", total) as advance:
            # The longest first, so that the workers finish together.
            paths = sorted(jobs, key=lambda path: -estimate_seconds(jobs[path]))
            for future in as_completed(
                [executor.submit(execute_job, path, run_with_progress) for path in paths]
            ):
                future.result()
    finally:
        is_cancelled.set()
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)


def _measure_seconds_per_post(job: TrainingJob) -> float:
    trainer, train = Trainer(*build_network_inputs(job), job.config), job.fold.rows.train
    sample = np.random.default_rng(0).permutation(train)[:1] + np.arange(TIMING_SAMPLE_SIZE)
    for rows in (train[:1], train[sample % len(train)]):  # the first pass is a warm-up
        start = time.perf_counter()
        trainer.run_epoch(rows, job.fold.labels, job.config.learning_rate)
    return (time.perf_counter() - start) / len(rows)

"""Distribute encoding and scoring over a Ray cluster. Workers call the same functions as a local run."""

import logging
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from viralitynet import timeutils
from viralitynet._typing import Float16Array, IndexArray
from viralitynet.console import track_progress
from viralitynet.embeddings.encoder import BATCH_CHARACTERS, Encoder
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading
from viralitynet.posts.schema import fill_missing_timestamps
from viralitynet.predictor import Predictor
from viralitynet.predictor.reading import ModelReader
from viralitynet.predictor.storage import pack_task, unpack_task
from viralitynet.predictor.task import Task
from viralitynet.trends.table import Trends

try:
    import ray
except ImportError as error:
    raise InputError("missing_dependency", "Ray is not installed. Run: pip install '.[ray]'") from error

POSTS_PER_TASK = 2_000

_load_encoder = lru_cache(maxsize=1)(Encoder)


@contextmanager
def connect_cluster(address: str) -> Iterator[None]:
    """Join a running cluster from one of its nodes. `address` is the head's HOST:PORT, or "auto"."""
    if ray.is_initialized():
        yield
        return
    try:
        if address != "auto":  # Ray itself would retry for minutes.
            head = urlsplit(f"//{address}")
            if not (head.hostname and head.port):
                raise ValueError("expected HOST:PORT or auto")
            socket.create_connection((head.hostname, head.port), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        message = t"Cannot join a cluster at {address}: {str(error)}. Run this on a node after `ray start`."
        raise InputError("cluster_unreachable", message) from error
    try:
        yield
    finally:
        ray.shutdown()


class ClusterEncoder(Encoder):
    """An encoder that runs multi-batch jobs on the cluster, and caches the vectors on the driver."""

    def _get_batch_characters(self) -> int:
        return BATCH_CHARACTERS[self.device.type]

    def _compute_batches(
        self, batches: Iterable[IndexArray], texts: list[str], kind: str
    ) -> Iterator[tuple[IndexArray, Float16Array]]:
        batches = list(batches)
        if len(batches) < 2 or not ray.is_initialized():
            yield from super()._compute_batches(batches, texts, kind)
            return
        name = str(self.directory.resolve()) if Path(self.name).expanduser().is_dir() else self.name
        inputs = ([texts[index] for index in batch] for batch in batches)
        outputs = _map_tasks(_encode_texts, inputs, self.device.type, name, self.identity, kind)
        yield from zip(batches, outputs, strict=True)


def fit(
    address: str,
    predictor: Predictor,
    posts: Any,
    trends: Trends | None = None,
    *,
    reading: Reading | None = None,
) -> Predictor:
    """Run `predictor.fit(posts, trends, reading=reading)`, encoding the texts on the cluster."""
    with connect_cluster(address):
        return predictor.fit(posts, trends, reading=reading, open_encoder=ClusterEncoder)


def predict(
    address: str, predictor: Predictor, posts: Any, *, reading: Reading | None = None
) -> pl.DataFrame:
    """Run `predictor.predict(posts, reading=reading)` on the cluster."""
    reader = ModelReader(predictor.reading, reading, "ignored")
    return predictor.task.predict_table(partial(_distribute_posts, address, predictor), posts, reader)


def _distribute_posts(address: str, predictor: Predictor, posts: pl.DataFrame) -> pl.DataFrame:
    if posts.is_empty():
        return predictor.predict(posts)
    posts = fill_missing_timestamps(posts, timeutils.get_current_time())
    batches, device = posts.iter_slices(POSTS_PER_TASK), predictor.encoder.device.type
    results: list[pl.DataFrame] = []
    with connect_cluster(address), track_progress("Scoring", len(posts)) as advance:
        # In a list, the reference is not resolved for each task, and serves as the workers' cache key.
        for scores in _map_tasks(_score_posts, batches, device, [ray.put(pack_task(predictor.task))]):
            results.append(scores)
            advance(len(scores))
    return pl.concat(results)


def _map_tasks(function: Callable[..., Any], items: Iterable[Any], device: str, *args: Any) -> Iterator[Any]:
    """Yield `function(item, device, *args)` for each item, in order. Ray retries a dead node's tasks."""
    # max_calls=0 reuses each worker, with its loaded model.
    task = ray.remote(num_gpus=int(device == "cuda"), max_calls=0, max_retries=-1)(function)
    pending = deque(task.remote(item, device, *args) for item in items)
    try:
        while pending:
            yield ray.get(pending.popleft())
    except ray.exceptions.RayError as error:
        reason = str(getattr(error, "cause", error))
        message = t"A task failed: {reason}\nEvery node needs this version of viralitynet and the encoder."
        raise InputError("cluster_task_failed", message) from error


def _encode_texts(texts: list[str], device: str, name: str, identity: str, kind: str) -> Float16Array:
    encoder = _load_encoder(name, device=device)
    if encoder.identity != identity:
        raise InputError("encoder_mismatch", t"{socket.gethostname()} has another revision of {name}.")
    return encoder.compute(texts, kind)


def _score_posts(posts: pl.DataFrame, device: str, references: list[Any]) -> pl.DataFrame:
    return _load_task(*references, device).predict_posts(posts, store=False)


@lru_cache(maxsize=1)
def _load_task(files_reference: Any, device: str) -> Task:
    return unpack_task(ray.get(files_reference), device)

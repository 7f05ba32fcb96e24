"""An append-only disk cache of one encoder's embeddings, keyed by a hash of the text.

    vectors.f16   (rows, dimension) little-endian float16
    keys.u64      (rows,) the hash of each row's text; writing the key commits the row
    index.u64     (2, n) the first n keys in sorted order, and their rows; later rows are scanned
    about.json    the format, the encoder's name and the dimension

Vectors are synced before their keys, so a killed writer leaves only unreferenced bytes.
Writers hold a file lock, which is released when the process exits. Readers are lock-free.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout
from numpy.typing import NDArray

from viralitynet._typing import Float16Array, IndexArray
from viralitynet.embeddings.vectors import Vectors, get_file_descriptor
from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_directory, atomic_file
from viralitynet.io.cache import get_cache_directory

FORMAT = 1
KEY_BYTES = 8
MAX_METADATA_BYTES = 1024
MAX_UNINDEXED_ROWS = 32_768
BATCH_LOCK_COUNT = 64
LOCK_TIMEOUT_SECONDS = 60  # The holder of a batch lock may be suspended.

KeyArray = NDArray[np.uint64]


def hash_texts(texts: Iterable[str], kind: str) -> KeyArray:
    """Return 64-bit hashes. Among 8 million texts, the probability of any collision is 2e-6."""
    person = kind.encode()
    hashes = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8, person=person) for text in texts)
    return np.fromiter((text_hash.digest() for text_hash in hashes), "S8").view("<u8")


def get_embeddings_directory() -> Path:
    return get_cache_directory() / f"vectors-{FORMAT}"


class EmbeddingCache:
    def __init__(self, identity: str, encoder_name: str, dimension: int) -> None:
        self.identity, self.encoder_name, self.dimension = identity, encoder_name, dimension
        self.directory = get_embeddings_directory() / identity
        self.vectors_path, self.keys_path = self.directory / "vectors.f16", self.directory / "keys.u64"
        self.index_path, self.metadata_path = self.directory / "index.u64", self.directory / "about.json"

    def mark_used(self) -> None:
        with suppress(OSError):  # The cache may be new or read-only.
            os.utime(self.metadata_path)

    def count_rows(self) -> int:
        _, keys, _ = self._map_files()
        return len(keys)

    def find_vectors(self, query_keys: KeyArray) -> Vectors:
        """Return the vectors of `query_keys`, with row -1 for each cache miss."""
        (sorted_keys, sorted_rows), keys, matrix = self._map_files()
        rows = _search_keys(sorted_keys, sorted_rows, query_keys)
        if len(misses := np.flatnonzero(rows < 0)):
            tail = len(sorted_keys) + np.flatnonzero(np.isin(keys[len(sorted_keys) :], query_keys[misses]))
            tail = tail[np.argsort(keys[tail])]
            rows[misses] = _search_keys(keys[tail], tail, query_keys[misses])
        return Vectors(matrix, rows)

    def lock_missing_batches(self, batches: list[IndexArray], keys: KeyArray) -> Iterator[IndexArray]:
        """Yield the uncached part of each batch of indices into `keys`, while holding the batch's lock.

        Batches that another process has locked are retried last, when it has usually stored them.
        """
        queue = [(batch, 0) for batch in batches]
        for batch, timeout in queue:
            with _translate_write_errors(), ExitStack() as stack:
                try:
                    lock = self._get_lock(f"batch-{keys[batch[0]] % BATCH_LOCK_COUNT}")
                    stack.enter_context(lock.acquire(timeout))
                except Timeout:
                    if not timeout:
                        queue.append((batch, LOCK_TIMEOUT_SECONDS))
                        continue
                if len(misses := batch[self.find_vectors(keys[batch]).rows < 0]):
                    yield misses

    def add_vectors(self, keys: KeyArray, vectors: Float16Array) -> None:
        """Append the vectors whose keys are not cached yet. `keys` must be distinct."""
        with _translate_write_errors(), self._get_lock("write"):
            if not self.metadata_path.exists():
                metadata = {"format": FORMAT, "encoder": self.encoder_name, "dimension": self.dimension}
                with atomic_file(self.metadata_path) as path:
                    path.write_text(json.dumps(metadata), encoding="utf-8")
            cached = self.find_vectors(keys)
            is_new, row_count = cached.rows < 0, len(cached.matrix)
            if self.index_path.exists() and self.index_path.stat().st_size > 2 * KEY_BYTES * row_count:
                self.index_path.unlink()  # It points past the end of truncated files.
            with self.keys_path.open("ab") as keys_file, self.vectors_path.open("ab") as vectors_file:
                for file, row_bytes in ((keys_file, KEY_BYTES), (vectors_file, 2 * self.dimension)):
                    if file.tell() > row_bytes * row_count:
                        file.truncate(row_bytes * row_count)
                vectors_file.write(vectors[is_new].astype("<f2").tobytes())
                vectors_file.flush()
                os.fsync(vectors_file.fileno())
                keys_file.write(keys[is_new].astype("<u8").tobytes())
            self._update_index()

    def evict_rows(self, max_bytes: int) -> None:
        """Keep the newest rows that fit in `max_bytes`. Existing `Vectors` go on reading the old files."""
        with self._get_lock("write"):
            for stale_directory in self.directory.parent.glob(f".{self.identity}.*"):
                shutil.rmtree(stale_directory)
            row_bytes = 2 * self.dimension + 3 * KEY_BYTES  # vector, key and index entry
            if (row_count := (max_bytes - MAX_METADATA_BYTES) // row_bytes) <= 0:
                shutil.rmtree(self.directory.rename(self.directory.with_name(f".{self.identity}.removed")))
                return
            index, keys, matrix = self._map_files()
            with atomic_directory(self.directory) as directory:
                shutil.copy2(self.metadata_path, directory)
                keys[-row_count:].tofile(directory / self.keys_path.name)
                matrix[-row_count:].tofile(directory / self.vectors_path.name)
                del index, keys, matrix  # Windows cannot move a mapped file.
            self._update_index()

    def _get_lock(self, name: str) -> BaseFileLock:
        # Outside self.directory, which eviction may remove.
        return FileLock(self.directory.parent / ".locks" / f"{self.identity}.{name}")

    def _update_index(self) -> None:
        index, keys, _ = self._map_files()
        indexed_count = index.shape[1]
        if len(keys) - indexed_count <= max(MAX_UNINDEXED_ROWS, indexed_count // 64):
            return
        for stale_file in self.directory.glob(".*.part"):
            stale_file.unlink()
        tail = indexed_count + np.argsort(keys[indexed_count:]).astype(np.uint64)
        # Rebinding `index` unmaps the file, which Windows could not replace otherwise.
        index = np.insert(index, np.searchsorted(index[0], keys[tail]), [keys[tail], tail], axis=1)
        with atomic_file(self.index_path) as path:
            index.tofile(path)

    def _map_files(self) -> tuple[KeyArray, KeyArray, Float16Array]:
        """Memory-map a consistent snapshot of the index, the keys and the vectors."""
        empty = np.empty(0, np.uint64)
        with suppress(FileNotFoundError, NotADirectoryError), self.vectors_path.open("rb") as vectors_file:
            index = np.asarray(_map_rows(self.index_path, "<u8")) if self.index_path.exists() else empty
            keys = np.asarray(_map_rows(self.keys_path, "<u8"))
            matrix = _map_rows(self.vectors_path, "<f2", self.dimension, max_rows=len(keys))
            get_file_descriptor(matrix)
            # A concurrent eviction replaces the files, so these mappings would be inconsistent.
            if os.path.samestat(os.fstat(vectors_file.fileno()), self.vectors_path.stat()):
                keys = keys[: len(matrix)]
                return (index if _is_valid_index(index, keys) else empty).reshape(2, -1), keys, matrix
        return empty.reshape(2, 0), empty, np.empty((0, self.dimension), np.float16)


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        directory = get_cache_directory()
        raise InputError(
            "cache_not_writable",
            t"Cannot write to the cache in {directory}: {error.strerror}. Existing entries are intact. "
            t"Free disk space with `viralitynet cache trim`, or set VIRALITYNET_CACHE to another directory.",
        ) from error


def _map_rows(path: Path, dtype: str, *row_shape: int, max_rows: int = 2**62) -> NDArray[Any]:
    with path.open("rb") as file:
        row_count = min(max_rows, os.fstat(file.fileno()).st_size // np.dtype((dtype, row_shape)).itemsize)
        shape = (row_count, *row_shape)
        return np.memmap(file, dtype, "r", shape=shape) if row_count else np.empty(shape, dtype)


def _is_valid_index(index: KeyArray, keys: KeyArray) -> bool:
    """Detect truncation: the last row in the flat `index` must hold its last sorted key."""
    count, remainder = divmod(len(index), 2)
    is_in_bounds = not remainder and 0 < count <= len(keys) and index[-1] < len(keys)
    return bool(is_in_bounds and keys[index[-1]] == index[count - 1])


def _search_keys(sorted_keys: KeyArray, sorted_rows: NDArray[Any], query_keys: KeyArray) -> IndexArray:
    rows = np.full(len(query_keys), -1)
    if len(sorted_keys):
        order = np.argsort(query_keys)  # Sorted queries read the index sequentially.
        positions = np.searchsorted(sorted_keys, query_keys[order]).clip(max=len(sorted_keys) - 1)
        is_hit = sorted_keys[positions] == query_keys[order]
        rows[order[is_hit]] = sorted_rows[positions[is_hit]]
    return rows

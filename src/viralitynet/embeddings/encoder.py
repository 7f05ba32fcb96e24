"""Embed titles and bodies as unit vectors, through the embedding cache."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from viralitynet._typing import Float16Array, Float32Array, IndexArray
from viralitynet.config import MPNET, split_layer_count
from viralitynet.console import track_progress
from viralitynet.embeddings.cache import EmbeddingCache, hash_texts
from viralitynet.embeddings.device import select_device
from viralitynet.embeddings.fallback import SentenceTransformersBackend
from viralitynet.embeddings.model_files import ERROR_HINT, is_model2vec, locate_model
from viralitynet.embeddings.packed.backend import PackedBackend, supports_model
from viralitynet.embeddings.static import StaticBackend
from viralitynet.embeddings.vectors import Vectors
from viralitynet.errors import InputError

BODY_CHUNK_CHARACTERS = 400  # characters
BATCH_CHARACTERS = {"cpu": 80_000, "cuda": 2_000_000}  # per core or GPU, between two cache writes
RECENT_VECTOR_COUNT = 8192
SPECIAL_TOKEN_CHARACTERS = 8  # the cost of a text's two special tokens


class Encoder:
    """A thread-safe sentence encoder. Its `identity` hashes the model's Hub revision or its files.

    Args:
        name: A sentence-transformers or model2vec model: its name on the Hugging Face Hub, or a directory.
            A suffix such as `:3` runs only the first layers of a BERT or MPNet model.
        device: auto, cpu, cuda or cuda:N.
    """

    def __init__(self, name: str | Path = MPNET, *, device: str = "auto") -> None:
        self.name, self.device = str(name), select_device(device)
        try:
            model_name, layer_count = split_layer_count(self.name)
            self.directory, identity = locate_model(model_name)
            self.identity = f"{identity}-{layer_count}" if layer_count else identity
            self.backend = _open_backend(self.directory, self.device, layer_count)
        except InputError:
            raise
        except Exception as error:  # Each file format's reader has its own exception types.
            reason = f"{type(error).__name__}: {error}"
            message = t"The encoder {name} is damaged or unsupported ({reason}). {ERROR_HINT}"
            raise InputError("encoder_damaged", message) from error
        self.dimension: int = self.backend.dimension
        self._recent_vectors: dict[int, Float16Array] = {}
        # If set, the models read titles through this encoder too.
        self.title_encoder: Encoder | None = None

    def encode(self, texts: Iterable[str | None], *, store: bool = True) -> Float32Array:
        """Embed texts.

        Args:
            texts: The texts. None is the empty text.
            store: Whether to write new vectors to the cache, which is always read.

        Returns:
            (texts, dimension) unit vectors, rounded to float16 whether new or cached.
        """
        return self.embed_texts(texts, store=store)[:]

    def embed_texts(self, texts: Iterable[str | None], *, store: bool = True) -> Vectors:
        """Like `encode`, but the vectors are read lazily."""
        return self._embed_with_cache(_validate_texts(texts), "text", store)

    def embed_bodies(self, bodies: Iterable[str | None], *, store: bool = True) -> Vectors:
        """Embed each body as the normalized mean of its chunks, and a blank body as zeros."""
        texts = _validate_texts(bodies)
        indices = [index for index, text in enumerate(texts) if text and not text.isspace()]
        vectors = self._embed_with_cache([texts[index] for index in indices], "body", store)
        rows = np.full(len(texts), -1)
        rows[indices] = vectors.rows
        return Vectors(vectors.matrix, rows)

    def compute(self, texts: list[str], kind: str) -> Float16Array:
        """Run the model without the cache. `kind` is "text" or "body"."""
        texts = [text.encode(errors="replace").decode() for text in texts]  # Replace lone surrogates.
        if kind == "text":
            return normalize(self.backend(texts)).half().numpy()
        bodies = [split_body(text) for text in texts]
        vectors = normalize(self.backend([chunk for chunks in bodies for chunk in chunks]))
        sums = [body.sum(dim=0) for body in torch.split(vectors, list(map(len, bodies)))]
        return normalize(torch.stack(sums)).half().numpy()

    def _compute_batches(
        self, batches: Iterable[IndexArray], texts: list[str], kind: str
    ) -> Iterator[tuple[IndexArray, Float16Array]]:
        return ((batch, self.compute([texts[index] for index in batch], kind)) for batch in batches)

    def _get_batch_characters(self) -> int:
        worker_count = torch.get_num_threads() if self.device.type == "cpu" else 1
        return BATCH_CHARACTERS[self.device.type] * worker_count

    def _embed_with_cache(self, texts: list[str], kind: str, store: bool) -> Vectors:
        if not texts:
            return Vectors(np.empty((0, self.dimension), np.float16))
        if isinstance(self.backend, StaticBackend):  # Computing its vectors is faster than looking them up.
            batches = self._split_batches(np.arange(len(texts)), texts)
            return Vectors(
                np.concatenate([self.compute([texts[index] for index in batch], kind) for batch in batches])
            )
        cache, keys = EmbeddingCache(self.identity, self.name, self.dimension), hash_texts(texts, kind)
        vectors = cache.find_vectors(keys)
        if store:
            cache.mark_used()
        while (is_missing := vectors.rows < 0).any():  # Repeats only after a concurrent eviction.
            _, unique_indices, rows = np.unique(keys, return_index=True, return_inverse=True)
            if not store:
                matrix = vectors[unique_indices].astype(np.float16)
                for row, key in enumerate(keys[unique_indices].tolist()):
                    if (vector := self._recent_vectors.get(key)) is not None:
                        matrix[row], is_missing[unique_indices[row]] = vector, False
            # Batches ignore the cache's contents, so processes with the same texts can share the work.
            batches = self._split_batches(np.sort(unique_indices), texts)
            batches = [batch for batch in batches if is_missing[batch].any()]
            if store:
                pending = cache.lock_missing_batches(batches, keys)
            else:
                pending = (batch[is_missing[batch]] for batch in batches)
            label = "Encoding bodies" if kind == "body" else "Encoding"
            progress = track_progress(label, int(is_missing[unique_indices].sum()))
            with progress if len(batches) > 1 else nullcontext(lambda _: None) as advance:
                for batch, embeddings in self._compute_batches(pending, texts, kind):
                    if store:
                        cache.add_vectors(keys[batch], embeddings)
                    else:
                        matrix[rows[batch]] = embeddings
                        self._remember_vectors(keys[batch].tolist(), embeddings)
                    advance(len(batch))
            vectors = cache.find_vectors(keys) if store else Vectors(matrix, rows)
        return vectors

    def _remember_vectors(self, keys: list[int], vectors: Float16Array) -> None:
        """Keep the latest vectors that are not stored, so that a watch encodes each title once."""
        self._recent_vectors.update(zip(keys, vectors, strict=True))
        if len(self._recent_vectors) > 2 * RECENT_VECTOR_COUNT:
            self._recent_vectors = dict(list(self._recent_vectors.items())[-RECENT_VECTOR_COUNT:])

    def _split_batches(self, indices: IndexArray, texts: list[str]) -> list[IndexArray]:
        costs = np.fromiter(map(len, texts), np.int64)[indices] + SPECIAL_TOKEN_CHARACTERS
        return np.split(indices, np.flatnonzero(np.diff(costs.cumsum() // self._get_batch_characters())) + 1)


def _open_backend(
    directory: Path, device: torch.device, layer_count: int | None
) -> PackedBackend | StaticBackend | SentenceTransformersBackend:
    if supports_model(directory):
        return PackedBackend(directory, device, layer_count)
    if layer_count:
        raise InputError(
            "invalid_layer_count", t"Only BERT and MPNet can be truncated. Remove :{layer_count}."
        )
    return (
        StaticBackend(directory)
        if is_model2vec(directory)
        else SentenceTransformersBackend(directory, device)
    )


def split_body(body: str) -> list[str]:
    return [
        body[start : start + BODY_CHUNK_CHARACTERS] for start in range(0, len(body), BODY_CHUNK_CHARACTERS)
    ]


def _validate_texts(texts: Iterable[str | None]) -> list[str]:
    if isinstance(texts, str):
        raise InputError("invalid_texts", "Pass a list of texts, not one string: encode([text]).")
    strings = ["" if text is None else text for text in texts]
    for text_type in set(map(type, strings)):
        if not issubclass(text_type, str):
            raise InputError("invalid_texts", t"A text is a {text_type.__name__}. Pass strings or None.")
    return strings

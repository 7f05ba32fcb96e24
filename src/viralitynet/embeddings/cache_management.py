"""Inspect and trim the cache."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, field

from viralitynet.embeddings.cache import EmbeddingCache, get_embeddings_directory
from viralitynet.errors import InputError
from viralitynet.io.cache import get_cache_directory


class CacheEntry(Struct):
    encoder: str
    identity: str
    dimension: int
    text_count: int = field(name="texts")
    bytes: int
    last_used: datetime


class CacheInfo(Struct):
    directory: str = field(name="folder")
    entries: list[CacheEntry] = field(name="vectors")  # one per encoder, most recently used first
    vector_bytes: int
    download_bytes: int


def get_cache_info() -> CacheInfo:
    entries = [_read_entry(path) for path in get_embeddings_directory().glob("[!.]*/")]
    entries.sort(key=lambda entry: entry.last_used, reverse=True)
    root, vector_bytes = get_cache_directory(), sum(entry.bytes for entry in entries)
    return CacheInfo(str(root), entries, vector_bytes, _count_bytes(root / "downloads"))


def trim_cache(max_bytes: int, encoder: str | None = None) -> None:
    """Evict the least recently used encoders' oldest rows. `encoder`, a name or identity, selects one."""
    entries = get_cache_info().entries
    if encoder is not None:
        entries = [
            entry for entry in entries if encoder in (entry.encoder, Path(entry.encoder).name, entry.identity)
        ]
        if not entries:
            message = t"The cache has no vectors of {encoder!r}. `viralitynet cache` lists its encoders."
            raise InputError("encoder_not_cached", message)
    for entry in entries:
        if entry.bytes > max_bytes:
            cache = EmbeddingCache(entry.identity, entry.encoder, entry.dimension)
            cache.evict_rows(max_bytes if entry.text_count else 0)
        max_bytes = max(max_bytes - entry.bytes, 0)


def _read_entry(directory: Path) -> CacheEntry:
    identity, size = directory.name, _count_bytes(directory)
    try:
        metadata = json.loads((directory / "about.json").read_bytes())
        cache = EmbeddingCache(identity, metadata["encoder"], metadata["dimension"])
    except OSError, ValueError, KeyError:
        return CacheEntry("(damaged)", identity, 0, 0, size, datetime.fromtimestamp(0, UTC))
    last_used = datetime.fromtimestamp(int(cache.metadata_path.stat().st_mtime), UTC)
    return CacheEntry(cache.encoder_name, identity, cache.dimension, cache.count_rows(), size, last_used)


def _count_bytes(directory: Path) -> int:
    total = 0
    for file in filter(Path.is_file, directory.rglob("*")):
        with suppress(FileNotFoundError):  # Another process may remove it.
            total += file.stat().st_size
    return total

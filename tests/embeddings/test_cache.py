"""The embedding cache stays correct under concurrency, crashes, truncation and eviction."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from viralitynet.embeddings.cache import EmbeddingCache, hash_texts
from viralitynet.embeddings.cache_management import get_cache_info, trim_cache
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError

TEXTS = [f"Story number {number}" for number in range(1500)]

# After it reads a line, it encodes TEXTS in small batches and prints the size of each batch that it computes.
WRITER_SCRIPT = f"""
import sys
from viralitynet.embeddings.encoder import Encoder

class LoggingEncoder(Encoder):
    def _get_batch_characters(self):
        return 500

    def compute(self, texts, kind):
        print(len(texts), flush=True)
        return super().compute(texts, kind)

encoder = LoggingEncoder(sys.argv[1], device="cpu")
print("ready", flush=True)
input()
encoder.embed_texts([f"Story number {{number}}" for number in range({len(TEXTS)})])
"""


def start_writers(model_directory, count):
    command = [sys.executable, "-c", WRITER_SCRIPT, str(model_directory)]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * count
    for process in processes:
        print(file=process.stdin, flush=True)
    return processes


def build_rows(start, stop):
    """Return keys, and vectors that encode their row number in base 100."""
    numbers = np.arange(start, stop)
    return hash_texts(map(str, numbers), "text"), np.stack(divmod(numbers, 100), 1).astype(np.float16)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("text", [0x4334F36635D06A48, 0x588D95B0482C555E, 0x1B2DE85E466A9647, 0x0C3A71403A62B9B2]),
        ("body", [0x56142A146D887CEC, 0x57CBB440D3952DC2, 0x0AD3031C721AD8D5, 0x1621D5149021F1B5]),
    ],
)
def test_hash_texts_matches_released_values(kind, expected):
    """The values come from release 0.1.0. Existing caches depend on them."""
    assert hash_texts(["Comet", "", "café 🚀", "\ud83d"], kind).tolist() == expected


def test_encode_computes_each_text_once_and_stores_no_plaintext(minilm, computed_texts, cache_directory):
    first = minilm.encode(["a secret plan", "b", "a secret plan"])
    second = minilm.encode(["c", "a secret plan"])
    minilm.embed_bodies(["a secret body"] * 2)
    minilm.embed_bodies(["a secret body"])
    assert computed_texts == ["a secret plan", "b", "c", "a secret body"]
    np.testing.assert_array_equal(first[[0, 2]], second[[1, 1]])
    assert not any(b"secret" in path.read_bytes() for path in cache_directory.rglob("*") if path.is_file())


def test_encode_without_store_only_reads_cache(minilm, computed_texts, cache_directory):
    minilm.encode(["draft"], store=False)
    assert not cache_directory.exists()
    (cached,) = minilm.encode(["cached"])
    modification_times = {path: path.stat().st_mtime_ns for path in cache_directory.rglob("*")}
    np.testing.assert_array_equal(minilm.encode(["draft", "cached", "draft"], store=False)[1], cached)
    assert computed_texts == ["draft", "cached"]  # The encoder keeps recent vectors in memory.
    assert {path: path.stat().st_mtime_ns for path in cache_directory.rglob("*")} == modification_times


def test_encode_shares_work_between_processes(tiny_directory, computed_texts):
    outputs = [process.communicate()[0] for process in start_writers(tiny_directory, 2)]
    computed_count = sum(int(size) for output in outputs for size in output.split())
    assert computed_count == len(TEXTS) == get_cache_info().entries[0].text_count
    encoder = Encoder(tiny_directory, device="cpu")
    cached = encoder.encode(TEXTS)
    assert not computed_texts
    np.testing.assert_allclose(cached, encoder.compute(TEXTS, "text"), atol=1e-3)


def test_encode_resumes_after_sigkill(tiny_directory, computed_texts):
    (process,) = start_writers(tiny_directory, 1)
    *stored_batch_sizes, _ = (int(process.stdout.readline()) for _ in range(5))
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    encoder = Encoder(tiny_directory, device="cpu")
    vectors = encoder.encode(TEXTS)
    assert 0 < len(computed_texts) <= len(TEXTS) - sum(stored_batch_sizes)
    np.testing.assert_allclose(vectors, encoder.compute(TEXTS, "text"), atol=1e-3)


def test_encode_computes_locked_batch_after_timeout(minilm, monkeypatch):
    monkeypatch.setattr("viralitynet.embeddings.cache.LOCK_TIMEOUT_SECONDS", 0.1)
    cache = EmbeddingCache(minilm.identity, "", 384)
    lock_holder = cache.lock_missing_batches([np.array([0])], hash_texts(["a"], "text"))
    next(lock_holder)
    with ThreadPoolExecutor() as executor:
        assert executor.submit(minilm.encode, ["a"]).result().any()


def test_encode_reports_unwritable_cache(minilm, cache_directory):
    cache_directory.write_text("a file")
    with pytest.raises(InputError, match="VIRALITYNET_CACHE") as raised:
        minilm.encode(["a"])
    assert (raised.value.code, raised.value.values["directory"]) == ("cache_not_writable", cache_directory)


def test_encode_survives_concurrent_eviction(minilm, monkeypatch):
    compute, batches = minilm.compute, []

    def evict_and_compute(texts, kind):
        batches.append(texts)
        if len(batches) == 3:
            trim_cache(0)
        return compute(texts, kind)

    monkeypatch.setattr(minilm, "compute", evict_and_compute)
    monkeypatch.setattr(minilm, "_get_batch_characters", lambda: 100)
    np.testing.assert_allclose(minilm.encode(TEXTS[:20]), compute(TEXTS[:20], "text"), atol=2e-3)
    assert sum(map(len, batches)) > 20


@pytest.mark.parametrize("file_name", ["vectors.f16", "keys.u64", "index.u64"])
@pytest.mark.parametrize("size_change", [-1003, -1600, 3, 64, None])
def test_find_vectors_is_correct_after_file_is_resized_or_deleted(file_name, size_change, monkeypatch):
    monkeypatch.setattr("viralitynet.embeddings.cache.MAX_UNINDEXED_ROWS", 100)
    cache, (keys, expected) = EmbeddingCache("id", "name", 2), build_rows(0, 1000)
    cache.add_vectors(keys[:500], expected[:500])
    path = cache.directory / file_name
    if size_change is None:
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size + size_change)
    vectors = cache.find_vectors(keys)
    np.testing.assert_array_equal(vectors[vectors.rows >= 0], expected[vectors.rows >= 0])
    cache.add_vectors(keys[::-1], expected[::-1])
    np.testing.assert_array_equal(cache.find_vectors(keys)[:], expected)


def test_add_vectors_is_thread_safe_across_index_updates(monkeypatch):
    monkeypatch.setattr("viralitynet.embeddings.cache.MAX_UNINDEXED_ROWS", 300)
    cache = EmbeddingCache("id", "name", 2)

    def add_and_read_rows(start):
        keys, vectors = build_rows(start, start + 200)
        cache.add_vectors(keys, vectors)
        np.testing.assert_array_equal(cache.find_vectors(keys)[:], vectors)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(add_and_read_rows, range(0, 3000, 100)))
    assert cache.count_rows() == 3100
    keys, _ = build_rows(3000, 3200)
    assert (cache.find_vectors(keys).rows >= 0).tolist() == [True] * 100 + [False] * 100
    sorted_keys, rows = np.fromfile(cache.directory / "index.u64", "<u8").reshape(2, -1)
    stored_keys = np.fromfile(cache.directory / "keys.u64", "<u8")
    assert len(rows) >= 2800
    assert sorted_keys.tolist() == stored_keys[rows].tolist() == sorted(stored_keys[: len(rows)].tolist())


def test_cache_command_shows_and_trims_entries(cli, cache_directory, monkeypatch):
    monkeypatch.setattr("viralitynet.embeddings.vectors.MAX_RESIDENT_BYTES", 0)
    expected = {"folder": str(cache_directory), "vectors": [], "vector_bytes": 0, "download_bytes": 0}
    assert cli("cache", "--json").json == expected
    old_cache, new_cache = EmbeddingCache("1", "someone/old", 2), EmbeddingCache("2", "someone/new", 2)
    keys, vectors = build_rows(0, 2000)
    old_cache.add_vectors(keys, vectors)
    new_cache.add_vectors(keys, vectors)
    os.utime(old_cache.directory / "about.json", (1e9, 1e9))
    (cache_directory / "downloads").mkdir()
    (cache_directory / "downloads" / "day").write_bytes(b"x" * 5000)
    open_vectors = old_cache.find_vectors(keys)
    assert "5.0 kB of downloads" in cli("cache").stdout

    info = cli("cache", "trim", "--max-size", "40 kB", "--json").json
    assert info["vector_bytes"] <= 40_000
    new_entry, old_entry = info["vectors"]
    assert list(new_entry) == ["encoder", "identity", "dimension", "texts", "bytes", "last_used"]
    assert (new_entry["encoder"], old_entry["encoder"]) == ("someone/new", "someone/old")
    assert new_entry["texts"] == 2000 > old_entry["texts"] > 0
    newest_rows = slice(-old_entry["texts"], None)
    np.testing.assert_array_equal(old_cache.find_vectors(keys[newest_rows])[:], vectors[newest_rows])

    info = cli("cache", "--json", "trim", "--max-size", "0", "--encoder", "old").json
    assert ([entry["identity"] for entry in info["vectors"]], info["download_bytes"]) == (["2"], 5000)
    np.testing.assert_array_equal(open_vectors[:], vectors)
    for *options, invalid_value in (["2"], ["1,5GB"], ["0", "--encoder", "../2"]):
        result = cli("cache", "trim", "--max-size", *options, invalid_value)
        assert (result.code, repr(invalid_value) in result.stderr) == (2, True)
    assert new_cache.count_rows() == 2000

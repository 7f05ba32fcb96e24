"""Encoding compared with sentence-transformers and peak matmul throughput, and the cache at 8 million texts.

To time the peer's ONNX and OpenVINO backends too, set PEER_PYTHON to the Python of a separate environment
with `sentence-transformers[onnx,openvino]` and `torch==2.13.0`, since their export needs `torch.jit.trace`.
To time the float32 path on a newer CPU, set
ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import normalize

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_process
from viralitynet.config import MINILM, MPNET
from viralitynet.embeddings.cache import EmbeddingCache
from viralitynet.embeddings.device import has_native_bf16
from viralitynet.embeddings.encoder import Encoder, split_body
from viralitynet.embeddings.fallback import load_sentence_transformer
from viralitynet.embeddings.model_files import read_json
from viralitynet.embeddings.packed.thread_pool import map_on_cores
from viralitynet.embeddings.packed.transformer import Linear

WORKLOADS = {"mpnet": (MPNET, 1000, 60), "minilm": (MINILM, 3000, 200)}  # model, title count, body count
CORPORA = ("politics", "crypto", "news", "hackernews")
GPU_WORKLOAD_FACTOR = 20


def run(context: BenchmarkContext) -> Iterator[Row]:
    factor = 1 if context.device == "cpu" else GPU_WORKLOAD_FACTOR
    for label, (name, title_count, body_count) in WORKLOADS.items():
        if context.is_selected(f"{label}-titles"):
            yield from compare_with_peers(
                context, label, name, "titles", sample_titles(context, factor * title_count)
            )
        if context.is_selected(f"{label}-bodies"):
            yield from compare_with_peers(
                context, label, name, "bodies", sample_bodies(context, factor * body_count)
            )
        if context.is_selected(f"{label}-one"):
            yield measure_latency(context, label, Encoder(name, device=context.device))
    if context.is_selected("growth"):
        encoder, titles = Encoder(MINILM, device=context.device), sample_titles(context, 10_000)
        small, large = (
            measure_cold_cache(context, encoder, "titles", texts) for texts in (titles[::10], titles)
        )
        note = f"{large.seconds / small.seconds:.1f} times the time of a tenth"
        yield Row("encode, minilm", "Python", f"{len(titles):,} titles", large, note=note)
    if context.is_selected("cache"):
        yield from measure_large_cache(context)


def sample_titles(context: BenchmarkContext, count: int) -> list[str]:
    if context.data_directory is None:
        return sample_distinct_texts(context.load_posts("", 2 * count)["title"].to_list(), count)
    titles = [title for corpus in CORPORA for title in context.load_posts(corpus, count)["title"]]
    return sample_distinct_texts(titles, count)


def sample_bodies(context: BenchmarkContext, count: int) -> list[str]:
    placeholders = ("", "[removed]", "[deleted]")
    bodies = [body for body in context.load_posts("crypto")["selftext"] if body.strip() not in placeholders]
    return sample_distinct_texts(bodies, count)


def sample_distinct_texts(texts: list[str], count: int) -> list[str]:
    """Duplicates would bias the comparison, because only `Encoder` skips them."""
    texts = sorted(set(texts))
    return [texts[index] for index in np.random.default_rng(0).permutation(len(texts))[:count]]


def measure_cold_cache(context: BenchmarkContext, encoder: Encoder, kind: str, texts: list[str]) -> Timing:
    """Time encoding, including hashing, writing to an empty cache and reading back."""
    embed = encoder.embed_texts if kind == "titles" else encoder.embed_bodies
    embed(texts[:8], store=False)
    context.reset_cache()
    return measure_call(lambda: embed(texts)[:])


def compare_with_peers(
    context: BenchmarkContext, label: str, name: str, kind: str, texts: list[str]
) -> Iterator[Row]:
    context.reset_cache()
    encoder = Encoder(name, device=context.device)
    chunks_by_text = [split_body(text) if kind == "bodies" else [text] for text in texts]
    chunks = [chunk for text_chunks in chunks_by_text for chunk in text_chunks]
    chunk_offsets = np.cumsum([0, *map(len, chunks_by_text[:-1])])
    texts_path, vectors_path = (
        context.temporary_directory / "texts.json",
        context.temporary_directory / "vectors.npy",
    )
    texts_path.write_text(json.dumps(chunks), encoding="utf-8")

    timing = measure_cold_cache(context, encoder, kind, texts)
    token_count = sum(map(len, encoder.backend.tokenizer.encode_batch(chunks)))
    utilization = token_count * estimate_min_seconds_per_token(encoder) / timing.seconds
    size = f"{len(texts):,} {kind}, {token_count / len(texts):.0f} tokens each"
    precision, interpreters = "fp32", {"defaults": sys.executable}
    if has_native_bf16(encoder.device):
        precision, interpreters["bf16"] = "bf16", sys.executable
    if instruction_set := os.environ.get("ONEDNN_MAX_CPU_ISA"):
        precision += f", limited to {instruction_set}"
    if peer_python := os.environ.get("PEER_PYTHON"):
        interpreters |= {"openvino": peer_python, "onnx": peer_python}

    script = Path(__file__).with_name("encoding_peer.py")
    for variant, python in interpreters.items():
        process = measure_process(
            python, "-P", script, encoder.directory, variant, context.device, texts_path, vectors_path
        )
        peer_timing = Timing(float(process.result.split()[-1]), process.peak_mb)
        vectors = normalize(np.add.reduceat(normalize(np.load(vectors_path)), chunk_offsets))
        if variant == "defaults":
            fp32_vectors, cosines = vectors, (vectors * normalize(timing.result)).sum(axis=1)
            note = (
                f"{len(texts) / timing.seconds:,.0f} a second, {utilization:.0%} of peak matmul throughput; "
            )
            note += f"cosine to fp32: mean {cosines.mean():.5f}, minimum {cosines.min():.5f}"
        else:
            note = f"the peer's mean cosine to fp32: {(vectors * fp32_vectors).sum(axis=1).mean():.5f}"
        peer = f"sentence-transformers, {variant}"
        yield Row(f"encode, {label}, {precision}", "Python", size, timing, peer, peer_timing, note)


def estimate_min_seconds_per_token(encoder: Encoder) -> float:
    """Return the cost of a token's linear layers alone, at the throughput of a large matmul on all cores."""
    config, dtype = read_json(encoder.directory / "config.json"), encoder.backend.transformer.dtype
    hidden_size, intermediate_size = config["hidden_size"], config["intermediate_size"]
    multiplication_count = (
        config["num_hidden_layers"] * hidden_size * (4 * hidden_size + 2 * intermediate_size)
    )
    if encoder.device.type == "cuda":
        matrix = torch.randn(8192, 8192, dtype=dtype, device=encoder.device)
        timing = measure_call(lambda: [matrix @ matrix for _ in range(10)][-1][0, 0].item(), repeat=3)
        return multiplication_count * timing.seconds / (10 * 8192**3)
    layer = Linear(torch.randn(768, 3072).to(dtype), torch.zeros(768, dtype=dtype))
    inputs = [torch.randn(512, 3072).to(dtype)] * 10 * torch.get_num_threads()
    timing = measure_call(lambda: [None for _ in map_on_cores(layer, inputs)], repeat=7)
    return multiplication_count * timing.seconds / (len(inputs) * 512 * 3072 * 768)


def measure_latency(context: BenchmarkContext, label: str, encoder: Encoder) -> Row:
    context.reset_cache()
    titles = sample_titles(context, 40)

    def measure_median(encode: Callable[[list[str]], object]) -> Timing:
        return Timing(float(np.median([measure_call(partial(encode, [title])).seconds for title in titles])))

    peer_model, peer = (
        load_sentence_transformer(encoder.directory, encoder.device),
        "sentence-transformers, defaults",
    )
    timing, peer_timing = (
        measure_median(partial(encoder.encode, store=False)),
        measure_median(peer_model.encode),
    )
    return Row(f"encode, {label}", "Python", "1 title", timing, peer, peer_timing, f"median of {len(titles)}")


def measure_large_cache(context: BenchmarkContext, row_count: int = 8_000_000) -> Iterator[Row]:
    """The default `row_count` needs 6 GB of disk space."""
    context.reset_cache()
    rng, size = np.random.default_rng(0), f"{row_count:,} random vectors"
    keys = rng.integers(0, 2**64, row_count, np.uint64)
    vectors = rng.random((50_000, 384), np.float32).astype(np.float16)
    cache = EmbeddingCache("large", "random", 384)  # It maps its files again in each call.
    for batch_keys in keys.reshape(-1, len(vectors)):
        cache.add_vectors(batch_keys, vectors)

    timing = measure_call(lambda: cache.find_vectors(keys[-1:])[:], repeat=20)
    yield Row("cache: open, and read one", "Python", size, timing)
    lookup = measure_call(lambda: cache.find_vectors(keys))
    yield Row("cache: find all", "Python", size, lookup)
    batches = rng.integers(0, row_count, (400, 256))
    timing = measure_call(lambda: [lookup.result[batch].shape for batch in batches])
    note = f"{batches.size / timing.seconds:,.0f} rows a second"
    yield Row("cache: read 400 random batches of 256", "Python", size, timing, note=note)

"""The training loop compared with a literal implementation of the paper, and its memory at the paper's size.

The vectors are random: speed and memory do not depend on their values.
"""

import operator
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_process
from tests.literal import LiteralNet, literal_focal_loss
from viralitynet.config import Config
from viralitynet.embeddings.device import has_native_bf16
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.models.network import training
from viralitynet.trends.windows import Windows

DIMENSION, TERM_COUNT, DAY_COUNT = 768, 512, 1095
LITERAL_BATCH_SIZE = 64
METADATA_ENCODER = MetadataEncoder(list("abcdefghij"), [2021, 2022, 2023], [1.0] * 4, {})


def generate_vectors(count: int, path: Path) -> Vectors:
    """Return random vectors that are memory-mapped, like those of the cache."""
    block = (np.random.default_rng(0).normal(size=(8192, DIMENSION)) / DIMENSION**0.5).astype(np.float16)
    with path.open("wb") as file:
        for start in range(0, count, len(block)):
            file.write(block[: count - start].tobytes())
    return Vectors(np.memmap(path, np.float16, "r", shape=(count, DIMENSION)))


def generate_inputs(post_count: int, day_count: int, directory: Path) -> NetworkInputs:
    """Every window is full, half of each day's terms are new, and a third of the posts have a body."""
    rng = np.random.default_rng(0)
    index = (np.arange(day_count)[:, None] * TERM_COUNT // 2 + np.arange(TERM_COUNT)).astype(np.int32)
    terms = generate_vectors(int(index.max()) + 1, directory / "terms")
    bodies = generate_vectors(post_count // 3, directory / "bodies").matrix
    has_body = rng.random(post_count) < 1 / 3
    texts = TextEmbeddings(
        generate_vectors(post_count, directory / "titles"),
        Vectors(bodies, np.where(has_body, rng.integers(len(bodies), size=post_count), -1)),
    )
    windows = Windows([""] * len(terms), index, np.ones(index.shape), np.ones(index.shape))
    trends = TrendContext(windows, terms, np.sort(rng.integers(day_count, size=post_count)))
    indices = rng.integers(1, 11, size=post_count), rng.integers(3, size=post_count)
    return NetworkInputs(texts, trends, rng.random((post_count, 9), np.float32), *indices)


def build_epoch_runner(inputs: NetworkInputs, device: str = "cpu"):
    trainer = training.Trainer(inputs, METADATA_ENCODER, Config.paper(device=device))
    labels = np.arange(len(inputs)) % 10 == 0
    return lambda: trainer.run_epoch(np.arange(len(inputs)), labels, 1e-4, lambda _: None)


def measure_parallel_epoch(inputs: NetworkInputs) -> Timing:
    """Return the seconds per network when each core trains one, as in a study."""
    core_count = torch.get_num_threads()
    runners = [build_epoch_runner(inputs) for _ in range(core_count)]
    with ThreadPoolExecutor(core_count, initializer=torch.set_num_threads, initargs=(1,)) as executor:
        timing = measure_call(lambda: list(executor.map(operator.call, runners)))
    torch.set_num_threads(core_count)
    return Timing(timing.seconds / core_count)


def build_literal_runner(
    inputs: NetworkInputs,
    labels: np.ndarray,
    step_count: int,
    metadata_encoder: MetadataEncoder = METADATA_ENCODER,
    device: str = "cpu",
):
    """Return a function that trains as the paper describes, with a 512-row trend matrix for each post."""
    network = LiteralNet(
        inputs.texts.titles.dimension, len(metadata_encoder.communities) + 1, len(metadata_encoder.years)
    )
    network.to(device)
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4, weight_decay=1e-5)
    index = inputs.trends.windows.index
    index = np.pad(index, [(0, 0), (0, TERM_COUNT - index.shape[1])], constant_values=-1)
    matrices = torch.from_numpy(inputs.trends.terms[index] * (index >= 0)[..., None]).to(device)
    arrays = inputs.texts.titles[:], inputs.texts.bodies[:], inputs.structure, inputs.community, inputs.year
    features = [torch.from_numpy(array).to(device) for array in arrays]
    day = torch.from_numpy(inputs.trends.day).to(device)
    targets = torch.from_numpy(labels.astype(np.float32)).to(device)

    def run_steps():
        for rows in torch.randperm(len(inputs), device=device).split(LITERAL_BATCH_SIZE)[:step_count]:
            loss = literal_focal_loss(
                network(*(feature[rows] for feature in features), matrices[day[rows]]), targets[rows]
            )
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        return loss.item()  # synchronizes with the GPU

    return run_steps


def run(context: BenchmarkContext) -> Iterator[Row]:
    if context.is_selected("speed"):
        for post_count, day_count in ((3_200, 10), (32_000, 100)):
            inputs = generate_inputs(post_count, day_count, context.temporary_directory)
            labels, size = np.arange(post_count) % 10 == 0, f"{post_count:,} random posts"
            step_count = 6 if context.device == "cpu" else post_count // LITERAL_BATCH_SIZE
            sample = measure_call(
                build_literal_runner(inputs, labels, step_count, device=context.device), repeat=2
            )
            peer_timing = Timing(sample.seconds * post_count / (LITERAL_BATCH_SIZE * step_count))
            for use_bf16 in sorted({False, has_native_bf16(torch.device(context.device))}, reverse=True):
                with patch.object(training, "has_native_bf16", return_value=use_bf16):
                    timing = measure_call(build_epoch_runner(inputs, context.device), repeat=2)
                note = f"{post_count / timing.seconds:,.0f} posts/s; peer timed on {step_count} batches"
                feature = f"one epoch, 512 terms a day, {'bf16' if use_bf16 else 'fp32'}"
                yield Row(feature, "Python", size, timing, "literal network", peer_timing, note)
            if context.device == "cpu":
                feature, timing = (
                    "one epoch, per network, with one on each core",
                    measure_parallel_epoch(inputs),
                )
                yield Row(feature, "Python", size, timing, "literal network", peer_timing)
    if context.is_selected("memory"):
        arguments = 789_000, context.temporary_directory, context.device
        timing = measure_process(sys.executable, "-m", __name__, *arguments)
        yield Row("one epoch at the paper's size", "process", "789,000 random posts, 1,095 days", timing)


if __name__ == "__main__":
    build_epoch_runner(generate_inputs(int(sys.argv[1]), DAY_COUNT, Path(sys.argv[2])), sys.argv[3])()

"""`train` and `predict` as commands with a cold cache, compared with a plain implementation of the paper.

Parts: recipe, cost, one-title.
"""

import sys
from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.accuracy import CorpusSplit
from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_command, measure_process
from benchmarks.training import LITERAL_BATCH_SIZE, build_literal_runner
from viralitynet import Encoder, Predictor
from viralitynet.config import MINILM, MPNET
from viralitynet.embeddings.encoder import split_body
from viralitynet.features.inputs import NetworkInputs, TextEmbeddings, TrendContext
from viralitynet.posts.splits import TRAIN_SHARE
from viralitynet.simulate import simulate

SAMPLE_FRACTION, SAMPLE_BATCH_COUNT = 0.03, 12
PEER_SCRIPT = """
import sys
from sentence_transformers import SentenceTransformer
print(SentenceTransformer(sys.argv[1]).encode("Comet visible tonight")[0])
"""


def run(context: BenchmarkContext) -> Iterator[Row]:
    corpus_split = CorpusSplit.load(context, "politics")
    corpus_split.train_posts.write_parquet(posts := context.temporary_directory / "posts.parquet")
    trends = (
        context.data_directory / "current-events.parquet"
        if context.data_directory
        else simulate().write(context.temporary_directory)[1]
    )
    size = f"{len(corpus_split.train_posts):,} posts of {corpus_split.name}"

    def measure_training(name: str, *options: str) -> tuple[Timing, str]:
        context.reset_cache()
        options = (
            "--trends",
            trends,
            "--out",
            context.temporary_directory / name,
            "--min-score",
            "100",
            *options,
        )
        timing = measure_command("train", posts, *options)
        metrics = Predictor.load(context.temporary_directory / name).evaluate(corpus_split.test_posts)
        return timing, f"later period: AUC-PR {metrics['auc_pr']:.3f}, AUC-ROC {metrics['auc_roc']:.3f}"

    if any(map(context.is_selected, ("recipe", "cost", "one-title"))):
        forecast_timing, accuracy_note = measure_training("forecast")
    if context.is_selected("cost"):
        paper_timing, note = measure_training("small", "--preset", "paper", "--encoder", MINILM)
        note = f"the peer's {note}"
        yield Row("train", "command", size, forecast_timing, "--preset paper, MiniLM", paper_timing, note)
    if context.is_selected("recipe"):
        paper_timing, note = measure_training("paper", "--preset", "paper")
        predictor = Predictor.load(context.temporary_directory / "paper")
        plain_timing, plain_note = estimate_plain_recipe(corpus_split.train_posts, predictor)
        note += f"; {plain_note}"
        yield Row("train --preset paper", "command", size, paper_timing, "plain recipe", plain_timing, note)
        yield Row("train", "command", size, forecast_timing, "plain recipe", plain_timing, accuracy_note)
    if context.is_selected("one-title"):
        (draft_path := context.temporary_directory / "draft.csv").write_text("title\nComet visible tonight\n")
        for name, encoder in (("forecast", MINILM), ("paper", MPNET)):
            if (context.temporary_directory / name).exists():
                timing = measure_command("predict", context.temporary_directory / name, draft_path, repeat=3)
                peer_timing = measure_process(
                    sys.executable, "-c", PEER_SCRIPT, Encoder(encoder).directory, repeat=2
                )
                yield Row(f"predict, {name}", "command", "1 title", timing, "load and encode", peer_timing)


def estimate_plain_recipe(posts: pl.DataFrame, predictor: Predictor) -> tuple[Timing, str]:
    """Estimate the time of sentence-transformers plus the literal network, for `predictor`'s epoch count.

    Each is timed on a sample and extrapolated. Startup, reading and validation are not counted.
    """
    from sentence_transformers import SentenceTransformer

    trends = TrendContext.build(posts, predictor.trends, predictor.encoder, predictor.model.evergreen)
    chunks = [chunk for body in posts["selftext"] for chunk in split_body(body)]
    peer_model, encoding_seconds = SentenceTransformer(MPNET, device="cpu"), 0.0
    for texts in filter(None, (posts["title"].to_list(), chunks, trends.windows.terms)):
        # The library batches by length, so whole batches are sampled from that order.
        batches = np.array_split(np.argsort([len(text) for text in texts]), -(-len(texts) // 32))
        stride = round(1 / SAMPLE_FRACTION)
        sample = [
            [texts[row] for row in batch] for batch in batches[min(stride, len(batches)) // 2 :: stride]
        ]
        timing = measure_call(lambda sample=sample: [peer_model.encode(batch) for batch in sample])
        encoding_seconds += timing.seconds * len(texts) / sum(map(len, sample))

    metadata_encoder, epoch_count = predictor.model.metadata, len(predictor.model.parameters.epochs)
    embeddings = TextEmbeddings.encode(posts, predictor.encoder)
    inputs = NetworkInputs.build(posts, embeddings, trends, metadata_encoder)
    labels = np.arange(len(posts)) % 10 == 0
    timing = measure_call(
        build_literal_runner(inputs, labels, SAMPLE_BATCH_COUNT, metadata_encoder), repeat=2
    )
    step_count = epoch_count * TRAIN_SHARE * len(posts) / LITERAL_BATCH_SIZE
    note = f"the peer encodes for {encoding_seconds:.0f} s and trains {epoch_count} epochs"
    return Timing(encoding_seconds + timing.seconds * step_count / SAMPLE_BATCH_COUNT), note

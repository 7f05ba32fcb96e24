"""How often the `headlines` preset picks the winner of an A/B test, by the number of training tests.

With `--data`, it trains on the confirmatory tests of `upworthy.parquet`, without any title that is also in
an exploratory test, and is measured on one half of the exploratory tests. Settings are chosen on the other
half. The part `all` fine-tunes for about 35 CPU-minutes.
"""

import zlib
from collections.abc import Iterator
from functools import partial

import polars as pl

from benchmarks.harness import BenchmarkContext, Row, measure_call
from viralitynet import Config, Predictor
from viralitynet.config import E5_SMALL, STATIC_ENCODER
from viralitynet.headlines.simulation import simulate_experiments
from viralitynet.summaries import describe_pair_accuracy

# For each part: the number of training tests, and the encoder.
PARTS = {
    "200": (200, E5_SMALL),
    "static": (None, STATIC_ENCODER),
    "all": (None, E5_SMALL),
}


def load_splits(context: BenchmarkContext) -> tuple[pl.DataFrame, pl.DataFrame]:
    if context.data_directory is None:
        return simulate_experiments(950, seed=0), simulate_experiments(500, seed=1)
    table = pl.read_parquet(context.data_directory / "upworthy.parquet")
    exploratory, title = table.filter(split="exploratory"), pl.col("title").str.strip_chars()
    is_known = title.is_in(exploratory.select(title).to_series().implode())
    is_reported = [zlib.crc32(name.encode()) % 2 == 1 for name in exploratory["experiment_id"]]
    return table.filter(~is_known, split="confirmatory"), exploratory.filter(is_reported)


def run(context: BenchmarkContext) -> Iterator[Row]:
    training_table, test_table = load_splits(context)
    names = training_table["experiment_id"].unique().sort().shuffle(seed=0)
    for part, (experiment_count, encoder) in PARTS.items():
        if not context.is_selected(part):
            continue
        context.reset_cache()
        table = training_table.filter(pl.col("experiment_id").is_in(names[:experiment_count].implode()))
        predictor = Predictor(Config.headlines(encoder=encoder, device=context.device))
        timing = measure_call(partial(predictor.fit, table))
        size = f"{predictor.card['data']['experiments']:,} tests"
        note = describe_pair_accuracy(predictor.evaluate(test_table))
        yield Row(f"headlines, {encoder}", "Python", size, timing, note=note)

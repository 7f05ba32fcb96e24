"""Filtering a Reddit dump, reading files of posts, and the audit; each small and at ten times the size.

The dumps are simulated: a corpus's posts, padded with a hundred keys to the length of real lines, in which
one post in a hundred belongs to the community that is asked for.
"""

import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import polars as pl
import zstandard

from benchmarks.harness import BenchmarkContext, Row, Timing, measure_call, measure_process
from viralitynet.posts.audit import select_usable_posts
from viralitynet.posts.read import normalize_posts, read_posts, read_source_table
from viralitynet.timeutils import DAY

START = 1_704_067_200  # 2024-01-01
FIELDS = ["id", "title", "selftext", "subreddit", "author", "url", "created_utc", "score", "num_comments"]
# Each program prints how many posts it kept, and its time without the imports.
READER_SCRIPT = f"""
import sys, time
from viralitynet.posts.read import Reading, read_posts
start = time.perf_counter()
posts = read_posts(sys.argv[1], reading=Reading(subreddits=("science",), since={START + DAY}))
print(len(posts), time.perf_counter() - start)
"""
BASELINE_SCRIPT = f"""
import io, json, sys, time, zstandard
start, posts = time.perf_counter(), []
with open(sys.argv[1], "rb") as file:
    reader = zstandard.ZstdDecompressor(max_window_size=2**31).stream_reader(file)
    for line in io.BufferedReader(reader, 1 << 20):
        post = json.loads(line)
        if post["subreddit"].lower() == "science" and int(post["created_utc"]) >= {START + DAY}:
            posts.append({{name: post.get(name) for name in {FIELDS}}})
print(len(posts), time.perf_counter() - start)
"""


def run(context: BenchmarkContext) -> Iterator[Row]:
    corpus = context.load_posts("crypto", 20_000).select(FIELDS)
    for part, rows in (("dump", _measure_dumps), ("files", _measure_files), ("audit", _measure_audit)):
        if context.is_selected(part):
            yield from rows(corpus, context.temporary_directory)


def _measure_dumps(corpus: pl.DataFrame, temporary_directory: Path) -> Iterator[Row]:
    month = _build_dump(corpus)
    # Real dumps ask for 2 GiB, which any decompressor fills. A small window shows what the reader adds.
    settings = zstandard.ZstdCompressionParameters.from_level(3, window_log=23, write_checksum=True)
    frame = zstandard.ZstdCompressor(compression_params=settings).compress(month)
    for copy_count in (1, 10):
        path = temporary_directory / "RS.zst"
        path.write_bytes(frame * copy_count)
        (row_count, timing), (peer_row_count, peer_timing) = (
            _measure_script(script, path) for script in (READER_SCRIPT, BASELINE_SCRIPT)
        )
        assert row_count == peer_row_count > 0
        size = f"{len(corpus) * copy_count:,} simulated lines, {len(month) * copy_count / 1e6:,.0f} MB"
        yield Row(
            "filter a dump", "Python", size, timing, "zstandard + json.loads", peer_timing, "without imports"
        )


def _measure_files(corpus: pl.DataFrame, temporary_directory: Path) -> Iterator[Row]:
    import pandas as pd

    formats = {
        "CSV": (pl.DataFrame.write_csv, pd.read_csv),
        "JSON lines": (pl.DataFrame.write_ndjson, partial(pd.read_json, lines=True)),
        "Parquet": (pl.DataFrame.write_parquet, pd.read_parquet),
    }
    path = temporary_directory / "posts"
    for name, (write, peer) in formats.items():
        for copy_count in (1, 10):
            write(pl.concat([corpus] * copy_count), path)
            timing = measure_call(lambda: len(read_posts(path)), repeat=2)
            peer_timing = measure_call(lambda peer=peer: len(peer(path)), repeat=2)
            assert timing.result == peer_timing.result
            size = f"{timing.result:,} posts, {path.stat().st_size / 1e6:,.0f} MB"
            yield Row(f"read {name}", "Python", size, timing, "pandas", peer_timing, "pandas only parses")
            timing = measure_call(lambda: len(read_source_table(path)[0]), repeat=2)
            yield Row(f"read {name} with its own columns", "Python", size, timing, "pandas", peer_timing)

    path.write_bytes(_build_dump(corpus))
    timing = measure_call(lambda: len(read_posts(path)))
    peer_timing = measure_call(lambda: len(pd.read_json(path, lines=True)))
    yield Row(
        "read a whole dump", "Python", f"{timing.result:,} simulated lines", timing, "pandas", peer_timing
    )

    draft = {"title": "Comet visible tonight", "subreddit": "space", "created_utc": START}
    yield Row(
        "normalize_posts", "Python", "1 draft", measure_call(lambda: normalize_posts(draft), repeat=200)
    )


def _measure_audit(corpus: pl.DataFrame, temporary_directory: Path) -> Iterator[Row]:
    for count in (800_000, 8_000_000):
        timestamps = START + pl.int_range(count) * (1095 * DAY) // count
        posts = (
            normalize_posts(corpus)
            .sample(count, with_replacement=True, seed=0)
            .with_columns(created_utc=timestamps)
        )
        timing = measure_call(lambda posts=posts: select_usable_posts(posts)[1].usable)
        yield Row("audit", "Python", f"{count:,} resampled posts", timing, note="peak includes the table")


def _measure_script(script: str, path: Path) -> tuple[int, Timing]:
    timing = measure_process(sys.executable, "-c", script, path)
    row_count, seconds = timing.result.split()
    return int(row_count), Timing(float(seconds), timing.peak_mb)


def _build_dump(corpus: pl.DataFrame) -> bytes:
    rng = random.Random(0)
    padding_values = [None, None, False, True, 0, "", [], {}, "text"]
    padding = {
        f"{'abcdefghijklmnopqrstuvwxyz'[n % 26] * (4 + n % 17)}_{n}": rng.choice(padding_values)
        for n in range(100)
    }
    lines = []
    for index, post in enumerate(corpus.iter_rows(named=True)):
        image = f"https://example.org/{rng.randbytes(10).hex()}.jpg?s="
        sizes = [{"url": image + rng.randbytes(20).hex(), "width": width} for width in (108, 320, 640, 960)]
        post["subreddit"] = "science" if rng.random() < 0.01 else f"Other{rng.randrange(5000)}"
        post["created_utc"] = START + index * 30 * DAY // len(corpus)
        post["_meta"] = {"retrieved_2nd_on": post["created_utc"] + 130_000}
        lines.append(padding | post | {"preview": {"images": [{"resolutions": sizes}]}})
    return msgspec.json.Encoder(order="sorted").encode_lines(lines)

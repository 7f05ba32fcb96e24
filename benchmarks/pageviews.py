"""Summing pageview dumps, spikes and windows, each against a Python loop, on simulated data."""

import bz2
import gzip
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import BenchmarkContext, Row, measure_call, measure_command
from viralitynet.trends.dumps import sum_dumps
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import build_windows

FIRST_DATE = date(2021, 1, 1)
# Each site's share of the lines. About a third of a real dump is English Wikipedia.
SITE_SHARES = {"ar": 0.1, "de": 0.15, "en": 0.15, "en.m": 0.2, "en.m.d": 0.02, "fr": 0.18, "ja": 0.2}


def run(context: BenchmarkContext) -> Iterator[Row]:
    for kind, line_count in (("hourly", 100_000), ("daily", 150_000)):
        for scale in (1, 10) if context.is_selected(f"{kind} dumps") else ():
            yield from benchmark_dumps(
                kind, line_count * scale, context.temporary_directory / f"{kind}{scale}"
            )
    for day_count in (110, 1095):
        if context.is_selected("spikes"):
            yield benchmark_spikes(day_count)
        if context.is_selected("windows"):
            yield from benchmark_windows(day_count)


def benchmark_dumps(kind: str, line_count: int, directory: Path) -> Iterator[Row]:
    files = write_dumps(kind, line_count, directory)
    size = f"{line_count * len(files):,} simulated lines"
    timing, baseline = (
        measure_call(partial(sum_dumps, files, 3000), repeat=2),
        measure_call(partial(sum_dumps_in_loop, files)),
    )
    assert dict(timing.result.select("article", "views").rows()) == baseline.result
    yield Row(f"sum {kind} dumps", "Python", size, timing, "plain loop", baseline)
    yield Row(
        f"sum {kind} dumps",
        "Python",
        size,
        timing,
        "decompression alone",
        measure_call(partial(decompress_files, files)),
    )
    yield Row(
        f"trends from {kind} dumps",
        "command",
        size,
        measure_command("trends", directory, cwd=directory.parent),
    )


def benchmark_spikes(day_count: int) -> Row:
    rng, article_count = np.random.default_rng(0), 3000
    views = make_daily_table(day_count, np.tile(np.arange(article_count), day_count), "article")
    views = views.with_columns(views=(3000 + 2000 * rng.pareto(1.5, len(views))).astype(np.int64))
    timing, baseline = (
        measure_call(partial(Trends.from_views, views), repeat=2),
        measure_call(partial(find_spikes_in_loop, views)),
    )
    assert len(timing.result) == len(baseline.result)
    return Row("spikes", "Python", f"{len(views):,} simulated rows", timing, "plain loop", baseline)


def benchmark_windows(day_count: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    table = make_daily_table(day_count, rng.integers(0, 200_000, day_count * 512), "term")
    trends = Trends(table.with_columns(weight=16 + 10 * rng.pareto(1.0, len(table))))
    timing = measure_call(lambda: build_windows(trends, trends.days + 1, evergreen="earlier"))
    baseline = measure_call(partial(build_windows_in_loop, trends.table))
    assert [timing.result.terms[index] for index in timing.result.index[-1]] == baseline.result[-1]
    size = f"{day_count:,} simulated days x 512 terms"
    yield Row("all windows", "Python", size, timing, "plain loop", baseline)
    single_day_timing = measure_call(
        partial(build_windows, trends, [trends.last_day], evergreen="earlier"), repeat=20
    )
    yield Row("one window", "Python", size, single_day_timing)


def make_daily_table(day_count: int, title_ids: np.ndarray, name: str) -> pl.DataFrame:
    dates = np.datetime64(FIRST_DATE) + np.repeat(np.arange(day_count), len(title_ids) // day_count)
    return pl.DataFrame({"date": dates, name: make_titles(title_ids)})


def make_titles(title_ids: np.ndarray) -> pl.Series:
    """Distinct titles of about 20 letters, which compress about as well as real ones."""
    rng = np.random.default_rng(1)
    words = pl.Series(["".join(rng.choice(list("aaeeioubcdghlmnprst"), 6)).title() for _ in range(2100)])
    words = words.unique(maintain_order=True)
    return (
        words.gather(title_ids % 2003)
        + "_"
        + words.gather(title_ids // 2003 % 2003)
        + "_"
        + words.gather(title_ids % 1999)
    )


def write_dumps(kind: str, line_count: int, directory: Path) -> list[Path]:
    """Write one day: a daily file, or 24 hourly files that cycle through 3 contents."""
    directory.mkdir()

    def make_dump(seed: int) -> bytes:
        rng, parts = np.random.default_rng(seed), []
        for site, share in SITE_SHARES.items():
            count = int(line_count * share)
            title_ids = np.concatenate(
                [np.arange(count // 4), count + rng.choice(4 * count, count - count // 4, False)]
            )
            views = rng.poisson(count / 5 / (title_ids + 1) * (24 if kind == "daily" else 1)) + 1
            parts.append(
                pl.DataFrame({"site": site, "title": make_titles(title_ids), "views": views, "zero": 0})
            )
        rows = pl.concat(parts)
        if kind == "daily":
            site = pl.col("site").replace("en.m", "en") + ".wikipedia"
            access = pl.when(site="en.m").then(pl.lit("mobile-web")).otherwise(pl.lit("desktop"))
            page = pl.col("title").hash() % 70_000_000
            rows = rows.select(
                site, "title", page.alias("id"), access, "views", hours=pl.format("M{}", "views")
            )
        return rows.sort("site", "title").write_csv(separator=" ", include_header=False).encode()

    if kind == "daily":
        contents = {f"{FIRST_DATE:%Y%m%d}-user.bz2": bz2.compress(make_dump(0))}
    else:
        compressed = [gzip.compress(make_dump(seed), 6) for seed in range(3)]
        ends = (datetime(2021, 1, 1, 1) + timedelta(hours=hour) for hour in range(24))
        contents = {f"{end:%Y%m%d-%H}0000.gz": compressed[end.hour % 3] for end in ends}
    for name, content in contents.items():
        (directory / f"pageviews-{name}").write_bytes(content)
    return sorted(directory.iterdir())


def decompress_files(files: list[Path]) -> None:
    for file in files:
        with (gzip if file.suffix == ".gz" else bz2).open(file) as stream:
            while stream.read(1 << 22):
                pass


def sum_dumps_in_loop(files: list[Path]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for file in files:
        with (gzip if file.suffix == ".gz" else bz2).open(file, "rt", encoding="utf-8") as lines:
            for line in lines:
                fields = line.split(" ")
                if fields[0] in ("en", "en.m", "en.wikipedia"):
                    totals[fields[1]] += int(fields[-2])
    return {title: views for title, views in totals.items() if views >= 3000}


def find_spikes_in_loop(views: pl.DataFrame) -> list[tuple[date, str, float]]:
    """Reference implementation, without the title filters."""
    days: dict[date, dict[str, int]] = defaultdict(dict)
    for day, article, count in views.iter_rows():
        days[day][article] = count
    results = []
    for day, counts in days.items():
        previous_counts, spikes = days.get(day - timedelta(days=1)), []
        for article, count in counts.items() if previous_counts else ():
            previous = previous_counts.get(article, 3000)
            if count > 3000 and count / previous >= 2:
                spikes.append(
                    (day, article.replace("_", " "), count / previous * math.log(count - previous + 1))
                )
        results += sorted(spikes, key=lambda spike: -spike[2])[:512]
    return results


def build_windows_in_loop(table: pl.DataFrame) -> list[list[str]]:
    """Reference implementation, without evergreen terms or ages."""
    days = defaultdict(list)
    for day, term, weight in table.iter_rows():
        days[day].append((term, weight))
    results = []
    for day in days:
        weights: Counter[str] = Counter()
        for lag in range(7):
            for term, weight in days.get(day - timedelta(days=lag), ()):
                weights[term] += weight
        results.append([term for term, _ in weights.most_common(512)])
    return results

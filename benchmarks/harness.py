"""Shared benchmark utilities: data loading, timing, peak memory and result rows.

A topic is a module of this package with `def run(bench: Bench) -> Iterator[Row]`:

    def run(bench):
        for size in (1_000, 10_000):
            posts = bench.posts("news", size)
            timing, peer_timing = measure(lambda: audit(posts)), measure(lambda: audit_in_loop(posts))
            yield Row("audit", "Python", f"{len(posts):,} posts", timing, "plain loop", peer_timing)
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

# A child inherits its parent's peak memory, so the program is started from a small launcher process.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print("\\n", seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None  # of the whole process
    result: Any = field(default=None, repr=False)  # the function's return value, or the program's stdout


@dataclass(frozen=True)
class Row:
    feature: str
    interface: str  # command, Python or HTTP
    size: str
    timing: Timing
    peer: str = ""
    peer_timing: Timing | None = None
    note: str = ""


@dataclass(frozen=True)
class BenchmarkContext:
    data_directory: Path | None  # a directory of real corpora, NAME.parquet; None selects simulated data
    temporary_directory: Path  # a temporary directory, removed after the topic
    only: str = ""
    device: str = "cpu"  # for the topics encoding and training; the others use the product's default

    def is_selected(self, part: str) -> bool:
        """Return whether the name of this part of a topic matches `only`."""
        return re.search(self.only, part) is not None

    def load_posts(self, corpus: str, count: int | None = None) -> pl.DataFrame:
        """Load a corpus in time order, or a seeded sample of at most `count` of its posts."""
        from viralitynet.posts.read import read_posts
        from viralitynet.simulate import simulate

        if self.data_directory is None:
            return simulate(posts=count or 20_000).posts
        posts = read_posts(self.data_directory / f"{corpus}.parquet")
        return posts.sample(min(count, len(posts)), seed=0).sort("created_utc") if count else posts

    def reset_cache(self) -> None:
        """Switch this process and its children to an empty cache directory."""
        os.environ["VIRALITYNET_CACHE"] = tempfile.mkdtemp(dir=self.temporary_directory)


def measure_call(function: Callable[[], Any], *, repeat: int = 1) -> Timing:
    """Return the fastest of `repeat` calls. Peak memory is measured on Linux only."""
    is_linux = sys.platform == "linux"
    if is_linux:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    min_seconds, result = float("inf"), None
    for _ in range(repeat):
        start_time = time.perf_counter()
        result = function()
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    peak = int(_read_proc_field("/proc/self/status", "VmHWM").split()[0]) / 1024 if is_linux else None
    return Timing(min_seconds, peak, result)


def measure_process(*command: object, repeat: int = 1, **options: Any) -> Timing:
    """Return the fastest of `repeat` runs, including startup. `options` go to `subprocess.run`."""
    timings = []
    for _ in range(repeat):
        launcher_command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *map(str, command)]
        process = subprocess.run(launcher_command, capture_output=True, text=True, check=False, **options)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{process.stderr}")
        seconds, peak = map(float, process.stderr.split()[-2:])
        timings.append(Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), process.stdout))
    return min(timings, key=lambda timing: timing.seconds)


def measure_command(*arguments: object, **options: Any) -> Timing:
    """Time `viralitynet ARGUMENTS...` as a whole process."""
    return measure_process(sys.executable, "-m", "viralitynet", *arguments, **options)


def print_markdown_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def describe_cpu() -> str:
    if sys.platform != "linux":
        return f"{platform.processor()}, {os.cpu_count()} cores"
    flags = _read_proc_field("/proc/cpuinfo", "flags").split()
    extensions = [
        flag for flag in ("avx2", "avx512f", "avx512_bf16", "avx512_vnni", "amx_bf16") if flag in flags
    ]
    name = _read_proc_field("/proc/cpuinfo", "model name") or platform.machine()
    return ", ".join([name, f"{len(os.sched_getaffinity(0))} cores", *extensions])


def _read_proc_field(path: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:\s*(.*)", Path(path).read_text(), re.MULTILINE)
    return match[1] if match else ""

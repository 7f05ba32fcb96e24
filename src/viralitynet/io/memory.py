"""The memory limit of this process (ulimit). polars aborts the process if an allocation fails."""

import math
import sys
from pathlib import Path

import polars as pl

from viralitynet.errors import InputError

# Peak memory per byte of text while a chunk of the shortest rows and its successor are parsed and normalized.
PARSE_MEMORY_FACTOR = 128


def check_parse_memory(path: Path, byte_count: int) -> None:
    """Raise if the memory limit leaves too little to parse `byte_count` bytes of `path`."""
    if get_free_address_space() == math.inf:
        return
    # The first parse starts polars' threads, each of which reserves a malloc arena of 64 MiB.
    pl.read_csv(b"a\n1\n")
    required_bytes = PARSE_MEMORY_FACTOR * byte_count
    if (free_bytes := get_free_address_space()) < required_bytes:
        free_mib, required_mib = int(free_bytes) >> 20, math.ceil(required_bytes / 2**20)
        raise InputError(
            "memory_limit",
            t"{path}: the memory limit of this process (ulimit) leaves {free_mib:,} MiB, and reading "
            t"needs {required_mib:,} MiB. Raise the limit.",
        )


def get_free_address_space() -> float:
    """Return the bytes left under RLIMIT_AS and RLIMIT_DATA, which only Linux enforces."""
    if sys.platform != "linux":
        return math.inf
    import resource

    total_pages, *_, data_pages, _ = map(int, Path("/proc/self/statm").read_text().split())
    free_bytes = math.inf
    for kind, page_count in ((resource.RLIMIT_AS, total_pages), (resource.RLIMIT_DATA, data_pages)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free_bytes = min(free_bytes, limit - page_count * resource.getpagesize())
    return free_bytes

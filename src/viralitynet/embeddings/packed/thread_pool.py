"""A pool of single-core threads, each of which runs whole batches.

This is faster than intra-op parallelism, which synchronizes after every small operation, and it is
deterministic: the summation order, and so a text's embedding, does not depend on the batch.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch


def map_on_cores[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    if (core_count := torch.get_num_threads()) == 1:
        return map(function, items)
    return _get_pool(core_count, os.getpid()).map(function, items)


@cache  # Keyed by process_id, because a forked child inherits no threads.
def _get_pool(core_count: int, process_id: int) -> ThreadPoolExecutor:
    pool, barrier = ThreadPoolExecutor(core_count, "encoder"), Barrier(core_count)

    def initialize_thread(_: int) -> None:
        torch.get_num_threads()  # A thread's first call resets it to the default, so this must come first.
        torch.set_num_threads(1)
        barrier.wait()

    list(pool.map(initialize_thread, range(core_count)))
    torch.set_num_threads(core_count)  # The calls above also changed the default for new threads.
    return pool

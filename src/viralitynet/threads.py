"""Run a background thread for the duration of a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def run_thread(target: Callable[[], None], stop_event: threading.Event) -> Iterator[None]:
    """Start `target` in a thread. On exit, set `stop_event` and wait for `target` to return."""
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()  # A thread that frees a model while Python shuts down aborts the process.

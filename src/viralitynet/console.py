"""Log messages and progress bars, on stderr so that stdout holds only the result."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import IO, Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS = 15


def discard_stream(stream: IO[Any]) -> None:
    """Redirect an unwritable `stream` to the null device, so that its final flush cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _LogConsole(Console):
    def on_broken_pipe(self) -> None:
        """Continue without messages. The default would exit, and lose the work in progress."""
        self.quiet = True
        discard_stream(self.file)


log = logging.getLogger("viralitynet")
stderr = _LogConsole(stderr=True, markup=False, emoji=False, highlight=False)


ProgressObserver = Callable[[str, float], None]  # a task's description, and its completed fraction
_observer: ContextVar[ProgressObserver | None] = ContextVar("progress_observer", default=None)


@contextmanager
def observe_progress(observer: ProgressObserver) -> Iterator[None]:
    """Send this thread's progress to `observer` instead of stderr."""
    with _observer.set(observer):
        yield


@contextmanager
def track_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which draws a bar on a terminal and otherwise logs periodically."""
    if observer := _observer.get():
        observer(description, 0)
    elif stderr.is_terminal:
        label = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
            task_id = bar.add_task(description, total=total)
            yield lambda amount: bar.advance(task_id, amount)
        return
    start_time = last_log_time = time.monotonic()
    completed = 0.0

    def advance(amount: float) -> None:
        nonlocal completed, last_log_time
        completed += amount
        if observer:
            observer(description, min(completed / total, 1) if total else 0)
        elif total and completed and (now := time.monotonic()) - last_log_time > LOG_INTERVAL_SECONDS:
            remaining = timedelta(seconds=round((now - start_time) * max(total - completed, 0) / completed))
            log.info("%s: %.0f%%, %s left", description, 100 * completed / total, remaining)
            last_log_time = now

    yield advance

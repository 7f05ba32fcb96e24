"""A JSON file from which a monitor can tell that a watch is alive, and what fails."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.atomic import atomic_file
from viralitynet.threads import run_thread

INTERVAL_SECONDS = 10.0
_PREFIX = b'{"heartbeat_utc":'


def check_heartbeat_path(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_PREFIX)) in (b"", _PREFIX):
                return
    if path.exists():
        raise InputError("foreign_file", t"{path} is not a watch's heartbeat. Choose another `heartbeat`.")


@contextmanager
def write_heartbeats(path: Path, get_status: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """Replace `path` periodically. `get_status` returns the fields, with a list of `problems`."""
    stop_event = threading.Event()

    def write_heartbeat() -> None:
        fields = get_status()
        status = "stopped" if stop_event.is_set() else "degraded" if fields["problems"] else "ok"
        document = {"heartbeat_utc": timeutils.get_current_time(), "status": status, **fields}
        with atomic_file(path) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(document) + b"\n")

    def write_until_stopped() -> None:
        is_stopped = False
        while not is_stopped:
            is_stopped = stop_event.wait(INTERVAL_SECONDS)
            try:
                write_heartbeat()
            except OSError as error:
                log.warning("Could not write the heartbeat. %s", error)

    check_heartbeat_path(path)
    write_heartbeat()
    with run_thread(write_until_stopped, stop_event):
        yield

"""A transactional outbox, so that a crash neither loses nor repeats output.

Output is stored in the transaction that produces it, then written, then deleted. After a crash, a file shows
how much arrived, but a stream does not. So an alert is marked as in flight just before its write to a
writable stream, and one that is found with this mark is logged instead of repeated.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.triage.state import WatchState
from viralitynet.triage.streams import ResultStream

Record = dict[str, Any]

_MAX_LINE_BYTES = 2 << 20
_encode_lines = msgspec.json.Encoder().encode_lines


def check_outputs(out: Path | None, record: Path | None) -> None:
    """Reject files that hold anything but an earlier watch's lines."""
    for path, marker in ((out, b'"alert":'), (record, b'"early_minutes":')):
        if path and (path.suffix.lower() not in (".jsonl", ".ndjson") or path.is_dir()):
            raise InputError("not_json_lines", t"A watch appends JSON lines. Give a .jsonl file, not {path}.")
        if path and path.is_file():
            with path.open("rb") as file:
                line = file.readline(_MAX_LINE_BYTES)
            if line.endswith(b"\n") and marker not in line:
                raise InputError("foreign_file", t"A watch did not write {path}. Choose another file.")


class Outbox:
    """Call the `enqueue_` methods inside a transaction, once for each destination."""

    def __init__(self, state: WatchState, stream: ResultStream | None) -> None:
        self._state, self._stream, self._execute = state, stream, state.connection.execute
        # Stream lines that are not alerts are not stored, so a crash may lose them.
        self._lines_before: dict[int, bytes] = {}  # by message id
        self._trailing_lines = b""

    def enqueue_for_file(self, path: Path, rows: Sequence[Record]) -> None:
        if rows:
            with path.open("ab+") as file:
                size = file.tell()
                file.seek(max(size - 1, 0))
                prefix = b"" if file.read(1) in (b"", b"\n") else b"\n"
            self._insert_message(str(path.absolute()), size, prefix + _encode_lines(rows))

    def enqueue_for_stream(self, rows: Sequence[Record]) -> None:
        start = 0
        for index, row in enumerate(rows):
            if row["alert"]:
                message_id = self._insert_message(None, 0, _encode_lines([row]))
                self._lines_before[message_id], start = _encode_lines(rows[start:index]), index + 1
        self._trailing_lines = _encode_lines(rows[start:])

    def flush(self) -> None:
        """Write all pending output, including that of a crashed run."""
        messages = self._execute("SELECT * FROM outbox ORDER BY place").fetchall()
        for message_id, path, offset, data, is_in_flight in messages:
            if path is not None:
                _append_remainder(Path(path), offset, data)
            elif is_in_flight:
                row = msgspec.json.decode(data)
                log.warning(
                    "The last run ended while writing alert %d (id %r, link %s). Check that it arrived.",
                    row["alert"],
                    row["id"],
                    row["link"],
                )
            elif self._stream is not None:
                self._send_alert(self._stream, message_id, data)
            else:
                continue
            with self._state.transaction():
                self._execute("DELETE FROM outbox WHERE place = ?", [message_id])
        lines, self._trailing_lines = self._trailing_lines, b""
        if lines and self._stream is not None:
            self._stream.write_lines(lines)

    def _insert_message(self, path: str | None, offset: int, data: bytes) -> int:
        return (
            self._execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, 0)", [path, offset, data]).lastrowid or 0
        )

    def _send_alert(self, stream: ResultStream, message_id: int, data: bytes) -> None:
        if lines := self._lines_before.pop(message_id, b""):
            stream.write_lines(lines)
        stream.wait_until_writable()
        self._set_synchronous("NORMAL")  # no fsync between the mark and the write
        try:
            self._set_in_flight(message_id, True)
            stream.write_lines(data)
        except Exception:
            self._set_in_flight(message_id, False)
            raise
        finally:
            self._set_synchronous("FULL")

    def _set_synchronous(self, level: str) -> None:
        with self._state.transaction():  # SQLite rejects this during another thread's write.
            self._execute(f"PRAGMA synchronous = {level}")

    def _set_in_flight(self, message_id: int, is_in_flight: bool) -> None:
        with self._state.transaction():
            self._execute("UPDATE outbox SET begun = ? WHERE place = ?", [is_in_flight, message_id])


def _append_remainder(path: Path, offset: int, data: bytes) -> None:
    with path.open("ab+") as file:
        file.seek(offset)
        file.write(data.removeprefix(file.read(len(data))))
        file.flush()
        os.fsync(file.fileno())

"""Streams that receive a watch's results, such as stdout."""

import os
import select
from typing import BinaryIO

import msgspec


class ResultStream:
    """Writes results as JSON lines."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def wait_until_writable(self) -> None:
        if os.name == "posix" and not self.file.seekable():
            select.select([], [self.file], [])

    def write_lines(self, lines: bytes) -> None:
        self.file.write(lines)
        self.file.flush()

    def write_summary(self, summary: object) -> None:
        """JSON lines have no summary."""


class JsonDocumentStream(ResultStream):
    """Writes one JSON document, which `write_summary` completes."""

    _HEADER = b'{"results":['
    _is_empty = True

    def write_lines(self, lines: bytes) -> None:
        prefix, self._is_empty = self._HEADER if self._is_empty else b",", False
        super().write_lines(prefix + b",\n".join(lines.splitlines()) + b"\n")

    def write_summary(self, summary: object) -> None:
        prefix = self._HEADER if self._is_empty else b""
        super().write_lines(b'%b],"summary":%b}\n' % (prefix, msgspec.json.encode(summary)))

"""An HTTP service's settings, responses and errors. Unlike `io.http`, this module is cheap to import."""

import re
from dataclasses import dataclass

import msgspec


class ServiceError(OSError):
    """A request failed permanently. It never means that the service has no data."""


class RetryableError(Exception):
    """A request failed, and the client should send it again."""


@dataclass(frozen=True)
class Service:
    name: str
    default_url: str
    url_variable: str  # the environment variable that overrides `default_url`
    interval_seconds: float = 1  # between requests
    anonymous_interval_seconds: float = 0  # between requests that carry no contact


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes

    def decode_json[T](self, schema: type[T]) -> T | None:
        """Return None for a body that does not match `schema`, such as an HTML error with status 200."""
        try:
            return msgspec.json.decode(self.body, type=schema, strict=False)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            return None

    def check_status(self) -> None:
        if self.status in (408, 429) or self.status >= 500:
            raise RetryableError(str(self))
        if self.status not in (200, 206):
            raise ServiceError(str(self))

    def require_json[T](self, schema: type[T]) -> T:
        self.check_status()
        if (document := self.decode_json(schema)) is None:
            raise RetryableError(f"an unexpected response, {self}")
        return document

    def __str__(self) -> str:
        text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", self.body[:300].decode(errors="replace"))
        return f"HTTP {self.status} {text}".strip()

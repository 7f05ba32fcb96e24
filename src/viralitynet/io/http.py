"""The HTTP client: sequential, rate-limited requests with bounded retries."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx
import tenacity

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.service import Response, RetryableError, Service, ServiceError

MAX_ATTEMPTS = 8  # 1, 2, 4 ... 64 seconds apart
MAX_DELAY_SECONDS = 900
MAX_RESPONSE_BYTES = 128 << 20
_RETRYABLE_ERRORS = (RetryableError, httpx.RequestError, InputError)  # InputError: a malformed body


class Client(AbstractContextManager["Client"]):
    def __init__(self, service: Service, base_url: str | None = None, contact: str | None = None) -> None:
        self.service = service
        self.url = (base_url or os.environ.get(service.url_variable) or service.default_url).rstrip("/")
        self.contact = contact or os.environ.get("VIRALITYNET_CONTACT", "")
        pace = os.environ.get("VIRALITYNET_PACE") or "1"
        if not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", self.url):
            raise InputError("invalid_url", t"{self.url!r} is not a URL. Use one like {service.default_url}.")
        if not (self.contact.isascii() and self.contact.isprintable()):
            raise InputError("invalid_contact", t"{self.contact!r} must be an ASCII email address or URL.")
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", pace):
            raise InputError("invalid_pace", t"VIRALITYNET_PACE is {pace!r}. Set it to a factor, such as 2.")
        self.pace = float(pace)
        self.interval_seconds = self.pace * max(
            service.interval_seconds, 0 if self.contact else service.anonymous_interval_seconds
        )
        self.user_agent = f"viralitynet/{version('viralitynet')}"
        if self.contact:
            self.user_agent += f" ({self.contact})"
        self._next_request_time = 0.0
        self._http = httpx.Client(headers={"User-Agent": self.user_agent}, timeout=60, follow_redirects=True)

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request[T](self, path: str, parse: Callable[[Response], T], **options: Any) -> T:
        """GET `path` and return `parse(response)`, which may raise RetryableError and modify `params`."""

        def attempt_request() -> T:
            with self._open_stream(path, **options) as stream:
                return parse(_read_response(stream))

        return self._call_with_retries(attempt_request)

    def download(self, path: str, target: Path) -> bool:
        """Save a large file, resuming a partial download. Return False on status 404."""
        partial_path = target.with_name(target.name + ".part")

        def attempt_download() -> bool:
            headers = {"Accept-Encoding": "identity"}
            if partial_path.exists():
                headers["Range"] = f"bytes={partial_path.stat().st_size}-"
            with self._open_stream(path, headers=headers) as stream:
                if stream.status_code == 404:
                    return False
                if stream.status_code == 416:
                    partial_path.unlink(missing_ok=True)
                    raise RetryableError("the partial download does not match the remote file")
                if not stream.is_success:
                    _read_response(stream).check_status()
                with partial_path.open("ab" if stream.status_code == 206 else "wb") as file:
                    file.writelines(stream.iter_raw())
            partial_path.replace(target)
            return True

        target.parent.mkdir(parents=True, exist_ok=True)
        return target.exists() or self._call_with_retries(attempt_download)

    def build_error(self, error: Exception, summary: str = "stopped the download") -> ServiceError:
        return ServiceError(
            f"{self.service.name} at {self.url} {summary} ({str(error) or type(error).__name__})."
            " Complete days are cached, so the same command resumes the download."
        )

    def _call_with_retries[T](self, attempt: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RETRYABLE_ERRORS),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=self.pace),
            before_sleep=self._log_retry,
            sleep=self._delay_next_request,  # The backoff overlaps the rate limit and Retry-After.
            reraise=True,
        )
        try:
            return retrying(attempt)
        except _RETRYABLE_ERRORS as error:
            raise self.build_error(error, f"failed {MAX_ATTEMPTS} times in a row") from error
        except (ServiceError, httpx.InvalidURL) as error:
            raise self.build_error(error) from error

    def _log_retry(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        delay = max(state.upcoming_sleep, self._next_request_time - time.monotonic())
        log.info("%s: %s; retrying in %.0f s.", self.service.name, str(error) or repr(error), delay)

    @contextmanager
    def _open_stream(self, path: str, **options: Any) -> Iterator[httpx.Response]:
        delay = max(0.0, self._next_request_time - time.monotonic())
        if delay > MAX_DELAY_SECONDS:
            raise ServiceError(f"it requires a delay of {delay / 60:.0f} minutes")
        time.sleep(delay)
        self._delay_next_request(self.interval_seconds)
        with self._http.stream("GET", self.url + path, **options) as stream:
            self._delay_next_request(_parse_retry_delay(stream))
            yield stream

    def _delay_next_request(self, seconds: float) -> None:
        self._next_request_time = max(self._next_request_time, time.monotonic() + seconds)


def _read_response(stream: httpx.Response) -> Response:
    body = bytearray()
    for chunk in stream.iter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise ServiceError(f"a response of over {MAX_RESPONSE_BYTES >> 20} MiB")
    return Response(stream.status_code, bytes(body))


def _parse_retry_delay(response: httpx.Response) -> float:
    """Return the delay in seconds that the Retry-After or rate limit headers require."""
    names = ["retry-after"]
    if response.status_code == 429 or response.headers.get("x-ratelimit-remaining") == "0":
        names += ["x-ratelimit-reset", "x-ratelimit-reset-at"]
    for value in filter(None, map(response.headers.get, names)):
        if re.fullmatch(r"[0-9]{1,14}(\.[0-9]+)?", value):
            number = float(value)  # a duration, or an epoch time in seconds or milliseconds
            return number if number < 1e9 else (number if number < 1e12 else number / 1000) - time.time()
        if (date_fields := parsedate_tz(value)) and 1970 < date_fields[0] < 9999:
            return mktime_tz(date_fields) - time.time()
    return 0.0

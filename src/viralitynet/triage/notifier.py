"""Deliver alerts through Apprise at least once, from the state, on one thread for each URL.

A URL holds secrets. Messages name it by its position and service, and the state by a salted hash.
"""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.triage.messages import format_message
from viralitynet.triage.state import WatchState

FLUSH_TIMEOUT_SECONDS = 15.0
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 120.0
_FAILURES_PER_TURN = 5  # then later alerts go first, so that a rejected message cannot block them
_MARKDOWN_SERVICES = ("NotifyDiscord", "NotifyGuilded", "NotifyMattermost", "NotifyRocketChat")
_INCREMENT_FAILURES = "UPDATE notifications SET failure_count = failure_count + 1"
_is_using_url = ContextVar("is_using_url", default=False)

for _name in ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):
    logging.getLogger(_name).addFilter(lambda _: not _is_using_url.get())


@contextmanager
def _suppress_library_logs() -> Iterator[None]:
    with _is_using_url.set(True):
        yield


class _Target:
    def __init__(self, url: str, position: int) -> None:
        from apprise import Apprise, AppriseAsset, NotifyFormat  # slow, and most watches have no URL

        asset = AppriseAsset(async_mode=False, interpret_emojis=False, app_id="viralitynet")
        try:
            with _suppress_library_logs():
                service = Apprise.instantiate(url, asset)
        except Exception:  # Its text may quote the URL.
            service = None
        if service is None:
            raise InputError(
                "invalid_notify_url",
                t"URL {position} of `notify` is not a valid Apprise URL, such as slack://A/B/C or "
                t"jsons://example.org/hook. It is not shown, because it may hold a secret.",
            )
        self.url, self.name = url, f"URL {position} ({service.service_name})"
        self.renders_markdown = (
            type(service).__name__ in _MARKDOWN_SERVICES
            and service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
        )
        service.optional = False  # An optional service reports a failure as a success.
        self._client = Apprise(service, asset)

    def send_message(self, alert: int, body: str) -> bool:
        try:
            with _suppress_library_logs():
                return bool(self._client.notify(body, f"Alert {alert}", body_format="text"))
        except Exception:
            return False


def parse_targets(urls: str | Sequence[str]) -> list[_Target]:
    urls = [urls] if isinstance(urls, str) else urls
    return list({url: _Target(url, position) for position, url in enumerate(urls, 1)}.values())


class Notifier:
    """Starts with the messages that an earlier run left in `state`. Call `close` before the state's."""

    def __init__(self, state: WatchState, targets: Sequence[_Target]) -> None:
        self._state, self._execute = state, state.connection.execute
        if not (salt := state.read_value("notify_salt", bytes)):
            with state.transaction():
                state.write_value("notify_salt", salt := secrets.token_bytes(16))
        self._targets = {
            hashlib.scrypt(target.url.encode(), salt=salt, n=1 << 14, r=8, p=1, dklen=16).hex(): target
            for target in targets
        }
        self._condition = threading.Condition()
        self._generation = 0  # incremented to wake the idle threads
        self._closing, self.is_closed = threading.Event(), False
        self.failing_targets: dict[str, int] = {}  # consecutive failures, by name
        if orphan_count := state.count_notifications() - self.count_undelivered():
            log.warning(
                "%d notifications are waiting for a `notify` URL that this run does not have.", orphan_count
            )
        self._threads = [
            threading.Thread(target=self._deliver_messages, args=item, daemon=True)
            for item in self._targets.items()
        ]
        for thread in self._threads:
            thread.start()

    def enqueue(self, alerts: Sequence[Mapping[str, Any]]) -> None:
        """Call it inside the transaction that creates the alerts."""
        for key, target in self._targets.items():
            for alert in alerts:
                body = format_message(alert, escape_markdown=target.renders_markdown)
                self._execute("INSERT INTO notifications VALUES (?, ?, ?, 0)", [key, alert["alert"], body])
        self._wake_threads()  # They read after the commit, because they need the state's lock.

    def count_undelivered(self) -> int:
        return sum(map(self._state.count_notifications, self._targets))

    def close(self) -> int:
        """Deliver for up to FLUSH_TIMEOUT_SECONDS, and return the number of messages that remain."""
        deadline = time.monotonic() + FLUSH_TIMEOUT_SECONDS
        self._closing.set()
        self._wake_threads()
        try:
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))
        finally:
            with self._state.transaction():
                self.is_closed = True
        if count := self.count_undelivered():
            remedy = "The next run retries them." if self._state.path else "Set `state` to keep them."
            log.warning("%d notifications were not delivered. " + remedy, count)
        return count

    def _wake_threads(self) -> None:
        with self._condition:
            self._generation += 1
            self._condition.notify_all()

    def _deliver_messages(self, key: str, target: _Target) -> None:
        delay = MIN_RETRY_SECONDS
        while not self.is_closed:
            generation, is_closing = self._generation, self._closing.is_set()
            try:
                is_delivered = self._deliver_next_message(key, target)
            except InputError as error:  # The state is closed, or its disk is full.
                is_delivered = False
                if not self.is_closed:
                    log.warning("%s", error)
            if is_delivered is None and is_closing:
                return
            if is_delivered is None:
                with self._condition:
                    if generation == self._generation:
                        self._condition.wait()
            elif is_delivered:
                delay = MIN_RETRY_SECONDS
            elif is_closing:
                time.sleep(MIN_RETRY_SECONDS)
            else:
                self._closing.wait(delay)
                delay = min(2 * delay, MAX_RETRY_SECONDS)

    def _deliver_next_message(self, key: str, target: _Target) -> bool | None:
        """Return whether it was delivered, or None if there is no message."""
        with self._state.transaction():
            query = "SELECT alert, body FROM notifications WHERE target = ? ORDER BY failure_count / ?, alert"
            row = self._execute(f"{query} LIMIT 1", [key, _FAILURES_PER_TURN]).fetchone()
        if row is None:
            return None
        is_delivered = target.send_message(*row)
        with self._state.transaction():
            if self.is_closed:
                return None
            action = "DELETE FROM notifications" if is_delivered else _INCREMENT_FAILURES
            self._execute(f"{action} WHERE target = ? AND alert = ?", [key, row[0]])
        failure_count = self.failing_targets.get(target.name, 0)
        if not is_delivered:
            self.failing_targets[target.name] = failure_count + 1
            if (failure_count + 1).bit_count() == 1:  # at each doubling
                log.warning("Could not deliver alert %d to %s. It will be retried.", row[0], target.name)
        elif self.failing_targets.pop(target.name, 0):
            log.info("Delivery to %s works again.", target.name)
        return is_delivered

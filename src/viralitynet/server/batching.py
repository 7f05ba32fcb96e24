"""Inference off the event loop: bounded executors, and dynamic batching across clients."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl

from viralitynet.advice.drafts import get_model_metadata
from viralitynet.bisection import bisect_failures
from viralitynet.reloading import ModelReloader
from viralitynet.server.errors import ApiError
from viralitynet.server.limits import Limits

Posts = list[dict[str, Any]]

MAX_BATCH_POSTS = 256
MAX_INTERACTIVE_BYTES = 64 << 10
_CANONICAL_FIELDS = {"id", "title", "subreddit", "created_utc", "selftext", "url", "author"}


class BoundedExecutor(ThreadPoolExecutor):
    """One thread, which rejects work with 503 while `max_jobs` are pending."""

    def __init__(self, max_jobs: int) -> None:
        super().__init__(max_workers=1)
        self._slots = asyncio.Semaphore(max_jobs)

    def reserve_slot(self) -> asyncio.Semaphore:
        if self._slots.locked():
            raise ApiError(503)
        return self._slots

    async def run[T](self, job: Callable[[], T]) -> T:
        async with self.reserve_slot():
            return await asyncio.wrap_future(self.submit(job))


class _PendingRequest(NamedTuple):
    posts: Posts
    response: Future[dict[str, Any]]


class Scheduler:
    """Runs small requests and large ones on separate threads, so that an upload never delays typing."""

    def __init__(self, reloader: ModelReloader, limits: Limits) -> None:
        self._reloader = reloader
        self._queue: deque[_PendingRequest] = deque()
        self.interactive = BoundedExecutor(limits.max_interactive_jobs)
        self.bulk = BoundedExecutor(limits.max_bulk_jobs)

    def select_executor(self, body_bytes: int) -> BoundedExecutor:
        return self.interactive if body_bytes <= MAX_INTERACTIVE_BYTES else self.bulk

    async def predict(self, posts: Posts, body_bytes: int) -> dict[str, Any]:
        """A batch is whatever was queued while the previous one ran; nothing waits for it to fill."""
        request = _PendingRequest(posts, Future())
        if body_bytes > MAX_INTERACTIVE_BYTES or len(posts) > MAX_BATCH_POSTS:
            return await self.bulk.run(lambda: self._predict_batch([request])[0])
        async with self.interactive.reserve_slot():
            self._queue.append(request)
            self.interactive.submit(self._run_next_batch)
            return await asyncio.wrap_future(request.response)

    def _run_next_batch(self) -> None:
        batch, post_count = [], 0
        while self._queue and post_count < MAX_BATCH_POSTS:
            request = self._queue.popleft()
            if request.response.set_running_or_notify_cancel():
                batch.append(request)
                post_count += len(request.posts)
        if not batch:
            return
        errors = (Exception, pl.exceptions.PanicException)
        for requests, result in bisect_failures(self._predict_batch, batch, errors):
            if isinstance(result, BaseException):  # The event loop passes on only an Exception.
                error = result if isinstance(result, Exception) else RuntimeError(result)
                requests[0].response.set_exception(error)
            else:
                for request, response in zip(requests, result, strict=True):
                    request.response.set_result(response)

    def _predict_batch(self, requests: Sequence[_PendingRequest]) -> list[dict[str, Any]]:
        # One client's field names and date format must not decide how another's are parsed.
        groups = [request.posts for request in requests]
        predictor = self._reloader.predictor
        has_own_columns = predictor.reading.features or predictor.reading.columns
        if not has_own_columns and all(map(_is_canonical, chain(*groups))):
            groups = [list(chain(*groups))]
        # By default warnings are logged, and they may quote a post.
        tables = [predictor.normalize(group, None, lambda _: None, outcomes="ignored") for group in groups]
        # A feature's type is inferred per request, and a conflict would turn it into text for all.
        if len(tables) > 1 and all(table.schema == tables[0].schema for table in tables):
            tables = [pl.concat(tables, rechunk=True)]
        rows = chain.from_iterable(
            predictor.task.predict_posts(posts, store=False).iter_rows(named=True) for posts in tables
        )
        metadata = get_model_metadata(predictor)
        return [{"predictions": list(islice(rows, len(request.posts))), **metadata} for request in requests]


def _is_canonical(post: dict[str, Any]) -> bool:
    """Whether `post` parses the same in any batch. Parsing a batch costs about as much as one post."""
    timestamp = post.get("created_utc")
    is_epoch_seconds = isinstance(timestamp, int | float) and 1e9 < timestamp < 1.99e9
    return post.keys() <= _CANONICAL_FIELDS and (timestamp is None or is_epoch_seconds)

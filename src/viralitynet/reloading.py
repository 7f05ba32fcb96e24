"""Reload a predictor when its files change. An invalid file never replaces a valid one."""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.models.serialization import MANIFEST
from viralitynet.posts.options import Reading
from viralitynet.predictor import Predictor
from viralitynet.predictor.reading import ModelReader
from viralitynet.threads import run_thread
from viralitynet.trends.table import Trends
from viralitynet.triage.followed_files import FollowedFiles, compute_signature
from viralitynet.triage.live_history import MAX_ROWS, LiveHistory

POLL_INTERVAL_SECONDS = 1.0
_LOAD_ERRORS = (Exception, pl.exceptions.PanicException)


class _WatchedFiles:
    def __init__(self, paths: Sequence[Path], load: Callable[[], Any]) -> None:
        self.paths, self.load = paths, load
        self._loaded_signature = self._polled_signature = self._compute_signature()

    def poll_for_change(self) -> bool:
        """Return True once per change, when the files have been stable since the previous poll."""
        previous_signature, signature = self._polled_signature, self._compute_signature()
        self._polled_signature = signature
        if signature == self._loaded_signature or signature != previous_signature:
            return False
        self._loaded_signature = signature
        return True

    def _compute_signature(self) -> dict[Path, tuple[int, int, int]]:
        files = (file for path in self.paths for file in (path.rglob("*") if path.is_dir() else [path]))
        try:
            return {file: compute_signature(file) for file in files}
        except OSError:
            return {}


class ModelReloader:
    """`predictor` is replaced atomically, so a caller that holds it sees one model throughout.

    `live_history` records the posts of the `history` files, so that they outlast a rotation and a restart.
    Without a `model`, `predictor` raises until `open_model` is called.
    """

    def __init__(
        self,
        model: Path | None,
        trends: Sequence[Path] = (),
        history: Sequence[Path] = (),
        *,
        device: str = "auto",
        reading: Reading | None = None,
        live_history: LiveHistory | None = None,
    ) -> None:
        self._device = device
        self._history_paths, self._reading, self._live_history = history, reading, live_history
        self._files: FollowedFiles | None = None
        # Other threads read these, so each is replaced whole.
        self.model_name: str | None = None  # of a model in a workspace
        self.history: pl.DataFrame | None = None  # the rows that are in the history files
        self.history_warnings: list[str] = []
        self.close_model()
        if model is not None:
            self.open_model(model, trends)

    @property
    def has_model(self) -> bool:
        return self._predictor is not None

    @property
    def predictor(self) -> Predictor:
        return _require_model(self._predictor)

    @property
    def base_predictor(self) -> Predictor:
        """The predictor without the history files."""
        return _require_model(self._base_predictor)

    def open_model(self, model: Path, trends: Sequence[Path] = ()) -> None:
        """Serve and watch these files instead. If they cannot be loaded, raise and change nothing."""
        date_order = self._reading.date_order if self._reading else None
        sources = {
            "model": _WatchedFiles([model / MANIFEST], lambda: Predictor.load(model, device=self._device)),
            "trends": _WatchedFiles(trends, lambda: Trends.read(*trends, date_order=date_order)),
        }
        self._build_predictor({name: source.load() for name, source in sources.items() if source.paths})
        self._sources: dict[str, _WatchedFiles] = sources
        self.errors: dict[str, str] = {}  # by source

    def close_model(self) -> None:
        self._predictor: Predictor | None = None
        self._base_predictor: Predictor | None = None
        self._sources, self.errors = {}, {}
        self._components: dict[str, Any] = {}
        self.revision = ""

    def reload_if_changed(self) -> None:
        for name, source in self._sources.items():
            if source.poll_for_change():
                with self._report_errors(name):
                    self._build_predictor({**self._components, name: source.load()})
                    log.info("Now serving the new %s.", name)
        if self._files is not None:
            with self._report_errors("history"):
                self._follow_history(self._files)

    @contextmanager
    def start_polling(self) -> Iterator[None]:
        stop_event = threading.Event()

        def poll_until_stopped() -> None:
            while not stop_event.wait(POLL_INTERVAL_SECONDS):
                self.reload_if_changed()

        with run_thread(poll_until_stopped, stop_event):
            yield

    def _build_predictor(self, components: dict[str, Any]) -> None:
        model: Predictor = components["model"]
        predictor = base = model.updated(components.get("trends"))
        files = self._files
        if self._history_paths and (files is None or files.reader.reading != model.reading):
            files = FollowedFiles(self._history_paths, ModelReader(model.reading, self._reading))
            self._record_posts(base, files.read_changes())
            if files.errors:
                raise files.errors[0]
        if files is not None:
            recorded = self._live_history.get_predictor(base) if self._live_history else base
            predictor = recorded.updated(history=files.posts)
        _warm_up(predictor)
        self._components, self._files, self._added_count = components, files, 0
        self._base_predictor = base
        self._publish(predictor)

    def _follow_history(self, files: FollowedFiles) -> None:
        """Add only the changed rows. A collector may never pause, so stability is not awaited."""
        changes = files.read_changes()
        if len(changes):
            self._added_count += len(changes)
            self._publish(_warm_up(self.predictor.updated(history=changes)))
            self._record_posts(self.base_predictor, changes)
            # Bounds the memory: a rebuild drops the posts that are neither recorded nor in the files.
            if self._added_count > max(MAX_ROWS, 2 * files.row_count):
                self._build_predictor(self._components)
        elif (files.row_count, files.list_warnings()) != (self._row_count, self.history_warnings):
            self._publish(self.predictor)
        if files.errors:
            raise files.errors[0].with_traceback(None)

    def _record_posts(self, base: Predictor, posts: pl.DataFrame) -> None:
        if self._live_history is not None and len(posts):
            self._live_history.add_posts(base, posts.sort("created_utc", maintain_order=True).tail(MAX_ROWS))

    def _publish(self, predictor: Predictor) -> None:
        self._predictor = predictor
        if self._files is not None:
            warnings = self._files.list_warnings()
            for warning in warnings:
                if warning not in self.history_warnings:
                    log.warning("%s", warning)
            self.history, self.history_warnings = self._files.posts, warnings
            self._row_count = len(self.history)
        self.revision = secrets.token_hex(8)  # random, so that it also differs after a restart

    @contextmanager
    def _report_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except _LOAD_ERRORS as error:
            if self.errors.get(name) != str(error):
                log.warning("Still serving the earlier %s. %s", name, error)
            self.errors = {**self.errors, name: str(error)}
        else:
            self.errors = {key: message for key, message in self.errors.items() if key != name}


def _require_model(predictor: Predictor | None) -> Predictor:
    if predictor is None:
        raise InputError("no_model", "This server has no model yet. Train one on its start page, /start.")
    return predictor


def _warm_up(predictor: Predictor) -> Predictor:
    """Validate the components, build the history's indices and encode the current trend terms."""
    predictor.compare(["Warm-up"], best_hours=False)
    return predictor

"""Serve a workspace's selected model, and keep its trends current."""

import threading
import time
from typing import override

import polars as pl

from viralitynet import timeutils
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.reloading import ModelReloader
from viralitynet.sources.services import WIKIPEDIA
from viralitynet.sources.wikipedia import fetch_top_lists
from viralitynet.trends.table import Trends
from viralitynet.trends.top_lists import BASELINE_DAYS
from viralitynet.workspace import ModelEntry, Workspace

TREND_UPDATE_INTERVAL_SECONDS = 3600
_TRENDS_FAILED = "Today's trends could not be downloaded from Wikipedia. The server tries again every hour."


class WorkspaceReloader(ModelReloader):
    """Follows the workspace's selection, which another process may change. It may have no model."""

    def __init__(self, workspace: Workspace, *, device: str = "auto") -> None:
        super().__init__(None, device=device)
        self.workspace = workspace
        self.entry: ModelEntry | None = None  # of the model that is served
        self._lock = threading.RLock()
        self._attempted_entry: ModelEntry | None = None  # so that a damaged model is not loaded at each poll
        self._trend_thread = threading.Thread()
        self._next_trend_update = 0.0
        self.follow_selection()

    def select_model(self, model_id: str) -> None:
        """Load the model, and select it if that succeeds."""
        with self._lock:
            self._open_entry(self.workspace.storage.read_entry(model_id))
            self.workspace.select_model(model_id)
            self._attempted_entry = self.entry

    def follow_selection(self) -> None:
        with self._lock:
            entry = self.workspace.get_selected_model()
            if entry == self._attempted_entry:
                return
            self._attempted_entry = entry
            if not (self.entry and self.entry.id in (model.id for model in self.workspace.list_models())):
                self.entry = self.model_name = None
                self.close_model()
            if entry:
                with self._report_errors("model"):
                    self._open_entry(entry)

    @override
    def reload_if_changed(self) -> None:
        with self._lock:
            with self._report_errors("workspace"):
                self.follow_selection()
            super().reload_if_changed()
            last_date = self.predictor.data_ends["trends"] if self.has_model else None
            is_due = time.monotonic() >= self._next_trend_update and not self._trend_thread.is_alive()
            if is_due and last_date and timeutils.parse_day(last_date) < timeutils.get_current_day() - 1:
                self._next_trend_update = time.monotonic() + TREND_UPDATE_INTERVAL_SECONDS
                # Retries can take minutes, which must delay neither a reload nor the server's exit.
                self._trend_thread = threading.Thread(
                    target=self._update_trends, args=(self.entry,), daemon=True
                )
                self._trend_thread.start()

    def _open_entry(self, entry: ModelEntry) -> None:
        if entry == self.entry:
            return
        trends_path = self.workspace.storage.get_trends_path(entry.id)
        self.open_model(
            self.workspace.get_model_path(entry.id), [trends_path] if trends_path.exists() else []
        )
        self.entry, self.model_name, self._next_trend_update = entry, entry.name, 0

    def _update_trends(self, entry: ModelEntry) -> None:
        """Extend the model's file of trends, which `reload_if_changed` then loads."""
        storage, problem = self.workspace.storage, {}
        try:
            current = fetch_current_trends()
            with storage.lock:
                if (path := storage.get_trends_path(entry.id)).exists():
                    stored = Trends.read(path)
                    if not (extended := stored.extend(current)).table.equals(stored.table):
                        extended.write(path)
        except (OSError, InputError) as error:
            log.warning("The trends were not updated. %s", error)
            problem = {"trends": _TRENDS_FAILED}
        with self._lock:
            if self.entry == entry:
                self.errors = {
                    key: text for key, text in self.errors.items() if text != _TRENDS_FAILED
                } | problem


def fetch_current_trends() -> Trends:
    """Return Wikipedia's spikes in today's trend window."""
    today = timeutils.get_current_day()
    first_day = today - TREND_WINDOW_DAYS
    with Client(WIKIPEDIA) as client:
        trends = Trends.from_views(fetch_top_lists(client, range(first_day - BASELINE_DAYS, today)).table)
    return Trends(trends.table.filter(pl.col("date") >= timeutils.day_to_date(first_day)))

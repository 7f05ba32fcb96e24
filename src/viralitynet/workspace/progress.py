"""Turn a running job's progress bars and log messages into its record."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, override

from viralitynet.io.cache import get_cache_directory
from viralitynet.workspace import wording
from viralitynet.workspace.records import Job, Message, Severity
from viralitynet.workspace.storage import Storage


class Step(NamedTuple):
    label: str
    weight: float  # its rough share of the job's duration
    descriptions: tuple[str, ...] | None = (
        None  # of the progress bars that start and advance it; None: any advances it
    )
    log_severity: Severity = "warning"  # of the warnings that are logged during it


class JobProgress(logging.Handler):
    """Another thread reads `job`, so it is replaced whole."""

    def __init__(self, storage: Storage, job: Job) -> None:
        super().__init__()
        self.job = job
        self._steps: Sequence[Step] = (Step(job.step, 1),)
        self._index = 0
        self._path_names = {
            str(storage.find_upload_path(item)): storage.read_preview(item).name for item in job.data.uploads
        }
        self._path_names |= {str(storage.directory): "workspace", str(get_cache_directory()): "cache"}

    def set_steps(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self.start_step(steps[0])

    def start_step(self, step: Step) -> None:
        self._index = self._steps.index(step)
        self._set_fraction(0)

    def update(self, description: str, fraction: float) -> None:
        """Move to the later step that `description` starts, if any, and advance within the current one."""
        for step in self._steps[self._index + 1 :]:
            if description in (step.descriptions or ()):
                self.start_step(step)
        if (current := self._steps[self._index].descriptions) is None or description in current:
            self._set_fraction(fraction)

    def add_messages(self, *messages: Message) -> None:
        redacted = (
            replace(item, text=self._redact(item.text), detail=item.detail and self._redact(item.detail))
            for item in messages
        )
        self.job = replace(self.job, messages=list(dict.fromkeys((*self.job.messages, *redacted))))

    def build_finished_job(self, summary: str) -> Job:
        return replace(self.job, status="done", progress=1, summary=summary)

    def build_failed_job(self, error: BaseException) -> Job:
        self.add_messages(wording.describe_error(error))
        return replace(self.job, status="failed")

    @override
    def emit(self, record: logging.LogRecord) -> None:
        text = wording.describe_log_message(record.getMessage())
        if record.levelno >= logging.WARNING:
            self.add_messages(Message("log", self._steps[self._index].log_severity, text))
        else:
            self.job = replace(self.job, detail=self._redact(text))

    def _set_fraction(self, fraction: float) -> None:
        weights, step = [step.weight for step in self._steps], self._steps[self._index]
        progress = round((sum(weights[: self._index]) + fraction * step.weight) / sum(weights), 3)
        self.job = replace(self.job, step=step.label, progress=max(progress, self.job.progress), detail=None)

    def _redact(self, text: str) -> str:
        """The page's users see the names of their files, and not the server's paths."""
        for path, name in self._path_names.items():
            text = text.replace(path, name)
        return text.encode(errors="replace").decode()  # UTF-8 cannot hold a lone surrogate.

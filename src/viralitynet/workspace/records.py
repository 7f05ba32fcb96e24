"""The records that a workspace stores as JSON and returns to its callers."""

from dataclasses import dataclass, field
from typing import Literal

DataKind = Literal["posts", "experiments"]
Severity = Literal["refusal", "warning", "note"]
JobKind = Literal["audit", "train", "refresh"]
# A job is "interrupted" if its process ended without recording a result.
JobStatus = Literal["running", "done", "failed", "cancelled", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """What a model learns from: either feeds or uploads.

    Args:
        feeds: Names such as "r/science", "science", "hackernews" or "bsky/HANDLE".
        days: How many of the feeds' latest days to download.
        uploads: The ids of files that were added with `Workspace.add_upload`.
        kind: Whether the uploads hold posts with scores or A/B tests of headlines.
        columns, date_order, timezone, sheet: How to read the uploads, as in `Reading`.
        trends: Whether to download Wikipedia's trends for the posts.
    """

    feeds: tuple[str, ...] = ()
    days: int = 90
    uploads: tuple[str, ...] = ()
    kind: DataKind = "posts"
    columns: dict[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy"] | None = None
    timezone: str = "UTC"
    sheet: str | None = None
    trends: bool = False


@dataclass(frozen=True)
class Message:
    code: str  # of the audit's finding, or of the error
    severity: Severity
    text: str  # for an editor
    detail: str | None = None  # the technical message, if it differs from `text`


@dataclass(frozen=True, kw_only=True)
class UploadPreview:
    id: str
    name: str  # for display only
    kind: DataKind
    examples: dict[str, list[str]]  # the first distinct values of each column
    detected_columns: dict[DataKind, dict[str, str]]  # for each kind, by field
    unused_columns: list[str]  # those that a post's fields do not use unless they are mapped
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    kind: JobKind
    name: str  # of the model, or for an audit of its data
    data: TrainingData
    model_id: str | None = None
    status: JobStatus = "running"
    process_id: int | None = None
    step: str = "Starting"
    progress: float = 0  # from 0 to 1
    detail: str | None = None  # the latest log message since the last progress
    summary: str | None = None  # of a job that is done
    messages: list[Message] = field(default_factory=list)  # A refusal says why a job failed.


@dataclass(frozen=True, kw_only=True)
class ModelEntry:
    id: str
    name: str
    source: str  # the names of the feeds or files
    data: TrainingData
    created: float  # epoch seconds
    trained: str  # ISO 8601, UTC
    summary: str
    messages: list[Message]

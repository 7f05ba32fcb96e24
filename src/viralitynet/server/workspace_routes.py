"""The start page's routes. Each makes one call of `Workspace`, and takes ids and names but no path."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from viralitynet.errors import InputError
from viralitynet.server.batching import BoundedExecutor
from viralitynet.server.errors import convert_input_error
from viralitynet.server.json_bodies import encode_json
from viralitynet.server.limits import Limits
from viralitynet.server.schemas import Name
from viralitynet.server.table_routes import BINARY_BODY
from viralitynet.server.uploads import check_table_batches, save_upload
from viralitynet.workspace import Job, ModelEntry, TrainingData, UploadPreview
from viralitynet.workspace.preview import iter_source_tables
from viralitynet.workspace.serving import WorkspaceReloader
from viralitynet.workspace.validation import normalize_file_name

_MAX_BODY_BYTES = 64 << 10


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # It also applies to the fields of `TrainingData`.


class AuditRequest(_Request):
    data: TrainingData


class TrainRequest(AuditRequest):
    name: Name


class ModelRequest(_Request):
    model_id: Name


class RefreshRequest(ModelRequest):
    upload_id: Name | None = Field(default=None, description="A file to add to those of the model.")


class JobRequest(_Request):
    job_id: Name


class UploadQuery(_Request):
    name: Name = Field(default="upload", description="The file's name, for its suffix and for display.")
    sheet: Name | None = Field(default=None, description="Default: the first worksheet that has titles.")
    modified: int | None = Field(
        default=None, ge=0, lt=2**32, description="The file's time, in epoch seconds."
    )


@dataclass(frozen=True, kw_only=True)
class WorkspaceResponse:
    models: list[ModelEntry]  # oldest first
    selected: str | None  # the id of the model that is served
    job: Job | None
    problems: dict[str, str]
    limits: dict[str, int]


def add_workspace_routes(
    api: APIRouter, reloader: WorkspaceReloader, upload_executor: BoundedExecutor, limits: Limits
) -> None:
    workspace = reloader.workspace
    # Loading a model takes seconds, which must delay neither drafts nor the progress of a job.
    poll_executor = BoundedExecutor(limits.max_interactive_jobs)
    change_executor = BoundedExecutor(limits.max_bulk_jobs)

    def redact_path(text: str) -> str:
        return text.replace(str(workspace.storage.directory), "workspace")

    async def run_call(executor: BoundedExecutor, call: Callable[[], object]) -> Response:
        try:
            return encode_json(await executor.run(call))
        except InputError as error:
            raise convert_input_error(error, redact_path) from None

    def build_state() -> WorkspaceResponse:
        job, entry = workspace.get_job(), reloader.entry  # A job that is done has listed its model.
        return WorkspaceResponse(
            models=workspace.list_models(),
            selected=entry.id if entry else None,
            job=job,
            problems={source: redact_path(message) for source, message in reloader.errors.items()},
            limits={"file_bytes": limits.max_file_bytes, "file_rows": limits.max_file_rows},
        )

    async def apply_change(*calls: Callable[[], object]) -> Response:
        def run_calls() -> WorkspaceResponse:
            for call in calls:
                call()
            return build_state()

        return await run_call(change_executor, run_calls)

    @api.get("/workspace", response_model=WorkspaceResponse)
    async def describe_workspace() -> Response:
        """The models and the latest job. Every route that changes them responds with the same."""
        return await run_call(poll_executor, build_state)

    @api.post(
        "/uploads",
        max_body_size=limits.max_file_bytes,
        response_model=UploadPreview,
        openapi_extra=BINARY_BODY,
    )
    async def add_upload(query: Annotated[UploadQuery, Query()], request: Request) -> Response:
        """The body is a file to train on. The response has its id and its columns."""
        content, name = await request.body(), normalize_file_name(query.name)

        def store_upload() -> UploadPreview:
            with save_upload(content, name, limits) as (path, _):
                check_table_batches(iter_source_tables(path, query.sheet), limits)
                if query.modified is not None:
                    os.utime(path, (query.modified, query.modified))
                return workspace.add_upload(path, name, query.sheet)

        return await run_call(upload_executor, store_upload)

    @api.get("/uploads", response_model=UploadPreview)
    async def describe_upload(upload_id: Annotated[str, Query(max_length=100)]) -> Response:
        """The response of an earlier upload."""
        return await run_call(poll_executor, lambda: workspace.storage.read_preview(upload_id))

    options: dict[str, Any] = {"max_body_size": _MAX_BODY_BYTES, "response_model": WorkspaceResponse}

    @api.post("/jobs/audit", **options)
    async def start_audit(body: AuditRequest) -> Response:
        """Start to download or read the data, and to check it."""
        return await apply_change(lambda: workspace.start_audit(body.data))

    @api.post("/jobs/train", **options)
    async def start_training(body: TrainRequest) -> Response:
        """Start to train a new model."""
        return await apply_change(lambda: workspace.start_training(body.data, body.name))

    @api.post("/jobs/refresh", **options)
    async def start_refresh(body: RefreshRequest) -> Response:
        """Start to train a model again. Its current version is served until that succeeds."""
        return await apply_change(lambda: workspace.start_refresh(body.model_id, body.upload_id))

    @api.post("/jobs/cancel", **options)
    async def cancel_job(body: JobRequest) -> Response:
        """Stop a running job."""
        return await apply_change(lambda: workspace.cancel_job(body.job_id))

    @api.post("/jobs/restart", **options)
    async def restart_job(body: JobRequest) -> Response:
        """Run a job again."""
        return await apply_change(lambda: workspace.restart_job(body.job_id))

    @api.post("/jobs/dismiss", **options)
    async def dismiss_job(body: JobRequest) -> Response:
        """Forget a job that has ended."""
        return await apply_change(lambda: workspace.dismiss_job(body.job_id))

    @api.post("/models/select", **options)
    async def select_model(body: ModelRequest) -> Response:
        """Serve this model to every client."""
        return await apply_change(lambda: reloader.select_model(body.model_id))

    @api.post("/models/delete", **options)
    async def delete_model(body: ModelRequest) -> Response:
        """Delete a model and its uploads."""
        return await apply_change(lambda: workspace.delete_model(body.model_id), reloader.follow_selection)

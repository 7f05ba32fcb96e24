"""The routes that score an uploaded file or the followed history. They run on the bulk executor."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Query, Request, Response

from viralitynet import timeutils
from viralitynet.advice.drafts import get_model_metadata
from viralitynet.io.write import encode_csv
from viralitynet.models.warnings import summarize_warnings
from viralitynet.posts.schema import fill_missing_timestamps
from viralitynet.predictor import Predictor
from viralitynet.predictor.inference import POST_COLUMNS, fill_default_community
from viralitynet.reloading import ModelReloader
from viralitynet.server import schemas
from viralitynet.server.batching import BoundedExecutor
from viralitynet.server.errors import ApiError
from viralitynet.server.json_bodies import encode_json
from viralitynet.server.limits import Limits
from viralitynet.server.scorecards import build_scorecard, read_form_files
from viralitynet.server.uploads import Upload, read_upload
from viralitynet.summaries import has_experiments
from viralitynet.triage.filters import PostFilter
from viralitynet.triage.queue import QueueCoverage, build_queue
from viralitynet.triage.ranking import IS_REVIEWABLE

_PREVIEW_ROWS = 10
_NO_STORIES = pl.DataFrame(schema={"rank": int, "title": str, "note": str})
_BINARY_SCHEMA = {"type": "string", "format": "binary"}
_BINARY_CONTENT = {"application/octet-stream": {"schema": _BINARY_SCHEMA}}
BINARY_BODY = {"requestBody": {"required": True, "content": _BINARY_CONTENT}}
_SCORECARD_FORM = {
    "type": "object",
    "properties": {"alerts": _BINARY_SCHEMA, "posts": _BINARY_SCHEMA},
    "required": ["alerts"],
}


def add_table_routes(
    api: APIRouter, reloader: ModelReloader, executor: BoundedExecutor, limits: Limits
) -> None:
    async def run_upload[Options: schemas.FileQuery](
        build_response: Callable[[Predictor, Upload, Options], Response], query: Options, request: Request
    ) -> Response:
        content, predictor = await request.body(), reloader.predictor
        return await executor.run(
            lambda: build_response(predictor, read_upload(content, query, predictor.reading, limits), query)
        )

    upload_options: dict[str, Any] = {
        "max_body_size": limits.max_file_bytes,
        "response_model": schemas.TableResponse,
        "responses": {200: {"content": {"text/csv": {}}}},
        "openapi_extra": BINARY_BODY,
    }

    @api.post("/files/score", **upload_options)
    async def score_file(query: Annotated[schemas.FileQuery, Query()], request: Request) -> Response:
        """The body is the file itself, in any format that `viralitynet predict` reads."""
        return await run_upload(_score_upload, query, request)

    @api.post("/files/queue", **upload_options)
    async def queue_file(query: Annotated[schemas.FileQueueQuery, Query()], request: Request) -> Response:
        """The newest posts of the file by priority, with reposts grouped."""
        return await run_upload(_queue_upload, query, request)

    @api.get("/queue", response_model=schemas.TableResponse)
    async def queue_history(query: Annotated[schemas.LiveQueueQuery, Query()]) -> Response:
        """The queue of the history files that the server was started with."""
        predictor, history = reloader.predictor, _get_history(reloader)
        upload = Upload(history, history, warnings=reloader.history_warnings)
        file_query = schemas.FileQueueQuery(**dict(query), format="json")
        if history.filter(IS_REVIEWABLE).is_empty():  # A collector may not have written a post yet.
            return _encode_table(predictor, _NO_STORIES, [], upload.warnings, upload, file_query)
        return await executor.run(lambda: _queue_upload(predictor, upload, file_query))

    @api.post(
        "/files/scorecard",
        max_body_size=limits.max_file_bytes,
        response_model=dict[str, Any],
        openapi_extra={
            "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _SCORECARD_FORM}}}
        },
    )
    async def evaluate_alerts(
        query: Annotated[schemas.ScorecardQuery, Query()], request: Request
    ) -> Response:
        """The result of `viralitynet evaluate-alerts`. `posts` defaults to the history files."""
        predictor, history = reloader.base_predictor, reloader.history
        files = await read_form_files(request, {"alerts", "posts"} if history is None else {"alerts"})
        scorecard = await executor.run(lambda: build_scorecard(predictor, files, history, query, limits))
        return encode_json(get_model_metadata(reloader.predictor) | scorecard)


def _get_history(reloader: ModelReloader) -> pl.DataFrame:
    if (history := reloader.history) is None:
        raise ApiError(422, "no_history", "The server was started without --history. Upload a file of posts.")
    return history


def _score_upload(predictor: Predictor, upload: Upload, query: schemas.FileQuery) -> Response:
    warnings, table = list(upload.warnings), (upload.source, upload.posts)
    rows = predictor.predict(table, store=False, reading=upload.reading, on_warning=warnings.append)
    posts = upload.posts
    if not has_experiments(predictor.card):
        posts = fill_default_community(predictor.state, posts)
    preview = _select_most_probable(rows, posts)
    return _encode_table(predictor, rows, preview.to_dicts(), warnings, upload, query)


def _queue_upload(predictor: Predictor, upload: Upload, query: schemas.FileQueueQuery) -> Response:
    post_filter = PostFilter(**query.build_filter_options())
    result = build_queue(
        predictor, upload.posts, query.top, hours=query.hours, store=False, post_filter=post_filter
    )
    rows = result.stories
    return _encode_table(predictor, rows, rows.to_dicts(), upload.warnings, upload, query, result.coverage)


def _select_most_probable(rows: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
    """Return the preview, in which the fields of a post have their normalized values."""
    rows = rows.with_columns(
        fill_missing_timestamps(posts, timeutils.get_current_time()).select(POST_COLUMNS)
    )
    rows = rows.drop_nulls("probability").sort("probability", descending=True, maintain_order=True)
    return rows.head(_PREVIEW_ROWS)


def _encode_table(
    predictor: Predictor,
    rows: pl.DataFrame,
    preview: list[dict[str, Any]],
    warnings: list[str],
    upload: Upload,
    query: schemas.FileQuery,
    coverage: QueueCoverage | None = None,
) -> Response:
    metadata, csv = get_model_metadata(predictor), encode_csv(rows)
    if query.format == "csv":
        values = metadata | ({"coverage": asdict(coverage)} if coverage else {})
        headers = {f"x-{key.replace('_', '-')}": json.dumps(value) for key, value in values.items()}
        return Response(csv, media_type="text/csv", headers=headers)
    response = schemas.TableResponse(
        rows=len(rows),
        top=preview,
        notes=[*warnings, *summarize_warnings(rows)],
        csv=csv.decode(),
        download=upload.download_format.encode_table(rows) if query.download else None,
        coverage=coverage,
        **metadata,
    )
    return encode_json(response)

"""Evaluate uploaded alerts without storing anything."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, override

import polars as pl
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.vectors import Vectors
from viralitynet.posts.options import Reading
from viralitynet.predictor import Predictor
from viralitynet.server.errors import ApiError
from viralitynet.server.limits import Limits
from viralitynet.server.schemas import ReadingQuery, ScorecardQuery
from viralitynet.server.uploads import Upload, read_upload
from viralitynet.triage.scorecard import evaluate_alerts


class _ReadOnlyEncoder(Encoder):
    """Shares the weights of `encoder`, and never writes to the cache."""

    def __init__(self, encoder: Encoder) -> None:
        vars(self).update(vars(encoder))
        self.title_encoder = encoder.title_encoder and _ReadOnlyEncoder(encoder.title_encoder)

    @override
    def embed_texts(self, texts: Iterable[str | None], *, store: bool = True) -> Vectors:
        return super().embed_texts(texts, store=False)

    @override
    def embed_bodies(self, bodies: Iterable[str | None], *, store: bool = True) -> Vectors:
        return super().embed_bodies(bodies, store=False)


@dataclass(frozen=True)
class FormFile:
    name: str
    content: bytes


def build_scorecard(
    predictor: Predictor,
    files: Mapping[str, FormFile],
    history: pl.DataFrame | None,
    query: ScorecardQuery,
    limits: Limits,
) -> dict[str, Any]:
    """`files` has "alerts", and "posts" unless `history` supplies them."""

    def read_file(field: str, reading: Reading) -> Upload:
        name = files[field].name[-500:]
        return read_upload(files[field].content, ReadingQuery(name=name), reading, limits)

    posts = read_file("posts", predictor.reading).posts if "posts" in files else history
    alerts: Any = read_file("alerts", Reading()).source if files["alerts"].content.strip() else []
    predictor = Predictor()._set_state(replace(predictor.state, encoder=_ReadOnlyEncoder(predictor.encoder)))
    return evaluate_alerts(
        predictor, alerts, posts, since=query.since, until=query.until, **query.build_filter_options()
    )


async def read_form_files(request: Request, required_fields: set[str]) -> dict[str, FormFile]:
    """Return the files "alerts" and "posts" of a multipart body."""
    try:
        async with request.form(max_files=2, max_fields=0) as form:
            files = {
                field: FormFile(file.filename or field, await file.read())
                for field, file in form.items()
                if isinstance(file, UploadFile)
            }
    except HTTPException as error:
        if error.status_code != 400:
            raise
        files = {}  # a malformed body, or a text field such as a path
    if not required_fields <= files.keys() <= {"alerts", "posts"}:
        detail = (
            "Send multipart/form-data with the file 'alerts', and the file 'posts' unless the server "
            "follows history files."
        )
        raise ApiError(422, "missing_file", detail, fields=sorted(required_fields - files.keys()))
    return files

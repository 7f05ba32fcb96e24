"""Routes that score drafts and describe the model. Each schedules one call of the Python API."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response

from viralitynet import timeutils
from viralitynet.advice.communities import CommunitySuggestions, suggest_communities
from viralitynet.advice.compare import Comparison
from viralitynet.advice.drafts import get_model_metadata, list_communities
from viralitynet.advice.explain import Explanation
from viralitynet.advice.local_time import LocalClock
from viralitynet.advice.trending import Trending, get_trending_terms
from viralitynet.advice.week import Week, week
from viralitynet.config import TREND_WINDOW_DAYS
from viralitynet.features.history import MAX_HISTORY_AGE_DAYS
from viralitynet.headlines.advice import HeadlineComparison, HeadlineExplanation
from viralitynet.predictor import Predictor
from viralitynet.predictor.output import append_fields
from viralitynet.reloading import ModelReloader
from viralitynet.server import schemas
from viralitynet.server.batching import Scheduler
from viralitynet.server.json_bodies import encode_json
from viralitynet.server.limits import Limits

_MAX_AGE_DAYS: dict[Literal["posts", "trends"], int] = {
    "posts": MAX_HISTORY_AGE_DAYS,
    "trends": TREND_WINDOW_DAYS,
}


def add_advice_routes(api: APIRouter, reloader: ModelReloader, scheduler: Scheduler, limits: Limits) -> None:
    async def run_advice(function: Callable[..., Any], body: Any, request: Request) -> Response:
        executor = scheduler.select_executor(len(await request.body()))
        return encode_json(await executor.run(lambda: function(reloader.predictor, **dict(body))))

    @api.post("/predict", response_model=schemas.PredictResponse)
    async def score_posts(body: schemas.PredictRequest, request: Request) -> Response:
        """One prediction for each post, in order. Concurrent requests are batched."""
        if not body.posts:
            return encode_json({"predictions": [], **get_model_metadata(reloader.predictor)})
        response = await scheduler.predict(list(map(dict, body.posts)), len(await request.body()))
        records = (await request.json())["posts"]  # as sent: validation reorders fields and parses times
        predictions = list(map(append_fields, records, response["predictions"], strict=True))
        return encode_json(response | {"predictions": predictions})

    @api.post("/compare", response_model=Comparison | HeadlineComparison)
    async def compare_drafts(body: schemas.CompareRequest, request: Request) -> Response:
        """Every title, community and time, best first, with a verdict on the lead and the best hours."""
        return await run_advice(Predictor.compare, body, request)

    @api.post("/explain", response_model=Explanation | HeadlineExplanation)
    async def explain_draft(body: schemas.DraftRequest, request: Request) -> Response:
        """An effect is the probability with a phrase, trend term or factor, minus the probability without."""
        return await run_advice(Predictor.explain, body, request)

    @api.post("/week", response_model=Week)
    async def score_hours(body: schemas.WeekRequest, request: Request) -> Response:
        """The draft's probability for each of the 168 full hours from `at`, or up to `deadline`."""
        return await run_advice(week, body, request)

    @api.post("/communities", response_model=CommunitySuggestions)
    async def list_suggested_communities(body: schemas.CommunitiesRequest, request: Request) -> Response:
        """The communities that the draft fits, among all of the model's, by descending suitability."""
        return await run_advice(suggest_communities, body, request)

    @api.get("/time", response_model=schemas.TimeResponse)
    async def parse_time(query: Annotated[schemas.TimeQuery, Query()]) -> Response:
        """The time that the other routes read from `text`."""
        return encode_json(await scheduler.interactive.run(lambda: _parse_time(query)))

    @api.get("/trending", response_model=Trending)
    async def list_trending_terms(
        at: Annotated[str | None, Query(max_length=50, description="Epoch seconds or ISO 8601.")] = None,
        count: Annotated[int, Query(ge=1, le=512)] = 20,
    ) -> Response:
        """The strongest terms of the seven days before `at`, or before now."""
        terms = await scheduler.interactive.run(lambda: get_trending_terms(reloader.predictor, at, count))
        return encode_json(terms)

    @api.get("/model", response_model=schemas.ModelResponse)
    async def describe_model() -> Response:
        """The model's data, held-out accuracy and calibration, and this server's limits."""
        revision, predictor, history = reloader.revision, reloader.predictor, reloader.history
        response = schemas.ModelResponse(
            card={key: value for key, value in predictor.card.items() if key != "sources"},
            model_name=reloader.model_name,
            communities=list_communities(predictor),
            features=list(predictor.reading.features),
            label_column=predictor.config.label,
            outdated=_list_outdated_data(predictor.data_ends),
            wording_win_rate=_get_wording_win_rate(predictor),
            follows_history=history is not None,
            revision=revision,
            history_posts=0 if history is None else len(history),
            problems=reloader.errors,
            limits=msgspec.to_builtins(limits),
            **get_model_metadata(predictor),
        )
        return encode_json(response)


def _parse_time(query: schemas.TimeQuery) -> schemas.TimeResponse:
    clock = LocalClock(query.time_zone)
    timestamp = (
        clock.parse_time(query.text)
        if query.deadline_for is None
        else clock.parse_deadline(query.text, [clock.parse_time(query.deadline_for)])
    )
    return schemas.TimeResponse(None if timestamp is None else clock.format_time(timestamp))


def _list_outdated_data(data_ends: dict[str, str | None]) -> list[Literal["posts", "trends"]]:
    today = datetime.fromtimestamp(timeutils.get_current_time(), UTC).date()
    return [
        name
        for name, max_age_days in _MAX_AGE_DAYS.items()
        if (end := data_ends[name]) and (today - date.fromisoformat(end[:10])).days > max_age_days
    ]


def _get_wording_win_rate(predictor: Predictor) -> float | None:
    if (wording_model := predictor.wording_model) is None:
        return None
    curve = wording_model.curves["wording"]
    evidence = curve.get_evidence(curve.max_gap)
    return evidence.win_rate if evidence.is_clear else None

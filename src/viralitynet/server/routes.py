"""The application: its guards, its groups of routes and its pages."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from viralitynet.advice.drafts import get_model_metadata
from viralitynet.errors import InputError
from viralitynet.reloading import ModelReloader
from viralitynet.server import schemas, security
from viralitynet.server.advice_routes import add_advice_routes
from viralitynet.server.batching import Scheduler
from viralitynet.server.errors import STATUS_ERRORS, build_error_response
from viralitynet.server.json_bodies import JsonRoute, encode_json
from viralitynet.server.limits import Limits
from viralitynet.server.table_routes import add_table_routes
from viralitynet.server.workspace_routes import add_workspace_routes
from viralitynet.workspace.serving import WorkspaceReloader

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(reloader: ModelReloader, host: str, token: str | None, limits: Limits) -> FastAPI:
    # DNS rebinding can point a foreign name at this address, but it cannot supply the token.
    allowed_hosts = ["*"] if token else ["localhost", "127.0.0.1", "[::1]", host]
    app = FastAPI(
        title="viralitynet",
        version=version("viralitynet"),
        summary="Score drafts, compare them and explain their scores.",
        docs_url=None,  # FastAPI's own pages need inline and remote scripts.
        redoc_url=None,
        responses={
            status: {"model": schemas.ErrorResponse, "description": detail}
            for status, (_, detail) in STATUS_ERRORS.items()
        },
        middleware=[
            Middleware(security.ResponseMiddleware),
            Middleware(TrustedHostMiddleware, allowed_hosts),
            Middleware(security.RequestMiddleware, token, limits),
        ],
        exception_handlers=dict.fromkeys((HTTPException, InputError, RequestValidationError), _handle_error),
        strict_content_type=False,  # RequestMiddleware rejects other origins.
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its records could quote a draft.
    )
    scheduler = Scheduler(reloader, limits)
    api = APIRouter(prefix="/v1", max_body_size=limits.max_json_bytes, route_class=JsonRoute)
    add_advice_routes(api, reloader, scheduler, limits)
    add_table_routes(api, reloader, scheduler.bulk, limits)

    if isinstance(reloader, WorkspaceReloader):
        add_workspace_routes(api, reloader, scheduler.bulk, limits)
        app.add_route("/start", lambda _: FileResponse(_STATIC_DIRECTORY / "start.html"))

    # The dependency declares the token in the OpenAPI document; RequestMiddleware checks it.
    app.include_router(api, dependencies=[Depends(security.BEARER_SCHEME)] if token else [])

    @app.get("/health", response_model=schemas.HealthResponse)
    async def check_health() -> Response:
        """Needs no token. `stale` means that a changed file is invalid, and its last version is served."""
        if not reloader.has_model:
            data_ends = dict.fromkeys(("posts", "history", "trends"))
            return encode_json({"status": "no_model", "data_ends": data_ends, "simulated": False})
        status = "stale" if reloader.errors else "ok"
        return encode_json({"status": status, **get_model_metadata(reloader.predictor)})

    def serve_index(_: Request) -> Response:
        return (
            FileResponse(_STATIC_DIRECTORY / "index.html")
            if reloader.has_model
            else RedirectResponse("start")
        )

    app.add_route("/", serve_index)
    app.add_route(
        "/docs", lambda _: FileResponse(_STATIC_DIRECTORY / "docs.html", 200, security.SWAGGER_HEADERS)
    )
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY, packages=[("fastapi_offline", "static")]))
    return app


async def _handle_error(request: Request, error: Exception) -> Response:
    return build_error_response(error, request.scope)

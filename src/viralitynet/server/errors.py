"""Error responses: JSON with `detail` for people, and `code` and `values` for programs."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.responses import Response
from starlette.types import Scope

from viralitynet.errors import InputError
from viralitynet.server.limits import MIB
from viralitynet.server.schemas import ErrorResponse

# The default code and detail of each documented status.
STATUS_ERRORS = {
    400: ("invalid_host", "The Host header must be localhost, unless the server has a token."),
    401: ("invalid_token", "This server requires its token. Send `Authorization: Bearer TOKEN`."),
    403: ("cross_origin_request", "Pages from other origins may not call this server."),
    408: ("read_timeout", "The request body timed out. Send it again."),
    409: ("conflict", "The server has no model yet, or is running another job."),
    413: ("body_too_large", "The request body or the file is too large."),
    422: ("invalid_request", "The request is invalid."),
    500: ("internal_error", "The request failed. The server's log has the traceback."),
    503: ("server_busy", "The server has too many pending requests. Try again in a moment."),
}
_STATUS_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}
_CONFLICT_CODES = ("no_model", "job_running", "workspace_full")  # The request itself is valid.
_MAX_VALUE_LENGTH = 200  # characters of a string, or items of a list


class ApiError(HTTPException):
    def __init__(self, status: int, code: str | None = None, detail: str | None = None, /, **values: Any):
        default_code, default_detail = STATUS_ERRORS[status]
        super().__init__(status, detail or default_detail, _STATUS_HEADERS.get(status))
        self.code, self.values = code or default_code, values


def convert_input_error(error: InputError, redact: Callable[[str], str] = str) -> ApiError:
    """Bound the error's values, and pass all its text through `redact`."""

    def to_json_value(value: object) -> object:
        if isinstance(value, list | tuple):
            return [to_json_value(item) for item in value[:_MAX_VALUE_LENGTH]]
        return value if isinstance(value, int | float | None) else to_json_text(value)[:_MAX_VALUE_LENGTH]

    def to_json_text(value: object) -> str:
        return redact(str(value)).encode(errors="replace").decode()  # UTF-8 cannot hold a lone surrogate.

    values = {name: to_json_value(value) for name, value in error.values.items()}
    return ApiError(409 if error.code in _CONFLICT_CODES else 422, error.code, to_json_text(error), **values)


def build_error_response(error: Exception, scope: Scope) -> Response:
    if isinstance(error, InputError):
        error = convert_input_error(error)
    elif isinstance(error, RequestValidationError):  # FastAPI's own response would echo the whole input.
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))[:_MAX_VALUE_LENGTH]
        reason = first_error["msg"]
        if isinstance(error.body, bytes):
            reason = "Send JSON, with the header Content-Type: application/json"
        error = convert_input_error(InputError("invalid_request", t"{location}: {reason}."))
    elif not isinstance(error, HTTPException):
        error = ApiError(500)
    elif error.status_code == 413 and not isinstance(error, ApiError):  # from Starlette's body limit
        limit = scope[MAX_BODY_SIZE_SCOPE_KEY]
        error = ApiError(413, None, f"The limit is {limit / MIB:g} MiB. Send it in parts.", limit=limit)
    code = getattr(error, "code", HTTPStatus(error.status_code).name.lower())
    body = ErrorResponse(error.detail, code, getattr(error, "values", {}))
    return Response(msgspec.json.encode(body), error.status_code, error.headers, "application/json")

"""Access control, request buffering limits and security headers, as ASGI middleware."""

import asyncio
import hmac
import ipaddress
import re
import traceback
from dataclasses import dataclass

from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.server.errors import ApiError, build_error_response
from viralitynet.server.limits import Limits

BEARER_SCHEME = HTTPBearer(auto_error=False)

_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)
_SECURITY_HEADERS = {
    "content-security-policy": _CONTENT_POLICY,
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
SWAGGER_HEADERS = {"content-security-policy": f"{_CONTENT_POLICY} data:"}  # Its icons are data: URLs.


def check_access(host: str, token: str | None) -> None:
    """Reject a weak `token`, and a non-loopback `host` without one."""
    remedy = t"Set VIRALITYNET_TOKEN to a secret, such as the output of `openssl rand -hex 16`"
    if token is not None and not re.fullmatch(r"[!-~]{16,}", token):
        raise InputError("weak_token", t"A token has 16 or more ASCII characters and no space. {remedy}.")
    if token is None and not _is_loopback(host):
        raise InputError(
            "token_required", t"Others could reach {host!r}, so it needs a token. {remedy}, or omit `host`."
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass
class ResponseMiddleware:
    """Adds the security headers to every response, and makes every error JSON."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started, json_error = False, None

        async def send_response(message: Message) -> None:
            nonlocal has_started, json_error
            if status := message.get("status"):
                has_started = True
                # Starlette's host check and body limit respond in plain text.
                if status in (400, 413) and "json" not in Headers(scope=message)["content-type"]:
                    error = ApiError(400) if status == 400 else HTTPException(413)
                    json_error = build_error_response(error, scope)
                    message["headers"] = json_error.raw_headers
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            elif json_error:
                message["body"] = json_error.body
            await send(message)

        try:
            await self.app(scope, receive, send_response)
        except Exception as error:
            if not isinstance(error, ApiError):  # Its message may quote a draft, so it is not logged.
                stack = "".join(traceback.format_tb(error.__traceback__))
                log.error("A request failed with %s:\n%s", type(error).__name__, stack)
            if not has_started:
                await build_error_response(error, scope)(scope, receive, send_response)


@dataclass
class RequestMiddleware:
    """Authorizes a request before its body is read, which a FastAPI dependency cannot do."""

    app: ASGIApp
    token: str | None
    limits: Limits
    buffered_bytes: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection, received_bytes = HTTPConnection(scope), 0
        await self._authorize_request(connection)

        async def receive_with_limits() -> Message:
            nonlocal received_bytes
            remaining_bytes = int(connection.headers.get("content-length", 0)) - received_bytes
            if self.buffered_bytes + max(remaining_bytes, 0) > self.limits.max_buffered_bytes:
                raise ApiError(503)
            try:
                message = await asyncio.wait_for(receive(), self.limits.read_timeout_seconds)
            except TimeoutError:
                raise ApiError(408) from None
            if message["type"] == "http.disconnect":
                raise ApiError(408)
            received_bytes += len(message["body"])
            self.buffered_bytes += len(message["body"])
            return message

        try:
            await self.app(scope, receive_with_limits if scope["method"] == "POST" else receive, send)
        finally:
            self.buffered_bytes -= received_bytes

    async def _authorize_request(self, connection: HTTPConnection) -> None:
        headers = connection.headers
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise ApiError(403)
        if not connection.scope["path"].startswith("/v1/"):
            return
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise ApiError(403)
        if self.token is not None:
            bearer = await BEARER_SCHEME(connection)
            if not (bearer and hmac.compare_digest(bearer.credentials.encode(), self.token.encode())):
                raise ApiError(401)

"""Decode JSON requests and encode JSON responses."""

import json
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute


def encode_json(document: object) -> Response:
    return Response(msgspec.json.encode(document), media_type="application/json")


class JsonRoute(APIRoute):
    """Replaces a lone surrogate, as in a title cut inside an emoji, with "?", like the file readers."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_json_request(request: Request) -> Response:
            return await handle_request(_JsonRequest(request.scope, request.receive))

        return handle_json_request


class _JsonRequest(Request):
    async def json(self) -> Any:
        if not hasattr(self, "_json"):
            body = await self.body()
            try:
                self._json = msgspec.json.decode(body)
            except msgspec.DecodeError, UnicodeDecodeError:
                text = json.dumps(json.loads(body), ensure_ascii=False)
                self._json = json.loads(text.encode(errors="replace"))
        return self._json

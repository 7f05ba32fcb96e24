"""A loopback HTTP server that records requests and injects faults."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    timestamp: float
    path: str
    query: dict
    headers: Message
    body: dict | None


@dataclass
class Response:
    status: int = 200
    body: object = b""  # bytes, or a value to encode as JSON
    headers: dict = field(default_factory=dict)


# A fault is a Response or one of these: half of the body, a closed connection, or no response at all.
TRUNCATE, DISCONNECT, STALL = "truncate", "disconnect", "stall"
BAD_GATEWAY = Response(526, b"<html><body>Invalid SSL certificate</body></html>")
LOGIN_PAGE = Response(200, b"<html><body>Welcome to the hotel's network</body></html>")


class MockServer:
    """Use as a context manager. A subclass defines `handle_request(request) -> Response`."""

    def __init__(self, now=time.time):
        self.now = now
        self.requests = []
        self.outage = None  # a fault for every request
        self.stalled = threading.Event()
        self._closing = threading.Event()
        self._pending_faults = deque()

    def inject_faults(self, *faults, after=0):
        """Handle `after` requests normally, then apply each fault to one request."""
        self._pending_faults.extend([None] * after + list(faults))

    def clear_faults(self):
        self._pending_faults.clear()

    def __enter__(self):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def do_GET(self):
                mock._send_response(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _send_response(self, handler):
        url = urlsplit(handler.path)
        request_body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        query, headers = dict(parse_qsl(url.query)), handler.headers
        request = Request(
            time.monotonic(), url.path, query, headers, json.loads(request_body) if request_body else None
        )
        self.requests.append(request)
        fault = self._pending_faults.popleft() if self._pending_faults else self.outage
        handler.close_connection = fault in (TRUNCATE, DISCONNECT, STALL)
        if fault == STALL:
            self.stalled.set()
            self._closing.wait()
        if fault in (DISCONNECT, STALL):
            return
        response = fault if isinstance(fault, Response) else self.handle_request(request)
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        handler.send_response(response.status)
        for name, value in {"Content-Length": len(body), **response.headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body[: len(body) // 2] if fault == TRUNCATE else body)

"""Run the application on a socket."""

import socket

import uvicorn

from viralitynet.errors import InputError
from viralitynet.reloading import ModelReloader
from viralitynet.server.limits import Limits
from viralitynet.server.routes import create_app
from viralitynet.server.security import check_access


class Server:
    """Listens from construction, and responds during `run`. Port 0 selects a free port."""

    def __init__(
        self,
        reloader: ModelReloader,
        host: str = "127.0.0.1",
        port: int = 8000,
        *,
        token: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        check_access(host, token)
        self._reloader = reloader
        family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            message = t"Cannot listen on {host}, port {port}: {error.strerror}. Change `port` or `host`."
            raise InputError("cannot_listen", message) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            create_app(reloader, url_host, token, limits or Limits()),
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop`, SIGINT or SIGTERM, and then finish the open requests."""
        with self._socket, self._reloader.start_polling():
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True

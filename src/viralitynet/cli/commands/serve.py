"""The `serve` command."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from viralitynet.cli import options
from viralitynet.cli.output import print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading

if TYPE_CHECKING:
    from viralitynet.server.runner import Server

app = typer.Typer()


@app.command()
@add_read_options
def serve(
    model: Annotated[
        Path | None,
        Argument(metavar="[MODEL]", help="A directory written by `train`. Omit it to train one in the page."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[str, Option(help="A non-loopback address requires a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(
            envvar="VIRALITYNET_TOKEN", help="A secret that clients must send. Prefer $VIRALITYNET_TOKEN."
        ),
    ] = None,
    trends: options.TrendFiles = None,
    history: options.HistoryFiles = None,
    state: Annotated[
        Path | None,
        Option(help="Where the posts of --history are recorded. Default: the user's state directory."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Discard the recorded posts.")] = False,
    workspace: Annotated[
        Path | None,
        Option(
            help="Without MODEL, where the page keeps its models. Default: $VIRALITYNET_WORKSPACE, or else "
            "in $VIRALITYNET_CACHE if that is set, or else in the user's data directory."
        ),
    ] = None,
    max_gb: Annotated[float | None, Option(help="The size limit of --workspace (10).")] = None,
    device: options.Device = "auto",
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Serve the web page and the HTTP API. Changes to the model, trends and history are reloaded."""
    from viralitynet.server.security import check_access

    check_access(host, token)
    if model is None:
        if trends or history or state or fresh or reading != Reading():
            raise InputError(
                "option_needs_model",
                "`trends`, `history`, `state`, `fresh` and the reading options need a MODEL. "
                "Name one, or omit them.",
            )
        _serve_workspace(workspace, max_gb, host, port, token, device, as_json)
        return
    if workspace or max_gb is not None:
        raise InputError(
            "option_needs_workspace", "`workspace` and `max_gb` apply without a MODEL. Omit it or them."
        )

    from viralitynet.advice.drafts import get_model_metadata
    from viralitynet.cli.loading import log_data_cutoffs
    from viralitynet.reloading import ModelReloader
    from viralitynet.server.history_state import open_live_history
    from viralitynet.server.runner import Server

    with open_live_history(model, history or (), state, fresh=fresh) as live_history:
        reloader = ModelReloader(
            model, trends or (), history or (), device=device, reading=reading, live_history=live_history
        )
        server = Server(reloader, host, port, token=token)
        log_data_cutoffs(reloader.predictor)
        line = f"The page is at {server.url} and the API at {server.url}/docs"
        _run_server(server, get_model_metadata(reloader.predictor), as_json, line)


def _serve_workspace(
    directory: Path | None,
    max_gb: float | None,
    host: str,
    port: int,
    token: str | None,
    device: str,
    as_json: bool,
) -> None:
    from viralitynet.server.runner import Server
    from viralitynet.workspace import DEFAULT_MAX_GB, Workspace
    from viralitynet.workspace.serving import WorkspaceReloader

    workspace = Workspace(
        directory, max_gb=DEFAULT_MAX_GB if max_gb is None else max_gb, settings={"device": device}
    )
    server = Server(WorkspaceReloader(workspace, device=device), host, port, token=token)
    path = str(workspace.storage.directory)
    lines = (f"The start page is at {server.url}/start", f"Its models are kept in {path}")
    _run_server(server, {"workspace": path}, as_json, *lines)
    if (job := workspace.get_job()) and job.status == "running":
        log.info(
            "The job for %r continues as process %s. Start the server again to see it.",
            job.name,
            job.process_id,
        )


def _run_server(server: Server, result: dict[str, Any], as_json: bool, *lines: str) -> None:
    print_result({"url": server.url, **result}, as_json, *lines, "Ctrl-C stops the server.")
    sys.stdout.flush()
    with contextlib.suppress(KeyboardInterrupt):
        server.run()

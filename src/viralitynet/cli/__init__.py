"""The `viralitynet` command: a thin shell over the Python API. Commands import heavy things when they run."""

import atexit
import gc
import io
import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from viralitynet.cli.commands import (
    advice,
    audit,
    cache,
    demo,
    evaluate,
    fetch,
    importance,
    predict,
    queue,
    refresh,
    serve,
    simulate,
    study,
    train,
    trends,
    watch,
)
from viralitynet.cli.flags import format_option
from viralitynet.console import discard_stream, log, stderr
from viralitynet.errors import InputError, render_message

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (
    demo,
    simulate,
    fetch,
    audit,
    trends,
    train,
    predict,
    evaluate,
    importance,
    study,
    advice,
    queue,
    watch,
    refresh,
    serve,
    cache,
):
    app.add_typer(group.app)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(version("viralitynet"))
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Predict which social posts take off, and study why."""


def _format_error(error: Exception) -> str:
    return error.render(format_option) if isinstance(error, InputError) else str(error)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = render_message(str(record.msg), format_option)
        arguments = tuple(
            _format_error(value) if isinstance(value, Exception) else value for value in record.args or ()
        )
        with suppress(OSError):  # stderr may be a file on a full disk
            stderr.print(message % arguments if arguments else message, soft_wrap=True)


def _skip_final_gc() -> None:
    if "triton" not in sys.modules:  # Training imports it, and it would report its objects as leaks.
        gc.freeze()


def _configure_stdout() -> None:
    if sys.stdout is None:  # started with a closed file descriptor
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr


def _flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            discard_stream(stream)


def main() -> None:
    # Importing PyTorch creates many long-lived objects, which the garbage collector need not scan often.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_gc)
    log.handlers = [_ConsoleHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    _configure_stdout()
    try:
        app()
    except (InputError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(2)
    finally:
        _flush_streams()

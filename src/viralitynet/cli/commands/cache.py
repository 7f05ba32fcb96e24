"""`viralitynet cache`: inspect and trim the embedding cache."""

import re
from typing import Annotated

import typer
from rich.filesize import decimal

from viralitynet.cli.options import AsJson
from viralitynet.cli.output import build_table, print_result
from viralitynet.errors import InputError

app, cache_app = typer.Typer(), typer.Typer()
app.add_typer(cache_app, name="cache")


@cache_app.callback(invoke_without_command=True)
def show_cache(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the cache's contents. `cache trim` reduces its size."""
    context.obj = as_json
    if context.invoked_subcommand is None:
        _print_cache_info(as_json)


@cache_app.command()
def trim(
    context: typer.Context,
    max_size: Annotated[str, typer.Option(metavar="SIZE", help="The size to keep: 2GB, 500MB, or 0.")],
    encoder: Annotated[str | None, typer.Option(help="Trim only this encoder's vectors.")] = None,
    as_json: AsJson = False,
) -> None:
    """Evict the oldest vectors, which are encoded again when needed. Downloads are kept."""
    from viralitynet.embeddings.cache_management import trim_cache

    trim_cache(_parse_size(max_size), encoder)
    _print_cache_info(as_json or context.obj)


def _parse_size(size: str) -> int:
    match = re.fullmatch(r"0|([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(?:(i)?b)?|b)", size.strip().lower())
    if not match:
        raise InputError("invalid_size", t"`max_size` is {size!r}. Write a size such as 2GB, 500MB or 0.")
    number, prefix, is_binary = match.groups()
    return int(float(number or 0) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " "))


def _print_cache_info(as_json: bool) -> None:
    from viralitynet.embeddings.cache_management import get_cache_info

    info = get_cache_info()
    rows = [
        (entry.encoder, entry.identity, f"{entry.text_count:,}", decimal(entry.bytes), entry.last_used.date())
        for entry in info.entries
    ]
    tables = [build_table(("encoder", "identity", "texts", "size", "last used"), rows)] if rows else []
    sizes = f"{decimal(info.vector_bytes)} of vectors and {decimal(info.download_bytes)} of downloads"
    print_result(info, as_json, *tables, f"{info.directory} holds {sizes}.")

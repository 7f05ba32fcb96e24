"""The options of every command that reads posts from files."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from viralitynet.errors import InputError
from viralitynet.posts.options import Reading


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


def _build_reading(
    column: Annotated[
        list[str] | None,
        Option(
            "--column", metavar="FIELD=COLUMN", help="Name a column, as in title=headline; may be repeated."
        ),
    ] = None,
    date_order: Annotated[
        DateOrder | None, Option("--date-order", help="Whether 03/04/2021 starts with the day or the month.")
    ] = None,
    timezone: Annotated[
        str, Option("--timezone", help="The zone of times without an offset, such as Europe/Berlin.")
    ] = "UTC",
    encoding: Annotated[
        str | None, Option("--encoding", help="The encoding of text files, such as cp1251.")
    ] = None,
    sheet: Annotated[
        str | None, Option("--sheet", help="The worksheet to read; by default the first with titles.")
    ] = None,
) -> Reading:
    order: Any = date_order and date_order.value
    return Reading(parse_column_options(column), order, timezone=timezone, encoding=encoding, sheet=sheet)


def parse_column_options(options: list[str] | None) -> dict[str, str]:
    columns = {}
    for option in options or ():
        field, _, column = option.partition("=")
        if not field or not column:
            raise InputError(
                "invalid_column_option",
                t"Write `columns` as FIELD=COLUMN, such as title=headline, not {option!r}.",
            )
        columns[field.strip().lower()] = column
    return columns


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `reading` parameter by the options above, as typer has no option groups."""
    own_parameters = dict(inspect.signature(command).parameters)
    del own_parameters["reading"]
    read_parameters = inspect.signature(_build_reading).parameters

    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        reading = _build_reading(**{name: options.pop(name) for name in read_parameters})
        command(**options, reading=reading)

    parameters = [
        item.replace(kind=item.KEYWORD_ONLY) for item in (*own_parameters.values(), *read_parameters.values())
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {item.name: item.annotation for item in parameters}
    return run_command

"""The error for input that a user can correct."""

import re
from collections.abc import Callable
from string.templatelib import Template, convert
from typing import Any

ParameterFormatter = Callable[[str], str]


class InputError(ValueError):
    """Invalid input. The message names the cause and the remedy.

    Args:
        code: A stable snake_case identifier, on which programs branch instead of on the message.
        message: A string, or a t-string whose interpolations become `values`. A `parameter` in backticks
            is a Python name, which the command line shows as its option.
        values: Further data about the error.

    >>> limit = 5
    >>> error = InputError("too_many_rows", t"Lower `row_count` to {limit}.")
    >>> error.code, error.values, error.render(str.upper)
    ('too_many_rows', {'limit': 5}, 'Lower ROW_COUNT to 5.')
    """

    def __init__(self, code: str, message: str | Template, /, **values: Any) -> None:
        self.code, self.message = code, message
        self.values = _collect_values(message) | values
        super().__init__(self.render())

    def render(self, format_parameter: ParameterFormatter = "`{}`".format) -> str:
        """Return the message, with each parameter name passed through `format_parameter`."""
        return render_message(self.message, format_parameter)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message), {"values": self.values}


def render_message(message: str | Template | InputError, format_parameter: ParameterFormatter) -> str:
    """Format the parameters in the literal text only, because interpolated values may be user text."""
    if isinstance(message, InputError):
        return message.render(format_parameter)
    if isinstance(message, str):
        return re.sub(r"`(\w+)`", lambda match: format_parameter(match[1]), message)
    return "".join(
        render_message(part, format_parameter)
        if isinstance(part, str)
        else render_message(part.value, format_parameter)
        if isinstance(part.value, Template | InputError)
        else format(convert(part.value, part.conversion), part.format_spec)
        for part in message
    )


def _collect_values(message: str | Template | InputError) -> dict[str, Any]:
    if isinstance(message, InputError):
        return message.values
    values: dict[str, Any] = {}
    for part in () if isinstance(message, str) else message.interpolations:
        if isinstance(part.value, Template | InputError):
            values |= _collect_values(part.value)
        elif (name := part.expression.rpartition(".")[2]).isidentifier():
            values[name.strip("_").lower()] = part.value
    return values

"""What a command prints on stdout: one JSON document, or text for a person."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from viralitynet.summaries import describe_accuracy as describe_accuracy
from viralitynet.summaries import (
    describe_left_out,
    describe_pair_accuracy,
    describe_training_data,
    has_experiments,
)

stdout = Console(markup=False, emoji=False, highlight=False)

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_result(document: object, as_json: bool, *parts: str | Table) -> None:
    """Print `document` (dicts, lists, dataclasses, dates) as JSON, or else the lines and tables."""
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
        sys.stdout.buffer.flush()
        return
    for part in parts:
        if isinstance(part, str):
            stdout.print(sanitize_text(part), soft_wrap=True)
        else:
            stdout.print(part)


def build_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(_format_cell(value) for value in row))
    return table


def describe_card(card: dict[str, Any]) -> list[str]:
    data, metrics = card["data"], card["held_out"]
    training = f"Trained on {describe_training_data(card)}. Left out: {describe_left_out(data['left_out'])}."
    method = f"Tested on {metrics['method']}."
    if has_experiments(card):
        pooled = f" Rows added to an equal title of their test: {data['pooled']:,}." if data["pooled"] else ""
        return [training + pooled, method, describe_pair_accuracy(metrics)]
    return [training, f"Viral: {card['label']}.", method, describe_accuracy(metrics)]


def describe_ends(data_ends: dict[str, str | None]) -> str:
    return ", ".join(f"{name} to {end[:10]}" for name, end in data_ends.items() if end)


def sanitize_text(text: str) -> str:
    """Replace control characters, so that user text cannot send terminal escape sequences."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def _format_cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else sanitize_text(str(value))

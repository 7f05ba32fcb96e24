"""Render a report's template as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping
from functools import partial
from importlib.resources import read_text
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from viralitynet.reporting.table_format import ReportTable


def render_page(
    template_path: str,
    title: str,
    tables: Mapping[str, ReportTable],
    figures: Mapping[str, bytes],
    *,
    simulated: bool,
    **variables: Any,
) -> str:
    """`template_path` is relative to the package. An SVG in `figures` becomes a scriptless image."""
    loader = FunctionLoader(partial(read_text, "viralitynet"))
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = environment.get_template(template_path)
    return template.render(title=title, tables=tables, figures=figures, simulated=simulated, **variables)

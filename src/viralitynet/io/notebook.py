"""Render results as HTML for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape


def render_html_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Every value is escaped, and None is an empty cell."""
    lines = [_render_row("th", header)] if header else []
    lines += (_render_row("td", row) for row in rows)
    # These classes stop MathJax from typesetting the text between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side: top; text-align: left">{escape(caption)}</caption>'
        f"{''.join(lines)}</table>"
    )


def _render_row(tag: str, values: Iterable[object]) -> str:
    texts = ("" if value is None else escape(str(value)) for value in values)
    cells = "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts)
    return f"<tr>{cells}</tr>"

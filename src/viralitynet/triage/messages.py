"""The text of a notification. A poster controls the title, the link, the community and the reasons."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

_MAX_TITLE_LENGTH, _MAX_REASONS_LENGTH, _MAX_COMMUNITY_LENGTH, _MAX_LINK_LENGTH = 300, 400, 60, 500
_WHITESPACE_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# A zero-width space at these positions disables mentions, tags, labeled links and automatic links.
_SYNTAX_POSITIONS = re.compile(r"(?<=[@<])|(?<=\])(?=\()|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
_MARKDOWN_CHARACTERS = re.compile(r"[\\*_~`|>#\[\]]|^-")
_SAFE_URL_CHARACTERS = "/:?&=#%+,;"


def format_message(alert: Mapping[str, Any], *, escape_markdown: bool = False) -> str:
    """`escape_markdown` is for a service that renders Markdown even in plain text."""

    def format_text(name: str, max_length: int) -> str:
        text = _WHITESPACE_AND_CONTROLS.sub(" ", alert[name]).strip()
        text = text if len(text) <= max_length else text[: max_length - 1] + "…"
        text = _SYNTAX_POSITIONS.sub("\u200b", text)
        return _MARKDOWN_CHARACTERS.sub(r"\\\g<0>", text) if escape_markdown else text

    urls = dict.fromkeys(filter(None, (alert["link"], alert["discussion"])))
    links = [quote(url, _SAFE_URL_CHARACTERS) for url in urls]
    community = format_text("subreddit", _MAX_COMMUNITY_LENGTH)
    lines = [
        format_text("title", _MAX_TITLE_LENGTH),
        *(link if len(link) <= _MAX_LINK_LENGTH else "(A link is too long to show.)" for link in links),
        f"Chance of going viral in {community}: {alert['probability']:.0%}",
    ]
    if alert["reasons"]:
        lines.append(f"Reasons: {format_text('reasons', _MAX_REASONS_LENGTH)}")
    return "\n".join(lines)

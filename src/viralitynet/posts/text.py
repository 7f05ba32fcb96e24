"""Restore text, links and names to what the poster typed.

Each field has a function that cleans one value, and an expression that finds the values that need it.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from html.entities import html5
from typing import NamedTuple

import polars as pl

from viralitynet.io.cells import MISSING_TOKENS, NULL_TOKENS, PADDING, cast_to_string
from viralitynet.platforms.base import TextFormat
from viralitynet.platforms.registry import PLATFORMS
from viralitynet.posts.values import MAX_LOOP_ROWS

_CHARACTER_NUMBER = re.compile(r"#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}")
_MARKDOWN_ENTITIES = ("nbsp", "#x200B")  # Posters type these themselves.
# An angle bracket, or an ampersand that starts none of &amp; &lt; and &gt;.
_UNCOMMON_MARKUP = r"[<>]|&(?:$|[^alg]|[lg](?:$|[^t]|t(?:$|[^;]))|a(?:$|[^m]|m(?:$|[^p]|p(?:$|[^;]))))"
_TAG = re.compile(
    r"<(/?)(p|br|a|i|b|u|em|strong|del|span|pre|code|blockquote|ul|ol|li|h[1-6])(?: [\w-]+=[^<>]*| ?/)?>"
)
_MENTIONED_TAG = re.compile(r"<(?<=[ `]<)\w+>[ `.,]")  # as in "use a <p> element"
_SHORTENED_LINK = re.compile(r'(<a href="([^"<>]*)"[^<>]*>)([^<>]*)\.\.\.</a>')
_TAG_TEXT = {"p": "\n\n", "br": "\n", "li": "\n", "blockquote": "\n\n", "pre": "\n\n"}
_EXTRA_LINE_ENDS = re.compile(r"\n\n\n+")


class _Cleaner(NamedTuple):
    clean: Callable[[str, TextFormat | None], str]  # receives a stripped value; None is an unknown format
    needs_cleaning: Callable[[pl.Expr], pl.Expr]
    missing_tokens: tuple[str, ...] = (*MISSING_TOKENS, "[deleted]")
    default: str | None = None  # replaces a null or a missing token


def clean_fields(
    fields: Mapping[str, pl.Series], platforms: pl.Series, is_decoded: pl.Series
) -> dict[str, pl.Series]:
    """Clean those of `fields` that are text. A row's platform decides how its text is escaped."""
    columns = {field: cast_to_string(fields[field]).alias(field) for field in _CLEANERS if field in fields}
    if len(platforms) <= MAX_LOOP_ROWS:
        return {field: _clean_values(values, platforms, is_decoded) for field, values in columns.items()}
    table = pl.DataFrame(columns).select(pl.all().str.strip_chars(PADDING))
    conditions = {}
    for field in columns:
        text, cleaner = pl.col(field), _CLEANERS[field]
        conditions[field] = cleaner.needs_cleaning(text)
        conditions[f"{field}_missing"] = text.is_in(cleaner.missing_tokens) | text.is_null()
        if cleaner.clean is _clean_prose:
            conditions[f"{field}_markup"] = text.str.contains("[&<]")
    masks = table.select(**conditions)
    for field in columns:
        values, mask = table[field], masks[field]
        if f"{field}_markup" in masks:
            values, remaining = _decode_common_entities(
                values, masks[f"{field}_markup"] & ~is_decoded & ~mask, platforms
            )
            mask |= remaining
        if len(indices := mask.arg_true()):
            rows = (series.gather(indices) for series in (values, platforms, is_decoded))
            values = values.scatter(indices, _clean_values(*rows))
        columns[field] = values.scatter(masks[f"{field}_missing"].arg_true(), _CLEANERS[field].default)
    return columns


def _decode_common_entities(
    values: pl.Series, mask: pl.Series, platforms: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Decode in bulk the rows of `mask` that have only Reddit's entities. Also return the other rows."""
    indices, text = mask.arg_true(), pl.col("text").str
    other_platforms = [name for name, item in _get_formats(values.name).items() if item != "entities"]
    rows = pl.DataFrame({"text": values.gather(indices), "platform": platforms.gather(indices)}).select(
        decoded=text.replace_all("&lt;", "<", literal=True)
        .str.replace_all("&gt;", ">", literal=True)
        .str.replace_all("&amp;", "&", literal=True),
        is_common=~text.contains(_UNCOMMON_MARKUP)
        & ~pl.col("platform").is_in(other_platforms).fill_null(False),
    )
    indices = indices.filter(rows["is_common"])
    return values.scatter(indices, rows["decoded"].filter(rows["is_common"])), mask.scatter(indices, False)


def _clean_values(values: pl.Series, platforms: pl.Series, is_decoded: pl.Series) -> pl.Series:
    (clean, _, missing_tokens, default), formats = _CLEANERS[values.name], _get_formats(values.name)
    rows = zip(values.to_list(), platforms.to_list(), is_decoded.to_list(), strict=True)
    cleaned = (
        value and clean(value.strip(PADDING), "plain" if is_plain else formats.get(platform))
        for value, platform, is_plain in rows
    )
    return pl.Series(
        values.name, [text if text and text not in missing_tokens else default for text in cleaned], pl.String
    )


def _get_formats(field: str) -> dict[str, TextFormat]:
    return {name: platform.text_format.get(field, "plain") for name, platform in PLATFORMS.items()}


@lru_cache(maxsize=1024)
def _decode_entity(name: str) -> str | None:
    return html.unescape(f"&{name};") if _CHARACTER_NUMBER.fullmatch(name) else html5.get(f"{name};")


def _decode_entities(text: str, typed_entities: Collection[str] = ()) -> str | None:
    """Return None if `text` is plain: it has an unescaped & < or >, or one of `typed_entities`."""
    if "<" in text or ">" in text:
        return None
    first, *parts = text.split("&")
    decoded = [first]
    for part in parts:
        name, semicolon, rest = part.partition(";")
        if not semicolon or name in typed_entities or (character := _decode_entity(name[:40])) is None:
            return None
        decoded += character, rest
    return "".join(decoded)


def _decode_html(text: str) -> str | None:
    """Return None unless `text` consists of escaped text and balanced formatting tags."""
    is_mention = _MENTIONED_TAG.search(text) is not None
    depth = 0

    def replace_tag(match: re.Match[str]) -> str:
        nonlocal depth
        if match[2] not in ("p", "br", "li"):  # These need no end tag.
            depth += -1 if match[1] else 1
        return "" if match[1] else _TAG_TEXT.get(match[2], "")

    # Hacker News shortens the text of a long link.
    text = _SHORTENED_LINK.sub(lambda link: link[2] if link[2].startswith(link[3]) else link[0], text)
    text = _EXTRA_LINE_ENDS.sub("\n\n", _TAG.sub(replace_tag, text))
    return None if (depth or is_mention) and not _has_html_entities(text) else _decode_entities(text)


def _has_html_entities(text: str) -> bool:
    """Hacker News escapes apostrophes and slashes, which no poster does."""
    return "&#x27;" in text or "&#x2F;" in text


def _decode_text(text: str, text_format: TextFormat | None) -> str:
    if text_format == "plain" or ("&" not in text and "<" not in text):
        return text
    if text_format == "html" or (text_format is None and "<" in text and _has_html_entities(text)):
        decoded = _decode_html(text)
    else:
        decoded = _decode_entities(text, _MARKDOWN_ENTITIES)
    return text if decoded is None else decoded.strip(PADDING)


def _clean_prose(text: str, text_format: TextFormat | None) -> str:
    text = _decode_text(text, text_format)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))


def _clean_url(url: str, text_format: TextFormat | None) -> str:
    return url if text_format == "plain" else url.replace("&amp;", "&")


def _clean_permalink(link: str, _: TextFormat | None) -> str:
    is_relative = link.startswith(("/r/", "/user/", "/comments/")) and "/comments/" in link
    return "https://www.reddit.com" + link if is_relative else link


def _build_prefix_cleaner(*prefixes: str) -> _Cleaner:
    pattern = re.compile(rf"(?:(?:{'|'.join(prefixes)})[{PADDING}]*)*")
    return _Cleaner(
        lambda name, _: pattern.sub("", name, count=1),
        lambda name: pl.any_horizontal(map(name.str.starts_with, prefixes)),
    )


def _has_uncanonical_characters(text: pl.Expr) -> pl.Expr:
    # The second pattern is slow, so it sees only the values that are not ASCII.
    non_ascii = pl.when(text.str.len_bytes() != text.str.len_chars()).then(text).otherwise(pl.lit(""))
    return text.str.contains("\r", literal=True) | non_ascii.str.contains(r"[\xa0\p{M}\x{1100}-\x{11ff}]")


_CLEANERS = {
    "id": _build_prefix_cleaner("t3_"),
    "author": _build_prefix_cleaner("u/", "/u/"),
    "title": _Cleaner(_clean_prose, _has_uncanonical_characters, ("",), ""),
    "selftext": _Cleaner(_clean_prose, _has_uncanonical_characters, NULL_TOKENS, ""),
    "url": _Cleaner(_clean_url, lambda url: url.str.contains("&amp;", literal=True)),
    "permalink": _Cleaner(_clean_permalink, lambda link: link.str.starts_with("/")),
}

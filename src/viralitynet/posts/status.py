"""Mark the rows that are removed, pinned or comments."""

import operator
import re
from collections.abc import Iterable, Mapping
from functools import reduce

import polars as pl

from viralitynet.io.cells import cast_to_string, parse_strings
from viralitynet.posts.values import MAX_LOOP_ROWS, ValueParser, map_distinct, repeat_value

# What Reddit and Hacker News leave in place of a title or a body.
_PLACEHOLDERS = ("[removed]", "[deleted]", "[deleted by user]", "[dead]", "[flagged]")
_PLACEHOLDER_PREFIX = "[ Removed by "  # Reddit or a moderator, and maybe the reason
_COMMENT_KIND = re.compile(r"""\s*(\[["'])?comment\b""", re.IGNORECASE)
_BOOLEAN = pl.Boolean()


def extract_metadata(metadata: pl.Series) -> pl.DataFrame:
    """Extract Arctic Shift's second retrieval from '_meta', which is JSON or the repr of a Python dict."""
    text = pl.first().str
    return (
        cast_to_string(metadata)
        .to_frame()
        .select(
            meta_retrieved_2nd_on=text.extract(r"""retrieved_2nd_on["']: ?(\d+)"""),
            meta_was_deleted_later=text.contains(r"""was_deleted_later["']: ?[tT]rue"""),
            meta_was_initially_deleted=text.contains(r"""was_initially_deleted["']: ?[tT]rue"""),
        )
    )


def compute_status(
    fields: Mapping[str, pl.Series], batch: pl.DataFrame, names: Mapping[str, list[str]], parser: ValueParser
) -> dict[str, pl.Series]:
    """Return the flags of the schema, and the body without a placeholder. `fields` are already cleaned."""
    false = repeat_value(False, _BOOLEAN, batch.height)

    def parse_any(columns: Iterable[str]) -> pl.Series:
        return reduce(operator.or_, (parser.parse_flags(batch[name], batch) for name in columns), false)

    flag_fields = ("deleted_later", "restored", "removed_later", "stickied", "simulated", "is_comment")
    flags = {field: parse_any(names.get(field, ())) for field in flag_fields}
    has_no_title, has_no_body = _is_placeholder(fields["title"]), _is_placeholder(fields["selftext"])
    # Reddit's own marks date from the first retrieval, and stay if the post is then restored.
    reddit_names = [name for name in names.get("removed", ()) if "_by" in name]
    was_removed = parse_any(reddit_names)
    for name in names.get("is_indexable", ()):
        was_removed |= ~parser.parse_flags(batch[name], batch, default=True)
    is_removed = parse_any(name for name in names.get("removed", ()) if name not in reddit_names)
    is_removed |= has_no_title | flags["deleted_later"] | ((was_removed | has_no_body) & ~flags["restored"])
    was_live = (flags["deleted_later"] & ~was_removed & ~flags["restored"]) | flags["removed_later"]
    return {
        "removed": is_removed,
        "removed_later": is_removed & was_live & ~has_no_title & ~has_no_body,
        "stickied": flags["stickied"],
        "simulated": flags["simulated"],
        "is_comment": reduce(operator.or_, _iter_comment_marks(fields, batch, names), flags["is_comment"]),
        "selftext": fields["selftext"].clone().scatter(has_no_body.arg_true(), "")
        if has_no_body.any()
        else fields["selftext"],
    }


def _is_placeholder(text: pl.Series) -> pl.Series:
    if len(text) <= MAX_LOOP_ROWS:
        flags = [value in _PLACEHOLDERS or value.startswith(_PLACEHOLDER_PREFIX) for value in text.to_list()]
        return pl.Series(flags, dtype=_BOOLEAN)
    return text.is_in(_PLACEHOLDERS) | text.str.starts_with(_PLACEHOLDER_PREFIX)


def _iter_comment_marks(
    fields: Mapping[str, pl.Series], batch: pl.DataFrame, names: Mapping[str, list[str]]
) -> Iterable[pl.Series]:
    # A popular PRAW script writes comments among the posts, with this title.
    if "url" in names.get("url", ()) and "score" in names:
        yield (fields["title"] == "Comment") & fields["url"].is_null() & fields["score"].is_not_null()
    for name in names.get("parent", ()):
        yield (fields["title"] == "") & parse_strings(batch[name]).is_not_null()
    for name in names.get("kind", ()):
        yield map_distinct(batch[name], lambda kind: bool(_COMMENT_KIND.match(kind or "")), _BOOLEAN)

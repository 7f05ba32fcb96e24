"""Prevent label leakage from the parts of an archived post that were recorded after posting."""

import re

import polars as pl

# "Edit:" counts anywhere; "Update" and "ETA" have other uses, and count only where they start a line.
_EDIT_MARKER = re.compile(
    r"(?:\bedit(?:ed)?(?: to add)?|^\W{0,9}(?:update|eta))[ #*_]{0,3}\d{0,2}[ *_\])]{0,3}(?::|-\s|\u2013)"
    r"|^\W{0,9}edit(?:ed)?\b",
    re.IGNORECASE | re.MULTILINE,
)
_MARKUP = " \t\r\n*_#>([~^-"


def remove_leaky_fields(posts: pl.DataFrame) -> pl.DataFrame:
    """Remove edit notes and the subscriber count at retrieval."""
    bodies = posts["selftext"].to_list()
    if not any(bodies) and posts["subreddit_subscribers"].null_count() == len(posts):
        return posts
    original = pl.Series("selftext", [body and strip_edits(body) for body in bodies], pl.String)
    return posts.with_columns(original, subreddit_subscribers=pl.lit(None, pl.Int64))


def strip_edits(body: str) -> str:
    """
    >>> strip_edits("Look at this. **Edit 2:** front page!")
    'Look at this.'
    """
    while edit := _EDIT_MARKER.search(body):
        if original := body[: edit.start()].rstrip(_MARKUP):
            return original
        # A note at the top ends with its paragraph; the original text may follow.
        body = body[edit.end() :].partition("\n\n")[2]
    return body.rstrip(_MARKUP)

"""Refuse a feature whose name shows that it is recorded after posting."""

import re
from collections.abc import Iterable, Mapping

from viralitynet.errors import InputError
from viralitynet.io.columns import normalize_column_name

# Singular forms without separators, by what they record.
_OUTCOME_NAMES = {
    "counts votes": "score point up upvote down downvote vote karma upvoteratio controversiality earlyscore",
    "counts awards": "award awarding gilded gilding gold",
    "counts comments": "comment comm reply replie descendant kid earlycomment",
    "counts reactions": "like dislike favorite favourite reaction bookmark engagement engagementrate",
    "counts shares": "share repost retweet reblog boost quote crosspost",
    "counts views": "view pageview impression click ctr play",
    "is set by a later edit, moderation or retrieval": "edited editedat locked archived stickied pinned dead "
    "removed removedlater removedby removedbycategory removalreason deleted wasdeletedlater bannedby report "
    "isrobotindexable iscrosspostable retrievedon retrievedutc retrieved2ndon updatedutc",
}
_REASONS = {name: reason for reason, names in _OUTCOME_NAMES.items() for name in names.split()}
_COUNT_WORDS = {
    "n",
    "num",
    "number",
    "of",
    "count",
    "counts",
    "total",
    "all",
    "received",
    "final",
    "log",
    "post",
}
# In the singular and without a word for counting, these describe the post itself.
_CONTENT_NAMES = {
    "comment",
    "reply",
    "quote",
    "repost",
    "retweet",
    "reblog",
    "crosspost",
    "report",
    "play",
    "view",
}
_ACCOUNT_FIELDS = {"author", "user", "account", "channel"}


def check_features(
    features: Iterable[str],
    overrides: Mapping[str, str],
    label: str | None,
    engagement_columns: Iterable[str],
) -> None:
    reasons = {column: reason for field, column in overrides.items() if (reason := _find_reason(field))}
    reasons |= dict.fromkeys(engagement_columns, "is part of the engagement expression")
    reasons |= {label: "is the label"} if label else {}
    reasons = {normalize_column_name(column): reason for column, reason in reasons.items()}
    for column in features:
        if reason := reasons.get(normalize_column_name(column)) or _find_reason(column):
            raise InputError(
                "leaking_feature",
                t"The column {column!r} {reason}, so it is recorded after posting. A model would read the "
                t"outcome from it, and a draft does not have it. Remove it from `features`, or rename the "
                t"column if it is known before posting.",
            )


def _find_reason(column: str) -> str | None:
    *parents, name = column.split(".")
    if _ACCOUNT_FIELDS.intersection(parents):
        return None
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if "".join(words) in _CONTENT_NAMES:
        return None
    stem = "".join(word for word in words if word not in _COUNT_WORDS)
    return _REASONS.get(re.sub(r"^(num|total)|s?(count)?$", "", stem))

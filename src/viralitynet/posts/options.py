"""The options for reading posts. Every command imports this module, so it imports no heavy library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from viralitynet.errors import InputError
from viralitynet.posts.columns import EXPERIMENT_ALIASES, FIELD_ALIASES
from viralitynet.posts.engagement import parse_engagement
from viralitynet.posts.outcome_columns import check_features


@dataclass(frozen=True)
class Reading:
    """How to read files of posts, and which posts to keep. Saved models store these field names.

    Args:
        columns: The file's column name for a field, such as {"title": "Teaser"}.
        date_order: Whether 03/04/2021 starts with the day or the month. Inferred by default.
        subreddits: Keep only these communities.
        since: Keep only posts from this time, in epoch seconds.
        until: Keep only posts before this time, in epoch seconds.
        timezone: The IANA zone of times without an offset.
        encoding: The encoding of text files. By default UTF-8, UTF-16 or Windows-1252, as detected.
        sheet: The worksheet to read. By default the first that has titles.
        features: Further columns to keep, after those of the schema and under the names given here.
        label: The column that holds the user's own binary outcome.
        engagement: An arithmetic expression over columns, such as "likes + 2*reposts": the score.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: Literal["dmy", "mdy"] | None = None
    subreddits: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None
    timezone: str = "UTC"
    encoding: str | None = None
    sheet: str | None = None
    features: tuple[str, ...] = ()
    label: str | None = None
    engagement: str | None = None

    def __post_init__(self) -> None:
        for name in sorted(self.columns.keys() - FIELD_ALIASES.keys() - EXPERIMENT_ALIASES.keys()):
            fields = ", ".join(FIELD_ALIASES | EXPERIMENT_ALIASES)
            raise InputError(
                "unknown_field",
                t"A post has no field {name!r}. In `columns`, as in title=headline, the field comes first "
                t"and is one of {fields}.",
            )
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError("invalid_date_order", t"`date_order` is {self.date_order!r}. Use dmy or mdy.")
        for name in ("subreddits", "features"):
            names = getattr(self, name)
            object.__setattr__(
                self, name, (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))
            )
        check_features(self.features, self.columns, self.label, self.get_engagement_columns())
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise InputError(
                "unknown_time_zone", t"There is no time zone {self.timezone!r}. Use a name like Asia/Kolkata."
            ) from error
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                "invalid_encoding", t"There is no text encoding {self.encoding!r}. Use a name like cp1251."
            ) from error

    def get_engagement_columns(self) -> tuple[str, ...]:
        return () if self.engagement is None else parse_engagement(self.engagement).columns

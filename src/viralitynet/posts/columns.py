"""The column names under which each field of a post is found."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from viralitynet.io.columns import ColumnSelector, normalize_column_name
from viralitynet.platforms.base import Platform
from viralitynet.platforms.reddit import Reddit
from viralitynet.platforms.registry import PLATFORMS, find_platform_by_columns

# In order of priority. Each platform's aliases follow a field's first name.
FIELD_ALIASES = {
    "id": ("id", "post_id"),
    "title": ("title", "post_title", "headline"),
    "selftext": ("selftext", "body", "post_text", "post_body", "full_text", "text", "content"),
    "subreddit": ("subreddit", "community", "sub"),
    "author": ("author", "author_name", "username", "user"),
    "url": ("url", "post_url", "link"),
    # Reddit's 'created' and the 'timestamp' of PRAW scripts are local times, so they have a low priority.
    "created_utc": (
        *("created_utc", "created_at", "created", "created_time", "time_created", "unixtime"),
        *("creation_time", "created_on", "created_date", "creation_date", "timestamp", "datetime"),
        *("posted_at", "published_at", "date_created", "post_date", "publish_date", "publish_time"),
        *("post_time", "scheduled_at", "date", "time"),
    ),
    "score": ("score", "num_points", "post_score", "upvotes", "up_votes"),
    "num_comments": (
        *("num_comments", "comment_count", "comments_count"),
        *("number_of_comments", "total_comments", "n_comments", "comments"),
    ),
    "subreddit_subscribers": ("subreddit_subscribers", "subscribers"),
    # Coalesced row by row, latest retrieval first.
    "retrieved_on": (
        "meta_retrieved_2nd_on",
        "retrieved_2nd_on",
        "updated_utc",
        "retrieved_on",
        "retrieved_utc",
    ),
    # Any of these marks a removal.
    "removed": ("removed", "deleted", "banned_by"),
    "removed_later": ("removed_later",),
    "stickied": ("stickied", "pinned", "sticky", "is_stickied", "is_pinned", "is_sticky"),
    "permalink": ("permalink", "full_link"),
    **{name: (name,) for name in ("early_score", "early_comments", "early_minutes")},
    **{name: (name,) for name in ("is_comment", "simulated", "platform")},
}
# The further fields of a table of A/B tests, which the `headlines` preset reads.
EXPERIMENT_ALIASES = {
    "experiment_id": ("experiment_id", "test_id", "clickability_test_id", "experiment"),
    "impressions": ("impressions",),
    "clicks": ("clicks",),
}
# Not in the schema, but used to derive other fields.
_AUXILIARY_ALIASES = {
    "parent": ("link_id", "parent_id"),
    "kind": ("type", "_tags"),
    "metadata": ("_meta",),
    "is_indexable": ("is_robot_indexable",),
    "deleted_later": ("was_deleted_later", "meta_was_deleted_later"),
    "restored": ("was_initially_deleted", "meta_was_initially_deleted"),
}
_REDDIT_COLUMNS = ("is_robot_indexable", "banned_by", "subreddit_id", "over_18", "upvote_ratio", "comms_num")
# Only normalization writes all of these. Text in such a table is already decoded.
_NORMALIZED_MARKER_COLUMNS = ("removed_later", "is_comment", "simulated")


class ColumnMapping(NamedTuple):
    names: Mapping[str, list[str]]  # field -> the table's columns in order of priority; absent if it has none
    platform: Platform | None = None  # as the column names show
    is_normalized: bool = False
    is_title_from_text: bool = False


class _PostSelector(ColumnSelector):
    def is_key(self, name: str) -> bool:
        """A column named selftext is a body, so unlike 'text' it cannot replace a missing title."""
        return normalize_column_name(name) != "selftext" and super().is_key(name)

    def score_header(self, row: Sequence[str]) -> tuple[bool, int, bool]:
        """Only a title makes a row the header, because a data row may well hold the word 'text'."""
        _, known_count, is_filled = super().score_header(row)
        titles = set(map(normalize_column_name, (*self.aliases["title"], *self.aliases["parent"])))
        return not titles.isdisjoint(map(normalize_column_name, row)), known_count, is_filled


def remove_experiment_fields(columns: Mapping[str, str]) -> dict[str, str]:
    return {field: name for field, name in columns.items() if field not in EXPERIMENT_ALIASES}


def build_post_selector(overrides: Mapping[str, str], extra_columns: Iterable[str] = ()) -> ColumnSelector:
    return _build_selector(tuple(overrides.items()), tuple(extra_columns), tuple(PLATFORMS.values()))


@lru_cache(maxsize=64)
def _build_selector(
    overrides: tuple[tuple[str, str], ...], extra_columns: tuple[str, ...], platforms: tuple[Platform, ...]
) -> ColumnSelector:
    aliases: dict[str, tuple[str, ...]] = dict(_AUXILIARY_ALIASES)
    for field, (name, *other_names) in FIELD_ALIASES.items():
        platform_names = chain(*(platform.column_aliases.get(field, ()) for platform in platforms))
        aliases[field] = (name, *platform_names, *other_names)
    for platform in platforms:
        aliases |= {f"{platform.name}:{field}": names for field, names in platform.generic_aliases.items()}
    aliases["other"] = ("label", *_REDDIT_COLUMNS)
    # The selector renames a column to one spelling, which must be that of the alias.
    known_names = set(map(normalize_column_name, chain(*aliases.values())))
    aliases["extra"] = tuple(name for name in extra_columns if normalize_column_name(name) not in known_names)

    key_fields = ("title", "parent") if "title" in dict(overrides) else ("title", "parent", "selftext")
    return _PostSelector(aliases, key_fields, dict(overrides))


@lru_cache(maxsize=256)
def map_columns(selector: ColumnSelector, columns: tuple[str, ...], label: str | None) -> ColumnMapping:
    """Assign the renamed `columns` to fields. The column `label` is an outcome, so it fills no field."""
    if all(name in columns for name in _NORMALIZED_MARKER_COLUMNS):
        # Further columns are the user's features, whatever their names.
        candidates = {field: selector.aliases[field][:1] for field in FIELD_ALIASES}
        candidates["retrieved_on"] = selector.aliases["retrieved_on"]
        return ColumnMapping(_select_present(candidates, columns), is_normalized=True)

    platform = find_platform_by_columns(columns)
    if platform is None and any(name in columns for name in _REDDIT_COLUMNS):
        platform = PLATFORMS[Reddit.name]
    candidates = {field: list(selector.aliases[field]) for field in (*FIELD_ALIASES, *_AUXILIARY_ALIASES)}
    for field in platform.generic_aliases.keys() - selector.overrides.keys() if platform else ():
        generic_names = selector.aliases[f"{platform and platform.name}:{field}"]
        # 'author' holds a nested record if 'author.username' exists.
        parents = {name.partition(".")[0] for name in generic_names if "." in name and name in columns}
        names = [*candidates[field][:1], *generic_names, *candidates[field][1:]]
        candidates[field] = [name for name in names if name not in parents]
    label_name = normalize_column_name(label or "")
    by_field = _select_present(
        candidates, [name for name in columns if normalize_column_name(name) != label_name]
    )
    # The text of a row with a parent is a comment's.
    if is_title_from_text := "selftext" in by_field and not by_field.keys() & {"title", "parent"}:
        by_field["title"] = by_field.pop("selftext")
    elif platform and not platform.has_titles and "title" in by_field and by_field["title"][0] != "title":
        by_field.pop("selftext", None)  # X's 'text' is a truncated copy of 'full_text'.
    return ColumnMapping(by_field, platform, is_title_from_text=is_title_from_text)


def _select_present(
    candidates: Mapping[str, Iterable[str]], columns: Collection[str]
) -> dict[str, list[str]]:
    present = {field: [name for name in names if name in columns] for field, names in candidates.items()}
    return {field: names for field, names in present.items() if names}

"""Find each post's community, platform and permalink."""

import re
from collections.abc import Mapping

import polars as pl

from viralitynet.io.cells import MISSING_TOKENS, cast_to_string, strip_cells
from viralitynet.platforms.communities import normalize_community
from viralitynet.platforms.reddit import Reddit
from viralitynet.platforms.registry import PLATFORMS, find_platform_by_community
from viralitynet.posts.columns import ColumnMapping
from viralitynet.posts.values import MAX_LOOP_ROWS, map_distinct, repeat_value

# Matches the page of a post, or of a comment on it. Python and polars both run this pattern.
_REDDIT_LINK = re.compile(
    r"^(?:(?:https?://)?(?:[a-z]+\.)?reddit\.com)?(?:/r/([^/]+)|/u(?:ser)?/[^/]+)?/comments/([a-z0-9]+)"
    r"(?:/[^/?#]*/([a-z0-9]+))?"
)
_COMMUNITY_LINK = r"(?:^|reddit\.com)/r/([^/]+)/"
_SAMPLE_SIZE = 200
_STRING = pl.String()


def refine_mapping(mapping: ColumnMapping, batch: pl.DataFrame, *, are_records: bool) -> ColumnMapping:
    """Use the first rows to find a column of links that holds the posts' own Reddit permalinks."""
    names, reddit = dict(mapping.names), PLATFORMS[Reddit.name]
    if mapping.is_normalized or "permalink" in names or mapping.platform not in (None, reddit):
        return mapping

    def get_sample(field_names: list[str]) -> list[str | None]:
        if not field_names:
            return [None] * min(batch.height, _SAMPLE_SIZE)
        return cast_to_string(batch[field_names[0]].head(_SAMPLE_SIZE)).to_list()

    for name in reversed(names.get("url", ())):
        if name == "url" and are_records and "score" not in names:
            continue  # A draft must not depend on the other drafts of its batch.
        samples = get_sample([name]), get_sample(names.get("id", [])), get_sample(names.get("subreddit", []))
        link_count = own_count = 0
        for link, post_id, community in zip(*samples, strict=True):
            link = (link or "").strip()
            link_count += link not in MISSING_TOKENS
            if not (match := _REDDIT_LINK.match(link)):
                continue
            if has_own_id := (post_id or "").removeprefix("t3_") == match[2]:
                mapping = mapping._replace(platform=reddit)
            # A crosspost links to another post, in another community.
            is_same_community = not community or normalize_community(community) == normalize_community(
                match[1]
            )
            own_count += has_own_id or (is_same_community and not (post_id and name == "url"))
        # Reddit's 'url' is the permalink for text posts only, which would split a community in two.
        if own_count and (own_count == link_count or (name != "url" and 2 * own_count > link_count)):
            names["url"] = [other for other in names["url"] if other != name] or [name]
            return mapping._replace(names=names | {"permalink": [name]})
    return mapping


def find_communities(fields: Mapping[str, pl.Series], mapping: ColumnMapping, row_count: int) -> pl.Series:
    default = mapping.platform and mapping.platform.default_community
    names = cast_to_string(fields["subreddit"]) if "subreddit" in fields else None
    if "permalink" in fields and (names is None or names.has_nulls()):
        linked_names = strip_cells(fields["permalink"]).str.extract(_COMMUNITY_LINK)
        names = linked_names if names is None else names.fill_null(linked_names)
    if names is None:
        return repeat_value(normalize_community(default), _STRING, row_count)
    return map_distinct(names, lambda name: normalize_community(name or default), _STRING)


def find_platforms(fields: Mapping[str, pl.Series], mapping: ColumnMapping) -> pl.Series:
    """Take the first evidence: the platform column, the column names, a Reddit link or id, the community."""
    communities = fields["subreddit"]
    if mapping.platform:
        platforms = repeat_value(mapping.platform.name, _STRING, len(communities))
    else:
        platforms = map_distinct(communities, _get_platform_name, _STRING)
        reddit = repeat_value(Reddit.name, _STRING, len(communities))
        for field, pattern in (("id", "^t3_"), ("permalink", _REDDIT_LINK.pattern)):
            if field in fields and (is_reddit := _match_values(fields[field], pattern)).any():
                platforms = reddit.zip_with(is_reddit, platforms)
    if "platform" not in fields:
        return platforms
    # A user's column of this name may mean something else, so only registered names count.
    by_name = {name.lower(): name for name in PLATFORMS}
    named = map_distinct(
        fields["platform"], lambda name: by_name.get((name or "").lower().replace(" ", "")), _STRING
    )
    return named.zip_with(named.is_not_null(), platforms) if named.has_nulls() else named


def fill_missing_ids(ids: pl.Series, permalinks: pl.Series) -> pl.Series:
    """Take an id from the Reddit permalink, so that copies of a post from different exports match."""
    if not ids.has_nulls() or permalinks.null_count() == len(permalinks):
        return ids
    _, post_ids, comment_ids = permalinks.str.extract_groups(_REDDIT_LINK.pattern).struct.unnest()
    return ids.fill_null(comment_ids.fill_null(post_ids))


def _get_platform_name(community: str | None) -> str | None:
    platform = find_platform_by_community(community or "")
    return platform.name if platform else None


def _match_values(values: pl.Series, pattern: str) -> pl.Series:
    text = cast_to_string(values)
    if len(text) <= MAX_LOOP_ROWS:
        return pl.Series([bool(re.match(pattern, value or "")) for value in text.to_list()], dtype=pl.Boolean)
    return text.str.contains(pattern).fill_null(False)

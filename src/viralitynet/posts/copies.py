"""Merge the copies of a post that overlapping exports contain.

Each pass sorts the rows that share a key by time, and merges adjacent rows that satisfy its condition.
"""

import polars as pl

from viralitynet.platforms.communities import NO_COMMUNITY
from viralitynet.posts.time_resolution import MINUTE, SCIENTIFIC_RESOLUTION, infer_resolution
from viralitynet.timeutils import DAY, HOUR

# Ids that another file may give to another post, such as 7, p7 and post_7.
_LOCAL_ID_PATTERN = r"(?i)^(.{1,3}|([a-z]?|id|row|post|item|.*[-_ #])\d{1,6})$"
_ROW_NUMBER_PATTERN = r"^\d+$"
_ROUNDED_ID_PATTERN = r"(?i)^\d[.,]\d+e\+\d+$"  # a spreadsheet's 1.2E+05 identifies nothing
_MAX_ZONE_OFFSET_SECONDS, _MAX_TIME_ERROR_SECONDS = 14 * HOUR, 2 * DAY
_MIN_ROUNDED_SHARE = 0.1  # of the rows with one title; one in 60 precise times is round by chance
# The strictest key comes first, so that a copy joins its original and not a repost or a crosspost.
_CONTENT_KEYS = (("title", "community", "author", "score"), ("title", "community", "author"), ("title",))
_OUTCOME_FIELDS = ("score", "num_comments", "label")
_ID, _TIME, _RESOLUTION = pl.col("id"), pl.col("created_utc"), pl.col("resolution")


def merge_copies(posts: pl.DataFrame, is_eligible: pl.Series) -> tuple[pl.DataFrame, pl.Series, int]:
    """Keep the latest reading of each post among the eligible rows.

    Returns:
        `posts`, in which a kept copy has the most precise time and the community of any of its copies;
        a mask of the other copies; and the number of posts whose copies disagree on the outcome.
    """
    rows = _select_candidates(posts, is_eligible)
    is_copy = pl.repeat(False, posts.height, eager=True)
    if rows.is_empty():
        return posts, is_copy, 0
    candidate_indices = rows["index"]
    rows = _merge_adjacent(rows, ("id",), _is_same_post_by_id())
    # A local id that several posts still share is a row number.
    rows = rows.with_columns(id=pl.when(~(pl.col("is_local_id") & _is_repeated(_ID))).then(_ID))
    for key in _CONTENT_KEYS if rows["id"].has_nulls() else ():
        rows = _merge_adjacent(rows, key, _has_compatible_fields(1) & (_TIME.diff() == 0))
        rows = _merge_adjacent(rows, key, _is_same_post_by_rounded_time(key))

    is_copy = is_copy.scatter(candidate_indices, True).scatter(rows["index"], False)
    rows = rows.filter("is_merged").sort("index")
    for name in ("created_utc", "subreddit", "stickied"):
        values = rows[name].fill_null(NO_COMMUNITY) if name == "subreddit" else rows[name]
        if not posts[name].gather(rows["index"]).equals(values):
            posts = posts.with_columns(posts[name].clone().scatter(rows["index"], values))
    return posts, is_copy, int(rows["has_conflict"].sum())


def _is_repeated(value: pl.Expr) -> pl.Expr:
    hashes = pl.when(value.is_not_null()).then(value.hash())
    sorted_hashes = hashes.sort()  # faster than is_duplicated
    return hashes.is_in(sorted_hashes.filter(sorted_hashes == sorted_hashes.shift()).implode()).fill_null(
        False
    )


def _select_candidates(posts: pl.DataFrame, is_eligible: pl.Series) -> pl.DataFrame:
    """Select the rows that share an id, or that share a title in a corpus whose ids may not suffice."""
    is_candidate = posts.select(_is_repeated(_ID)).to_series()
    if is_candidate.any() or posts["id"].has_nulls():
        is_candidate |= posts.select(_is_repeated(pl.col("title"))).to_series()
    fields = ("id", "title", "author", "subreddit", "created_utc", "retrieved_on", "removed", "stickied")
    rows = posts.select(*fields, *_OUTCOME_FIELDS).with_row_index().filter(is_candidate & is_eligible)
    subreddit = pl.when(pl.col("subreddit") != NO_COMMUNITY).then("subreddit")
    return rows.with_columns(
        subreddit,
        id=pl.when(~_ID.str.contains(_ROUNDED_ID_PATTERN)).then(_ID.hash()),
        is_local_id=_ID.str.contains(_LOCAL_ID_PATTERN).fill_null(False),
        is_row_number=_ID.str.contains(_ROW_NUMBER_PATTERN),
        title=pl.col("title").hash(),
        author=pl.when(pl.col("author").is_not_null()).then(pl.col("author").str.to_lowercase().hash()),
        community=pl.when(subreddit.is_not_null()).then(subreddit.str.replace_all(r"[\W_]", "").hash()),
        resolution=infer_resolution(_TIME),
        is_merged=False,
        has_conflict=False,
    ).with_columns(has_rounded_times=(_RESOLUTION > 1).mean().over("title") >= _MIN_ROUNDED_SHARE)


def _is_equal(name: str, offset: int = 1) -> pl.Expr:
    """Compare each row with the one `offset` rows before it; null if either value is missing."""
    return pl.col(name) == pl.col(name).shift(offset)


def _has_same_key(key: tuple[str, ...], offset: int = 1) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(offset)) for name in key)


def _has_compatible_fields(offset: int) -> pl.Expr:
    return pl.all_horizontal(
        _is_equal(name, offset).fill_null(True) for name in ("id", "author", "community")
    )


def _is_same_post_by_id() -> pl.Expr:
    """A title or a time must confirm the id, because titles are edited and times are rounded or local."""
    gap, resolution = _TIME.diff(), pl.max_horizontal(_RESOLUTION, _RESOLUTION.shift())
    is_same_day = (gap <= _MAX_ZONE_OFFSET_SECONDS) | ((gap < resolution) & ~_is_equal("resolution"))
    is_same_minute = (pl.min_horizontal(_RESOLUTION, _RESOLUTION.shift()) <= MINUTE) & (
        gap < resolution.clip(1, MINUTE)
    )
    is_same_instant = pl.when("is_row_number").then((resolution == 1) & (gap == 0)).otherwise(is_same_minute)
    is_same_local_post = _is_equal("community").fill_null(True) & (
        (_is_equal("title") & is_same_day) | (is_same_instant & _has_same_key(("community",)))
    )
    is_same_global_post = _is_equal("title") | (gap <= _MAX_TIME_ERROR_SECONDS)
    return _ID.is_not_null() & pl.when("is_local_id").then(is_same_local_post).otherwise(is_same_global_post)


def _is_same_post_by_rounded_time(key: tuple[str, ...]) -> pl.Expr:
    """Link a rounded time to one neighbor with a more precise time, so that no two reposts are linked."""

    def is_rounded_from(offset: int, max_gap: pl.Expr) -> pl.Expr:
        time, resolution = _TIME.shift(offset), _RESOLUTION.shift(offset)
        # Scheduled posts have round times too.
        is_precise = (resolution < _RESOLUTION) & ((resolution < HOUR) | _is_equal("score", offset))
        is_same = _has_same_key(key, offset) & _has_compatible_fields(offset)
        return (is_same & is_precise & ((time - _TIME).abs() <= max_gap)).fill_null(False)

    is_rounded_down = is_rounded_from(-1, _RESOLUTION - 1)
    # A date is never rounded up, but a time may be rounded up to midnight.
    max_increase = pl.when(_RESOLUTION == DAY).then(SCIENTIFIC_RESOLUTION).otherwise(_RESOLUTION) // 2
    is_rounded_up = is_rounded_from(1, max_increase) & ~is_rounded_down
    return pl.col("has_rounded_times") & (is_rounded_down.shift() | is_rounded_up)


def _merge_adjacent(rows: pl.DataFrame, key: tuple[str, ...], is_same_as_previous: pl.Expr) -> pl.DataFrame:
    is_candidate = rows.select(_is_repeated(pl.col(key[0]))).to_series()
    is_linked = (_has_same_key(key) & is_same_as_previous).fill_null(False)
    grouped = rows.filter(is_candidate).sort(*key, "created_utc", "community", "title", "index")
    grouped = grouped.with_columns(group=(~is_linked).cum_sum())
    has_copy = grouped.select((_is_equal("group") | _is_equal("group", -1)).fill_null(False)).to_series()
    copies = grouped.filter(has_copy)

    # Retrieval times order the readings only if every copy has one. Otherwise the higher score is later.
    retrieved = pl.col("retrieved_on")
    reading_time = pl.when(retrieved.null_count().over("group") == 0).then(retrieved)
    order = (reading_time, "score", "num_comments", "retrieved_on", "removed", -_RESOLUTION)
    copies = copies.sort("group", *order, pl.col("author").is_not_null(), "index")
    shared = copies.group_by("group", maintain_order=True).agg(
        pl.col("id", "author", "subreddit", "community").last(ignore_nulls=True),
        pl.col("stickied").any(),
        _TIME.min_by(_RESOLUTION),
        _RESOLUTION.min(),
        has_conflict=pl.any_horizontal(
            pl.col("has_conflict").any(), *(pl.min(name) != pl.max(name) for name in _OUTCOME_FIELDS)
        ).fill_null(False),
    )
    merged = copies.filter(~_is_equal("group", -1).fill_null(False)).with_columns(*shared, is_merged=True)
    return pl.concat(
        [rows.filter(~is_candidate), pl.concat([grouped.filter(~has_copy), merged]).drop("group")]
    )

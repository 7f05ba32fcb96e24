"""Early votes: extract them from a stream, and join recorded ones to final scores."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

import polars as pl

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.platforms.base import Platform
from viralitynet.platforms.pollers import is_sample_due
from viralitynet.platforms.reddit import Reddit
from viralitynet.platforms.registry import PLATFORMS, find_platform_by_community
from viralitynet.posts.finality import LABEL_DELAY_SECONDS, compute_score_age, is_score_final
from viralitynet.posts.read import normalize_posts
from viralitynet.posts.schema import SCHEMA

MAX_EARLY_MINUTES = 360  # the oldest age at which a score is recorded as a snapshot
# An archive may pair a refreshed score with the time of its first visit, which is this soon after posting.
_MAX_FIRST_VISIT_SECONDS = 300
# A snapshot has these and the early votes. It has no score, so that it cannot become a label.
IDENTITY_COLUMNS = ("id", "subreddit", "title", "created_utc", "url")


class EarlyVotes(NamedTuple):
    early_score: int | None = None
    early_comments: int | None = None
    early_minutes: float | None = None


EARLY_VOTE_COLUMNS = EarlyVotes._fields


@dataclass
class PostState:
    """The post's age at its first and latest counts, and its highest points plus comments; -1 for none."""

    first_minutes: float = -1
    latest_minutes: float = -1
    max_total: int = -1

    def record_if_newer(self, votes: EarlyVotes, *, polled: bool, has_timestamp: bool) -> bool:
        total, minutes = (votes.early_score or 0) + (votes.early_comments or 0), votes.early_minutes or 0
        if polled:  # every poll has counts, so sample them at each doubling of the age
            is_newer = is_sample_due(minutes, self.latest_minutes)
        else:  # a line without a timestamp may be a retransmission, unless its counts have grown
            is_newer = minutes > self.latest_minutes if has_timestamp else total > self.max_total
        if is_newer:
            self.latest_minutes, self.max_total = minutes, min(max(total, self.max_total), 2**62)
        return is_newer


class PostUpdate(NamedTuple):
    state: PostState
    has_changed: bool  # the post is new, or has newer votes
    votes: EarlyVotes = EarlyVotes()  # to score it with
    snapshot: EarlyVotes | None = None  # to record


def compute_post_key(post: dict[str, Any]) -> int:
    """Hash the id and community, or all identity columns if there is no id. Saved states hold the result."""
    parts = [post[name] for name in (("id", "subreddit") if post["id"] else IDENTITY_COLUMNS)]
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest(), "little", signed=True)


def get_platform(post: dict[str, Any]) -> Platform:
    """A post of an unknown platform may come from Reddit's archive."""
    platform = PLATFORMS.get(post["platform"]) or find_platform_by_community(post["subreddit"])
    return platform or PLATFORMS[Reddit.name]


def update_post(post: dict[str, Any], previous: PostState | None, now: int, polled: bool) -> PostUpdate:
    state, is_first, is_explicit = previous or PostState(), previous is None, _has_explicit_votes(post)
    if (votes := _extract_votes(post, now)) is None:
        return PostUpdate(state, is_first)
    has_timestamp = votes.early_minutes is not None if is_explicit else bool(post["retrieved_on"])
    is_newer = state.record_if_newer(votes, polled=polled, has_timestamp=has_timestamp)
    if is_first:
        state.first_minutes = state.latest_minutes
    is_recorded = is_newer and (is_explicit or (votes.early_minutes or 0) <= MAX_EARLY_MINUTES)
    return PostUpdate(state, is_first or is_newer, votes, votes if is_recorded else None)


def fill_early_votes(posts: pl.DataFrame, now: int) -> pl.DataFrame:
    """Copy each score that is not final into the early vote columns of normalized posts that have none."""
    names = [*EARLY_VOTE_COLUMNS, "score", "num_comments", "created_utc", "platform", "subreddit"]
    rows = posts.select(*names, retrieved_on=pl.col("created_utc") + compute_score_age())
    votes = [_extract_votes(post, now) or EarlyVotes() for post in rows.iter_rows(named=True)]
    schema = {name: SCHEMA[name] for name in EARLY_VOTE_COLUMNS}
    return posts.with_columns(pl.DataFrame(votes, schema, orient="row"))


def _has_explicit_votes(post: dict[str, Any]) -> bool:
    return post["early_score"] is not None or post["early_comments"] is not None


def _extract_votes(post: dict[str, Any], now: int) -> EarlyVotes | None:
    """Return the post's early vote columns, or else its `score` if that is a real count and not final."""
    if _has_explicit_votes(post):
        return EarlyVotes(*(post[name] for name in EARLY_VOTE_COLUMNS))
    if post["score"] is None or post["created_utc"] is None:
        return None
    age = (post["retrieved_on"] or now) - post["created_utc"]
    if not 0 < age < LABEL_DELAY_SECONDS:
        return None
    platform = get_platform(post)
    may_be_stale = age < _MAX_FIRST_VISIT_SECONDS and now - post["created_utc"] >= LABEL_DELAY_SECONDS
    if platform.has_placeholder_scores and (post["score"] <= platform.initial_score or may_be_stale):
        return None
    return EarlyVotes(round(post["score"]), post["num_comments"], age / 60)


def with_early_votes(finals: Any, recorded: Any) -> pl.DataFrame:
    """Give each post the early votes of one snapshot, selected by hash so that training sees all ages.

    Args:
        finals: Posts with final scores.
        recorded: The snapshots that a `Watcher` wrote to `record`.

    Returns:
        `finals` with early votes, without the recorded posts whose scores are not final yet.
    """
    posts = normalize_posts(finals)
    snapshots = normalize_posts(recorded).drop_nulls(["early_score", "early_minutes"])
    if snapshots.is_empty():
        raise InputError("no_early_votes", "The snapshots have no early votes. Give a watch's `record` file.")
    selected = (
        snapshots.select(*EARLY_VOTE_COLUMNS, _compute_keys(snapshots))
        .unique(["key", "early_minutes"], keep="last", maintain_order=True)
        .sort("key", "early_minutes")
        .filter((pl.int_range(pl.len()) == pl.col("key") % pl.len().cast(pl.Int64)).over("key"))
    )
    votes = _compute_keys(posts).to_frame().join(selected, on="key", how="left", maintain_order="left")
    is_recorded, post_count = votes["early_score"].is_not_null(), len(selected)
    is_joined = is_recorded & posts.select(is_score_final()).to_series()
    if not is_joined.any():
        raise InputError(
            "no_final_scores",
            t"None of the {post_count:,} recorded posts has a final score. "
            t"Give posts with the same ids and communities, fetched 36 hours or more after posting.",
        )
    log.info("%d of %d recorded posts have final scores.", is_joined.sum(), post_count)
    posts = posts.with_columns(votes[name].zip_with(is_joined, posts[name]) for name in EARLY_VOTE_COLUMNS)
    return posts.filter(is_joined | ~is_recorded)


def _compute_keys(posts: pl.DataFrame) -> pl.Series:
    return pl.Series("key", map(compute_post_key, posts[IDENTITY_COLUMNS].iter_rows(named=True)), pl.Int64)

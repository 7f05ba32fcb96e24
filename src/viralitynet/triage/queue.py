"""The review queue: recent posts by priority, one row for each cluster of duplicates."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from viralitynet import timeutils
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.features.duplicates import cluster_duplicates
from viralitynet.posts.schema import fill_missing_timestamps
from viralitynet.predictor import Predictor
from viralitynet.timeutils import DAY, HOUR, format_timestamp
from viralitynet.triage.filters import PostFilter, Terms
from viralitynet.triage.links import build_links
from viralitynet.triage.ranking import IS_REVIEWABLE, score_posts
from viralitynet.triage.reasons import list_reasons
from viralitynet.triage.votes import fill_early_votes

_MAX_DEFAULT_HOURS = 7 * 24
_MAX_EXPLAINED_ROWS = 50
_MAX_REPOST_IDS = 10
_SCHEMA = {
    "rank": int,
    **dict.fromkeys(["title", "link", "subreddit"], str),
    **dict.fromkeys(["probability", "expected_reach", "score_low", "score_high"], float),
    "reasons": str,
    "reposts": int,
    "repost_ids": str,
    "id": str,
    "created_utc": int,
    "discussion": str,
    "note": str,
    "lift": float,
}


@dataclass(frozen=True)
class QueueCoverage:
    """What became of the input. `rows` is `excluded` + `outside_span` + `filtered_out` + `ranked`."""

    hours: float | None  # None for an infinite span
    start: str  # ISO 8601 in UTC
    end: str
    rows: int
    excluded: int  # removed, untitled, comments and repeated ids
    outside_span: int
    filtered_out: int
    ranked: int
    stories: int  # the clusters of duplicates among the ranked posts
    empty_reason: str | None


@dataclass(frozen=True)
class ReviewQueue:
    stories: pl.DataFrame
    coverage: QueueCoverage


def queue(
    predictor: Predictor,
    posts: Any,
    top: int = 20,
    *,
    hours: float | None = None,
    store: bool | None = None,
    subreddits: Terms = None,
    match: Terms = None,
    topics: Terms = None,
    exclude: Terms = None,
    min_lift: float | None = None,
) -> pl.DataFrame:
    """List the recent posts to review first, and log what was left out.

    Args:
        predictor: A fitted predictor.
        posts: A table or a list of dicts.
        top: The maximum row count.
        hours: The span before the newest post. Default: the fewest days, up to 7, that give `top` rows.
        store: As in `Predictor.predict`.
        subreddits: Keep these communities.
        match: Keep posts with any of these whole words or phrases.
        topics: Keep posts that are about any of these.
        exclude: Drop posts with any of these whole words or phrases.
        min_lift: Keep posts with at least this lift.

    Returns:
        The best post of each cluster of duplicates, by descending priority.
    """
    post_filter = PostFilter(subreddits, match, topics, exclude, min_lift)
    result = build_queue(predictor, posts, top, hours=hours, store=store, post_filter=post_filter)
    log_coverage(result.coverage)
    return result.stories


def build_queue(
    predictor: Predictor,
    posts: Any,
    top: int = 20,
    *,
    hours: float | None = None,
    store: bool | None = None,
    post_filter: PostFilter | None = None,
) -> ReviewQueue:
    """Return the table of `queue`, with the span that it covers and the counts of the rows left out."""
    if top < 1 or (hours is not None and not hours > 0):
        raise InputError("invalid_queue_size", t"`top` ({top}) and `hours` ({hours}) must be above 0.")
    posts, now = predictor.normalize(posts), timeutils.get_current_time()
    candidates, post_filter = _select_candidates(posts), post_filter or PostFilter()
    timestamp = pl.col("created_utc")
    # A missing or future timestamp must not push the other posts out of the span.
    newest = timestamp.filter(timestamp <= now + DAY).max().fill_null(timestamp.max()).fill_null(now)
    end = candidates.select(newest).item()
    age_hours = (end - timestamp).fill_null(0) / HOUR
    recent = candidates.filter(age_hours <= (hours or _MAX_DEFAULT_HOURS))
    matching = fill_early_votes(recent, now).filter(post_filter.matches_content(predictor, recent))
    stories, scored_count = pl.DataFrame(), 0
    for span_hours in [hours] if hours else range(24, _MAX_DEFAULT_HOURS + 1, 24):
        if len(selected := matching.filter(age_hours <= span_hours)) > scored_count:
            selected, scored_count = fill_missing_timestamps(selected, now), len(selected)
            stories = _rank_stories(predictor, selected, post_filter, now, store)
        in_span_count = len(recent.filter(age_hours <= span_hours))
        if len(stories) >= top or in_span_count == len(candidates):
            break

    ranked_count = len(stories) and len(stories) + int(stories["reposts"].sum())
    empty_reason = (
        f"No post in the span has a lift of {post_filter.min_lift} or more."
        if scored_count
        else "No post in the span matches the community, keyword and topic filters."
    )
    oldest = candidates.select(timestamp.min().fill_null(end)).item()
    coverage = QueueCoverage(
        hours=span_hours if math.isfinite(span_hours) else None,
        start=format_timestamp(max(end - span_hours * HOUR, min(oldest, end - _MAX_DEFAULT_HOURS * HOUR))),
        end=format_timestamp(end),
        rows=len(posts),
        excluded=len(posts) - len(candidates),
        outside_span=len(candidates) - in_span_count,
        filtered_out=in_span_count - ranked_count,
        ranked=ranked_count,
        stories=len(stories),
        empty_reason=None if ranked_count else empty_reason,
    )
    return ReviewQueue(_describe_stories(predictor, stories.head(top)), coverage)


def compute_feed_start(hours: float | None, until: str | None) -> float:
    """Return the timestamp from which a feed must be downloaded to fill the span."""
    end = timeutils.parse_day(until) * DAY if until else timeutils.get_current_time()
    return max(end - (hours if hours and hours > 0 else _MAX_DEFAULT_HOURS) * HOUR, 0)


def log_coverage(coverage: QueueCoverage) -> None:
    log.info(
        "The queue covers %s to %s: %d of %d posts, in %d stories.",
        *(coverage.start, coverage.end, coverage.ranked, coverage.rows, coverage.stories),
    )
    if coverage.excluded:
        log.info("Excluded %d rows: removed, untitled, comments or repeated ids.", coverage.excluded)
    if coverage.filtered_out:
        log.info("The filters left out %d posts.", coverage.filtered_out)
    if coverage.outside_span:
        log.warning(
            "%d older posts lie outside these %g hours and were not ranked. Raise `hours` to include them.",
            *(coverage.outside_span, coverage.hours),
        )
    if coverage.empty_reason:
        log.warning("%s", coverage.empty_reason)


def _select_candidates(posts: pl.DataFrame) -> pl.DataFrame:
    is_latest = pl.col("id").is_null() | pl.struct("subreddit", "id").is_last_distinct()
    candidates = posts.filter(is_latest & IS_REVIEWABLE)
    if candidates.is_empty():
        raise InputError("empty_queue", "There is nothing to queue. Give titled posts that are not removed.")
    return candidates


def _rank_stories(
    predictor: Predictor, posts: pl.DataFrame, post_filter: PostFilter, now: int, store: bool | None
) -> pl.DataFrame:
    if store is None:
        store = (posts["created_utc"] < now).all()
    posts = score_posts(predictor, posts, store=store)
    if (posts := posts.filter(post_filter.matches_lift(posts))).is_empty():
        return posts
    titles = predictor.encoder.embed_texts(posts["title"].to_list(), store=store)
    return (
        posts.with_columns(story=cluster_duplicates(posts, titles, expire_urls=True))
        .sort("priority", descending=True, maintain_order=True)
        .group_by("story", maintain_order=True)
        .agg(
            pl.all().first(),
            reposts=pl.len() - 1,
            repost_ids=pl.col("id").slice(1, _MAX_REPOST_IDS).str.join(" "),
            communities=pl.col("subreddit").n_unique(),
        )
    )


def _describe_stories(predictor: Predictor, stories: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for rank, post in enumerate(stories.to_dicts(), 1):
        reasons = list_reasons(predictor, post, with_effects=rank <= _MAX_EXPLAINED_ROWS)
        if post["reposts"]:
            suffix = f" in {post['communities']} communities" if post["communities"] > 1 else ""
            reasons.append(f"posted {post['reposts'] + 1} times{suffix}")
        rows.append({**post, **build_links(post), "rank": rank, "reasons": "; ".join(reasons)})
    return pl.DataFrame(rows, schema=_SCHEMA)

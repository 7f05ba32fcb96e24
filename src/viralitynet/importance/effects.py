"""Compare each segment's viral rate with that of the other posts in its community.

Rates get Korn-Graubard intervals: exact binomial intervals for an effective sample size, which shrinks if a
segment's outcomes are clustered by day or by author. Normal approximations fail for rare labels in the far
tails that a Bonferroni correction needs.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from msgspec import Struct
from scipy.special import betaincinv, stdtrit

from viralitynet._typing import Float64Array
from viralitynet.embeddings.vectors import Vectors
from viralitynet.importance.segments import MIN_SEGMENT_POSTS, assign_segments, is_content_word
from viralitynet.reporting.intervals import CONFIDENCE_LEVEL, MIN_CLASS_SIZE
from viralitynet.timeutils import DAY

MAX_EFFECTS = 10  # for each community, kind and direction
MIN_COMMUNITY_POSTS = 5 * MIN_SEGMENT_POSTS
# A community with fewer authors, such as one account's feed, is not clustered by author.
_MIN_AUTHORS = 10
_MAX_AUTHOR_SHARE = 0.02
_MAX_OVERLAP = 0.5


class SegmentEffect(Struct, frozen=True):
    """`effect` is `viral_rate` minus `other_rate`, and `low` and `high` bound it."""

    community: str
    kind: str
    name: str
    posts: int
    viral_rate: float
    other_rate: float
    effect: float
    low: float
    high: float


class SegmentResults(Struct, frozen=True):
    effects: list[SegmentEffect]  # those whose interval excludes zero, best first in each community
    communities: dict[str, int]  # the number of posts compared, largest community first
    small_communities: list[str]  # too small to compare
    reposts: int
    downsampled: int  # the omitted posts of prolific authors
    comparisons: int


def estimate_effects(posts: pl.DataFrame, titles: Vectors, *, with_hours: bool = True) -> SegmentResults:
    """`posts` are in time order, and each has its embedding in `titles`.

    Their columns are 'subreddit', 'created_utc', 'title', 'viral', and the nullable 'site', 'author', 'link'.
    """
    link, title = pl.col("link"), pl.col("title").str.to_lowercase().str.replace_all(r"\W+", " ")
    is_original = (link.is_null() | pl.struct("subreddit", link).is_first_distinct()) & pl.struct(
        "subreddit", title.str.strip_chars()
    ).is_first_distinct()
    originals = posts.with_row_index().filter(is_original).with_columns(day=pl.col("created_utc") // DAY)
    sample = _downsample_authors(originals)
    communities = {
        group["subreddit"][0]: group
        for group in sorted(sample.partition_by("subreddit"), key=len, reverse=True)
        if len(group) >= MIN_COMMUNITY_POSTS
        and MIN_CLASS_SIZE <= group["viral"].to_numpy().sum() <= len(group) - MIN_CLASS_SIZE
    }
    segments = {
        name: assign_segments(group, titles.take(group["index"].to_numpy()), with_hours=with_hours)
        .group_by("kind", "name")
        .agg("row")
        for name, group in communities.items()
    }
    comparison_count = sum(map(len, segments.values()))
    tail = (1 - CONFIDENCE_LEVEL) / 2 / max(comparison_count, 1)
    return SegmentResults(
        effects=[
            SegmentEffect(name, *row)
            for name, group in communities.items()
            for row in _select_effects(_compare_segments(group, segments[name], tail)).rows()
        ],
        communities={name: len(group) for name, group in communities.items()},
        small_communities=sorted(set(posts["subreddit"].unique()) - communities.keys()),
        reposts=len(posts) - len(originals),
        downsampled=len(originals) - len(sample),
        comparisons=comparison_count,
    )


def _downsample_authors(posts: pl.DataFrame) -> pl.DataFrame:
    """Keep an evenly spaced sample of a prolific author's posts, which would dominate every segment."""
    author, count = pl.col("author"), pl.len().over("subreddit", "author")
    author_count = author.drop_nulls().n_unique().over("subreddit")
    share = pl.max_horizontal(_MAX_AUTHOR_SHARE, 2 / author_count)
    limit = (pl.len().over("subreddit") * share).clip(MIN_SEGMENT_POSTS)
    is_sampled = pl.int_range(pl.len()).over("subreddit", "author") * limit % count < limit
    return posts.filter(author.is_null() | (author_count < _MIN_AUTHORS) | is_sampled)


def _compare_segments(posts: pl.DataFrame, segments: pl.DataFrame, tail: float) -> pl.DataFrame:
    """Add the rates, and Newcombe's interval for their difference with `tail` probability on each side."""
    units = ["day"]
    if posts["author"].drop_nulls().n_unique() >= _MIN_AUTHORS:
        units.append("author")
    # A post without an author is a cluster of its own.
    author = pl.col("author").rank("dense").cast(pl.Int64).fill_null(-pl.int_range(pl.len()))
    posts = posts.select("day", author, pl.col("viral").cast(pl.Float64))
    rows = segments.select("row").with_row_index("segment").explode("row").drop_nulls()
    members = posts[rows["row"]].with_columns(rows["segment"])
    totals = members.group_by("segment").agg(pl.len().cast(pl.Float64), pl.sum("viral")).sort("segment")
    sizes, viral_counts = totals["len"].to_numpy(), totals["viral"].to_numpy()
    rate = viral_counts / sizes
    other_rate = (posts["viral"].to_numpy().sum() - viral_counts) / (len(posts) - sizes)

    shrinkage = _compute_shrinkage(members, units, tail)
    other_shrinkage = _compute_shrinkage(posts.with_columns(segment=0), units, tail)
    low, high = _compute_rate_interval(rate, sizes * shrinkage, tail)
    other_low, other_high = _compute_rate_interval(other_rate, (len(posts) - sizes) * other_shrinkage, tail)
    effect = rate - other_rate
    return segments.with_columns(
        posts=sizes.astype(np.int64),
        viral_rate=rate,
        other_rate=other_rate,
        effect=effect,
        low=effect - np.hypot(rate - low, other_high - other_rate),
        high=effect + np.hypot(high - rate, other_rate - other_low),
    )


def _compute_shrinkage(members: pl.DataFrame, units: list[str], tail: float) -> Float64Array:
    """Return each segment's effective sample size as a fraction of its size, under the worst of `units`."""
    size, viral = pl.col("len"), pl.col("viral")
    rate = viral.sum() / size.sum()
    # The jackknife's variance, unlike the sandwich estimator's, is large if one cluster dominates.
    jackknife_variance = ((viral - size * rate) / (size.sum() - size).clip(1)).pow(2).sum()
    shrinkages = []
    for unit in units:
        clusters = members.group_by("segment", unit).agg(pl.len().cast(pl.Float64), viral.sum())
        statistics = clusters.group_by("segment").agg(
            size.sum(),
            design_effect=(jackknife_variance / (rate * (1 - rate) / size.sum())).fill_nan(1).clip(1),
            cluster_count=size.sum().pow(2) / size.pow(2).sum(),  # Kish's effective number
        )
        _, sizes, design_effects, cluster_counts = statistics.sort("segment").to_numpy().T
        # Few clusters give few degrees of freedom.
        quantile_ratio = stdtrit(sizes - 1, tail) / stdtrit((cluster_counts - 1).clip(0.5), tail)
        shrinkages.append(quantile_ratio**2 / design_effects)
    return np.asarray(np.min(shrinkages, axis=0))


def _compute_rate_interval(
    rate: Float64Array, size: Float64Array, tail: float
) -> tuple[Float64Array, Float64Array]:
    """Return the Clopper-Pearson interval for a fractional sample `size`."""
    positives, negatives = rate * size, (1 - rate) * size
    low = np.where(positives > 0, betaincinv(positives, negatives + 1, tail), 0)
    high = np.where(negatives > 0, 1 - betaincinv(negatives, positives + 1, tail), 1)
    return low, high


def _select_effects(segments: pl.DataFrame) -> pl.DataFrame:
    """Keep the clearest effects. Of phrases with the same posts, prefer content words to stop words."""
    words = pl.col("name").str.split(" ")
    ranked = (
        segments.with_columns(margin=pl.max_horizontal("low", -pl.col("high")))
        .filter(pl.col("margin") > 0)
        .sort(
            -pl.col("margin").round(9),
            -words.list.eval(is_content_word(pl.element())).list.sum().cast(pl.Int64),
            words.list.len(),
            "name",
        )
        .with_row_index()
    )
    groups = ranked.group_by("kind", pl.col("effect") > 0)
    indices = [index for _, group in groups for index in _iter_distinct_segments(group)]
    selected = ranked.filter(pl.col("index").is_in(indices)).sort(-pl.col("effect"), "kind", "name")
    return selected.select(SegmentEffect.__struct_fields__[1:])


def _iter_distinct_segments(segments: pl.DataFrame) -> Iterator[int]:
    """Skip a segment if most of its posts are in one earlier segment."""
    selected: list[set[int]] = []
    for index, rows in segments.select("index", "row").iter_rows():
        if all(len(other.intersection(rows)) <= _MAX_OVERLAP * len(rows) for other in selected):
            selected.append(set(rows))
            yield index
        if len(selected) == MAX_EFFECTS:
            return

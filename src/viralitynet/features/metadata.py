"""The nine structural features of Appendix C, and each post's community and year as indices."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.timeutils import DAY, EPOCH, HOUR, get_weekdays, get_years

STRUCTURE_NAMES = (
    *("hour_sin", "hour_cos", "weekday", "log_platform_age", "log_title_length", "log_body_length"),
    *("has_body", "log_subscribers", "is_weekend"),
)
STRUCTURE_WIDTH = len(STRUCTURE_NAMES)
UNKNOWN_COMMUNITY = 0
_REDDIT_LAUNCH_DAY = (date(2005, 6, 23) - EPOCH).days
_BODY_LENGTH_COLUMN = 5
_MAX_SCALED_COLUMNS = [3, 4, _BODY_LENGTH_COLUMN, 7]


@dataclass(frozen=True)
class MetadataEncoder:
    communities: list[str]
    years: list[int]
    maxima: list[float]  # of the max-scaled columns in training
    subscribers: dict[str, int]  # each community's latest count, which replaces a missing one

    @classmethod
    def fit(cls, posts: pl.DataFrame) -> Self:
        counts = posts.select("subreddit", "subreddit_subscribers", "created_utc").drop_nulls()
        latest = counts.group_by("subreddit").agg(
            pl.col("subreddit_subscribers").sort_by("created_utc").last()
        )
        subscribers = dict(sorted(latest.iter_rows()))
        return cls(
            communities=posts["subreddit"].unique().sort().to_list(),
            years=np.unique(get_years(posts["created_utc"].to_numpy())).tolist(),
            maxima=_compute_structure(posts, subscribers)[:, _MAX_SCALED_COLUMNS].max(axis=0).tolist(),
            subscribers=subscribers,
        )

    @property
    def has_bodies(self) -> bool:
        return self.maxima[_MAX_SCALED_COLUMNS.index(_BODY_LENGTH_COLUMN)] > 0

    def encode_structure(self, posts: pl.DataFrame) -> Float32Array:
        features = _compute_structure(posts, self.subscribers)
        # A feature that was always zero in training stays zero, because its weights are untrained.
        features[:, _MAX_SCALED_COLUMNS] *= [1 / maximum if maximum > 0 else 0 for maximum in self.maxima]
        return features

    def encode_communities(self, posts: pl.DataFrame) -> IndexArray:
        indices = {name: index for index, name in enumerate(self.communities, start=1)}
        return np.array([indices.get(name, UNKNOWN_COMMUNITY) for name in posts["subreddit"]], np.int64)

    def encode_years(self, posts: pl.DataFrame) -> IndexArray:
        """An unseen year counts as the latest."""
        years = get_years(posts["created_utc"].to_numpy())
        return np.where(np.isin(years, self.years), np.searchsorted(self.years, years), len(self.years) - 1)


def _compute_structure(posts: pl.DataFrame, subscribers: dict[str, int]) -> Float32Array:
    timestamps = posts["created_utc"].to_numpy()
    angle, weekday = 2 * np.pi * (timestamps % DAY // HOUR) / 24, get_weekdays(timestamps)
    body_length = posts["selftext"].str.len_chars().to_numpy()
    subscriber_count = np.zeros(len(posts))
    if subscribers:
        median = int(np.median(list(subscribers.values())))
        latest = posts["subreddit"].replace_strict(subscribers, default=median, return_dtype=pl.Int64)
        subscriber_count = posts["subreddit_subscribers"].fill_null(latest).to_numpy().clip(0)
    columns = [
        np.sin(angle),
        np.cos(angle),
        weekday / 6,
        np.log10((timestamps // DAY - _REDDIT_LAUNCH_DAY).clip(1)),
        np.log1p(posts["title"].str.len_chars().to_numpy()),
        np.log1p(body_length),
        body_length > 0,
        np.log10(subscriber_count + 1),
        weekday >= 5,
    ]
    return np.stack(columns, axis=1, dtype=np.float32)

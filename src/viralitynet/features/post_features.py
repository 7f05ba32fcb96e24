"""Feature groups that read only the post itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from viralitynet.config import Config
from viralitynet.features.base import FeatureGroup, Features
from viralitynet.features.history import HistoryCutoff
from viralitynet.features.inputs import ModelInputs
from viralitynet.timeutils import DAY, HOUR, get_weekdays

_MAX_ONE_HOT_COMMUNITIES = 24


class TimeFeatures(FeatureGroup):
    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        return {"hour": cutoff.timestamps % DAY / HOUR, "weekday": get_weekdays(cutoff.timestamps)}


@dataclass(frozen=True)
class CommunityFeatures(FeatureGroup):
    """One-hot encoding of the largest communities."""

    communities: list[str]

    @classmethod
    def fit(cls, posts: pl.DataFrame, config: Config) -> Self:
        sizes = posts.group_by("subreddit").len().sort("len", "subreddit", descending=True)
        return cls(sizes["subreddit"].head(_MAX_ONE_HOT_COMMUNITIES).to_list())

    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        communities = np.array(inputs.posts["subreddit"].to_list())
        return {f"in {name}": communities == name for name in self.communities}


class TextStatistics(FeatureGroup):
    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        texts = (inputs.posts[name].to_list() for name in ("title", "selftext"))
        rows = list(map(_compute_text_statistics, *texts, (link for _, link in inputs.urls), strict=True))
        return dict(zip(rows[0], np.array([list(row.values()) for row in rows], np.float32).T, strict=True))


def _compute_text_statistics(title: str, body: str, link: str | None) -> dict[str, float]:
    words = title.split()
    return {
        "title_length": len(title),
        "title_words": len(words),
        "capitals": sum(map(str.isupper, title)) / max(len(title), 1),
        "capitalized_words": sum(word[0].isupper() for word in words) / max(len(words), 1),
        "digits": sum(map(str.isdigit, title)),
        "questions": title.count("?"),
        "exclamations": title.count("!"),
        "full_stop": title.endswith("."),
        "quotes": title.count('"') + title.count("\u201c"),
        "commas": title.count(","),
        "body_length": len(body),
        "body_lines": body.count("\n"),
        "body_links": body.count("http"),
        "body_questions": body.count("?"),
        "link_length": len(link) if link else np.nan,
        "link_depth": link.count("/") if link else np.nan,
    }

"""How well a title matches the trend terms of its week, by embedding."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl
import torch

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.config import Config
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.base import FeatureGroup, Features
from viralitynet.features.history import HistoryCutoff
from viralitynet.features.inputs import ModelInputs, TrendContext

_BATCH_SIZE = 4096
_ENTITY = re.compile(r"\b[A-Z]\w{2,}")
_HALF_LIFE_DAYS = 3


@dataclass(frozen=True)
class TrendAlignment(FeatureGroup):
    # The trees of format 1, which stores no state for this group, also read 'trend_entity_weight'.
    has_entity_weight: bool = True

    dependencies = ("trends", "embeddings")

    @classmethod
    def fit(cls, posts: pl.DataFrame, config: Config) -> Self:
        return cls(has_entity_weight=False)

    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        trends = inputs.trends
        max_cosine, weighted_cosine, entity_weight = np.full((3, len(inputs.posts)), np.nan, np.float32)
        for day, rows, cosines in _iter_term_cosines(inputs.texts.titles, trends) if trends else ():
            assert trends is not None
            windows, window = trends.windows, np.s_[day, : cosines.shape[1]]
            # Relative to the day's median, so that the source's unit cancels.
            weights = np.log1p(windows.weight[window] / np.median(windows.weight[window]).clip(1e-9))
            decayed_weights = weights * 0.5 ** ((windows.age[window] - 1) / _HALF_LIFE_DAYS)
            max_cosine[rows] = cosines.max(axis=1)
            weighted_cosine[rows] = cosines.clip(0) ** 4 @ decayed_weights
            if self.has_entity_weight:
                terms = tuple(windows.terms[term] for term in windows.index[window].tolist())
                entity_weight[rows] = _sum_entity_weights(inputs.posts["title"][rows], terms, decayed_weights)
        features = {"trend_max_cosine": max_cosine, "trend_weighted_cosine": weighted_cosine}
        return features | ({"trend_entity_weight": entity_weight} if self.has_entity_weight else {})


def find_nearest_terms(
    titles: Vectors, trends: TrendContext, count: int = 3
) -> tuple[IndexArray, Float32Array]:
    """Return each title's nearest terms, as indices into `trends.windows.terms`, and their cosines.

    Both are (posts, count), nearest first, padded with -1 and NaN.
    """
    terms = np.full((len(titles), count), -1)
    top_cosines = np.full((len(titles), count), np.nan, np.float32)
    for day, rows, cosines in _iter_term_cosines(titles, trends):
        order = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
        terms[rows, : order.shape[1]] = trends.windows.index[day, order]
        top_cosines[rows, : order.shape[1]] = np.take_along_axis(cosines, order, axis=1)
    return terms, top_cosines


def _iter_term_cosines(
    titles: Vectors, trends: TrendContext
) -> Iterator[tuple[int, IndexArray, Float32Array]]:
    """Yield a day, a batch of its posts, and their cosines with its terms: (posts, terms)."""
    order = np.argsort(trends.day, kind="stable")
    for day_rows in np.split(order, np.flatnonzero(np.diff(trends.day[order])) + 1):
        day = int(trends.day[day_rows[0]])
        index = trends.windows.index[day]
        if index[0] >= 0:
            terms = torch.from_numpy(trends.terms[index[index >= 0]])
            for rows in np.split(day_rows, range(_BATCH_SIZE, len(day_rows), _BATCH_SIZE)):
                yield day, rows, (torch.from_numpy(titles[rows]) @ terms.T).numpy()


def _sum_entity_weights(titles: pl.Series, terms: tuple[str, ...], weights: Float32Array) -> list[float]:
    matches = _index_entities(terms)
    return [
        sum(float(weights[matches[name]].mean()) for name in _find_entities(title) if name in matches)
        for title in titles
    ]


@lru_cache(maxsize=16)
def _index_entities(terms: tuple[str, ...]) -> dict[str, list[int]]:
    term_indices: dict[str, list[int]] = {}
    for index, term in enumerate(terms):
        for entity in _find_entities(term):
            term_indices.setdefault(entity, []).append(index)
    return term_indices


def _find_entities(text: str) -> list[str]:
    return sorted({word.lower() for word in _ENTITY.findall(text)} - {"the", "and", "for", "list"})

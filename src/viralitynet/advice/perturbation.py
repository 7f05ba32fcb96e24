"""Score perturbed copies of a draft in one batch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from viralitynet.features.inputs import TextEmbeddings, TrendContext
from viralitynet.models.base import Model


@dataclass(frozen=True)
class Perturbation:
    row_index: int = 0
    shift_seconds: int = 0  # the trends stay those of the draft, so that timing is measured alone
    masked_terms: tuple[int, ...] = ()


@dataclass(frozen=True)
class PerturbationScorer:
    model: Model
    posts: pl.DataFrame  # the draft, then its variants, all with one timestamp
    texts: TextEmbeddings
    trends: TrendContext | None

    def measure_effects[Key](self, groups: Mapping[Key, list[Perturbation]]) -> dict[Key, float]:
        """Return the draft's probability minus each group's mean."""
        changes = [Perturbation(), *(change for group in groups.values() for change in group)]
        rows, shifts = [change.row_index for change in changes], [change.shift_seconds for change in changes]
        posts = self.posts[rows].with_columns(pl.col("created_utc") + pl.Series(shifts))
        texts = self.texts.take(rows)
        trends = self.trends and _mask_terms(self.trends, [change.masked_terms for change in changes])
        scores = self.model.score(posts, texts, trends).probability
        parts = np.split(scores[1:], np.cumsum([len(group) for group in groups.values()])[:-1])
        return {key: float(scores[0] - part.mean()) for key, part in zip(groups, parts, strict=True)}

    def measure_masks(self, masks: list[tuple[int, ...]]) -> dict[tuple[int, ...], float]:
        return self.measure_effects({mask: [Perturbation(masked_terms=mask)] for mask in masks})


def _mask_terms(trends: TrendContext, masks: list[tuple[int, ...]]) -> TrendContext:
    """Copy one day's window for each unique mask, with the padding moved to the end."""
    unique_masks, windows = list(dict.fromkeys(masks)), trends.windows
    is_masked = np.array([np.isin(windows.index[0], mask) for mask in unique_masks])  # (masks, width)
    order = np.argsort(is_masked, axis=1, kind="stable")
    index, weight, age = (
        np.take_along_axis(np.where(is_masked, padding, values), order, axis=1)
        for values, padding in ((windows.index, -1), (windows.weight, 0), (windows.age, 0))
    )
    day = np.array([unique_masks.index(mask) for mask in masks])
    return replace(trends, windows=replace(windows, index=index, weight=weight, age=age), day=day)

"""How typical a title is of one community: a kernel density around the centroids of its titles.

A title has one or two views: its embedding, and the hidden states of `Encoder.title_encoder`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, Float16Array, Float32Array, Float64Array, IndexArray

OFF_TOPIC_RELEVANCE = 0.01

_QUANTILES = np.array([OFF_TOPIC_RELEVANCE, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])
# No title above this similarity is off topic, however uniform the community's own titles are.
_MAX_OFF_TOPIC_SIMILARITY = 0.25
_MIN_TOPIC_DENSITY = 0.2
_MIN_MEAN_COSINE_RATIO = 0.35  # to the mean cosine between the community's own titles
_ZERO_RELEVANCE_MARGIN = 0.2  # of similarity, below the off-topic threshold
_DENSITY_QUANTILE = 0.01
_DENSITY_MARGINS = (-_ZERO_RELEVANCE_MARGIN, 0, 0.001)  # from `min_density`
_CONCENTRATION = 20  # of the von Mises-Fisher kernel
_MAX_CENTROIDS, _MIN_TITLES_PER_CENTROID, _KMEANS_ITERATIONS = 128, 4, 5
_FOLD_COUNT = 4
_LENGTH_SLOPE, _TYPICAL_LENGTH, _MAX_LENGTH, _LENGTH_OFFSET = 0.025, 70, 120, 5


@dataclass(frozen=True)
class _Mixture:
    centroids: Float32Array  # unit vectors
    weights: Float32Array

    @classmethod
    def build(cls, vectors: Float32Array, cluster_ids: IndexArray) -> Self:
        is_member = np.unique(cluster_ids)[:, None] == cluster_ids  # (clusters, titles)
        return cls(
            normalize_rows(is_member.astype(np.float32) @ vectors), is_member.mean(axis=1, dtype=np.float32)
        )

    def compute_similarity(self, vectors: Float32Array) -> Float32Array:
        """Return a soft maximum of the cosines to the centroids: the log density over the concentration."""
        kernels = np.exp(_CONCENTRATION * (vectors @ self.centroids.T))
        return np.asarray(np.log(kernels @ self.weights) / _CONCENTRATION)


@dataclass(frozen=True)
class TopicProfile:
    mean: Float32Array  # of the first view
    centroids: Sequence[Float16Array]  # for each view
    weights: Sequence[Float32Array]
    knots: Float64Array  # the similarities at _QUANTILES
    min_density: float  # of the first view, below which a title is off topic whatever its style

    @classmethod
    def fit(cls, views: Sequence[Float32Array], lengths: IndexArray) -> Self:
        """Each view is (titles, dimension), in time order. `lengths` are in characters.

        The quantiles are those of each period under the other periods' centroids, so they allow for drift.
        """
        cluster_ids = list(map(_cluster_vectors, views))
        folds = np.arange(len(views[0])) * _FOLD_COUNT // len(views[0])
        fold_results = []
        for fold in range(_FOLD_COUNT):
            is_train = folds != fold
            mixtures = [
                _Mixture.build(view[is_train], ids[is_train])
                for view, ids in zip(views, cluster_ids, strict=True)
            ]
            mean = views[0][is_train].mean(axis=0)
            fold_results.append(_compute_similarities([view[~is_train] for view in views], mean, mixtures))
        similarities, densities = np.concatenate(fold_results, axis=1)
        similarities = similarities - _compute_length_bias(lengths)
        min_density = min(
            np.quantile(densities, _DENSITY_QUANTILE, method="weibull"), _MAX_OFF_TOPIC_SIMILARITY
        )
        knots = np.quantile(similarities, _QUANTILES, method="weibull").astype(np.float64)
        knots[0] = min(knots[0], _MAX_OFF_TOPIC_SIMILARITY)
        mixtures = list(map(_Mixture.build, views, cluster_ids, strict=True))
        centroids = [mixture.centroids.astype(np.float16) for mixture in mixtures]
        return cls(
            views[0].mean(axis=0),
            centroids,
            [mixture.weights for mixture in mixtures],
            knots,
            float(min_density),
        )

    def compute_relevance(self, views: Sequence[Float32Array], lengths: IndexArray) -> Float64Array:
        similarities, densities = _compute_similarities(views, self.mean, self._mixtures)
        limits = np.interp(densities - self.min_density, _DENSITY_MARGINS, (0, OFF_TOPIC_RELEVANCE, 1))
        return np.minimum(np.interp(similarities - _compute_length_bias(lengths), *self._curve), limits)

    def covers_topic(self, embeddings: Float32Array) -> BoolArray:
        """Whether each title is near some of the community's titles, and also near their mean.

        Relevance does not show that: a community without a theme, or with spam, accepts almost any title.
        """
        is_near_mean = embeddings @ self.mean >= _MIN_MEAN_COSINE_RATIO * (self.mean @ self.mean)
        return np.asarray(
            is_near_mean & (self._mixtures[0].compute_similarity(embeddings) >= _MIN_TOPIC_DENSITY)
        )

    def export_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {f"{prefix}.mean": self.mean, f"{prefix}.knots": self.knots}
        arrays[f"{prefix}.min_density"] = np.array([self.min_density])
        for view, (centroids, weights) in enumerate(zip(self.centroids, self.weights, strict=True)):
            arrays |= {f"{prefix}.centroids.{view}": centroids, f"{prefix}.weights.{view}": weights}
        return arrays

    @classmethod
    def load(cls, arrays: dict[str, NDArray[Any]], prefix: str, view_count: int) -> Self:
        centroids, weights = (
            [arrays[f"{prefix}.{name}.{view}"] for view in range(view_count)]
            for name in ("centroids", "weights")
        )
        return cls(
            arrays[f"{prefix}.mean"],
            centroids,
            weights,
            arrays[f"{prefix}.knots"],
            arrays[f"{prefix}.min_density"].item(),
        )

    @cached_property
    def _mixtures(self) -> list[_Mixture]:
        return [
            _Mixture(centroids.astype(np.float32), weights)
            for centroids, weights in zip(self.centroids, self.weights, strict=True)
        ]

    @cached_property
    def _curve(self) -> tuple[Float64Array, Float64Array]:
        similarities = [self.knots[0] - _ZERO_RELEVANCE_MARGIN, *self.knots, max(self.knots[-1], 1)]
        return np.array(similarities), np.array([0, *_QUANTILES, 1])


def normalize_rows(vectors: Float32Array) -> Float32Array:
    """A row of zeros stays zero."""
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + np.float32(1e-12))[:, None])


def _compute_similarities(
    views: Sequence[Float32Array], mean: Float32Array, mixtures: Sequence[_Mixture]
) -> tuple[Float32Array, Float32Array]:
    """Return the average of the mean cosine to all titles and each view's density; and the first density."""
    densities = list(map(_Mixture.compute_similarity, mixtures, views, strict=True))
    return sum(densities, views[0] @ mean) / (len(views) + 1), densities[0]


def _compute_length_bias(lengths: IndexArray) -> Float64Array:
    """A longer title is more similar to every other title."""
    ratios = (np.minimum(lengths, _MAX_LENGTH) + _LENGTH_OFFSET) / (_TYPICAL_LENGTH + _LENGTH_OFFSET)
    return np.asarray(_LENGTH_SLOPE * np.log(ratios))


def _cluster_vectors(vectors: Float32Array) -> IndexArray:
    """Run spherical k-means from evenly spaced rows, and return each row's cluster."""
    cluster_count = min(len(vectors) // _MIN_TITLES_PER_CENTROID, _MAX_CENTROIDS)
    centroids = vectors[np.arange(cluster_count) * len(vectors) // cluster_count]
    for _ in range(_KMEANS_ITERATIONS - 1):
        centroids = _Mixture.build(vectors, (vectors @ centroids.T).argmax(axis=1)).centroids
    return np.asarray((vectors @ centroids.T).argmax(axis=1))

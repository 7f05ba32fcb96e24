"""Detect word salad: a title without any familiar word pair, whose embedding is that of random words."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, starmap
from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, Float32Array
from viralitynet.embeddings.encoder import Encoder
from viralitynet.models.relevance.wording import split_words

_MIN_TITLES = 1000
# Titles from templates have few distinct words, and a discriminant would reject all natural text.
_MIN_DISTINCT_WORDS = 2000
_SAMPLES_PER_KIND = 600
_MIN_SALAD_WORDS, _MAX_SALAD_WORDS = 5, 11
_SHRINKAGE = 0.02  # of the mean variance
_MIN_COLLOCATION_COUNT = 2
_MIN_COLLOCATION_RATIO = 8  # of a pair's count to that expected of independent words
_FALSE_POSITIVE_RATE = 0.0025
_DIGIT = re.compile(rb"\d")


@dataclass(frozen=True)
class CoherenceProbe:
    weights: Float32Array  # a linear discriminant between real titles and random sequences of their words
    threshold: float
    collocations: frozenset[int]  # hashed pairs of adjacent words

    @classmethod
    def fit(cls, titles: Sequence[str], vectors: Float32Array, encoder: Encoder, seed: int) -> Self | None:
        """`vectors` are `titles` under `encoder`. Return None if the titles are too few or too uniform."""
        word_lists = list(map(split_words, titles))
        words = list(chain.from_iterable(word_lists))
        word_counts = Counter(words)
        if len(titles) < _MIN_TITLES or len(word_counts) < _MIN_DISTINCT_WORDS:
            return None
        rng = np.random.default_rng(seed)
        samples = [
            b" ".join(pool[index] for index in rng.integers(len(pool), size=length)).decode()
            for pool in (words, [word for word, count in word_counts.items() if count > 1] or words)
            for length in rng.integers(_MIN_SALAD_WORDS, _MAX_SALAD_WORDS, _SAMPLES_PER_KIND)
        ]
        shift = encoder.encode(samples, store=False).mean(axis=0) - vectors.mean(axis=0)
        covariance = np.cov(vectors.T, dtype=np.float32)
        ridge = _SHRINKAGE * covariance.diagonal().mean() * np.eye(len(covariance))
        weights = np.linalg.solve(covariance + ridge, shift).astype(np.float32)

        pair_counts = Counter(chain.from_iterable(map(pairwise, word_lists)))

        def find_collocations(own_count: int) -> frozenset[int]:
            return frozenset(
                _hash_pair(first, second)
                for (first, second), count in pair_counts.items()
                if count - own_count >= _MIN_COLLOCATION_COUNT
                and (count - own_count) * len(words)
                >= _MIN_COLLOCATION_RATIO * word_counts[first] * word_counts[second]
            )

        # A training title is judged without its own pairs, as a new title is.
        other_collocations = find_collocations(own_count=1)
        is_candidate = [_lacks_collocations(title_words, other_collocations) for title_words in word_lists]
        scores = vectors @ weights
        scores = np.where(is_candidate, scores, scores.mean())
        return cls(weights, float(np.quantile(scores, 1 - _FALSE_POSITIVE_RATE)), find_collocations(0))

    def find_incoherent(self, titles: Sequence[str], vectors: Float32Array) -> BoolArray:
        is_incoherent = np.asarray(vectors @ self.weights > self.threshold)
        for row in np.flatnonzero(is_incoherent).tolist():
            is_incoherent[row] = _lacks_collocations(split_words(titles[row]), self.collocations)
        return is_incoherent

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "weights": self.weights,
            "threshold": np.array([self.threshold]),
            "collocations": np.array(sorted(self.collocations), np.int64),
        }

    @classmethod
    def load(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        return cls(arrays["weights"], arrays["threshold"].item(), frozenset(arrays["collocations"].tolist()))


def _lacks_collocations(words: list[bytes], collocations: frozenset[int]) -> bool:
    """Short titles and those with numbers, such as names of products, are exempt."""
    return (
        len(words) >= _MIN_SALAD_WORDS
        and not any(map(_DIGIT.search, words))
        and collocations.isdisjoint(starmap(_hash_pair, pairwise(words)))
    )


def _hash_pair(first: bytes, second: bytes) -> int:
    return crc32(first + b" " + second)

"""The fitted model: log lift is linear in a title's n-grams and in the vectors of two encoders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from viralitynet._typing import Float32Array, Float64Array, IndexArray
from viralitynet.embeddings.cache import hash_texts
from viralitynet.embeddings.encoder import Encoder
from viralitynet.headlines.ngrams import NgramFeatures
from viralitynet.headlines.pairs import WinModel
from viralitynet.headlines.ridge import apply_coefficients
from viralitynet.models.serialization import ModelFiles

MAX_TITLE_CHARACTERS = 500  # The rest of a title is not read.


@dataclass(frozen=True)
class HeadlineParameters:
    intercept: float  # gives the typical tested title a log lift of 0
    quantiles: list[float]  # of the held-out log lifts: 0%, 1%, ..., 100%
    win_model: WinModel


@dataclass(frozen=True)
class HeadlineModel:
    ngrams: NgramFeatures
    static_encoder: Encoder
    encoder: Encoder
    coefficients: Float32Array  # for the three above, in that order
    parameters: HeadlineParameters
    title_hashes: IndexArray  # of the training titles

    def score_titles(self, titles: Sequence[str], *, store: bool = False) -> Float64Array:
        """Return the log lifts. Each distinct title is scored once, so equal titles tie exactly."""
        indices: dict[str, int] = {}
        rows = [indices.setdefault(title[:MAX_TITLE_CHARACTERS], len(indices)) for title in titles]
        blocks: list[Any] = self.ngrams.transform(list(indices))
        blocks += (encoder.encode(indices, store=store) for encoder in (self.static_encoder, self.encoder))
        return apply_coefficients(blocks, self.coefficients)[rows] + self.parameters.intercept

    def count_training_titles(self, titles: Sequence[str]) -> int:
        return int(np.isin(hash_titles(titles), self.title_hashes).sum())

    def compute_percentiles(self, scores: Float64Array) -> Float64Array:
        quantiles = self.parameters.quantiles
        return np.asarray(np.interp(scores, quantiles, np.linspace(0, 100, len(quantiles))))

    def save(self, files: ModelFiles) -> None:
        self.ngrams.save(files)
        files.documents["headlines"] = self.parameters
        files.arrays["headlines"] = {"coefficients": self.coefficients, "title_hashes": self.title_hashes}

    @classmethod
    def load(cls, files: ModelFiles, static_encoder: Encoder, encoder: Encoder) -> Self:
        arrays, ngrams = files.arrays["headlines"], NgramFeatures.load(files)
        parameters = files.get_document("headlines", HeadlineParameters)
        return cls(
            ngrams, static_encoder, encoder, arrays["coefficients"], parameters, arrays["title_hashes"]
        )


def hash_titles(titles: Sequence[str]) -> IndexArray:
    return hash_texts(list(titles), "text").astype(np.int64)

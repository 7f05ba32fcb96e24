"""Combine a truncated transformer's output with the static embedding of the same title."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from viralitynet._typing import Float32Array
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.inputs import TextEmbeddings

_STATIC_WEIGHT = 0.7
_SAMPLE_SIZE = _BATCH_SIZE = 8192


@dataclass(frozen=True)
class TitleScaler:
    """Centers hidden states, which share a large common direction, and scales their total variance to 1."""

    mean: Float32Array
    scale: Float32Array  # (1,)

    @classmethod
    def fit(cls, hidden_states: Vectors) -> Self:
        sample = hidden_states[:: len(hidden_states) // _SAMPLE_SIZE + 1]
        return cls(sample.mean(axis=0), 1 / np.sqrt(sample.var(axis=0).sum(keepdims=True)).clip(1e-3))

    def transform(self, texts: TextEmbeddings) -> TextEmbeddings:
        hidden_states, width = texts.title_features, len(self.mean)
        matrix = np.empty((len(hidden_states), width + texts.titles.dimension), np.float16)
        for start in range(0, len(matrix), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            matrix[rows, :width] = (hidden_states[rows] - self.mean) * self.scale
            matrix[rows, width:] = _STATIC_WEIGHT * texts.titles[rows]
        return replace(texts, hidden_states=Vectors(matrix))

"""The extension point for the tabular features of the forecast."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import polars as pl
from numpy.typing import NDArray

from viralitynet.config import Config
from viralitynet.features.history import HistoryCutoff
from viralitynet.features.inputs import ModelInputs

Features = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class FeatureGroup(ABC):
    """Related features. A subclass's dataclass fields are its fitted state, and are saved as JSON."""

    # Training masks a group that reads "trends" on some rows, as if they had ended. It masks a group that
    # reads "embeddings" on the rows that fine-tuned the encoder, where it would cause label leakage.
    dependencies: ClassVar[tuple[Literal["trends", "embeddings"], ...]] = ()

    @classmethod
    def fit(cls, posts: pl.DataFrame, config: Config) -> Self:
        """Learn the state from the training posts. Outcomes must be read through the history instead."""
        return cls()

    @abstractmethod
    def compute(self, inputs: ModelInputs, cutoff: HistoryCutoff) -> Features:
        """Return one number for each post under each feature name; NaN where it is missing."""

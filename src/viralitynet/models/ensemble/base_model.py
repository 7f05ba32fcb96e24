"""The extension point for the first level of the stacking ensemble."""

from abc import ABC, abstractmethod
from typing import Any, Self

from numpy.typing import NDArray

from viralitynet._typing import Float32Array
from viralitynet.config import Config
from viralitynet.features.inputs import ModelInputs

Arrays = dict[str, NDArray[Any]]


class BaseModel(ABC):
    """Predicts the soft target from a post alone. By default, its attributes are saved as arrays."""

    @classmethod
    @abstractmethod
    def fit(cls, inputs: ModelInputs, targets: Float32Array, config: Config, previous: Self | None) -> Self:
        """Fit on the first `len(targets)` posts. `previous` is the last fold's model, for a warm start."""

    @abstractmethod
    def predict(self, inputs: ModelInputs) -> Float32Array:
        """Return a score for each post; higher is more viral."""

    def export_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def load(cls, arrays: Arrays, config: Config) -> Self:
        return cls(**arrays)

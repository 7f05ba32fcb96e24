"""What a model returns for a table of posts."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from viralitynet._typing import Float64Array


@dataclass(frozen=True)
class Scores:
    probability: Float64Array
    ranking_score: NDArray[Any]  # orders a community's posts, even if none can reach `min_score`
    columns: dict[str, NDArray[Any]] = field(default_factory=dict)  # further output columns

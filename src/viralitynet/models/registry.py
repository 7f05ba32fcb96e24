"""The model of each preset."""

from viralitynet.models.base import Model
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.models.paper import PaperModel

MODEL_CLASSES: dict[str, type[Model]] = {"forecast": StackingEnsemble, "paper": PaperModel}

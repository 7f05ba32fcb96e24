"""Predict which social posts take off, and study why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viralitynet.classifier import ViralityClassifier
    from viralitynet.config import Config, EnsembleConfig
    from viralitynet.embeddings.encoder import Encoder
    from viralitynet.errors import InputError
    from viralitynet.experiments.run import study
    from viralitynet.importance import compute_importance
    from viralitynet.pipeline import train
    from viralitynet.posts.audit import audit
    from viralitynet.posts.read import read_posts
    from viralitynet.predictor import Predictor, evaluate
    from viralitynet.trends.table import Trends

__all__ = [
    "Config",
    "Encoder",
    "EnsembleConfig",
    "InputError",
    "Predictor",
    "Trends",
    "ViralityClassifier",
    "audit",
    "compute_importance",
    "evaluate",
    "read_posts",
    "study",
    "train",
]

# Each name loads on first use, so that `--help` and the readers never wait for torch.
_MODULES = {
    "Config": "config",
    "Encoder": "embeddings.encoder",
    "EnsembleConfig": "config",
    "InputError": "errors",
    "Predictor": "predictor",
    "Trends": "trends.table",
    "ViralityClassifier": "classifier",
    "audit": "posts.audit",
    "compute_importance": "importance",
    "evaluate": "predictor",
    "read_posts": "posts.read",
    "study": "experiments.run",
    "train": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

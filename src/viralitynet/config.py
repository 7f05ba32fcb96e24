"""The settings of a training run, which are saved with the model, and the presets."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from viralitynet.errors import InputError

MPNET = "sentence-transformers/all-mpnet-base-v2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5_SMALL = "intfloat/e5-small-v2"
STATIC_ENCODER = "minishlab/potion-base-8M"
# A post sees the trends of this many days before its own (section 3.3 of the paper).
TREND_WINDOW_DAYS = 7

_FROM_PRESET: Any = None
_PRESET_FIELDS = (
    "encoder",
    "min_score",
    "use_year",
    "epochs",
    "warmup_epochs",
    "batch_size",
    "learning_rate",
)
_PRESETS = {
    "forecast": (f"{MINILM}:3", 10, False, 1, 0, 256, 1e-3),
    "paper": (MPNET, 100, True, 25, 2, 64, 1e-4),
    "headlines": (E5_SMALL, 0, False, 2, 0, 48, 1e-4),
}


@dataclass(frozen=True)
class EnsembleConfig:
    """Hyperparameters of the `forecast` preset's stacking ensemble."""

    # Names in the registries BASE_MODELS and FEATURE_GROUPS. None selects all.
    base_models: tuple[str, ...] | None = None
    feature_groups: tuple[str, ...] | None = None
    max_training_rows: int = 500_000
    # Where each forward fold starts, as a fraction of the posts. The last ones are also held out of the GBDT.
    fold_starts: tuple[float, ...] = (0.1, 0.25, 0.45, 0.65, 0.85)
    holdout_fold_count: int = 3
    # The fraction of training rows whose author, URL or trends are hidden, as they often are in drafts.
    feature_dropout_rate: float = 0.15
    # The base models and the trees regress a post's rank in its community, raised to these powers.
    base_target_power: float = 9.0
    tree_target_power: float = 16.0
    neighbor_count: int = 40
    ngram_penalty: float = 8.0
    embedding_penalty: float = 25.0
    community_penalty: float = 20.0
    tree_count: int = 100
    tree_learning_rate: float = 0.08
    tree_leaf_count: int = 15  # at most; a small corpus gets fewer
    tree_min_leaf_rows: int = 100
    tree_feature_fraction: float = 0.3
    tree_penalty: float = 20.0
    stacking_penalty: float = 10.0


@dataclass(frozen=True)
class Config:
    """The settings of a training run. A field that is left out takes the value of the preset."""

    preset: Literal["forecast", "paper", "headlines"] = "forecast"
    encoder: str = _FROM_PRESET
    device: str = "auto"
    seed: int = 42

    # Viral: score + comment_weight * comments is above the community's percentile, and score >= min_score.
    comment_weight: float = 0.3
    percentile: float = 90.0
    min_score: int = _FROM_PRESET

    # The network and its training.
    use_year: bool = _FROM_PRESET
    use_trends: bool = True
    epochs: int = _FROM_PRESET
    patience: int = 5
    warmup_epochs: int = _FROM_PRESET
    batch_size: int = _FROM_PRESET
    learning_rate: float = _FROM_PRESET
    fine_tune: bool = False
    dropout: float = 0.3
    # Beside a truncated `encoder`, this one embeds bodies and trend terms, and finds similar titles.
    static_encoder: str = STATIC_ENCODER

    # The user's own columns: extra features, a binary label, or an expression that defines the score.
    features: tuple[str, ...] = ()
    label: str | None = None
    engagement: str | None = None

    ensemble: EnsembleConfig = EnsembleConfig()

    def __post_init__(self) -> None:
        if self.preset not in _PRESETS:
            raise InputError("invalid_setting", t"`preset` is {self.preset!r}. Use {' or '.join(_PRESETS)}.")
        for name, default in zip(_PRESET_FIELDS, _PRESETS[self.preset], strict=True):
            if getattr(self, name) is _FROM_PRESET:
                object.__setattr__(self, name, default)
        features = [self.features] if isinstance(self.features, str) else self.features
        object.__setattr__(self, "features", tuple(dict.fromkeys(features)))
        for name in ("epochs", "patience", "batch_size", "learning_rate"):
            if (value := getattr(self, name)) <= 0:
                raise InputError("invalid_setting", t"{name} is {value}. It must be above 0.")
        if not 1 < self.percentile < 100:
            raise InputError(
                "invalid_setting",
                t"`percentile` is {self.percentile}. It must be in (1, 100): write 95 for the top 5%.",
            )
        if not 0 <= self.comment_weight < float("inf"):
            raise InputError(
                "invalid_setting", t"`comment_weight` is {self.comment_weight}. It must be 0 or more."
            )
        if not 0 <= self.seed < 2**31:
            raise InputError("invalid_setting", t"`seed` is {self.seed}. It must be in [0, 2**31).")

    @classmethod
    def forecast(cls, **changes: Any) -> Config:
        """Return the settings of an ensemble that uses only what is known at posting time."""
        return cls(**{"preset": "forecast", **changes})

    @classmethod
    def paper(cls, **changes: Any) -> Config:
        """Return the published recipe (Appendix A)."""
        return cls(**{"preset": "paper", **changes})

    @classmethod
    def headlines(cls, **changes: Any) -> Config:
        """Return the settings of a model of click rates, which learns from A/B tests of titles."""
        return cls(**{"preset": "headlines", **changes})


def split_layer_count(encoder: str) -> tuple[str, int | None]:
    """
    >>> split_layer_count("all-MiniLM-L6-v2:3"), split_layer_count("all-MiniLM-L6-v2")
    (('all-MiniLM-L6-v2', 3), ('all-MiniLM-L6-v2', None))
    """
    match = re.fullmatch(r"(.+):([1-9][0-9]*)", encoder)
    return (match[1], int(match[2])) if match else (encoder, None)

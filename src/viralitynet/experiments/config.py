"""The models that a study compares, and its settings."""

from dataclasses import dataclass, replace
from typing import Any

from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.unused_settings import require_post_preset

TEXT_ONLY, TEXT_YEAR, TEXT_TRENDS, FULL, PLACEBO = "text_only", "text_year", "text_trends", "full", "placebo"
BASE_RATE, TFIDF, LIGHTGBM = "base_rate", "tfidf", "lightgbm"
FORECAST, FORECAST_NO_TRENDS, FORECAST_PLACEBO = "forecast", "forecast_no_trends", "forecast_placebo"
MODEL_NAMES = {
    TEXT_ONLY: "Text Only",
    TEXT_YEAR: "Text + Year",
    TEXT_TRENDS: "Text + Trends",
    FULL: "ViralityNet (Full)",
    PLACEBO: "Placebo",
    FORECAST_NO_TRENDS: "Forecast without trends",
    FORECAST: "Forecast with trends",
    FORECAST_PLACEBO: "Placebo",
    BASE_RATE: "Community base rate",
    TFIDF: "TF-IDF logistic",
    LIGHTGBM: "LightGBM",
}
PAPER_VARIANTS = (TEXT_ONLY, TEXT_YEAR, TEXT_TRENDS, FULL)
NETWORKS = (*PAPER_VARIANTS, PLACEBO)
FORECASTS = (FORECAST_NO_TRENDS, FORECAST, FORECAST_PLACEBO)
BASELINES = (BASE_RATE, TFIDF, LIGHTGBM)
RANDOM, FORWARD = "random", "forward"

MIN_SHIFT_DAYS, MAX_SEEDS, MAX_QUICK_POSTS = 28, 100, 20_000
QUICK_TRAINING: dict[str, Any] = {"epochs": 6, "warmup_epochs": 0, "learning_rate": 1e-3}


@dataclass(frozen=True)
class StudyConfig:
    config: Config
    seeds: tuple[int, ...]
    random_split_seeds: tuple[int, ...]  # one by default, as in the paper
    shift: int  # days by which the placebo shifts the trends
    quick: bool
    resamples: int = 1000

    def build_model_config(self, model: str, seed: int) -> Config:
        use_trends = model not in (TEXT_ONLY, TEXT_YEAR, FORECAST_NO_TRENDS)
        use_year = self.config.use_year if model in FORECASTS else model not in (TEXT_ONLY, TEXT_TRENDS)
        return replace(self.config, use_year=use_year, use_trends=use_trends, seed=seed)


@dataclass(frozen=True)
class ModelRoles:
    """The models that the verdict compares."""

    full: str  # the model with every input that the study has
    baseline: str | None = None  # the full model without trends; None in a study without trends
    placebo: str | None = None

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(model for model in (self.baseline, self.full, self.placebo) if model)

    @property
    def comparisons(self) -> list[tuple[str, str]]:
        pairs = (self.full, self.baseline), (self.full, self.placebo), (self.placebo, self.baseline)
        return [(model, reference) for model, reference in pairs if model and reference]


def assign_roles(config: Config, *, has_trends: bool, has_placebo: bool) -> ModelRoles:
    baseline, full, placebo = (TEXT_YEAR, FULL, PLACEBO) if config.preset == "paper" else FORECASTS
    return (
        ModelRoles(full, baseline, placebo if has_placebo else None) if has_trends else ModelRoles(baseline)
    )


def build_study_config(config: Config, seeds: int | None, shift: int, quick: bool) -> StudyConfig:
    """Validate the options. `quick` shortens the training settings that have the paper's values."""
    require_post_preset(config, "A study")
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError("invalid_seed_count", t"`seeds` is {seeds}; it must be from 1 to {MAX_SEEDS}.")
    if shift < MIN_SHIFT_DAYS:
        raise InputError("shift_too_short", t"`shift` is {shift}; it must be {MIN_SHIFT_DAYS} days or more.")
    if config.fine_tune:
        raise InputError("fine_tune_unsupported", "A study keeps the encoder frozen. Omit `fine_tune`.")
    if quick and config.preset == "paper":
        names = (name for name in QUICK_TRAINING if getattr(config, name) == getattr(Config.paper(), name))
        config = replace(config, **{name: QUICK_TRAINING[name] for name in names})
    values = tuple((config.seed + index) % 2**31 for index in range(seeds or (1 if quick else 3)))
    return StudyConfig(config, values, values[: seeds or 1], shift, quick)

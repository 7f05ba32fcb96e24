"""Warnings and errors for the settings that a run cannot use."""

from collections.abc import Iterable

from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.errors import InputError

_NETWORK_SETTINGS = ("epochs", "warmup_epochs", "batch_size", "learning_rate", "dropout")
_POST_SETTINGS = (
    *("comment_weight", "percentile", "min_score", "use_year", "use_trends"),
    *("patience", "warmup_epochs", "dropout", "ensemble"),
)


def warn_unused_training_settings(config: Config, has_trends: bool) -> None:
    if config.preset == "paper":
        _warn_if_changed(config, ["ensemble"], "the paper preset trains a single network")
    else:
        if config.patience != Config.patience:
            warn_patience_unused()
        if (base_models := config.ensemble.base_models) is not None and "network" not in base_models:
            _warn_if_changed(config, _NETWORK_SETTINGS, "the ensemble's base models omit the network")
    if has_trends and not config.use_trends:
        _warn_unused("trends", "use_trends is False")


def warn_unused_headline_settings(config: Config, *, is_tuned: bool) -> None:
    _warn_if_changed(config, _POST_SETTINGS, "the headlines preset learns from clicks on titles alone")
    if not is_tuned:
        reason = "the encoder is not fine-tuned. Set `fine_tune` to tune a transformer on few tests"
        _warn_if_changed(config, ["epochs", "batch_size", "learning_rate"], reason)


def refuse_post_options(**options: object) -> None:
    """Raise if any of these options, which the headlines preset cannot use, has a value."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, bool | str | list | tuple | dict) and not value):
            message = f"The headlines preset reads only the title, so it cannot use `{name}`. Leave that out."
            raise InputError("wrong_preset", message, option=name)


def require_post_preset(config: Config, operation: str) -> None:
    if config.preset == "headlines":
        raise InputError(
            "wrong_preset",
            t"{operation} needs posts with outcomes, and the headlines preset is for A/B tests. "
            t"Set `preset` to forecast or paper.",
        )


def warn_unused_study_settings(config: Config) -> None:
    warn_unused_training_settings(config, has_trends=False)
    varied = ["use_year", "use_trends"] if config.preset == "paper" else ["use_trends"]
    _warn_if_changed(config, varied, "a study trains models with and without it")


def warn_patience_unused() -> None:
    _warn_unused("patience", "the forecast preset has no early stopping. Set `epochs` instead")


def _warn_if_changed(config: Config, names: Iterable[str], reason: str) -> None:
    defaults = Config(config.preset)
    for name in names:
        if getattr(config, name) != getattr(defaults, name):
            _warn_unused(name, reason)


def _warn_unused(name: str, reason: str) -> None:
    # The name is part of the format string, where the command line shows it as an option.
    log.warning(f"`{name}` has no effect, because {reason}.")

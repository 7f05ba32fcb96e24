"""`ViralityClassifier`: a `Predictor` with scikit-learn's estimator interface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from viralitynet._typing import BoolArray, Float64Array
from viralitynet.config import Config
from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.posts.options import Reading
from viralitynet.posts.schema import SCHEMA
from viralitynet.predictor import Predictor
from viralitynet.predictor.reading import ModelReader, merge_user_columns
from viralitynet.predictor.unused_columns import report_unused_columns
from viralitynet.trends.table import Trends
from viralitynet.unused_settings import require_post_preset

_OUTCOME_FIELDS = ("score", "num_comments", "early_score", "early_comments", "early_minutes", "label")


class ViralityClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier of posts, for scikit-learn's pipelines and model selection.

    `X` is a pandas, polars or Arrow table, or a list of dicts, with a title and a time for each post. Its
    scores, comment counts, early votes and labels are not read: the only outcome is `y`.

    Args:
        config: The settings. The default is `Config.forecast()`.
        features: Further columns of `X` to learn from. This and the next three replace the config's value.
        encoder: A text encoder, by name or as a directory.
        epochs: The number of training epochs of the network.
        random_state: An integer seed.
        trends: Trends for the period of all posts, including those to predict.
        reading: Column names and parsing options.

    Attributes:
        classes_: The two labels, sorted. `predictor_` estimates the probability of the second.
        class_prior_: The fraction of `y` in each class.
        predictor_: The fitted `Predictor`.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        features: Sequence[str] | None = None,
        encoder: str | None = None,
        epochs: int | None = None,
        random_state: int | None = None,
        trends: Trends | None = None,
        reading: Reading | None = None,
    ) -> None:
        self.config = config
        self.features = features
        self.encoder = encoder
        self.epochs = epochs
        self.random_state = random_state
        self.trends = trends
        self.reading = reading

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Train on the posts that pass the audit, and return this classifier.

        Args:
            X: The posts, in any order.
            y: One label for each post, from exactly two values of any type.
        """
        classes, is_positive = _encode_labels(y)
        config, reading = self._build_settings()
        require_post_preset(config, "A classifier")
        posts = _clear_outcomes(ModelReader(Reading(), reading).normalize_posts(X))
        if len(posts) != len(is_positive):
            post_count, label_count = len(posts), len(is_positive)
            raise InputError(
                "unequal_lengths",
                t"X has {post_count:,} posts and y has {label_count:,} labels. Give one label for each post.",
            )
        validate_data(self, X, skip_check_array=True)
        unused_columns = report_unused_columns([X], reading)
        self.predictor_ = Predictor(replace(config, label="label")).fit(
            posts.with_columns(label=is_positive), self.trends, reading=Reading(reading.columns)
        )
        self.predictor_.card["unused_columns"] = unused_columns
        self.classes_, self.class_prior_ = classes, np.array([1 - is_positive.mean(), is_positive.mean()])
        return self

    def predict_proba(self, X: Any) -> Float64Array:
        """Estimate the probability of each class.

        Args:
            X: The posts. One with a blank title gets `class_prior_`.

        Returns:
            An array of shape (posts, 2), with columns in the order of `classes_`.
        """
        check_is_fitted(self, "predictor_")
        posts = _clear_outcomes(self.predictor_.normalize(X, self.reading, outcomes="ignored"))
        probabilities = self.predictor_.predict(posts)["probability"]
        if blank_count := probabilities.null_count():
            log.warning("%d posts have a blank title, so they get the class prior.", blank_count)
        positive = probabilities.fill_null(self.class_prior_[1]).to_numpy()
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the more probable of `classes_` for each post of `X`."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.allow_nan = True
        return tags

    def _build_settings(self) -> tuple[Config, Reading]:
        overrides: dict[str, Any] = {"features": self.features, "encoder": self.encoder}
        overrides |= {"epochs": self.epochs, "seed": self.random_state}
        changes = {name: value for name, value in overrides.items() if value is not None}
        config, reading = merge_user_columns(replace(self.config or Config(), **changes), self.reading)
        if config.label or config.engagement:
            raise InputError(
                "conflicting_settings", "The outcome of a classifier is y. Omit `label` and `engagement`."
            )
        if reading.subreddits or reading.since is not None or reading.until is not None:
            raise InputError(
                "conflicting_settings",
                "Every row of X is read. Omit `subreddits`, `since` and `until`, and filter X and y.",
            )
        return config, reading


def _encode_labels(y: ArrayLike) -> tuple[NDArray[Any], BoolArray]:
    """Return the sorted classes, and whether each label is the second."""
    labels = column_or_1d(y, warn=True)
    # NaN differs from itself. The comparison of pandas' NA has no truth value, hence the text.
    if missing_count := sum(label is None or str(label == label) != "True" for label in labels.tolist()):
        raise InputError("invalid_label", t"y has {missing_count:,} missing labels. Remove those posts.")
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        value = classes.tolist()[0]
        raise InputError("constant_label", t"y has one class, {value!r}. Give posts of both classes.")
    if (class_count := len(classes)) != 2:
        target_type = type_of_target(labels)
        raise InputError(
            "invalid_label",
            t"Only binary classification is supported. y is {target_type}, with {class_count:,} values.",
        )
    return classes, indices == 1


def _clear_outcomes(posts: pl.DataFrame) -> pl.DataFrame:
    return posts.with_columns(pl.lit(None, SCHEMA[name]).alias(name) for name in _OUTCOME_FIELDS)

"""The model card: the training data, the label rule and the holdout accuracy."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from viralitynet import metrics, timeutils
from viralitynet._typing import BoolArray, Float64Array, IndexArray
from viralitynet.config import Config
from viralitynet.models.base import HoldoutPredictions, Model
from viralitynet.models.relevance.scripts import list_title_scripts
from viralitynet.posts.audit import Audit
from viralitynet.timeutils import DAY, format_day, format_timestamp
from viralitynet.trends.table import Trends

# Fewer days than this give intervals that are too narrow, so blocks of consecutive posts are resampled.
_MIN_RESAMPLED_DAYS, _BLOCK_COUNT = 10, 50


def compute_accuracy(labels: BoolArray, probabilities: Float64Array) -> dict[str, Any]:
    """Return the metrics beside the base rate, which is the AUC-PR of a random ranking."""
    return {
        "posts": len(labels),
        "viral": int(labels.sum()),
        "base_rate": float(labels.mean()),
        "auc_pr": metrics.compute_auc_pr(labels, probabilities),
        "auc_roc": metrics.compute_auc_roc(labels, probabilities),
        "lift_top_1": metrics.compute_lift(labels, probabilities, 0.01),
        "lift_top_10": metrics.compute_lift(labels, probabilities, 0.10),
        "calibration_gap": metrics.compute_calibration_error(labels, probabilities),
        "calibration": list(map(asdict, metrics.compute_calibration_bins(labels, probabilities))),
    }


def compute_accuracy_intervals(
    labels: BoolArray, probabilities: Float64Array, timestamps: IndexArray
) -> dict[str, list[float]]:
    """Return 95% intervals of AUC-PR and AUC-ROC from resampling whole days. `timestamps` are sorted."""
    groups = timestamps // DAY
    if len(np.unique(groups)) < _MIN_RESAMPLED_DAYS:
        groups = np.arange(len(labels)) * _BLOCK_COUNT // len(labels)
    values = metrics.bootstrap_metrics(labels, probabilities, metrics.resample_groups(groups))
    return {
        f"{name}_interval": list(metrics.compute_interval(values[name])) for name in ("auc_pr", "auc_roc")
    }


def build_model_card(
    model: Model,
    posts: pl.DataFrame,
    audit: Audit,
    trends: Trends | None,
    config: Config,
    holdout: HoldoutPredictions,
) -> dict[str, Any]:
    surplus = {"surplus": audit.usable - len(posts)} if len(posts) < audit.usable else {}
    test_labels = holdout.viral[holdout.is_test]
    test_timestamps = posts["created_utc"].to_numpy()[holdout.rows[holdout.is_test]]
    return {
        "version": version("viralitynet"),
        "trained": format_timestamp(timeutils.get_current_time()),
        "preset": config.preset,
        "encoder": config.encoder,
        "simulated": audit.simulated or (trends is not None and trends.simulated),
        "data": {
            "rows": audit.rows,
            "posts": len(posts),
            "left_out": audit.left_out | surplus,
            "first": format_timestamp(posts["created_utc"][0]),
            "last": format_timestamp(posts["created_utc"][-1]),
            "communities": dict(posts.group_by("subreddit").len().sort("subreddit").iter_rows()),
            "scripts": list_title_scripts(posts["title"]),
            "coarse_times": audit.has_coarse_times,
        },
        "trends": trends and {"first": format_day(trends.first_day), "last": format_day(trends.last_day)},
        "label": model.describe_labels(config),
        "held_out": {
            "method": holdout.method,
            **compute_accuracy(test_labels, holdout.test_probability),
            **compute_accuracy_intervals(test_labels, holdout.test_probability, test_timestamps),
        },
        "authors": model.privacy_notice,
    }

"""Permutation importance: the AUC-ROC that the test posts lose when a group of features is shuffled."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from msgspec import Struct

from viralitynet import metrics
from viralitynet._typing import Float64Array, IndexArray
from viralitynet.models.ensemble.holdout import Holdout
from viralitynet.models.ensemble.registry import BASE_MODELS
from viralitynet.reporting.intervals import MIN_DAYS, BootstrapStatistic, Estimate, resample_days
from viralitynet.timeutils import DAY, format_day

TEXT, AUTHOR, SITE, TIME, COMMUNITY, TRENDS = "text", "author", "site", "time", "community", "trends"
_DESCRIPTIONS = {
    TEXT: "The wording, topic and length of the title and the body",
    AUTHOR: "How often the author posted before, and how those posts did",
    SITE: "The link, and how earlier links to its site did",
    TIME: "The hour and the weekday",
    COMMUNITY: "Which community, and its recent activity and viral rate",
    TRENDS: "The title's similarity to the previous week's trends",
}
# Features that read the same input are shuffled together. Shuffled apart, each would replace the others.
_GROUPS_BY_COMPONENT = {"neighbors": TEXT, "time": TIME, "community": COMMUNITY, "trend_alignment": TRENDS}
_GROUPS_BY_PREFIX = {
    "author": AUTHOR,
    "domain": SITE,
    "link": SITE,
    "hour": TIME,
    "history": TIME,
    "community": COMMUNITY,
}
# Each group is shuffled until this many rows have been scored, within these limits on the repeats.
_SCORED_ROWS, _MIN_REPEATS, _MAX_REPEATS = 8000, 2, 8
_BUILT_IN = " (built-in)"  # marks a name that a user's column has too
_RESAMPLE_COUNT, _BLOCK_COUNT = 500, 140


class GroupImportance(Struct, frozen=True):
    name: str
    importance: float
    low: float
    high: float
    is_user_column: bool
    description: str


class HoldoutSummary(Struct, frozen=True):
    posts: int
    viral: int
    days: int
    first: str
    last: str
    auc_roc: Estimate


def measure_groups(
    holdout: Holdout, user_columns: Collection[str], seed: int
) -> tuple[list[GroupImportance], HoldoutSummary]:
    """Return the groups, most important first. Their intervals hold together, by Bonferroni's correction."""
    labels, days, rng = holdout.labels, holdout.timestamps // DAY, np.random.default_rng(seed)
    row_count, day_count = len(labels), len(np.unique(days))
    units = days if day_count >= MIN_DAYS else np.arange(row_count) * _BLOCK_COUNT // row_count
    resamples = resample_days(units, _RESAMPLE_COUNT, seed)
    communities = holdout.communities
    repeat_count = int(np.clip(_SCORED_ROWS // row_count, _MIN_REPEATS, _MAX_REPEATS))

    def bootstrap_auc(runs: list[Float64Array]) -> BootstrapStatistic:
        values = [metrics.compute_auc_roc(labels, logits) for logits in runs]
        replicates = [metrics.bootstrap_metrics(labels, logits, resamples)["auc_roc"] for logits in runs]
        return BootstrapStatistic(float(np.mean(values)), np.mean(replicates, axis=0))

    def predict_shuffled(names: list[str], strata: IndexArray) -> Float64Array:
        rows = _draw_permutation(strata, rng)
        return holdout.predict_logits({name: holdout.features[name][rows] for name in names})

    baseline, groups = bootstrap_auc([holdout.predict_logits()]), _group_features(holdout, user_columns)
    importances = []
    for (name, is_user_column), names in groups.items():
        # Across communities, a post's text or author would take the credit for identifying its community.
        strata = np.zeros_like(communities) if is_user_column or name == COMMUNITY else communities
        drop = baseline - bootstrap_auc([predict_shuffled(names, strata) for _ in range(repeat_count)])
        estimate = drop.to_estimate(len(groups))
        bounds = min(estimate.low, estimate.value), max(estimate.high, estimate.value)
        value, low, high = (round(number, 10) + 0.0 for number in (estimate.value, *bounds))
        description = "Your column" if is_user_column else _DESCRIPTIONS.get(name, "A custom feature group")
        label = name + _BUILT_IN if name in user_columns and not is_user_column else name
        importances.append(GroupImportance(label, value, low, high, is_user_column, description))
    period = format_day(days[0]), format_day(days[-1])
    summary = HoldoutSummary(row_count, int(labels.sum()), day_count, *period, baseline.to_estimate())
    return sorted(importances, key=lambda group: -group.importance), summary


def _group_features(holdout: Holdout, user_columns: Collection[str]) -> dict[tuple[str, bool], list[str]]:
    """Return the feature names by group name and whether the group is a user's column."""
    groups = defaultdict(list)
    for component, names in holdout.groups.items():
        for name in names:
            if component in user_columns:
                groups[component, True].append(name)
            elif not np.isnan(holdout.features[name]).all():
                groups[_get_group_name(component.removesuffix(_BUILT_IN), name), False].append(name)
    return {
        (name, is_user_column): names
        for (name, is_user_column), names in groups.items()
        if is_user_column or any(len(np.unique(holdout.features[feature])) > 1 for feature in names)
    }


def _get_group_name(component: str, feature: str) -> str:
    if component in ("target_encoding", "text_statistics"):
        return _GROUPS_BY_PREFIX.get(feature.partition("_")[0], TEXT)
    return TEXT if component in BASE_MODELS else _GROUPS_BY_COMPONENT.get(component, component)


def _draw_permutation(strata: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return a random permutation that keeps each row within its stratum."""
    rows = np.empty(len(strata), np.int64)
    rows[np.argsort(strata, kind="stable")] = np.lexsort((rng.random(len(strata)), strata))
    return rows

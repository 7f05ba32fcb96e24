"""Upgrades of a stored model's contents. Adding an entry to MIGRATIONS raises the format version."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

Contents = dict[str, Any]

# Format 1's feature names or their parts, longest first, and what format 2 calls them.
_FEATURE_NAMES_1 = {
    "^words$": "ngram_ridge",
    "^meaning$": "embedding_ridge",
    "^capitalised": "capitalized",
    "^similar_": "neighbor_",
    "^trend_nearest": "trend_max_cosine",
    "^trend_heat": "trend_weighted_cosine",
    "^trend_names": "trend_entity_weight",
    "(?<=neighbor_)grade|(?<=nearest_)grade": "target",
    "_here_": "_in_community_",
    "latest_grade": "recent_target",
    "latest_viral": "recent_viral_rate",
    "latest_points": "recent_log_score",
    "_grade$": "_mean_target",
    "_rank$": "_mean_rank",
    "_viral$": "_viral_rate",
    "_points$": "_mean_log_score",
    "fortnight": "count_14d",
    "last_day": "count_24h",
    "last_hour": "count_1h",
    "idle": "last_post_age",
    "tenure": "first_post_age",
}


def _migrate_format_1(documents: Contents, arrays: Contents) -> None:
    """Format 2 refers to feature groups, base models and stacking weights by name."""
    _rename_keys(arrays["held_out"], standing="ranking_score")
    if "paper" in documents:
        _rename_keys(documents["paper"], scales="metadata", unattended="no_trend_calibration")
        return
    _rename_keys(arrays, words="ngram_ridge", meaning="embedding_ridge")
    _rename_keys(arrays["ngram_ridge"], rarity="idf")
    _rename_keys(arrays["history"], known="is_score_final", cell="cluster_id")
    arrays["history"]["probability"] = np.full(len(arrays["history"]["rank"]), np.nan)
    _rename_keys(arrays["history_titles"], centres="centroids")
    forecast = documents["forecast"]
    _rename_keys(forecast, scales="metadata", blend="meta_learner")
    forecast |= {"base_scaling": {"moments": {}}, "max_rate": None}
    forecast["base_models"] = ["ngram_ridge", "embedding_ridge", "network"]
    inputs = ["community_rate", "gbdt", *forecast["base_models"]]
    forecast["meta_learner"]["weights"] = dict(zip(inputs, forecast["meta_learner"]["weights"], strict=True))
    forecast["feature_names"] = list(map(_rename_feature, forecast["features"]))
    forecast["feature_groups"] = {
        **{name: {} for name in ("time", "text_statistics", "target_encoding", "trend_alignment")},
        "community": {"communities": forecast["flagged_communities"]},
        "neighbors": {"neighbor_count": 40},
    }


def _rename_keys(contents: Contents, **new_keys: str) -> None:
    for old_key, new_key in new_keys.items():
        contents[new_key] = contents.pop(old_key)


def _rename_feature(name: str) -> str:
    if not name.startswith("in "):  # the rest of such a name is a community
        for pattern, replacement in _FEATURE_NAMES_1.items():
            name = re.sub(pattern, replacement, name)
    return name


# Each function changes the JSON documents and the arrays of that format, in place, to the next format.
MIGRATIONS: dict[int, Callable[[Contents, Contents], None]] = {1: _migrate_format_1}

"""Measure how well each of the user's features predicts the label alone, to detect target leakage."""

import polars as pl

from viralitynet.config import Config
from viralitynet.posts.labels import compute_corpus_labels

_MAX_ROWS, _MIN_CLASS_ROWS, _BIN_COUNT = 200_000, 10, 20


def measure_feature_aucs(posts: pl.DataFrame, config: Config) -> dict[str, float]:
    """Return each feature's AUC-ROC under two-fold target encoding, or nothing if a class is too small."""
    table = posts.select(
        *(pl.col(name).alias(str(index)) for index, name in enumerate(config.features)),
        "subreddit",
        label=pl.Series(compute_corpus_labels(posts, config)),
    )
    table = table.sample(min(table.height, _MAX_ROWS), shuffle=True, seed=0)
    label, fold = pl.col("label"), pl.col("fold")
    positive_count = int(table["label"].sum())
    if min(positive_count, table.height - positive_count) < _MIN_CLASS_ROWS:
        return {}
    table = table.with_columns(fold=pl.int_range(pl.len()).over("label") % 2)
    aucs = {}
    for index, name in enumerate(config.features):
        value = pl.col(str(index))
        groupings = [value]
        if table[str(index)].dtype.is_numeric():  # The percentile rule is relative to the community.
            quantile_bin = value.rank() * _BIN_COUNT // (value.count() + 1)
            groupings = [quantile_bin, quantile_bin.over("subreddit")]
        # The label's rate among the other fold's rows of the same group, smoothed by one average row.
        positives = label.sum().over("group") - label.sum().over("group", fold)
        rate = (positives + label.mean()) / (pl.len().over("group") - pl.len().over("group", fold) + 1)
        mean_ranks = [
            table.with_columns(group=group).select(rate.rank().filter(label).mean()).item()
            for group in groupings
        ]
        aucs[name] = float(max(mean_ranks) - (positive_count + 1) / 2) / (table.height - positive_count)
    return aucs

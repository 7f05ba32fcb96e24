"""Encode one of the user's own columns (`Config.features`) as numeric features."""

from dataclasses import dataclass, field, replace
from typing import Any, Self
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, Float32Array, IndexArray
from viralitynet.errors import InputError
from viralitynet.features.base import Features
from viralitynet.io.cells import cast_to_string
from viralitynet.io.numbers import parse_numbers
from viralitynet.posts.schema import get_feature_column

_NAME_PREFIX = "column["
_BOOLEAN_NUMBERS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MIN_NUMERIC_FRACTION = 0.9  # a few cells such as "unknown" do not make a column categorical
_MAX_LEVELS, _MIN_LEVEL_COUNT = 24, 20
_TOKEN_PATTERN, _MAX_CHARACTERS = r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+|\S", 600
_RIDGE_PENALTY, _LSQR_ITERATIONS = 10, 30
_MIN_Z_SCORE = 4


@dataclass(frozen=True)
class ColumnSchema:
    """Which features a column yields. It is inferred from the values alone, never from outcomes."""

    name: str
    is_numeric: bool
    levels: list[str]  # the most frequent categories, which are one-hot encoded
    is_target_encoded: bool
    has_words: bool

    @classmethod
    def infer(cls, posts: pl.DataFrame, name: str) -> Self:
        values = _get_values(posts, name).drop_nulls()
        if values.is_empty():
            raise InputError(
                "empty_feature",
                t"The column {name!r} is empty in every usable post. Remove it from `features`.",
            )
        if values.dtype != pl.String:  # Repeated numbers may be the codes of categories.
            return cls(name, True, [], 2 < values.n_unique() <= len(values) / _MIN_LEVEL_COUNT, False)
        counts = values.alias("value").value_counts().sort("count", "value", descending=[True, False])
        levels = counts.filter(pl.col("count") >= _MIN_LEVEL_COUNT)["value"].head(_MAX_LEVELS).to_list()
        return cls(
            name,
            is_numeric=values.cast(pl.Float64, strict=False).count() >= _MIN_NUMERIC_FRACTION * len(values),
            levels=levels,
            is_target_encoded=len(levels) < len(counts),
            has_words=bool((counts["value"].str.count_matches(_TOKEN_PATTERN) > 1).any()),
        )

    @property
    def prefix(self) -> str:
        """Every feature name of this column starts with it, and no built-in one does."""
        return f"{_NAME_PREFIX}{self.name}]"

    def find_invalid_numbers(self, posts: pl.DataFrame) -> BoolArray:
        """Mark the posts whose value is neither missing nor usable."""
        values = _get_values(posts, self.name)
        if not self.is_numeric or values.dtype != pl.String:
            return np.zeros(len(posts), bool)
        return (
            values.is_not_null() & _parse_numbers(values).is_null() & ~values.is_in(self.levels)
        ).to_numpy()


@dataclass(frozen=True)
class ColumnEncoder:
    """Target encoding is a ridge regression on the whole value and its words. Unseen ones add zero."""

    schema: ColumnSchema
    tokens: IndexArray = field(default_factory=lambda: np.zeros(0, np.int64))  # sorted hashes
    # (tokens, 2): of a regression on all tokens, and of one on those whose effect is significant
    weights: Float32Array = field(default_factory=lambda: np.zeros((0, 2), np.float32))

    def fit_targets(self, posts: pl.DataFrame, targets: Float32Array) -> Self:
        """Fit on the first `len(targets)` posts. Encoding those same posts would be label leakage."""
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import lsqr

        if not self.schema.is_target_encoded:
            return self
        rows, hashes = self._hash_tokens(
            cast_to_string(_get_values(posts.head(len(targets)), self.schema.name))
        )
        tokens, indices, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        matrix = csr_array((np.ones(len(rows)), (rows, indices)), (len(targets), len(tokens)))[:, counts > 1]
        tokens, counts = tokens[counts > 1], counts[counts > 1]
        centered = targets - targets.mean(dtype=np.float64)
        is_significant = np.abs(matrix.T @ centered) > _MIN_Z_SCORE * centered.std() * np.sqrt(counts)
        weights = np.zeros((len(tokens), 2), np.float32)
        for index, mask in enumerate((np.ones(len(tokens), bool), is_significant)):
            if mask.any():
                weights[mask, index] = lsqr(
                    matrix[:, mask], centered, _RIDGE_PENALTY**0.5, iter_lim=_LSQR_ITERATIONS
                )[0]
        return replace(self, tokens=tokens, weights=weights)

    def compute(self, posts: pl.DataFrame) -> Features:
        schema, prefix = self.schema, self.schema.prefix
        values = _get_values(posts, schema.name)
        features: Features = {prefix: _parse_numbers(values).to_numpy()} if schema.is_numeric else {}
        texts = cast_to_string(values)
        for level in schema.levels:
            features[f"{prefix}={level}"] = (texts == level).cast(pl.Float32).to_numpy()
        if not schema.is_target_encoded:
            return features
        rows, hashes = self._hash_tokens(texts)
        indices = np.searchsorted(self.tokens, hashes)
        is_known = indices < len(self.tokens)
        is_known[is_known] = self.tokens[indices[is_known]] == hashes[is_known]
        totals = [
            np.bincount(rows[is_known], weights[indices[is_known]], len(posts)) for weights in self.weights.T
        ]
        features[f"{prefix}.target"] = totals[0]
        if schema.has_words:
            features[f"{prefix}.keyword_target"] = totals[1]
            features[f"{prefix}.length"] = texts.str.len_chars().cast(pl.Float32).to_numpy()
        return features

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        return {"tokens": self.tokens, "weights": self.weights}

    def _hash_tokens(self, texts: pl.Series) -> tuple[IndexArray, IndexArray]:
        """Return the row and the hash of each distinct token of each value. A missing value is a category."""
        table = texts.fill_null("").to_frame("text").with_row_index("row")
        entries = table.select("row", token="=" + pl.col("text"))
        if self.schema.has_words:
            words = (
                pl.col("text").str.head(_MAX_CHARACTERS).str.to_lowercase().str.extract_all(_TOKEN_PATTERN)
            )
            words_by_row = table.select("row", token=words.list.unique(maintain_order=True))
            entries = pl.concat([entries, words_by_row.explode("token", empty_as_null=False)])
        hashes = np.fromiter(map(crc32, map(str.encode, entries["token"].to_list())), np.int64)
        return entries["row"].to_numpy().astype(np.int64), hashes


def is_user_feature(name: str) -> bool:
    return name.startswith(_NAME_PREFIX)


def _get_values(posts: pl.DataFrame, name: str) -> pl.Series:
    if (column := get_feature_column(name)) not in posts:
        raise InputError(
            "missing_feature",
            t"The posts have no column {name!r}, which the model uses as a feature. Add the column; "
            t"its cells may be empty.",
        )
    return posts[column]


def _parse_numbers(values: pl.Series) -> pl.Series:
    """A batch is typed on its own, so a numeric or Boolean column may arrive as text."""
    if values.dtype == pl.String:
        return parse_numbers(values.str.to_lowercase().replace(_BOOLEAN_NUMBERS))
    return values.cast(pl.Float64)

"""Train, validation and test splits: stratified random as in the paper, or chronological."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.posts.finality import count_labeled_before
from viralitynet.timeutils import get_years

TRAIN_SHARE, VALIDATION_SHARE = 0.70, 0.15


class Split(NamedTuple):
    train: IndexArray
    validation: IndexArray
    test: IndexArray


def split_stratified(posts: pl.DataFrame, labels: BoolArray, seed: int) -> Split:
    """Split at random, stratified by year and label (section 4.2 of the paper)."""
    order = np.random.default_rng(seed).permutation(len(posts))
    order = order[np.lexsort((get_years(posts["created_utc"].to_numpy())[order], labels[order]))]
    validation, remainder = _sample_systematically(order, VALIDATION_SHARE)
    test, train = _sample_systematically(remainder, 1 - TRAIN_SHARE / (1 - VALIDATION_SHARE))
    return Split(np.sort(train), np.sort(validation), np.sort(test))


def _sample_systematically(indices: IndexArray, share: float) -> tuple[IndexArray, IndexArray]:
    """Return evenly spaced `indices`, from the second on, and the rest. Small strata keep their shares."""
    numerator, denominator = Fraction(share).limit_denominator().as_integer_ratio()
    is_sampled = (np.arange(len(indices)) - 1) * numerator % denominator < numerator
    return indices[is_sampled], indices[~is_sampled]


def split_forward(posts: pl.DataFrame) -> Split:
    """Split time-sorted `posts`, purging rows whose score is not final when the next part starts."""
    times = posts["created_utc"].to_numpy()
    validation_start, test_start = (
        int(np.searchsorted(times, times[int(share * len(times))]))
        for share in (TRAIN_SHARE, TRAIN_SHARE + VALIDATION_SHARE)
    )
    return Split(
        np.arange(count_labeled_before(times, times[validation_start])),
        np.arange(validation_start, count_labeled_before(times, times[test_start])),
        np.arange(test_start, len(times)),
    )

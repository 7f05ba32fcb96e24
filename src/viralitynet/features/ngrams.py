"""Feature hashing of word n-grams. Saved models rely on these bucket numbers."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from viralitynet._typing import BoolArray, IndexArray

BUCKET_COUNT = 1 << 19
FIELD_COUNT = 3  # title, body, link
_TOKEN = re.compile(r"\w+|[^\w\s]")
_MAX_CHARACTERS = 600
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class HashedNgrams(NamedTuple):
    """A sparse matrix: one sorted entry for each distinct bucket of each field of each post."""

    field: IndexArray  # post * FIELD_COUNT + field
    bucket: NDArray[np.int32]

    def slice_rows(self, start: int, stop: int) -> HashedNgrams:
        entries = slice(*np.searchsorted(self.field, [start * FIELD_COUNT, stop * FIELD_COUNT]))
        return HashedNgrams(self.field[entries] - start * FIELD_COUNT, self.bucket[entries])

    def drop_links(self, row_mask: BoolArray) -> HashedNgrams:
        is_retained = (self.field % FIELD_COUNT != FIELD_COUNT - 1) | ~row_mask[self.field // FIELD_COUNT]
        return HashedNgrams(self.field[is_retained], self.bucket[is_retained])


def hash_ngrams(posts: pl.DataFrame, links: Iterable[str | None]) -> HashedNgrams:
    """Hash all unigrams and the title's bigrams, once globally and once crossed with the community."""
    tokens = [
        _TOKEN.findall(text[:_MAX_CHARACTERS].lower())
        for title, body, link in zip(
            posts["title"].to_list(), posts["selftext"].to_list(), links, strict=True
        )
        for text in (f"^ {title} $", body, link or "")
    ]
    fields = np.repeat(np.arange(len(tokens)), [len(text) for text in tokens])
    hashes = np.fromiter(map(crc32, map(str.encode, chain.from_iterable(tokens))), np.uint64)
    is_title_bigram = (fields[1:] == fields[:-1]) & (fields[1:] % FIELD_COUNT == 0)
    hashes = np.concatenate([hashes, (hashes[:-1] * _MULTIPLIER + hashes[1:])[is_title_bigram]])
    fields = np.concatenate([fields, fields[1:][is_title_bigram]])
    hashes = _mix_bits(hashes) + (fields % FIELD_COUNT).astype(np.uint64)
    communities = np.array([crc32(name.encode()) for name in posts["subreddit"].to_list()], np.uint64)
    hashes = np.concatenate([hashes, _mix_bits(hashes) + communities[fields // FIELD_COUNT]])
    buckets = (_mix_bits(hashes) >> np.uint64(32)).astype(np.int64) % BUCKET_COUNT
    entries = np.sort(np.concatenate([fields, fields]) * BUCKET_COUNT + buckets)
    entries = entries[np.append(True, entries[1:] != entries[:-1])]
    return HashedNgrams(entries // BUCKET_COUNT, (entries % BUCKET_COUNT).astype(np.int32))


def _mix_bits(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    hashes = hashes * _MULTIPLIER
    return (hashes ^ (hashes >> np.uint64(29))) * _MULTIPLIER

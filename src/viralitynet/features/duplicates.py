"""Duplicate detection: posts with the same URL or near-identical titles, at most three days apart."""

import numpy as np
import polars as pl
import torch
from numpy.typing import ArrayLike

from viralitynet._typing import BoolArray, IndexArray
from viralitynet.embeddings.vectors import Vectors
from viralitynet.posts.urls import normalize_url
from viralitynet.timeutils import DAY

DUPLICATE_MIN_COSINE = 0.9
DUPLICATE_WINDOW_SECONDS = 3 * DAY
_BLOCK_SIZE, _MAX_CANDIDATES = 512, 8192


def is_duplicate(gap_seconds: ArrayLike, cosine: ArrayLike = 0, *, same_url: bool = False) -> BoolArray:
    is_match = (np.asarray(cosine) >= DUPLICATE_MIN_COSINE) | same_url
    return np.asarray(is_match & (abs(np.asarray(gap_seconds)) <= DUPLICATE_WINDOW_SECONDS))


def cluster_duplicates(posts: pl.DataFrame, titles: Vectors, *, expire_urls: bool = False) -> IndexArray:
    """Return each post's cluster id. Unless `expire_urls`, equal URLs match at any distance in time."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    order = np.argsort(posts["created_utc"].to_numpy(), kind="stable")
    times, count = posts["created_utc"].to_numpy()[order], len(posts)
    # In time order, the index of an earlier match, or the post's own.
    url_match, title_match = np.arange(count), np.arange(count)
    latest_by_url: dict[str, int] = {}
    for index, url in enumerate(posts["url"][order]):
        if key := normalize_url(url)[1]:
            url_match[index], latest_by_url[key] = latest_by_url.get(key, index), index
    if expire_urls:
        url_match = np.where(is_duplicate(times - times[url_match], same_url=True), url_match, range(count))
    for start in range(0, count, _BLOCK_SIZE):
        stop = start + _BLOCK_SIZE
        oldest = max(
            int(times.searchsorted(times[start] - DUPLICATE_WINDOW_SECONDS)), start - _MAX_CANDIDATES
        )
        vectors = torch.from_numpy(titles[order[oldest:stop]])
        cosines = (vectors[start - oldest :] @ vectors.T).numpy()
        matches = is_duplicate(times[start:stop, None] - times[oldest:stop], cosines)
        title_match[start:stop] = oldest + matches.argmax(axis=1)

    edges = np.tile(order, 2), order[np.concatenate([url_match, title_match])]
    graph = coo_array((np.ones(2 * count), edges), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)

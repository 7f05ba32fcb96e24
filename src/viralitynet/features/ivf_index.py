"""An inverted-file (IVF) index of titles, for the part of a history that is too long to search exactly.

It runs on PyTorch, because Faiss would load a second OpenBLAS, whose threads `threadpoolctl` cannot limit.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.embeddings.vectors import Vectors

_PROBE_COUNT = 16
_SAMPLES_PER_CENTROID, _KMEANS_ITERATIONS = 40, 8
_BATCH_SIZE = 8192


def fit_centroids(titles: Vectors) -> Float32Array:
    """Run spherical k-means on a sample."""
    cluster_count = int(len(titles) ** 0.5)
    sample = torch.from_numpy(titles[:: max(len(titles) // (_SAMPLES_PER_CENTROID * cluster_count), 1)])
    centroids = sample[:: len(sample) // cluster_count][:cluster_count]
    for _ in range(_KMEANS_ITERATIONS):
        centroids = normalize(centroids.index_add(0, (sample @ centroids.T).argmax(dim=1), sample))
    return centroids.numpy()


def assign_clusters(titles: Vectors, centroids: Float32Array) -> NDArray[np.int32]:
    batches = (titles[start : start + _BATCH_SIZE] for start in range(0, len(titles), _BATCH_SIZE))
    nearest = [(torch.from_numpy(batch) @ torch.from_numpy(centroids).T).argmax(dim=1) for batch in batches]
    return torch.cat(nearest).numpy().astype(np.int32)


class IvfIndex:
    def __init__(
        self, titles: Vectors, centroids: Float32Array, cluster_ids: NDArray[np.int32], rows: IndexArray
    ) -> None:
        """Index the titles at the ascending `rows`."""
        self._centroids = torch.from_numpy(centroids)
        self._rows = rows[np.argsort(cluster_ids[rows], kind="stable")]
        self._starts = np.searchsorted(cluster_ids[self._rows], np.arange(len(centroids) + 1))
        self._titles = torch.from_numpy(titles.matrix[titles.rows[self._rows]])

    def search(self, titles: Float32Array, stop: int, count: int) -> tuple[IndexArray, Float32Array]:
        """Return rows below `stop` and their cosines: both (titles, count), padded with -1 and -inf."""
        queries, probe_count = torch.from_numpy(titles), min(_PROBE_COUNT, len(self._centroids))
        probes = (queries @ self._centroids.T).topk(probe_count).indices.numpy().ravel()
        # One row for each pair of a query and a probed cluster: the best cosines, and their positions.
        cosines = torch.full((len(probes), count), -np.inf)
        positions = torch.zeros(cosines.shape, dtype=torch.int64)
        order = np.argsort(probes, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(probes[order])) + 1):
            start, end = self._starts[probes[pairs[0]] :][:2]
            size = int(np.searchsorted(self._rows[start:end], stop))
            products = queries[pairs // probe_count] @ self._titles[start : start + size].float().T
            top = products.topk(min(count, size), sorted=False)
            cosines[pairs, :size], positions[pairs, :size] = top.values, top.indices + start
        top = cosines.view(len(titles), -1).topk(count)
        rows = self._rows[positions.view(len(titles), -1).gather(1, top.indices).numpy()]
        return np.where(top.values.isfinite().numpy(), rows, -1), top.values.numpy()

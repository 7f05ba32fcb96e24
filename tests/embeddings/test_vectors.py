"""`Vectors` indexes like an array, without keeping a large matrix resident."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from viralitynet.embeddings.vectors import Vectors


def get_resident_megabytes():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@pytest.mark.parametrize("max_resident_bytes", [0, 10**6])
def test_vectors_index_like_array(max_resident_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("viralitynet.embeddings.vectors.MAX_RESIDENT_BYTES", max_resident_bytes)
    np.save(tmp_path / "matrix.npy", np.array([[1, 2], [3, 4], [5, 6]], np.float16))
    vectors = Vectors(np.load(tmp_path / "matrix.npy", mmap_mode="r"), np.array([1, -1, 2, 0, 1, 1]))
    assert (len(vectors), vectors.dimension, vectors[:].dtype) == (6, 2, np.float32)
    assert vectors[:].tolist() == [[3, 4], [0, 0], [5, 6], [1, 2], [3, 4], [3, 4]]
    assert vectors[1].tolist() == [0, 0]
    assert vectors[[1, 1, 3, 4]].tolist() == [[0, 0], [0, 0], [1, 2], [3, 4]]
    assert vectors[np.array([[3], [1]])].tolist() == [[[1, 2]], [[0, 0]]]
    assert vectors.take([2, 0])[1:].tolist() == [[3, 4]]
    with pytest.raises(IndexError):
        Vectors(vectors.matrix, np.array([3]))[:]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_vectors_do_not_keep_large_matrix_resident(tmp_path):
    matrix = np.memmap(tmp_path / "matrix", np.float16, "w+", shape=(200_000, 768))  # 307 MB, sparse
    matrix[123_456] = 7
    matrix.flush()
    vectors = Vectors(np.memmap(tmp_path / "matrix", np.float16, "r", shape=matrix.shape))
    initial_megabytes = get_resident_megabytes()
    batches = np.random.default_rng(0).permutation(200_000).reshape(-1, 500)
    assert sum(vectors[batch].sum() for batch in batches) == 7 * 768
    assert get_resident_megabytes() - initial_megabytes < 100

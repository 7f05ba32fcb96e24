"""Lazy access to the rows of a float16 matrix that may be larger than memory."""

import mmap
import os
import weakref
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from viralitynet._typing import Float16Array, Float32Array, IndexArray

Indices = NDArray[Any] | list[int] | slice

MAX_RESIDENT_BYTES = 256 << 20  # A larger memory-mapped matrix is read with preadv.
READ_BATCH_SIZE = 1024


class Vectors:
    """A lazy view: item `i` is `matrix[rows[i]]`, or zeros where `rows[i]` is -1."""

    def __init__(self, matrix: Float16Array, rows: NDArray[Any] | None = None) -> None:
        self.matrix, self.dimension = matrix, int(matrix.shape[1])
        self.rows = np.arange(len(matrix)) if rows is None else np.asarray(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices) -> Vectors:
        return Vectors(self.matrix, self.rows[indices])

    def __getitem__(self, indices: Indices | int) -> Float32Array:
        """Read items as float32, with shape (*indices.shape, dimension)."""
        rows = np.asarray(self.rows[indices])
        flat_rows = rows.reshape(-1)
        output = np.empty((rows.size, self.dimension), np.float32)
        if len(self.matrix):
            for start in range(0, rows.size, READ_BATCH_SIZE):
                batch = slice(start, start + READ_BATCH_SIZE)
                # PyTorch converts float16 several times faster than NumPy.
                torch.from_numpy(output[batch]).copy_(torch.from_numpy(self._read_rows(flat_rows[batch])))
        output[flat_rows < 0] = 0
        return output.reshape(*rows.shape, self.dimension)

    def _read_rows(self, rows: IndexArray) -> Float16Array:
        if (descriptor := get_file_descriptor(self.matrix)) is None:
            return np.asarray(self.matrix.take(rows, axis=0))
        if rows.max() >= len(self.matrix):
            raise IndexError(f"row {rows.max()} is out of bounds for {len(self.matrix)} rows")
        # One read per run of consecutive rows: the mapping costs a page fault per row, and stays resident.
        output = np.zeros((len(rows), self.dimension), self.matrix.dtype)
        row_bytes, buffer, row_list = output.strides[0], output.view(np.uint8).ravel().data, rows.tolist()
        run_starts = np.flatnonzero((np.diff(rows, prepend=-1) != 1) | (rows == 0)).tolist()
        for start, stop in pairwise([*run_starts, len(rows)]):
            if row_list[start] >= 0:
                offset = getattr(self.matrix, "offset", 0) + row_list[start] * row_bytes
                os.preadv(descriptor, [buffer[start * row_bytes : stop * row_bytes]], offset)
        return output


def get_file_descriptor(matrix: NDArray[Any]) -> int | None:
    """Open a large memmap's file once per matrix. The descriptor stays valid if the file is replaced."""
    is_mapping = isinstance(matrix, np.memmap) and isinstance(matrix.base, mmap.mmap)  # not a view of one
    if not (is_mapping and matrix.nbytes > MAX_RESIDENT_BYTES and hasattr(os, "preadv")):
        return None
    attributes = vars(matrix)
    if "descriptor" not in attributes:
        attributes["descriptor"] = descriptor = os.open(attributes["filename"], os.O_RDONLY)
        weakref.finalize(matrix, os.close, descriptor)
    return int(attributes["descriptor"])

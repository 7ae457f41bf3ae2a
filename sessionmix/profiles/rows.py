"""Sparse rows as the three plain arrays that kernels take."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sessionmix._compute.jit import frozen

MAX_ENTRIES = 2**31 - 1


class Rows(NamedTuple):
    """Row ``i`` has ``values`` in ``columns`` from ``offsets[i]`` to ``offsets[i + 1]``.

    No column occurs twice in a row. Indices are unsigned, which spares kernels numba's test for
    negative ones.
    """

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def to_matrix(self, n_columns: int) -> sparse.csr_array:
        """Return a matrix on the same memory."""
        parts = self.values, self.columns.view(np.int32), self.offsets.view(np.int32)
        return sparse.csr_array(parts, shape=(len(self.offsets) - 1, n_columns))


def as_rows(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Rows:
    """Give the arrays the one dtype and write flag that kernels are compiled for."""
    return Rows(_unsigned(offsets), _unsigned(columns), frozen(values, np.float64))


def _unsigned(indices: np.ndarray) -> np.ndarray:
    return frozen(indices.view(np.uint32) if indices.itemsize == 4 else indices, np.uint32)


def rows_of_matrix(matrix: Any) -> Rows:
    """Return the rows of a dense or CSR matrix, which stays as it is."""
    if matrix.size > MAX_ENTRIES:
        raise ValueError(
            f"The matrix has {matrix.size:,} entries, and the limit is {MAX_ENTRIES:,}. Pass "
            "fewer rows at a time."
        )
    if isinstance(matrix, np.ndarray):
        n_rows, width = matrix.shape
        columns = np.empty(matrix.shape, dtype=np.uint32)
        columns[:] = np.arange(width, dtype=np.uint32)
        return as_rows(np.arange(0, n_rows * width + 1, width), columns.ravel(), matrix.ravel())
    # The test for repeats caches its answer on the matrix, so it runs on another wrapper.
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return as_rows(matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz])

"""The leading singular vectors of a table's standardised residuals."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator, eigsh

_MAX_DIRECT_SIDE = 150
"""Up to this many columns, solving the whole Gram matrix beats iterating."""
_TOLERANCE = 1e-11


class Axes(NamedTuple):
    """``residuals ~ rows * singular_values @ columns.T``; all zero beyond the rank."""

    rows: np.ndarray
    singular_values: np.ndarray
    columns: np.ndarray


def inverse(values: np.ndarray) -> np.ndarray:
    """Return ``1 / values``, with 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


class Residuals(NamedTuple):
    """``(p - r c') / sqrt(r c')`` for shares p with margins r and c, as ``matrix - left right'``.

    A dense table is centred outright, which is more exact, and has zeros for ``left`` and
    ``right``. A sparse one stays sparse.
    """

    matrix: Any
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, counts: Any, row_sums: np.ndarray, column_sums: np.ndarray) -> "Residuals":
        """Standardise a dense, CSR or CSC table. Empty rows and columns stay zero."""
        total = row_sums.sum()
        row_scale, column_scale = inverse(np.sqrt(row_sums)), inverse(np.sqrt(column_sums))
        if sparse.issparse(counts):
            is_by_row = counts.format == "csr"
            major, minor = (row_scale, column_scale) if is_by_row else (column_scale, row_scale)
            data = counts.data * minor[counts.indices]
            data *= np.repeat(major, np.diff(counts.indptr))
            matrix = type(counts)((data, counts.indices, counts.indptr), shape=counts.shape)
            return cls(matrix, np.sqrt(row_sums / total), np.sqrt(column_sums / total))
        matrix = counts * inverse(row_sums)[:, None]
        matrix -= column_sums / total
        matrix *= np.sqrt(row_sums)[:, None]
        matrix *= column_scale
        return cls(matrix, np.zeros(len(row_sums)), np.zeros(len(column_sums)))

    def transposed(self) -> "Residuals":
        """Swap rows and columns."""
        return Residuals(self.matrix.T, self.right, self.left)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply by one vector, or by the columns of a matrix."""
        matrix = self.matrix
        if sparse.issparse(matrix):
            weights = np.einsum("i,i...->...", self.right, vectors)
            return matrix @ vectors - np.multiply.outer(self.left, weights)
        # SciPy's BLAS, as ARPACK uses: NumPy has threads of its own, and the two get in each
        # other's way.
        is_transposed = not matrix.flags.f_contiguous
        stored = matrix.T if is_transposed else matrix
        if vectors.ndim == 1:
            return blas.dgemv(1.0, stored, vectors, trans=is_transposed)
        return blas.dgemm(1.0, stored, vectors, trans_a=is_transposed)

    def gram(self) -> np.ndarray:
        """Return the inner products of the columns."""
        products = self.matrix.T @ self.matrix
        if sparse.issparse(products):
            return products.toarray() - np.outer(self.right, self.right)
        return products

    def inertias(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of squares of each row, and of each column."""
        matrix = self.matrix
        if not sparse.issparse(matrix):
            return np.einsum("ij,ij->i", matrix, matrix), np.einsum("ij,ij->j", matrix, matrix)
        squares = type(matrix)((matrix.data**2, matrix.indices, matrix.indptr), shape=matrix.shape)
        rows, columns = squares.sum(axis=1) - self.left**2, squares.sum(axis=0) - self.right**2
        return rows.clip(0), columns.clip(0)


def leading_axes(residuals: Residuals, n_axes: int) -> Axes:
    """Return ``n_axes`` singular triplets, each with its largest column loading positive."""
    n_rows, n_columns = residuals.matrix.shape
    is_wide = n_columns > n_rows
    tall = residuals.transposed() if is_wide else residuals
    basis = _leading_subspace(tall, min(n_axes, n_rows, n_columns))
    # Squaring loses the small values; a thin SVD within the subspace restores them.
    long, values, rotation = np.linalg.svd(tall.times(basis), full_matrices=False)
    short = basis @ rotation.T
    rows, columns = (short, long) if is_wide else (long, short)

    rank = np.count_nonzero(values > max(1e-7 * values[0], 1e-12))
    # Rounded, so that a tie between two loadings is not settled by rounding error.
    signs = np.sign(columns[np.abs(columns[:, :rank]).round(9).argmax(axis=0), np.arange(rank)])
    axes = Axes(np.zeros((n_rows, n_axes)), np.zeros(n_axes), np.zeros((n_columns, n_axes)))
    axes.rows[:, :rank] = rows[:, :rank] * signs
    axes.singular_values[:rank] = values[:rank]
    axes.columns[:, :rank] = columns[:, :rank] * signs
    return axes


def _leading_subspace(tall: Residuals, n_axes: int) -> np.ndarray:
    """Return orthonormal columns that span the leading right singular vectors."""
    side = tall.matrix.shape[1]
    if side <= max(_MAX_DIRECT_SIDE, 10 * n_axes):
        return np.linalg.eigh(tall.gram())[1][:, -n_axes:]
    wide = tall.transposed()
    return _lanczos(lambda vector: wide.times(tall.times(vector)), side, n_axes)


def _lanczos(gram_times: Any, side: int, n_axes: int) -> np.ndarray:
    """Find the leading eigenvectors of a Gram matrix from its products with vectors.

    Lanczos iteration can return one copy of a repeated eigenvalue and miss the others, and a
    site in disconnected parts has just such values. So look outside the answer for a larger one.
    """
    rng = np.random.default_rng(0)

    def solve(known: np.ndarray, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        def times(vector: np.ndarray) -> np.ndarray:
            product = gram_times(vector)
            return product - known @ (known.T @ product) + shift * vector

        operator = LinearOperator((side, side), times, dtype=np.float64)
        start = rng.standard_normal(side)
        width = 2 * count + 12
        values, vectors = eigsh(operator, count, which="LA", v0=start, ncv=width, tol=tolerance)
        return values - shift, vectors

    # ARPACK's tolerance is relative, so it cannot converge to an eigenvalue of zero.
    shift = float(np.linalg.norm(gram_times(rng.standard_normal(side)))) / np.sqrt(side) + 1e-24
    values, vectors = solve(np.empty((side, 0)), n_axes, _TOLERANCE)
    for _ in range(n_axes - 1):
        if solve(vectors, 1, 1e-3)[0][0] <= values.min() + 1e-9 * (values.max() + shift):
            break
        value, vector = solve(vectors, 1, _TOLERANCE)
        weakest = values.argmin()
        values[weakest], vectors[:, weakest] = value[0], vector[:, 0]
    return vectors

"""Tell sessions from a feature matrix, and take rows of either."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, get_tags

from sessionmix.sessions.conversion import as_sessions
from sessionmix.sessions.partitioned import PartitionedSessions


def as_rows(X: Any, estimator: Any) -> Any:
    """Return ``X`` as sessions, or as an array, CSR matrix or frame that splits by row.

    A table is a feature matrix unless ``estimator`` takes categories, as a mixture of chains does.
    Nested lists are sessions unless they hold floats.
    """
    if isinstance(X, PartitionedSessions):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    first_step = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    if hasattr(first_step, "__sklearn_tags__") and get_tags(first_step).input_tags.categorical:
        return as_sessions(X)
    if nw.dependencies.is_into_dataframe(X):
        kinds = nw.from_native(X, eager_only=True).schema.dtypes()
        return as_sessions(X) if kinds in ([nw.List], [nw.Object]) else X
    if isinstance(X, list | tuple):
        is_table = _holds_floats(X)
    else:
        is_table = hasattr(X, "__array__") and len(getattr(X, "shape", (0, 0))) == 2
    if is_table and (table := np.asarray(X)).ndim == 2 and table.dtype.kind not in "US":
        return table
    return as_sessions(X)


def _holds_floats(rows: Any) -> bool:
    if not (rows and all(isinstance(row, list | tuple | np.ndarray) for row in rows[:1])):
        return False
    has_floats = any(isinstance(value, float | np.floating) for value in rows[0])
    return has_floats and all(np.shape(row) == np.shape(rows[0]) for row in rows)


def count_rows(X: Any) -> int:
    """Return the number of sessions or rows."""
    return len(X) if isinstance(X, PartitionedSessions) else X.shape[0]


def take_rows(X: Any, indices: np.ndarray) -> Any:
    """Bring the rows at ``indices``, which must be sorted if ``X`` is partitioned."""
    return X.take(indices) if isinstance(X, PartitionedSessions) else _safe_indexing(X, indices)


def draw_indices(n_rows: int, n_drawn: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most ``n_drawn`` distinct indices, sorted."""
    if n_drawn >= n_rows:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, n_drawn, replace=False, shuffle=False))

"""The length of each profile in each modality, without keeping any profile."""

import math

import numpy as np

from sessionmix._compute.jit import kernel, reordering_subroutine, subroutine
from sessionmix._compute.partitions import balanced_ranges
from sessionmix._compute.threads import thread_map
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.rows import Rows, dense_dot

_PRODUCTS_PER_BLOCK = 2**20
_MAX_GRAM_PAGES = 1024
_MAX_GRAM_PRODUCTS = 2e8  # they take one call, which an interrupt must wait for


def inverse_norms(paths: Rows, basis: Basis, n_threads: int | None) -> np.ndarray:
    """Return ``1 / |paths[i] @ P[m]|``, or 0 for a zero profile, of shape (n, n_modalities)."""
    n_pages, n_entries = basis.n_pages, len(paths.values)
    scales = np.empty((len(paths.offsets) - 1, len(basis.weights)))
    per_entry = len(basis.vectors.values) / n_pages
    gram = None if basis.is_identity else _gram_if_cheaper(basis, n_entries * per_entry)

    def fill(block: tuple[int, int]) -> None:
        if basis.is_identity:
            _row_norms(*paths, *block, scales)
        elif gram is not None:
            _gram_norms(*paths, *block, gram, scales)
        else:
            profile = np.zeros(basis.feature_offsets[-1])
            _scattered_norms(*paths, *block, *basis.vectors, profile, scales)

    n_blocks = math.ceil(n_entries * (per_entry if gram is None else 8) / _PRODUCTS_PER_BLOCK)
    thread_map(fill, balanced_ranges(paths.offsets, n_blocks), n_threads)
    if not np.isfinite(scales).all():
        raise ValueError(
            f"Row {np.isfinite(scales).all(axis=1).argmin()} of X has NaN, infinity, or values "
            "whose squares overflow. Pass finite values of a moderate size."
        )
    return scales


def _gram_if_cheaper(basis: Basis, n_products: float) -> np.ndarray | None:
    """Tabulate the pages' dot products on a small site, if that costs less than ``n_products``."""
    n_pages = basis.n_pages
    if n_pages > _MAX_GRAM_PAGES or n_products < _PRODUCTS_PER_BLOCK / 2:
        return None
    cost = (np.bincount(basis.vectors.columns) ** 2).sum() + 10 * n_pages**2
    if 2 * cost > min(n_products, _MAX_GRAM_PRODUCTS):
        return None
    products = (basis.matrix @ basis.matrix.T).tocoo()
    gram = np.zeros((products.shape[0], n_pages))
    gram[products.row, products.col % n_pages] = products.data
    return gram


@subroutine
def _inverse_root(squared: float) -> float:
    if not squared < math.inf:
        return math.nan
    return 1 / math.sqrt(squared) if squared > 0 else 0.0


@kernel
def _row_norms(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    start: int,
    stop: int,
    scales: np.ndarray,
) -> None:
    for row in range(start, stop):
        path = amounts[offsets[row] : offsets[row + 1]]
        scales[row, 0] = _inverse_root(dense_dot(path, path))


@kernel
def _gram_norms(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    start: int,
    stop: int,
    gram: np.ndarray,
    scales: np.ndarray,
) -> None:
    """``|s @ P|**2 = s @ gram @ s``, with the modalities' tables one below another."""
    for row in range(start, stop):
        for modality in range(scales.shape[1]):
            squared = 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                own = modality * gram.shape[1] + pages[entry]
                earlier = 0.0
                for other in range(offsets[row], entry):
                    earlier += amounts[other] * gram[own, pages[other]]
                squared += amounts[entry] * (2 * earlier + amounts[entry] * gram[own, pages[entry]])
            scales[row, modality] = _inverse_root(squared)


@kernel
def _scattered_norms(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    start: int,
    stop: int,
    page_offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    profile: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Add each page's vector into ``profile``, tracking its squared length, then wipe it.

    The page with the longest vector comes last, so that it need not be written or wiped.
    """
    n_pages = (len(page_offsets) - 1) // scales.shape[1]
    for modality in range(scales.shape[1]):
        bounds = page_offsets[modality * n_pages :]
        for row in range(start, stop):
            last = longest = np.int64(-1)
            for entry in range(offsets[row], offsets[row + 1]):
                length = bounds[pages[entry] + 1] - bounds[pages[entry]]
                if length > longest:
                    last, longest = np.int64(entry), np.int64(length)
            squared = 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                if np.int64(entry) != last:
                    span = bounds[pages[entry]], bounds[pages[entry] + 1]
                    squared += _growth(features, values, span, amounts[entry], profile, True)
            if last >= 0:
                span = bounds[pages[last]], bounds[pages[last] + 1]
                squared += _growth(features, values, span, amounts[last], profile, False)
            for entry in range(offsets[row], offsets[row + 1]):
                if np.int64(entry) != last:
                    for item in range(bounds[pages[entry]], bounds[pages[entry] + 1]):
                        profile[features[item]] = 0.0
            scales[row, modality] = _inverse_root(squared)


@reordering_subroutine
def _growth(
    features: np.ndarray,
    values: np.ndarray,
    span: tuple[int, int],
    amount: float,
    profile: np.ndarray,
    is_kept: bool,
) -> float:
    """What a page's vector adds to the squared length of ``profile``."""
    growth = 0.0
    for item in range(span[0], span[1]):
        before, added = profile[features[item]], amount * values[item]
        after = before + added
        growth += added * (before + after)
        if is_kept:
            profile[features[item]] = after
    return growth

"""The length of each profile in each modality, without keeping any profile.

Adding up a session's page vectors costs their entries. That is too much for a *hub*, a page with
a long vector and many views, such as a home page that every page links to. So a hub's dot products
with all pages are tabulated once.
"""

import math

import numpy as np

from sessionmix._compute.jit import kernel, reordering_subroutine, subroutine
from sessionmix._compute.partitions import balanced_ranges
from sessionmix._compute.threads import thread_map
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.rows import Rows, dense_dot
from sessionmix.sessions.ragged import offsets_of

_PRODUCTS_PER_BLOCK = 2**20
_PASSES_TO_FIND_HUBS = 16  # over the page vectors
_HUB_TABLE_CELLS = 2**20  # or, if that is more, twice the entries of the page vectors


def inverse_norms(paths: Rows, basis: Basis, n_threads: int | None) -> np.ndarray:
    """Return ``1 / |paths[i] @ P[m]|``, or 0 for a zero profile, of shape (n, n_modalities)."""
    scales = np.empty((len(paths.offsets) - 1, len(basis.weights)))
    n_products = 2 * len(paths.values) * len(basis.weights)
    if not basis.is_identity:
        views = np.bincount(paths.columns, minlength=basis.n_pages)
        bounds = basis.vectors.offsets
        products = ((bounds[1:] - bounds[:-1]).reshape(-1, len(views)) * views).ravel()
        hubs, hub_dots = _tabulate_hubs(basis, products, n_threads)
        hub_of_slot = np.full(len(products), -1)
        hub_of_slot[hubs], products[hubs] = np.arange(len(hubs)), 0
        n_products = 8 * n_products + products.sum()

    def fill(block: tuple[int, int]) -> None:
        if basis.is_identity:
            _row_norms(paths.offsets, paths.values, *block, scales)
        else:
            profile = np.zeros(basis.feature_offsets[-1])
            _profile_norms(paths, *block, basis.vectors, hub_of_slot, hub_dots, profile, scales)

    thread_map(fill, balanced_ranges(paths.offsets, n_products // _PRODUCTS_PER_BLOCK), n_threads)
    if not np.isfinite(scales).all():
        raise ValueError(
            f"Row {np.isfinite(scales).all(axis=1).argmin()} of X has NaN, infinity, or values "
            "whose squares overflow. Pass finite values of a moderate size."
        )
    return scales


def _tabulate_hubs(
    basis: Basis, products: np.ndarray, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Choose the rows of the basis whose table costs less than their ``products`` do.

    Return them, and their dot products with all pages, of shape (n_hubs, n_pages).
    """
    n_pages, n_entries = basis.n_pages, len(basis.vectors.values)
    if products.sum() < _PASSES_TO_FIND_HUBS * n_entries + _PRODUCTS_PER_BLOCK:
        return products[:0], np.empty((0, n_pages))
    vectors, most = basis.matrix, max(_HUB_TABLE_CELLS, 2 * n_entries) // n_pages
    candidates = np.flatnonzero(products > 2 * n_pages)
    candidates = candidates[(-products[candidates]).argsort(kind="stable")[:most]]
    own = vectors[candidates]
    reach = offsets_of(np.bincount(vectors.indices).take(own.indices))[own.indptr]
    costs = 3 * np.diff(reach) + 2 * n_pages
    is_hub = products[candidates] > costs
    hubs, spent = candidates[is_hub], offsets_of(costs[is_hub])
    table = np.zeros((len(hubs), n_pages))
    if not len(hubs):
        return hubs, table
    transposed = vectors.T.tocsr()

    def fill(block: tuple[int, int]) -> None:
        dots = (vectors[hubs[slice(*block)]] @ transposed).tocoo()
        table[block[0] + dots.row, dots.col % n_pages] = dots.data

    thread_map(fill, balanced_ranges(spent, spent[-1] // (8 * _PRODUCTS_PER_BLOCK)), n_threads)
    return hubs, table


@subroutine
def _inverse_root(squared: float) -> float:
    if not squared < math.inf:
        return math.nan
    return 1 / math.sqrt(squared) if squared > 0 else 0.0


@kernel
def _row_norms(
    offsets: np.ndarray, amounts: np.ndarray, start: int, stop: int, scales: np.ndarray
) -> None:
    for row in range(start, stop):
        path = amounts[offsets[row] : offsets[row + 1]]
        scales[row, 0] = _inverse_root(dense_dot(path, path))


@kernel
def _profile_norms(
    paths: Rows,
    start: int,
    stop: int,
    vectors: Rows,
    hub_of_slot: np.ndarray,
    hub_dots: np.ndarray,
    profile: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Look up the terms of the squared length that involve a hub. For the rest, add each page's
    vector into ``profile`` and then wipe it. The longest comes last, and need not be written."""
    offsets, pages, amounts = paths
    page_offsets, features, values = vectors
    n_pages = hub_dots.shape[1]
    for modality in range(scales.shape[1]):
        bounds, hub_of = page_offsets[modality * n_pages :], hub_of_slot[modality * n_pages :]
        for row in range(start, stop):
            first, end = offsets[row], offsets[row + 1]
            squared, last, longest = 0.0, np.uint64(end), np.uint64(0)
            for entry in range(first, end):
                hub, length = hub_of[pages[entry]], bounds[pages[entry] + 1] - bounds[pages[entry]]
                if hub >= 0:
                    dot = 0.0
                    for other in range(first, end):
                        times = 1.0 + (hub_of[pages[other]] < 0)  # two hubs meet twice anyway
                        dot += times * amounts[other] * hub_dots[hub, pages[other]]
                    squared += amounts[entry] * dot
                elif length > longest:
                    last, longest = np.uint64(entry), np.uint64(length)
            if last < end:
                for entry in range(first, end):
                    if entry != last and hub_of[pages[entry]] < 0:
                        span = bounds[pages[entry]], bounds[pages[entry] + 1]
                        squared += _growth(features, values, span, amounts[entry], profile, True)
                span = bounds[pages[last]], bounds[pages[last] + 1]
                squared += _growth(features, values, span, amounts[last], profile, False)
                for entry in range(first, end):
                    if entry != last and hub_of[pages[entry]] < 0:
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

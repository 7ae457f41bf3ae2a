"""Multiply factored profiles out into a sparse matrix."""

import numpy as np
from scipy import sparse

from sessionmix._compute.jit import frozen, kernel
from sessionmix._compute.threads import thread_map
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.factored import Profiles
from sessionmix.profiles.rows import MAX_ENTRIES, Rows


def explicit_profiles(profiles: Profiles, basis: Basis, n_threads: int | None) -> sparse.csr_array:
    """Return the unit profiles side by side, each times the root of its modality's weight."""
    n_rows, n_features = len(profiles.weights), int(basis.feature_offsets[-1])
    if basis.is_identity:
        lengths = profiles.offsets[1:] - profiles.offsets[:-1]
        values = profiles.scales.ravel().repeat(lengths)
        values *= profiles.amounts
        return Rows(profiles.offsets.copy(), profiles.pages.copy(), values).to_matrix(n_features)

    vectors, roots = basis.settled().vectors, frozen(np.sqrt(basis.weights))
    width = 1 + len(vectors.values) // (len(vectors.offsets) - 1)
    blocks = profiles.blocks(n_rows, n_features, width)
    offsets = np.zeros(n_rows + 1, dtype=np.int64)

    def count(block: tuple[int, int]) -> None:
        _count_features(profiles, vectors, *block, np.full(n_features, -1), offsets[1:])

    def fill(block: tuple[int, int]) -> None:
        place = np.full(n_features, -1)
        _fill(profiles, vectors, roots, *block, place, offsets, features, values)

    thread_map(count, blocks, n_threads)
    offsets.cumsum(out=offsets)
    if offsets[-1] > MAX_ENTRIES:
        raise ValueError(
            f"These profiles have {offsets[-1]:,} entries, and the limit is {MAX_ENTRIES:,}. "
            "Transform fewer sessions at a time."
        )
    features, values = np.empty(offsets[-1], dtype=np.uint32), np.zeros(offsets[-1])
    thread_map(fill, blocks, n_threads)
    return Rows(offsets.astype(np.uint32), features, values).to_matrix(n_features)


@kernel
def _count_features(
    profiles: Profiles,
    vectors: Rows,
    start: int,
    stop: int,
    last_row: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count each row's distinct features. ``last_row`` is the latest row that had each one."""
    offsets, pages, _, scales, _ = profiles
    n_pages = (len(vectors.offsets) - 1) // scales.shape[1]
    for row in range(start, stop):
        count = 0
        for modality in range(scales.shape[1]):
            for entry in range(offsets[row], offsets[row + 1]):
                slot = modality * n_pages + pages[entry]
                for item in range(vectors.offsets[slot], vectors.offsets[slot + 1]):
                    count += last_row[vectors.columns[item]] != row
                    last_row[vectors.columns[item]] = row
        counts[row] = count


@kernel
def _fill(
    profiles: Profiles,
    vectors: Rows,
    roots: np.ndarray,
    start: int,
    stop: int,
    place: np.ndarray,
    new_offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add up each row's page vectors. ``place`` is the latest entry that held each feature."""
    offsets, pages, amounts, scales, _ = profiles
    n_pages = (len(vectors.offsets) - 1) // scales.shape[1]
    for row in range(start, stop):
        first = end = new_offsets[row]
        for modality in range(scales.shape[1]):
            for entry in range(offsets[row], offsets[row + 1]):
                slot = modality * n_pages + pages[entry]
                amount = amounts[entry] * scales[row, modality] * roots[modality]
                for item in range(vectors.offsets[slot], vectors.offsets[slot + 1]):
                    feature = vectors.columns[item]
                    is_new = place[feature] < first
                    place[feature] += is_new * (end - place[feature])  # a branch would mispredict
                    end += is_new
                    target = np.uint64(place[feature])
                    features[target] = feature
                    values[target] += amount * vectors.values[item]

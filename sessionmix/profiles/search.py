"""Search a bounded sample for its best split in two, with a restart in each SIMD lane.

With ``A`` and ``B`` the sums of the two sides' profiles, a split is worth
``sum(w[m] * (|A[m]| + |B[m]|))``. A session changes sides when that raises the worth (Hartigan's
rule). Plain 2-means would count its similarity to itself, which holds sparse rows in place.

Tables have a row per modality and page of the sample, and a column per lane.
"""

import math

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix._compute.vectors import LANES, lane_max, load, multiply_add, splat, store
from sessionmix._compute.vectors import maximum as larger
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.factored import Profiles
from sessionmix.profiles.lane_functions import is_positive, sqrt

_MAX_PRODUCTS = 2e8  # in one call, so that an interrupt gets through
_CATCH_UP = 4.0  # a restart goes on while this many of its last steps would take the lead


def search_split(
    sample: Profiles, basis: Basis, seeds: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, float]:
    """Return the best side (0 or 1) found for each row, and what that split gains.

    ``seeds`` has two numbers in [0, 1) for each restart, in shape (n_init, 2).
    """
    n_modalities = len(basis.weights)
    pages, used = _renumber(sample.pages, basis.n_pages)
    vectors = _restrict(*basis.vectors, used, n_modalities, int(basis.feature_offsets[-1]))
    products = n_modalities * len(pages) + len(vectors[2])
    max_iter = min(max_iter, max(2, int(_MAX_PRODUCTS // products)))
    best_sides, best_gain = np.zeros(len(sample.weights), dtype=np.uint32), -math.inf
    for first in range(0, len(seeds), LANES):
        sides = np.empty_like(best_sides)
        gain = _search(
            sample.offsets,
            pages,
            *sample[2:],
            *vectors,
            basis.weights,
            seeds[first : first + LANES],
            max_iter,
            tol,
            sides,
        )
        if gain > best_gain:
            best_sides, best_gain = sides, gain
    return best_sides, best_gain


@kernel
def _renumber(pages: np.ndarray, n_pages: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the pages that occur from 0. Return the new ``pages``, and each one's old number."""
    number = np.zeros(n_pages, np.uint32)
    for page in pages:
        number[page] = 1
    used, n_used = np.empty(n_pages, np.uint32), 0
    for old in range(n_pages):
        used[n_used], is_used = old, number[old]
        number[old] = n_used
        n_used += is_used
    renumbered = np.empty(len(pages), np.uint32)
    for entry in range(len(pages)):
        renumbered[entry] = number[pages[entry]]
    return renumbered, used[:n_used]


@kernel
def _restrict(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    used: np.ndarray,
    n_modalities: int,
    n_features: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Write ``P @ P.T`` on the ``used`` pages as ``Q @ Q.T + diag(own)``.

    ``Q`` keeps only features that those pages share. Return its three arrays, ``own``, and its
    number of columns.
    """
    n_pages = (len(offsets) - 1) // n_modalities
    number, n_entries = np.zeros(n_features, np.uint32), 0
    for modality in range(n_modalities):
        for page in used:
            row = modality * n_pages + page
            n_entries += offsets[row + 1] - offsets[row]
            for entry in range(offsets[row], offsets[row + 1]):
                number[features[entry]] += 1
    n_shared = 0
    for feature in range(n_features):  # from here on, a shared feature's new column plus 1
        is_shared = number[feature] > 1
        n_shared += is_shared
        number[feature] = n_shared * is_shared
    new_offsets = np.zeros(n_modalities * len(used) + 1, np.uint32)
    new_features, new_values = np.empty(n_entries, np.uint32), np.empty(n_entries)
    own, end = np.empty(n_modalities * len(used)), 0
    for slot in range(len(own)):
        row = slot // len(used) * n_pages + used[slot % len(used)]
        squared = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            column = number[features[entry]]
            new_features[end], new_values[end] = column, values[entry]
            end += column > 0
            squared += values[entry] * values[entry] * (column == 0)
        own[slot], new_offsets[slot + 1] = squared, end
    return new_offsets, new_features[:end], new_values[:end], own, n_shared + 1


@kernel
def _multiply(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    own: np.ndarray,
    sums: np.ndarray,
    applied: np.ndarray,
    centroid: np.ndarray,
    affinity: np.ndarray,
) -> None:
    """``affinity = Q @ Q.T @ sums + own * sums``, given ``centroid = Q.T @ applied``."""
    for slot in range(len(own)):
        change = load(sums, slot, 0) - load(applied, slot, 0)
        if offsets[slot] < offsets[slot + 1] and lane_max(change * change) > 0:
            store(applied, slot, 0, load(sums, slot, 0))
            for entry in range(offsets[slot], offsets[slot + 1]):
                before = load(centroid, features[entry], 0)
                after = multiply_add(splat(values[entry]), change, before)
                store(centroid, features[entry], 0, after)
    for slot in range(len(own)):
        dot = splat(own[slot]) * load(sums, slot, 0)
        for entry in range(offsets[slot], offsets[slot + 1]):
            dot = multiply_add(splat(values[entry]), load(centroid, features[entry], 0), dot)
        store(affinity, slot, 0, dot)


@kernel
def _search(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    q_offsets: np.ndarray,
    q_features: np.ndarray,
    q_values: np.ndarray,
    own: np.ndarray,
    n_shared: int,
    modality_weights: np.ndarray,
    seeds: np.ndarray,
    max_iter: int,
    tol: float,
    best_sides: np.ndarray,
) -> float:
    n_rows, n_modalities = scales.shape
    n_pages = len(own) // n_modalities
    sums, applied = np.zeros((len(own), LANES)), np.zeros((len(own), LANES))
    affinity, centroid = np.zeros((len(own), LANES)), np.zeros((n_shared, LANES))
    is_online = len(q_values) == 0
    zero, one, two = splat(0.0), splat(1.0), splat(2.0)

    # The whole.
    for row in range(n_rows):
        for modality in range(n_modalities):
            scale = weights[row] * scales[row, modality]
            for entry in range(offsets[row], offsets[row + 1]):
                sums[modality * n_pages + pages[entry], 0] += scale * amounts[entry]
    _multiply(q_offsets, q_features, q_values, own, sums, applied, centroid, affinity)
    whole_affinity, whole_squared = np.empty(len(own)), np.zeros(n_modalities)
    for slot in range(len(own)):
        whole_affinity[slot] = affinity[slot, 0]
        whole_squared[slot // n_pages] += affinity[slot, 0] * sums[slot, 0]
        sums[slot, 0] = 0.0
    whole_worth = 0.0
    for modality in range(n_modalities):
        whole_worth += modality_weights[modality] * math.sqrt(max(whole_squared[modality], 0.0))

    # Seeds.
    for lane in range(LANES):
        first = int(seeds[lane % len(seeds), 0] * n_rows)
        second = (first + 1 + int(seeds[lane % len(seeds), 1] * (n_rows - 1))) % n_rows
        for row, sign in ((first, 1.0), (second, -1.0)):
            for modality in range(n_modalities):
                scale = sign * modality_weights[modality] * scales[row, modality]
                for entry in range(offsets[row], offsets[row + 1]):
                    sums[modality * n_pages + pages[entry], lane] += scale * amounts[entry]
    _multiply(q_offsets, q_features, q_values, own, sums, applied, centroid, affinity)
    in_a, whole_dots = np.empty((n_rows, LANES)), np.empty((n_rows, n_modalities))
    mean, total_weight = zero, 0.0
    for row in range(n_rows):
        margin = zero
        for modality in range(n_modalities):
            dot, whole_dot = zero, 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                slot = modality * n_pages + pages[entry]
                dot = multiply_add(splat(amounts[entry]), load(affinity, slot, 0), dot)
                whole_dot += amounts[entry] * whole_affinity[slot]
            margin += splat(scales[row, modality]) * dot
            whole_dots[row, modality] = weights[row] * scales[row, modality] * whole_dot
        store(in_a, row, 0, margin)
        mean += splat(weights[row]) * margin
        total_weight += weights[row]
    mean = mean / splat(total_weight)
    for slot in range(len(own)):
        store(sums, slot, 0, zero)
    for row in range(n_rows):
        step = is_positive(load(in_a, row, 0) - mean)
        store(in_a, row, 0, step)
        for modality in range(n_modalities):
            scaled = splat(weights[row] * scales[row, modality]) * step
            for entry in range(offsets[row], offsets[row + 1]):
                slot = modality * n_pages + pages[entry]
                after = multiply_add(splat(amounts[entry]), scaled, load(sums, slot, 0))
                store(sums, slot, 0, after)

    squares = np.empty((n_modalities, 4 * LANES))
    worths = np.zeros((1, LANES))
    best, record = -1.0, zero
    for iteration in range(max_iter + 1):
        if iteration == 0 or not is_online:
            _multiply(q_offsets, q_features, q_values, own, sums, applied, centroid, affinity)
        worth = zero
        for modality in range(n_modalities):
            a_squared, a_whole = zero, zero
            for slot in range(modality * n_pages, (modality + 1) * n_pages):
                a_squared = multiply_add(load(sums, slot, 0), load(affinity, slot, 0), a_squared)
                a_whole = multiply_add(load(sums, slot, 0), splat(whole_affinity[slot]), a_whole)
            b_squared = splat(whole_squared[modality]) - two * a_whole + a_squared
            store(squares, modality, 0, a_squared)
            store(squares, modality, LANES, b_squared)
            lengths = sqrt(larger(a_squared, zero)) + sqrt(larger(b_squared, zero))
            worth += splat(modality_weights[modality]) * lengths
        store(worths, 0, 0, worth)
        leader = -1
        for lane in range(LANES):
            if worths[0, lane] > best:
                best, leader = worths[0, lane], lane
        if leader >= 0:
            for row in range(n_rows):
                best_sides[row] = in_a[row, leader] == 0
        hope = lane_max(worth + splat(_CATCH_UP) * (worth - record))
        if iteration == max_iter or hope <= best + _CATCH_UP * tol * (best - whole_worth):
            break
        record = larger(record, worth)

        noise = splat(1e-13 * total_weight)
        for row in range(n_rows):
            joins = one - two * load(in_a, row, 0)
            moved_worth = zero
            for modality in range(n_modalities):
                dot = zero
                for entry in range(offsets[row], offsets[row + 1]):
                    slot = modality * n_pages + pages[entry]
                    dot = multiply_add(splat(amounts[entry]), load(affinity, slot, 0), dot)
                dot = dot * splat(weights[row] * scales[row, modality])
                itself = splat(weights[row] * weights[row] if scales[row, modality] > 0 else 0.0)
                a_change = itself + two * joins * dot
                b_change = itself - two * joins * (splat(whole_dots[row, modality]) - dot)
                store(squares, modality, 2 * LANES, a_change)
                store(squares, modality, 3 * LANES, b_change)
                a_length = sqrt(larger(load(squares, modality, 0) + a_change, zero))
                b_length = sqrt(larger(load(squares, modality, LANES) + b_change, zero))
                moved_worth += splat(modality_weights[modality]) * (a_length + b_length)
            moves = is_positive(moved_worth - worth - noise)
            if lane_max(moves) == 0:
                continue
            step = moves * joins
            store(in_a, row, 0, load(in_a, row, 0) + step)
            for modality in range(n_modalities):
                scaled = splat(weights[row] * scales[row, modality]) * step
                for entry in range(offsets[row], offsets[row + 1]):
                    slot = modality * n_pages + pages[entry]
                    after = multiply_add(splat(amounts[entry]), scaled, load(sums, slot, 0))
                    store(sums, slot, 0, after)
                    if is_online:
                        store(affinity, slot, 0, splat(own[slot]) * after)
                if is_online:
                    for side in range(0, 2 * LANES, LANES):
                        change = load(squares, modality, side + 2 * LANES)
                        after = multiply_add(moves, change, load(squares, modality, side))
                        store(squares, modality, side, after)
            if is_online:
                worth = multiply_add(moves, moved_worth - worth, worth)
    return best - whole_worth

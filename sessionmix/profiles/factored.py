"""One partition's profiles, held as their factors, and the passes over them.

Each public function here runs beside a partition, in this process or on a worker.
"""

import math
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix._compute.partitions import sum_in_order
from sessionmix._compute.threads import thread_map
from sessionmix._compute.vectors import LANES, load, multiply_add, splat, store
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.lane_functions import subroutine
from sessionmix.profiles.norms import inverse_norms
from sessionmix.profiles.rows import Rows, as_rows

_PRODUCTS_PER_BLOCK = 2**17
_PRODUCTS_PER_SUM = 8  # a block's own table of sums must stay cheap beside its rows


class Profiles(NamedTuple):
    """Session ``i`` has the unit profile ``scales[i, m] * paths[i] @ P[m]`` in modality ``m``."""

    offsets: np.ndarray
    pages: np.ndarray
    amounts: np.ndarray
    scales: np.ndarray
    weights: np.ndarray

    @property
    def paths(self) -> Rows:
        return Rows(self.offsets, self.pages, self.amounts)

    def blocks(self, n_rows: int, n_sums: int = 0, width: int = 1) -> list[tuple[int, int]]:
        """Cut ``n_rows`` of these rows into runs for threads, by the data alone."""
        products = n_rows * width * self.scales.shape[1] * (len(self.pages) / len(self.weights) + 4)
        n_blocks = products // max(_PRODUCTS_PER_BLOCK, _PRODUCTS_PER_SUM * n_sums * width)
        if n_blocks < 2:
            return [(0, n_rows)]
        step = math.ceil(n_rows / (n_blocks // 2 * 2))
        return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class Groups(NamedTuple):
    """Statistics of groups of sessions, which add up over blocks and partitions.

    Attributes
    ----------
    sums : array of shape (n_groups, n_modalities, n_pages)
        The sum of ``weight * scale * path``.
    tallies : array of shape (n_groups, 3)
        The number of sessions, their weight, and the number of entries in their paths.
    """

    sums: np.ndarray
    tallies: np.ndarray


class Division(NamedTuple):
    """The rows of a node, the side (0 or 1) that each takes, and the two sides' statistics."""

    rows: np.ndarray
    sides: np.ndarray
    groups: Groups


def factor(
    paths: Rows, weights: np.ndarray | None, basis: Basis, n_threads: int | None
) -> Profiles:
    """Add to path weights all that stands between them and unit profiles."""
    scales = inverse_norms(paths, basis.settled(), n_threads)
    weights = np.ones(len(scales)) if weights is None else weights
    return Profiles(*paths, frozen(scales), frozen(weights))


def active_rows(profiles: Profiles) -> np.ndarray:
    """Return the rows that have both a weight and a profile. Only they shape the tree."""
    if profiles.scales.all() and profiles.weights.all():
        return frozen(np.arange(len(profiles.weights), dtype=np.uint32))
    is_active = profiles.scales.any(axis=1) & (profiles.weights > 0)
    return frozen(is_active.nonzero()[0], np.uint32)


def sum_groups(
    profiles: Profiles,
    rows: np.ndarray,
    labels: np.ndarray | None,
    shape: tuple[int, ...],
    n_threads: int | None,
) -> Groups:
    """Sum ``rows`` by their ``labels``, or as one group. ``shape`` is that of the sums."""
    labels = np.zeros(len(rows), dtype=np.uint32) if labels is None else labels

    def add(block: tuple[int, int]) -> Groups:
        groups = Groups(np.zeros(shape), np.zeros((shape[0], 3)))
        _add_rows(*profiles, rows, labels, *block, *groups)
        return groups

    return sum_in_order(thread_map(add, profiles.blocks(len(rows), math.prod(shape)), n_threads))


def divide(
    profiles: Profiles, rows: np.ndarray, direction: np.ndarray, n_threads: int | None
) -> Division:
    """Send each of ``rows`` to the nearer of two centroids, whose affinities differ by
    ``direction``, of shape (1, n_modalities, n_pages)."""
    sides = np.empty(len(rows), dtype=np.uint32)
    direction = frozen(direction)

    def run(block: tuple[int, int]) -> Groups:
        groups = Groups(np.zeros((2, *direction.shape[1:])), np.zeros((2, 3)))
        _choose_sides(*profiles, rows, *block, direction, 0, sides)
        _add_rows(*profiles, rows, sides, *block, *groups)
        return groups

    blocks = profiles.blocks(len(rows), 2 * direction.size)
    return Division(rows, sides, sum_in_order(thread_map(run, blocks, n_threads)))


def groups_of(division: Division) -> Groups:
    return division.groups


def rows_on_side(division: Division, side: int) -> np.ndarray:
    return frozen(division.rows.compress(division.sides == side))


def descend(
    profiles: Profiles, children: np.ndarray, directions: np.ndarray, n_threads: int | None
) -> np.ndarray:
    """Return the leaf that each session reaches. The split that made the nodes ``2j + 1`` and
    ``2j + 2`` has ``directions[j]``."""
    leaves = np.empty(len(profiles.weights), dtype=np.uint32)
    children, directions = frozen(children), frozen(directions)

    def run(block: tuple[int, int]) -> None:
        _descend(*profiles, *block, children, directions, leaves)

    thread_map(run, profiles.blocks(len(leaves), width=2), n_threads)
    return leaves


def similarities(profiles: Profiles, rows: slice, affinities: np.ndarray) -> np.ndarray:
    """Return the similarity of ``rows`` to each centroid, given a lane table of affinities."""
    result = np.empty((rows.stop - rows.start, affinities.shape[1]))
    _similarities(*profiles, rows.start, frozen(affinities), result)
    return result


def draw(profiles: Profiles, rows: np.ndarray, share: float, seed: int) -> Profiles:
    """Copy a ``share`` of ``rows``, one at random from each of as many equal runs."""
    if share < 1 and len(rows):
        count = math.ceil(share * len(rows))
        bounds = np.arange(count + 1) * len(rows) // count
        within = np.random.default_rng(seed).random(count) * np.diff(bounds)
        rows = frozen(rows[bounds[:-1] + within.astype(np.intp)])
    offsets, pages, amounts, scales, weights = _take(*profiles, rows)
    return Profiles(*as_rows(offsets, pages, amounts), frozen(scales), frozen(weights))


def join_profiles(pieces: list[Profiles]) -> Profiles:
    """Put the rows of ``pieces`` one below another."""
    if len(pieces) == 1:
        return pieces[0]
    lengths = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])
    _, pages, amounts, scales, weights = map(np.concatenate, zip(*pieces, strict=True))
    return Profiles(*as_rows(lengths.cumsum(), pages, amounts), frozen(scales), frozen(weights))


@subroutine
def _margin(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    row: int,
    directions: np.ndarray,
    split: int,
) -> float:
    """The similarity of a row to the first centroid of a split, less that to the second."""
    margin = 0.0
    for modality in range(scales.shape[1]):
        dot = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            dot += amounts[entry] * directions[split, modality, pages[entry]]
        margin += scales[row, modality] * dot
    return margin


@kernel
def _choose_sides(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
    directions: np.ndarray,
    split: int,
    sides: np.ndarray,
) -> None:
    for index in range(start, stop):
        margin = _margin(offsets, pages, amounts, scales, np.int64(rows[index]), directions, split)
        sides[index] = margin < 0


@kernel
def _descend(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    children: np.ndarray,
    directions: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for row in range(start, stop):
        node = 0
        while children[node, 0] >= 0:
            first = children[node, 0]
            margin = _margin(offsets, pages, amounts, scales, row, directions, first // 2)
            node = first + (margin < 0)
        leaves[row] = node


@kernel
def _add_rows(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
    tallies: np.ndarray,
) -> None:
    for index in range(start, stop):
        row, group = rows[index], labels[index]
        tallies[group, 0] += 1
        tallies[group, 1] += weights[row]
        tallies[group, 2] += offsets[row + 1] - offsets[row]
        for modality in range(scales.shape[1]):
            scale = weights[row] * scales[row, modality]
            for entry in range(offsets[row], offsets[row + 1]):
                sums[group, modality, pages[entry]] += scale * amounts[entry]


@kernel
def _similarities(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    start: int,
    affinities: np.ndarray,
    result: np.ndarray,
) -> None:
    n_pages = len(affinities) // scales.shape[1]
    for row in range(start, start + len(result)):
        for column in range(0, result.shape[1], LANES):
            similarity = splat(0.0)
            for modality in range(scales.shape[1]):
                dot = splat(0.0)
                for entry in range(offsets[row], offsets[row + 1]):
                    affinity = load(affinities, modality * n_pages + pages[entry], column)
                    dot = multiply_add(splat(amounts[entry]), affinity, dot)
                similarity = multiply_add(splat(scales[row, modality]), dot, similarity)
            store(result, row - start, column, similarity)


@kernel
def _take(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, ...]:
    n_entries = 0
    for row in rows:
        n_entries += offsets[row + 1] - offsets[row]
    new_offsets = np.empty(len(rows) + 1, np.uint32)
    new_pages, new_amounts = np.empty(n_entries, np.uint32), np.empty(n_entries)
    new_scales, new_weights = np.empty((len(rows), scales.shape[1])), np.empty(len(rows))
    new_offsets[0] = end = 0
    for index in range(len(rows)):
        row = rows[index]
        for entry in range(offsets[row], offsets[row + 1]):
            new_pages[end], new_amounts[end] = pages[entry], amounts[entry]
            end += 1
        new_offsets[index + 1], new_weights[index] = end, weights[row]
        for modality in range(scales.shape[1]):
            new_scales[index, modality] = scales[row, modality]
    return new_offsets, new_pages, new_amounts, new_scales, new_weights

"""Grow the tree: propose a split of each leaf on a sample, then settle it on all its sessions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix._compute.partitions import Partitions
from sessionmix._compute.threads import thread_map
from sessionmix._compute.vectors import as_lane_table
from sessionmix.profiles import factored
from sessionmix.profiles.basis import Basis
from sessionmix.profiles.factored import Groups, Profiles
from sessionmix.profiles.search import search_split

_SAMPLE_ENTRIES = 2**18
_SAMPLE_ROWS = (1000, 4096)
_MIN_THREADED_PRODUCTS = 20_000
_MIN_SQUARED_DISTANCE = 1e-12  # closer centroids may differ by rounding alone


class Settings(NamedTuple):
    """The estimator's checked arguments."""

    strategy: str
    n_init: int
    max_iter: int
    tol: float
    n_threads: int | None


class Contrast(NamedTuple):
    """What follows from the sums of two sides.

    Attributes
    ----------
    direction : array of shape (1, n_modalities, n_pages)
        The affinities of the first centroid, less those of the second.
    worths : array of shape (2,)
        Each side's total similarity to its centroid.
    squared_distance : float
        Between the centroids.
    """

    direction: np.ndarray
    worths: np.ndarray
    squared_distance: float


class Proposal(NamedTuple):
    """A split of a sample, and how strongly the strategy favours it."""

    sample: Profiles
    sides: np.ndarray
    priority: float


@dataclass
class Node:
    """A set of sessions. ``rows`` stay beside the partitions, for as long as it may be split."""

    rows: Partitions | None
    sums: np.ndarray
    n_rows: float
    weight: float
    n_entries: float
    worth: float
    first_child: int = -1


class Growth:
    """A tree that gains one split at a time.

    Nothing depends on how many splits will follow, so a smaller tree is a prefix of a larger one.
    """

    def __init__(
        self, parts: Partitions, basis: Basis, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._parts, self._basis, self._settings, self._rng = parts, basis, settings, rng
        self._shape = len(basis.weights), basis.n_pages
        rows = parts.map(factored.active_rows)
        whole = parts.sum(factored.sum_groups, rows, None, (1, *self._shape), settings.n_threads)
        worth = float(basis.centroids(whole.sums)[1][0] @ basis.weights)
        self.nodes = [Node(rows, whole.sums[0], *whole.tallies[0].tolist(), worth)]
        self.directions: list[np.ndarray] = []
        self.n_passes = 0
        self._proposals: dict[int, Proposal] = {}
        self._open = [0] if self.nodes[0].n_rows > 1 else []

    def split_next(self) -> bool:
        """Split the leaf that the strategy picks. Return False if no leaf can be split."""
        while self._open:
            contenders = self._open
            if self._settings.strategy == "largest_cluster":
                contenders = [max(self._open, key=lambda leaf: self.nodes[leaf].weight)]
            self._propose([leaf for leaf in contenders if leaf not in self._proposals])
            leaf = max(contenders, key=lambda leaf: self._proposals[leaf].priority)
            self._open.remove(leaf)
            node, proposal = self.nodes[leaf], self._proposals.pop(leaf)
            is_split = self._settle_proposal(node, proposal) or self._settle_outlier(node)
            node.rows = None
            if is_split:
                return True
        return False

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the nodes' children, the splits' directions, and the nodes' sums and worths."""
        first = np.array([node.first_child for node in self.nodes])
        return (
            np.array([first, first + (first >= 0)]).T.copy(),
            np.array(self.directions).reshape(-1, *self._shape),
            np.array([node.sums for node in self.nodes]),
            np.array([node.worth for node in self.nodes]),
        )

    def _propose(self, leaves: list[int]) -> None:
        settings, jobs = self._settings, []
        for leaf in leaves:
            node, seeds = self.nodes[leaf], self._rng.random((settings.n_init + 1, 2))
            quota = _SAMPLE_ENTRIES * node.n_rows / node.n_entries
            share = min(max(quota, _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1]) / node.n_rows
            pieces = self._parts.gather(factored.draw, node.rows, share, int(seeds[0, 0] * 2**53))
            jobs.append((node, factored.join_profiles(pieces), seeds[1:]))

        def run(job: tuple[Node, Profiles, np.ndarray]) -> Proposal:
            node, sample, seeds = job
            split = search_split(sample, self._basis, seeds, settings.max_iter, settings.tol)
            priority = split.gain
            if len(split.sides) < node.n_rows:
                priority *= node.weight / sample.weights.sum()
            if settings.strategy == "clearest_split":
                priority *= split.separation**2
            return Proposal(sample, split.sides, priority)

        per_entry = 4 + len(self._basis.vectors.values) / self._basis.n_pages
        products = per_entry * min((node.n_entries for node, *_ in jobs), default=0)
        n_threads = settings.n_threads if products > _MIN_THREADED_PRODUCTS else 1
        self._proposals.update(zip(leaves, thread_map(run, jobs, n_threads), strict=True))

    def _settle_proposal(self, node: Node, proposal: Proposal) -> bool:
        sample, sides, _ = proposal
        rows = frozen(np.arange(len(sides), dtype=np.uint32))
        groups = factored.sum_groups(sample, rows, sides, (2, *self._shape), 1)
        return self._settle(node, groups)

    def _settle_outlier(self, node: Node) -> bool:
        """Start from the session that is least like the rest, which a sample may have missed."""
        affinities = as_lane_table(self._basis.affinities(node.sums[None]))
        found = self._parts.gather(_least_similar, node.rows, affinities)
        _, outlier = min(filter(None, found), key=lambda pair: pair[0])
        row = frozen([0], np.uint32)
        groups = factored.sum_groups(outlier, row, None, (2, *self._shape), 1)
        groups.sums[1], groups.tallies[1] = node.sums, (node.n_rows, node.weight, node.n_entries)
        return self._settle(node, groups, keep_order=True)

    def _settle(self, node: Node, groups: Groups, keep_order: bool = False) -> bool:
        """Run 2-means on all of the node from ``groups``, and add the children if there are two."""
        settings, settled = self._settings, None
        if not groups.tallies[:, 0].all():
            return False
        if not keep_order and groups.tallies[0, 1] < groups.tallies[1, 1]:
            groups = Groups(groups.sums[::-1], groups.tallies[::-1])  # ties go to the heavier side
        contrast = _contrast(self._basis, groups.sums)
        is_whole = groups.tallies[:, 0].sum() == node.n_rows
        gain = contrast.worths.sum() - node.worth if is_whole else 0.0
        for _ in range(settings.max_iter):
            if contrast.squared_distance < _MIN_SQUARED_DISTANCE:
                break
            direction = contrast.direction
            division = self._parts.map(factored.divide, node.rows, direction, settings.n_threads)
            before, groups = groups, division.sum(factored.groups_of)
            self.n_passes += 1
            if not groups.tallies[:, 0].all():
                break
            is_stable = (before.sums == groups.sums).all()
            if not is_stable:
                contrast = _contrast(self._basis, groups.sums)
            settled = direction, division, groups, contrast.worths.tolist()
            previous, gain = gain, sum(settled[3]) - node.worth
            if is_stable or gain - previous <= settings.tol * gain:
                break
        if settled is None:
            return False
        direction, division, groups, worths = settled
        self.directions.append(direction[0])
        node.first_child = len(self.nodes)
        for side, tallies in enumerate(groups.tallies.tolist()):
            rows = None
            if tallies[0] > 1:
                rows = division.map(factored.rows_on_side, side)
                self._open.append(len(self.nodes))
            self.nodes.append(Node(rows, groups.sums[side], *tallies, worths[side]))
        return True


def _contrast(basis: Basis, sums: np.ndarray) -> Contrast:
    centroids, lengths = basis.centroids(sums)
    direction = np.empty((1, *sums.shape[1:]))
    arrays = basis.feature_offsets, basis.weights, centroids, direction
    return Contrast(direction, lengths @ basis.weights, _direction(*basis.vectors, *arrays))


def _least_similar(
    profiles: Profiles, rows: np.ndarray, affinities: np.ndarray
) -> tuple[float, Profiles] | None:
    if not len(rows):
        return None
    members = factored.draw(profiles, rows, 1, 0)
    similarity = factored.similarities(members, slice(0, len(rows)), affinities)[:, 0]
    least = similarity.argmin()
    return similarity[least], factored.draw(profiles, rows[least : least + 1], 1, 0)


@kernel
def _direction(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    feature_offsets: np.ndarray,
    weights: np.ndarray,
    centroids: np.ndarray,
    direction: np.ndarray,
) -> float:
    """``direction = w * P @ (centroids[0] - centroids[1])``. Return the squared distance."""
    squared_distance, n_pages = 0.0, direction.shape[2]
    for modality in range(len(weights)):
        for feature in range(feature_offsets[modality], feature_offsets[modality + 1]):
            centroids[0, feature] -= centroids[1, feature]
            squared_distance += weights[modality] * centroids[0, feature] ** 2
        for page in range(n_pages):
            row, dot = modality * n_pages + page, 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                dot += values[entry] * centroids[0, features[entry]]
            direction[0, modality, page] = weights[modality] * dot
    return squared_distance

"""Count each cluster's pages and steps once, for every summary and figure."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix._compute.threads import thread_map
from sessionmix.sessions.conversion import as_sessions
from sessionmix.sessions.factorizing import factorize
from sessionmix.sessions.ragged import offsets_of

MAX_CLUSTERS = 10_000

_KEY, _COUNT, _SQUARES, _SESSION, _RUN = range(5)
_FIRST_SLOTS = 2**17
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_VIEWS_WORTH_A_THREAD = 50_000


class Tally(NamedTuple):
    """How often each item occurs in each cluster, sorted by cluster and then by item.

    ``squares`` sums each session's squared count. It equals ``counts ** 2`` where one session
    accounts for the item, and its root is about the standard error of the count.
    """

    clusters: np.ndarray
    items: np.ndarray
    counts: np.ndarray
    squares: np.ndarray

    def select(self, rows: Any) -> "Tally":
        """Keep the rows that a mask, a slice or an index array picks."""
        return Tally(*(column[rows] for column in self))

    def of_cluster(self, cluster: int) -> "Tally":
        """Keep the rows of the cluster at this position."""
        return self.select(slice(*np.searchsorted(self.clusters, [cluster, cluster + 1])))

    def supported(self) -> np.ndarray:
        """Return each count less its standard error: nothing, if one session accounts for it."""
        return self.counts - np.sqrt(self.squares)

    def shares(self) -> np.ndarray:
        """Return each count over its cluster's total."""
        return self.counts / np.bincount(self.clusters, self.counts)[self.clusters]

    def lifts(self) -> np.ndarray:
        """Return each share over the item's share in all clusters together."""
        item = np.unique(self.items, return_inverse=True)[1]
        return self.shares() * self.counts.sum() / np.bincount(item, self.counts)[item]

    def best_rows(self, scores: np.ndarray, n_best: int, n_clusters: int) -> list[np.ndarray]:
        """Return, per cluster, the rows with the highest positive ``scores``, best first."""
        rows = np.flatnonzero(scores > 0)
        groups = np.split(rows, np.searchsorted(self.clusters[rows], np.arange(1, n_clusters)))
        return [group[largest(scores[group], n_best)] for group in groups]


def largest(values: np.ndarray, n_largest: int) -> np.ndarray:
    """Return the positions of the largest values, largest first, and earliest among equals."""
    if len(values) <= max(n_largest, 256):
        return np.argsort(-values, kind="stable")[:n_largest]
    contenders = np.flatnonzero(values >= np.partition(values, -n_largest)[-n_largest])
    return contenders[np.argsort(-values[contenders], kind="stable")[:n_largest]]


class ClusterCounts:
    """Sessions, their clusters, and what each cluster viewed.

    Clusters are referred to by position in ``clusters``, and pages by code. A step's item is
    ``source * (n_pages + 1) + target``, where ``n_pages`` stands for both the start and the end.
    """

    def __init__(self, sessions: Any, labels: Any) -> None:
        self.sessions = as_sessions(sessions)
        self.clusters, self.cluster_of = encode_labels(labels, len(self.sessions))
        self.n_clusters, self.n_pages = len(self.clusters), len(self.sessions.states)
        self.sizes = np.bincount(self.cluster_of)
        self.lengths = self.sessions.lengths
        n_threads = None if len(self.sessions.codes) > _VIEWS_WORTH_A_THREAD else 1
        self.pages, self.steps = thread_map(self._tally, [False, True], n_threads)
        sources, targets = self.ends_of(self.steps.items)
        self.entries = self.steps._replace(items=targets).select(sources == self.n_pages)
        self.exits = self.steps._replace(items=sources).select(targets == self.n_pages)
        self.transitions = self.steps.select(np.maximum(sources, targets) < self.n_pages)

    def ends_of(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sources and the targets of these step items."""
        return np.divmod(steps, self.n_pages + 1)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The sessions of each cluster, in order."""
        order = np.argsort(self.cluster_of, kind="stable")  # a radix sort, at 16 bits
        return np.split(order, offsets_of(self.sizes)[1:-1])

    @cached_property
    def median_lengths(self) -> np.ndarray:
        """The median number of views in each cluster's sessions."""
        return np.array([_median(self.lengths[own]) for own in self.members])

    def table(self, tally: Tally) -> np.ndarray:
        """Return a tally of pages as a dense array of shape (n_clusters, n_pages)."""
        table = np.zeros((self.n_clusters, self.n_pages))
        table[tally.clusters, tally.items] = tally.counts
        return table

    def leading_pages(self, n_leading: int) -> np.ndarray:
        """Return the pages that matter most: the clusters take turns to add their most viewed."""
        rows = self.pages.best_rows(self.pages.counts, n_leading, self.n_clusters)
        turns = np.concatenate([np.arange(len(best)) for best in rows])
        pages = self.pages.items[np.concatenate(rows)][np.argsort(turns, kind="stable")]
        chosen = np.array(list(dict.fromkeys(pages.tolist()))[:n_leading])
        views = np.bincount(self.pages.items, self.pages.counts)
        return chosen[np.argsort(-views[chosen], kind="stable")]

    def _tally(self, of_steps: bool) -> Tally:
        codes, offsets = self.sessions.codes, self.sessions.offsets
        n_items = (self.n_pages + 1) ** (2 if of_steps else 1)
        n_keys = self.n_clusters * n_items
        enough = min(n_keys, 2 * (len(codes) + len(offsets)))
        n_slots = min(enough, _FIRST_SLOTS)
        while True:
            table = np.zeros((1 << n_slots.bit_length(), 5), dtype=np.int64)
            if _fill_tally(codes, offsets, self.cluster_of, self.n_pages, of_steps, n_keys, table):
                break
            n_slots = min(enough, 8 * n_slots)
        used = np.flatnonzero(table[:, _KEY])
        rows = table.take(used[np.argsort(table[used, _KEY])], axis=0)
        clusters, items = np.divmod(rows[:, _KEY] - 1, n_items)
        return Tally(clusters, items, rows[:, _COUNT].copy(), rows[:, _SQUARES].copy())


def _median(lengths: np.ndarray) -> float:
    middle = [(len(lengths) - 1) // 2, len(lengths) // 2]
    return np.searchsorted(np.bincount(lengths).cumsum(), middle, side="right").sum() / 2


def encode_labels(labels: Any, n_sessions: int, name: str = "labels") -> tuple[np.ndarray, Any]:
    """Return the distinct labels in order, and each session's position among them."""
    values = np.asarray(labels)
    if values.shape != (n_sessions,):
        raise ValueError(
            f"{name} has shape {values.shape}, but there are {n_sessions} sessions. Pass one "
            "cluster label for each."
        )
    codes, distinct = factorize(values, n_sessions)
    for label in distinct:
        if not (isinstance(label, str) or (isinstance(label, int | float) and label % 1 == 0)):
            raise ValueError(f"{name} holds {label!r}. A cluster label is an integer or a string.")
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"{name} mixes strings and numbers. Convert them to one kind.")
    if len(distinct) > MAX_CLUSTERS:
        raise ValueError(
            f"{name} has {len(distinct):,} distinct values, more than the limit of "
            f"{MAX_CLUSTERS:,} clusters. Pass cluster labels, not ids."
        )
    is_text = isinstance(distinct[0], str)
    clusters, rank = np.unique(
        np.array(distinct, dtype=object if is_text else np.int64), return_inverse=True
    )
    return clusters, frozen(rank.astype(np.int16).take(codes))


@kernel
def _fill_tally(
    codes: np.ndarray,
    offsets: np.ndarray,
    cluster_of: np.ndarray,
    n_pages: int,
    of_steps: bool,
    n_keys: int,
    table: np.ndarray,
) -> bool:
    """Count (cluster, item) keys into ``table``; return False if it is too small.

    ``table`` has a power of two of rows: key + 1, count, squares, the last session to hold the
    key, and that session's count. It is indexed directly if all keys fit, and hashed otherwise.
    """
    mask, is_direct, n_used = len(table) - 1, n_keys <= len(table), 0
    width = n_pages + 1
    for session in range(len(cluster_of)):
        stop = offsets[session + 1]
        source = n_pages
        for view in range(offsets[session], stop + 1 if of_steps else stop):
            page = codes[view] if view < stop else n_pages
            row = cluster_of[session] * width + source if of_steps else cluster_of[session]
            slot = key = row * width + page
            source = page
            if not is_direct:
                slot = np.int64((np.uint64(key) * _SCATTER) >> np.uint64(32)) & mask
                while table[slot, _KEY] != 0 and table[slot, _KEY] != key + 1:
                    slot = (slot + 1) & mask
                n_used += table[slot, _KEY] == 0
                if 4 * n_used > 3 * len(table):
                    return False
            run = table[slot, _RUN] * (table[slot, _SESSION] == session)
            table[slot, _KEY] = key + 1
            table[slot, _COUNT] += 1
            table[slot, _SQUARES] += 2 * run + 1
            table[slot, _SESSION] = session
            table[slot, _RUN] = run + 1
    return True

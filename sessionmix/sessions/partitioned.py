"""Sessions cut into fixed partitions, in this process or on a cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sessionmix._compute.partitions import LocalPartitions, Partitions, balanced_ranges
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.conversion import as_sessions, join_sessions
from sessionmix.sessions.ragged import offsets_of

VIEWS_PER_PARTITION = 2**23
"""Large, so that merging equal sessions pays and a cluster's tasks outweigh their overhead."""


@dataclass(frozen=True, repr=False, eq=False)
class PartitionedSessions:
    """Sessions in consecutive partitions that share one vocabulary.

    Attributes
    ----------
    partitions : Partitions
        One ``Sessions`` per part.
    sizes : tuple of int
        The number of sessions in each part.
    states : array of shape (n_pages,)
        The page labels of every part.
    """

    partitions: Partitions
    sizes: tuple[int, ...]
    states: np.ndarray

    def __len__(self) -> int:
        return sum(self.sizes)

    def __repr__(self) -> str:
        return (
            f"PartitionedSessions({len(self):,} sessions, {len(self.states):,} pages, "
            f"{len(self.sizes)} partitions)"
        )

    @property
    def is_local(self) -> bool:
        """Whether the sessions are in this process, so that a value for each may be kept."""
        return isinstance(self.partitions, LocalPartitions)

    def spread(self, values: np.ndarray | None) -> Partitions | None:
        """Place one value per session beside the partitions. None stays None."""
        if values is None:
            return None
        return self.partitions.alongside(np.split(values, np.cumsum(self.sizes[:-1], dtype=int)))

    def take(self, indices: np.ndarray) -> Sessions:
        """Bring the sessions at the sorted ``indices`` to this process."""
        starts = offsets_of(np.array(self.sizes))
        groups = np.split(indices, np.searchsorted(indices, starts[1:-1]))
        within = [group - start for group, start in zip(groups, starts, strict=False)]
        pieces = self.partitions.gather(Sessions.__getitem__, self.partitions.alongside(within))
        return join_sessions(pieces)

    def sample(self, n_sessions: int, rng: np.random.Generator) -> Sessions:
        """Bring at most ``n_sessions``, drawn without replacement, to this process in order."""
        drawn = rng.choice(len(self), min(n_sessions, len(self)), replace=False, shuffle=False)
        return self.take(np.sort(drawn))


def cut_into_partitions(sessions: Sessions) -> list[Sessions]:
    """Cut at places that depend on the data alone, so that any driver sums the same terms."""
    n_partitions = -(-len(sessions.codes) // VIEWS_PER_PARTITION)
    if n_partitions <= 1:
        return [sessions]
    return [sessions[start:stop] for start, stop in balanced_ranges(sessions.offsets, n_partitions)]


def as_partitioned(X: Any, n_threads: int | None = None) -> PartitionedSessions:
    """Return anything that stands for sessions as partitions."""
    if isinstance(X, PartitionedSessions):
        return X
    sessions = as_sessions(X)
    parts = cut_into_partitions(sessions)
    sizes = tuple(map(len, parts))
    return PartitionedSessions(LocalPartitions(parts, n_threads), sizes, sessions.states)

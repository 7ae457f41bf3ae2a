"""Random splits of sessions that keep each user on one side."""

from typing import Any

import numpy as np

from sessionmix.sessions.container import Sessions
from sessionmix.sessions.factorizing import factorize

_MIN_SHARE_OF_TARGET = 0.5


def random_split(X: Any, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of about ``share`` of the rows, and of the rest, in random order.

    Where sessions have users, no user is on both sides, unless one user (a proxy, say) has so
    many of the sessions that a side would get under half of its share.
    """
    n_rows = X.shape[0]
    target = min(max(1, round(share * n_rows)), n_rows - 1)
    order = rng.permutation(n_rows)
    if isinstance(X, Sessions) and "user" in X.metadata:
        users, distinct = factorize(X.metadata["user"])
        turn = rng.permutation(len(distinct))[users]
        ends = np.cumsum(np.bincount(turn))
        cut = ends[np.abs(ends - target).argmin()]
        if min(cut / max(target, 1), (n_rows - cut) / (n_rows - target)) >= _MIN_SHARE_OF_TARGET:
            is_first = ends[turn[order]] <= cut
            return order[is_first], order[~is_first]
    return order[:target], order[target:]

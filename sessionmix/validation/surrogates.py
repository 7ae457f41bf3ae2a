"""Random sessions that keep part of the structure of real ones and lose the rest."""

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.encoding import offsets_of


def shuffle_views(sessions: Sessions, rng: np.random.Generator) -> Sessions:
    """Deal the page views out again, keeping each session's length and each page's count.

    A view takes its time along. Views of unknown time, such as last ones, swap only with each
    other, so that a clusterer meets the gaps where it is used to them.
    """
    times = sessions.view_times
    order = np.arange(len(sessions.codes))
    if times is None:
        rng.shuffle(order)
    else:
        for group in (np.isnan(times), ~np.isnan(times)):
            order[group] = rng.permutation(order[group])
        times = times[order]
    return sessions._replace(codes=sessions.codes[order], view_times=times, event_rows=None)


class Rethreader:
    """Draws sessions that every second-order chain finds as likely.

    Sessions that made the same step at the same position swap their futures at random. That keeps
    the count of every (position, previous page, page, next page or end), and so the lengths too,
    but cuts any longer memory, such as belonging to one component of a mixture.

    Attributes
    ----------
    movable : Sessions
        The sessions that can change. Surrogates stand for these; the rest would be copied as is.
    """

    def __init__(self, sessions: Sessions) -> None:
        views, _ = _junctions(sessions)
        owners = np.searchsorted(sessions.offsets, views, side="right") - 1
        self.movable: Sessions = sessions[np.unique(owners)]
        self._views, self._bounds = _junctions(self.movable)
        self._successors = np.arange(1, len(self.movable.codes) + 1, dtype=np.int32)
        self._successors[self.movable.offsets[1:] - 1] = -1

    def draw(self, rng: np.random.Generator) -> Sessions:
        """Return one surrogate of ``movable``."""
        source, successors = self.movable, self._successors.copy()
        codes, offsets = np.empty_like(source.codes), np.zeros_like(source.offsets)
        uniform = rng.random(len(self._views))
        _rethread(
            self._views,
            self._bounds,
            uniform,
            successors,
            source.codes,
            source.offsets,
            codes,
            offsets,
        )
        return Sessions._trusted(codes, offsets, source.states)


def _junctions(sessions: Sessions) -> tuple[np.ndarray, np.ndarray]:
    """Group the views that share (position, previous page, page) with another.

    Returns the views, group after group, and where each group starts. The first two positions are
    left out: there the group fixes the whole past, so swapping futures only reorders sessions.
    """
    positions = np.arange(len(sessions.codes)) - np.repeat(sessions.offsets[:-1], sessions.lengths)
    views = np.flatnonzero(positions >= 2)
    steps = (
        sessions.codes[views - 1].astype(np.int64) * len(sessions.states) + sessions.codes[views]
    )
    distinct_steps, steps = np.unique(steps, return_inverse=True)
    keys = positions[views] * len(distinct_steps) + steps
    order = np.argsort(keys, kind="stable")
    sizes = np.unique(keys, return_counts=True)[1]
    shared = views[order[np.repeat(sizes > 1, sizes)]]
    return frozen(shared, np.int32), frozen(offsets_of(sizes[sizes > 1]))


@kernel
def _rethread(
    views: np.ndarray,
    bounds: np.ndarray,
    uniform: np.ndarray,
    successors: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    new_codes: np.ndarray,
    new_offsets: np.ndarray,
) -> None:
    """Shuffle ``successors`` (-1 ends a session) within each group, then follow them."""
    for group in range(len(bounds) - 1):
        first = bounds[group]
        for last in range(first + 1, bounds[group + 1]):
            here, there = views[last], views[first + int(uniform[last] * (last - first + 1))]
            successors[here], successors[there] = successors[there], successors[here]
    filled = 0
    for session in range(len(offsets) - 1):
        view = offsets[session]
        while view >= 0:
            new_codes[filled] = codes[view]
            filled += 1
            view = successors[view]
        new_offsets[session + 1] = filled

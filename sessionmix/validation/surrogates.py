"""Random sessions that keep part of the structure of real ones and lose the rest."""

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.ragged import offsets_of

_MULTIPLIER = 0x5851F42D4C957F2D
"""Of a polynomial hash, whose products wrap around at 64 bits."""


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
    """Draws sessions that one population, with or without a back button, is as likely to make.

    Sessions that made the same step at the same position swap their futures at random. That keeps
    the count of every (position, previous page, page, next page or end), and so the lengths too,
    but cuts any longer memory, such as belonging to one component of a mixture. A future that
    goes back through the browser's history moves only to a session with the same pages there.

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
    """Group the views at which futures may swap: return them group by group, and the offsets.

    The first two positions are left out: there the group fixes the whole past, so that swapping
    futures only reorders sessions.
    """
    codes, n_views = sessions.codes, len(sessions.codes)
    histories, scratch = np.empty(n_views, np.int64), np.empty((3, n_views + 1), np.int64)
    _hash_histories(codes, sessions.offsets, scratch[0], scratch[1], scratch[2], histories)
    positions = np.arange(n_views) - np.repeat(sessions.offsets[:-1], sessions.lengths)
    views = np.flatnonzero(positions >= 2)
    keys = (histories[views] * _MULTIPLIER + codes[views - 1]) * _MULTIPLIER + positions[views]
    sizes = np.unique(keys, return_counts=True)[1]
    shared = views[np.argsort(keys, kind="stable")[np.repeat(sizes > 1, sizes)]]
    return frozen(shared, np.int32), frozen(offsets_of(sizes[sizes > 1]))


@kernel
def _hash_histories(
    codes: np.ndarray,
    offsets: np.ndarray,
    stack: np.ndarray,
    depths: np.ndarray,
    beneath: np.ndarray,
    hashes: np.ndarray,
) -> None:
    """Hash, for each view, the part of the history stack that the rest of its session depends on.

    A view of the page beneath the top pops the stack, and any other view pushes. The part that
    matters runs from the top down to one below the deepest entry that the session returns to.
    """
    for session in range(len(offsets) - 1):
        first, last = offsets[session], offsets[session + 1] - 1
        depth, stack[0] = 0, -1
        for view in range(first, last + 1):
            depth += -1 if depth > 1 and codes[view] == stack[depth - 1] else 1
            stack[depth] = codes[view]
            depths[view], beneath[view] = depth, stack[depth - 1]
        height = 0  # backwards, ``stack`` holds the hashes of the part that matters
        for view in range(last, first - 1, -1):
            if view < last and depths[view + 1] < depths[view]:
                height += 1
                stack[height] = stack[height - 1] * _MULTIPLIER + codes[view] + 1
            elif height:
                height -= 1
            else:
                stack[0] = (beneath[view] + 2) * _MULTIPLIER + codes[view] + 1
            hashes[view] = stack[height]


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

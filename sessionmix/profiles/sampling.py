"""Copy a bounded sample of a node's sessions out of the partitions."""

import math

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix.profiles.factored import Profiles

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_FEWEST_ROWS = 512
_MOST_ROWS = 2**14
_MOST_ROWS_FOR_WIDTH = 2**12
_MOST_ENTRIES = 2**19


def sample_size(n_rows: float, n_entries: float, n_pages: int) -> float:
    """Return how many of a node's rows a search should see.

    More pages need more rows to show a direction. And a twentieth of a node costs little beside
    the passes over all of it.
    """
    wanted = max(min(_FEWEST_ROWS + n_pages, _MOST_ROWS_FOR_WIDTH), n_rows / 20)
    return max(_FEWEST_ROWS, min(wanted, _MOST_ROWS, _MOST_ENTRIES * n_rows / n_entries))


def draw(profiles: Profiles, rows: np.ndarray, step: float, seed: float) -> Profiles:
    """Lay the weights of ``rows`` end to end, and copy one row from each ``step`` of them.

    A row weighs ``step`` for each time that it is drawn, so no heavy row is missed. A step of 0
    copies all rows as they are. The copy is writable, and has explicit pages even if dense.
    """
    if step == 0 or not len(rows):
        weights = profiles.weights.take(rows)
    else:
        drawn, weights = np.empty_like(rows), np.empty(len(rows))
        count = _pick(profiles.weights, rows, step, seed, drawn, weights)
        rows, weights = drawn[:count], weights[:count].copy()
    offsets = np.zeros(len(rows) + 1, dtype=np.uint32)
    lengths = profiles.offsets[1:].take(rows) - profiles.offsets.take(rows)
    np.add.accumulate(lengths, out=offsets[1:])
    pages, amounts = np.empty(offsets[-1], dtype=np.uint32), np.empty(offsets[-1])
    _copy_paths(*profiles[:3], rows, offsets, pages, amounts)
    return Profiles(offsets, pages, amounts, profiles.scales.take(rows, axis=0), weights)


def join_samples(pieces: list[Profiles]) -> Profiles:
    """Put the rows of ``pieces`` one below another, in writable arrays."""
    if len(pieces) == 1 and pieces[0].pages.flags.writeable:
        return pieces[0]
    lengths = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])
    _, *arrays = map(np.concatenate, zip(*pieces, strict=True))
    return Profiles(lengths.cumsum().astype(np.uint32), *arrays)


@kernel
def _pick(
    weights: np.ndarray,
    rows: np.ndarray,
    step: float,
    seed: float,
    drawn: np.ndarray,
    drawn_weights: np.ndarray,
) -> int:
    """The place within each step moves on by the golden ratio, so it follows no period in the
    rows. Return the number of distinct rows drawn."""
    total = 0.0
    for index in range(len(rows)):
        total += weights[rows[index]]
    step = total / math.ceil(total / step)  # whole steps, so that each partition gives a row
    count, n_steps, place, below = 0, 0, seed, 0.0
    for index in range(len(rows)):
        below += weights[rows[index]]
        before = n_steps
        while (n_steps + place) * step < below:
            n_steps += 1
            place += _GOLDEN_RATIO - 2 if place >= 2 - _GOLDEN_RATIO else _GOLDEN_RATIO - 1
        if n_steps > before:
            drawn[count], drawn_weights[count] = rows[index], (n_steps - before) * step
            count += 1
    return count


@kernel
def _copy_paths(
    offsets: np.ndarray,
    pages: np.ndarray,
    amounts: np.ndarray,
    rows: np.ndarray,
    new_offsets: np.ndarray,
    new_pages: np.ndarray,
    new_amounts: np.ndarray,
) -> None:
    for index in range(len(rows)):
        source, target = offsets[rows[index]], new_offsets[index]
        for step in range(new_offsets[index + 1] - target):
            new_pages[target + step] = pages[source + step] if len(pages) else step
            new_amounts[target + step] = amounts[source + step]

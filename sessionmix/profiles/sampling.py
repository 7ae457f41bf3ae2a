"""Copy a bounded sample of a node's sessions out of the partitions."""

import math

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix.profiles.factored import Profiles
from sessionmix.profiles.rows import column_at

_FEWEST_ROWS = 512
_MOST_ROWS = 2**14
_MOST_ROWS_FOR_WIDTH = 2**12
_MOST_ENTRIES = 2**19


def sample_size(n_rows: float, n_entries: float, n_pages: int) -> float:
    """Return how many of a node's rows a search should see.

    More pages need more rows to show a direction. And a twentieth of a node costs little beside
    the passes over all of it.
    """
    wanted = max(min(2 * n_pages, _MOST_ROWS_FOR_WIDTH), n_rows / 20)
    return max(_FEWEST_ROWS, min(wanted, _MOST_ROWS, _MOST_ENTRIES * n_rows / n_entries))


def draw(profiles: Profiles, rows: np.ndarray, step: float, seed: int) -> Profiles:
    """Lay the weights of ``rows`` end to end, and copy a random row from each ``step`` of them.

    A row weighs ``step`` for each time that it is drawn, so no heavy row is missed. A step of 0
    copies all rows as they are.
    """
    if step == 0 or not len(rows):
        return take(profiles, rows)
    below = profiles.weights.take(rows).cumsum()
    count = math.ceil(below[-1] / step)
    step = below[-1] / count
    points = step * (np.arange(count) + np.random.default_rng(seed).random(count))
    drawn = below[:-1].searchsorted(points, side="right")
    firsts = np.flatnonzero(np.diff(drawn, prepend=-1))
    sample = take(profiles, rows.take(drawn[firsts]))
    return sample._replace(weights=step * np.diff(firsts, append=count))


def take(profiles: Profiles, rows: np.ndarray) -> Profiles:
    """Copy ``rows`` into writable arrays, with explicit pages even if they were dense."""
    return Profiles(*_take(*profiles, rows))


def join_samples(pieces: list[Profiles]) -> Profiles:
    """Put the rows of ``pieces`` one below another, in writable arrays."""
    if len(pieces) == 1 and pieces[0].pages.flags.writeable:
        return pieces[0]
    lengths = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])
    _, *arrays = map(np.concatenate, zip(*pieces, strict=True))
    return Profiles(lengths.cumsum().astype(np.uint32), *arrays)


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
    for index in range(len(rows)):
        n_entries += offsets[rows[index] + 1] - offsets[rows[index]]
    new_offsets = np.empty(len(rows) + 1, np.uint32)
    new_pages, new_amounts = np.empty(n_entries, np.uint32), np.empty(n_entries)
    new_scales, new_weights = np.empty((len(rows), scales.shape[1])), np.empty(len(rows))
    new_offsets[0] = 0
    for index in range(len(rows)):
        row, end = rows[index], np.uint64(new_offsets[index])
        for entry in range(offsets[row], offsets[row + 1]):
            new_pages[end], new_amounts[end] = column_at(pages, offsets[row], entry), amounts[entry]
            end += np.uint64(1)
        new_offsets[index + 1], new_weights[index] = end, weights[row]
        for modality in range(scales.shape[1]):
            new_scales[index, modality] = scales[row, modality]
    return new_offsets, new_pages, new_amounts, new_scales, new_weights

"""Primitives of ragged arrays: flat values, and offsets that say where each row starts."""

import numpy as np

from sessionmix._compute.jit import frozen, kernel

_FEW_VALUES = 2**14
"""Below this NumPy is as quick, and nothing needs compiling."""


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each row of a ragged array starts, then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def take_runs(values: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the values of the ragged array whose row ``i`` is read from ``values[starts[i]:]``."""
    if offsets[-1] < _FEW_VALUES:
        shifts = (starts - offsets[:-1]).repeat(offsets[1:] - offsets[:-1])
        return values.take(shifts + np.arange(len(shifts)))
    taken = np.empty(offsets[-1], dtype=values.dtype)
    _copy_runs(frozen(values), frozen(starts, np.int64), frozen(offsets, np.int64), taken)
    return taken


@kernel
def _copy_runs(
    values: np.ndarray, starts: np.ndarray, offsets: np.ndarray, taken: np.ndarray
) -> None:
    for row in range(len(starts)):
        start, target = starts[row], offsets[row]
        length = offsets[row + 1] - target
        # A fixed count spares short rows a mispredicted branch; the next row overwrites the excess.
        if length <= 8 and start + 8 <= len(values) and target + 8 <= len(taken):
            for step in range(8):
                taken[np.uint64(target + step)] = values[np.uint64(start + step)]
        else:
            for step in range(length):
                taken[np.uint64(target + step)] = values[np.uint64(start + step)]

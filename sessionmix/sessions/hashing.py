"""Number the distinct values among 64-bit keys."""

from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2**64 over the golden ratio, a multiplier that spreads keys evenly."""

_ONE, _HALF_WORD = np.uint64(1), np.uint64(32)


class Numbered(NamedTuple):
    """A code for each value, in order of first appearance, and where each code first appears."""

    codes: np.ndarray
    firsts: np.ndarray


def number_keys(keys: np.ndarray) -> Numbered:
    """Number 64-bit integers."""
    keys = frozen(keys.view(np.uint64))
    codes = np.empty(len(keys), dtype=np.int32)
    capacity = 1 << min(len(keys), 1 << 13).bit_length()
    distinct, firsts = np.empty(0, dtype=np.uint64), np.empty(0, dtype=np.int64)
    n_done = n_distinct = 0
    while n_done < len(keys):
        distinct, firsts = _grown(distinct, capacity), _grown(firsts, capacity)
        slots = np.zeros(4 * capacity, dtype=np.uint32)
        shift = np.uint64(65 - len(slots).bit_length())
        n_done, n_distinct = _number(
            keys, n_done, n_distinct, shift, slots, distinct, firsts, codes
        )
        capacity *= 4
    return Numbered(codes, firsts[:n_distinct])


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, dtype=array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def _number(
    keys: np.ndarray,
    n_done: int,
    n_distinct: int,
    shift: np.uint64,
    slots: np.ndarray,
    distinct: np.ndarray,
    firsts: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Go on numbering until ``distinct`` is full. A slot holds a code plus one, or zero."""
    mask = np.uint64(len(slots) - 1)
    for code in range(n_distinct):
        key = distinct[code]
        slot = ((key ^ (key >> _HALF_WORD)) * GOLDEN) >> shift
        while slots[slot]:
            slot = (slot + _ONE) & mask
        slots[slot] = code + 1
    for index in range(n_done, len(keys)):
        key = keys[np.uint64(index)]
        slot = ((key ^ (key >> _HALF_WORD)) * GOLDEN) >> shift
        while slots[slot] and distinct[slots[slot] - _ONE] != key:
            slot = (slot + _ONE) & mask
        if not slots[slot]:
            if n_distinct == len(distinct):
                return index, n_distinct
            distinct[n_distinct] = key
            firsts[n_distinct] = index
            n_distinct += 1
            slots[slot] = n_distinct
        codes[np.uint64(index)] = slots[slot] - _ONE
    return len(keys), n_distinct

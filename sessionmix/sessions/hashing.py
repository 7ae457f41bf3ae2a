"""Number the distinct values among 64-bit keys, or among stretches of bytes."""

from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONE, _EIGHT, _HALF_WORD = np.uint64(1), np.uint64(8), np.uint64(32)
_LOW_BYTES = np.array([2 ** (8 * n) - 1 for n in range(9)], dtype=np.uint64)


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
        slot = ((key ^ (key >> _HALF_WORD)) * _GOLDEN) >> shift
        while slots[slot]:
            slot = (slot + _ONE) & mask
        slots[slot] = code + 1
    for index in range(n_done, len(keys)):
        key = keys[np.uint64(index)]
        slot = ((key ^ (key >> _HALF_WORD)) * _GOLDEN) >> shift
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


def number_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Numbered:
    """Number the byte strings ``data[starts[i]:ends[i]]``."""
    if len(data) < 16:
        data = np.concatenate([data, np.zeros(16, dtype=np.uint8)])
    words = np.ndarray((len(data) - 7,), "<u8", frozen(data), strides=(1,))
    starts, ends = frozen(starts, np.int64), frozen(ends, np.int64)
    keys = np.empty(len(starts), dtype=np.uint64)
    seed = 0
    while True:  # two strings of equal hash are as good as never seen, and a new seed parts them
        longest = _hash_spans(words, starts, ends, np.uint64(seed), keys)
        numbered = number_keys(keys)
        if longest < 8 or _equal_their_firsts(words, starts, ends, *numbered):
            return numbered
        seed += 1


@kernel
def _word_at(words: np.ndarray, start: int, end: int) -> np.uint64:
    """Return up to eight bytes from ``start``. ``words[i]`` is the eight bytes from byte i."""
    base = min(start, len(words) - 1)
    word = words[np.uint64(base)] >> (np.uint64(min(start - base, 7)) * _EIGHT)
    return word & _LOW_BYTES[np.uint64(min(end - start, 8))]


@kernel
def _hash_spans(
    words: np.ndarray, starts: np.ndarray, ends: np.ndarray, seed: np.uint64, keys: np.ndarray
) -> int:
    """Hash each span, and return the greatest length. Under eight bytes, the key is exact."""
    longest = 0
    for index in range(len(starts)):
        start, end = starts[index], ends[index]
        longest = max(longest, end - start)
        if end - start < 8:
            keys[index] = _word_at(words, start, end) << _EIGHT | np.uint64(end - start)
            continue
        key = (seed + np.uint64(end - start)) * _GOLDEN
        for position in range(start, end - 8, 8):
            key = (key ^ words[np.uint64(position)]) * _GOLDEN
            key ^= key >> _HALF_WORD
        keys[index] = (key ^ words[np.uint64(end - 8)]) * _GOLDEN
    return longest


@kernel
def _equal_their_firsts(
    words: np.ndarray, starts: np.ndarray, ends: np.ndarray, codes: np.ndarray, firsts: np.ndarray
) -> bool:
    difference = np.uint64(0)
    for index in range(len(starts)):
        first = np.uint64(firsts[np.uint64(codes[index])])
        start, end, gap = starts[index], ends[index], starts[first] - starts[index]
        if ends[first] != end + gap:
            return False
        if end - start >= 8:
            for position in range(start, end - 8, 8):
                difference |= words[np.uint64(position)] ^ words[np.uint64(position + gap)]
            difference |= words[np.uint64(end - 8)] ^ words[np.uint64(end - 8 + gap)]
    return bool(difference == 0)


def decode_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> list[str]:
    """Return the UTF-8 strings ``data[starts[i]:ends[i]]``."""
    view = data.data
    return [
        str(view[start:end], "utf-8", "surrogatepass")
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]

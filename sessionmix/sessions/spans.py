"""Strings as stretches of bytes: number the distinct ones, and sort them."""

from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix._compute.threads import thread_map
from sessionmix.sessions.hashing import GOLDEN, Numbered, number_keys
from sessionmix.sessions.ragged import offsets_of, take_runs

_ONE, _EIGHT, _HALF_WORD = np.uint64(1), np.uint64(8), np.uint64(32)
_BLOCK = 2**17
_ANY_TEXT = "surrogatepass"
_LOW_BYTES = np.array([2 ** (8 * n) - 1 for n in range(9)], dtype=np.uint64)


class Spans(NamedTuple):
    """String ``i`` is the UTF-8 bytes ``data[starts[i]:ends[i]]``."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    def decode(self, index: int) -> str:
        """Return one of the strings."""
        return self.data[self.starts[index] : self.ends[index]].tobytes().decode(errors=_ANY_TEXT)


def spans_of(texts: list[str]) -> Spans:
    """Lay strings end to end. Anything but a string raises a TypeError."""
    data = np.frombuffer("\0".join(texts).encode(errors=_ANY_TEXT), dtype=np.uint8)
    breaks = np.flatnonzero(data == 0)
    if len(breaks) != len(texts) - 1:  # some hold a NUL themselves
        bounds = offsets_of(np.array([len(text.encode(errors=_ANY_TEXT)) + 1 for text in texts]))
        return Spans(data, bounds[:-1], bounds[1:] - 1)
    return Spans(data, np.append(0, breaks + 1), np.append(breaks, len(data)))


class _Packed(NamedTuple):
    """String ``i`` is the distinct string ``codes[i]``. Those lie in ``data``, NUL after each."""

    codes: np.ndarray
    data: np.ndarray
    bounds: np.ndarray


def factorize_spans(spans: Spans) -> tuple[np.ndarray, list[str]]:
    """Return a code per string, and the distinct strings in order of first appearance."""

    def number_block(first: int) -> _Packed:
        block = slice(first, first + _BLOCK)
        return _number_spans(Spans(spans.data, spans.starts[block], spans.ends[block]))

    if len(spans.starts) > 2 * _BLOCK:
        head = number_block(0)
        if 4 * len(head.bounds) < _BLOCK:  # else merging the blocks is as slow as numbering all
            others = thread_map(number_block, range(_BLOCK, len(spans.starts), _BLOCK))
            return _unpack(_merge([head, *others]))
    return _unpack(_number_spans(spans))


def factorize_texts(texts: list[str]) -> tuple[np.ndarray, list[str]]:
    """Like :func:`factorize_spans`. Anything but a string raises a TypeError."""
    parts = thread_map(
        lambda first: _number_spans(spans_of(texts[first : first + _BLOCK])),
        range(0, len(texts), _BLOCK),
    )
    return _unpack(_merge(parts))


def _number_spans(spans: Spans) -> _Packed:
    words = _words_of(spans.data)
    starts, ends = frozen(spans.starts, np.int64), frozen(spans.ends, np.int64)
    keys = np.empty(len(starts), dtype=np.uint64)
    longest = _hash_spans(words, starts, ends, keys)
    packed = _pack(spans, number_keys(keys))
    if longest < 8 or _equal_packed(
        words, starts, ends, packed.codes, _words_of(packed.data), packed.bounds
    ):
        return packed
    key_of: dict[str, int] = {}  # two strings share a hash: all but impossible, yet be exact
    keys[:] = [key_of.setdefault(spans.decode(index), index) for index in range(len(keys))]
    return _pack(spans, number_keys(keys))


def _merge(parts: list[_Packed]) -> _Packed:
    if len(parts) == 1:
        return parts[0]
    bounds = offsets_of(np.concatenate([np.diff(part.bounds) for part in parts]))
    data = np.concatenate([part.data for part in parts])
    merged = _number_spans(Spans(data, bounds[:-1], bounds[1:] - 1))
    firsts = offsets_of(np.array([len(part.bounds) - 1 for part in parts]))
    codes = thread_map(lambda i: merged.codes[firsts[i] :].take(parts[i].codes), range(len(parts)))
    return merged._replace(codes=np.concatenate(codes))


def _unpack(packed: _Packed) -> tuple[np.ndarray, list[str]]:
    codes, data, bounds = packed
    texts = data.tobytes().decode(errors=_ANY_TEXT).split("\0")[:-1]
    if len(texts) != len(bounds) - 1:  # some hold a NUL themselves
        texts = list(map(Spans(data, bounds[:-1], bounds[1:] - 1).decode, range(len(bounds) - 1)))
    return codes, texts


def _pack(spans: Spans, numbered: Numbered) -> _Packed:
    """Copy the distinct strings together, each followed by a NUL."""
    starts = spans.starts[numbered.firsts]
    n_bytes = offsets_of(spans.ends[numbered.firsts] - starts)
    bounds = n_bytes + np.arange(len(n_bytes))
    is_text = np.ones(bounds[-1], dtype=bool)
    is_text[bounds[1:] - 1] = False
    data = np.zeros(bounds[-1], dtype=np.uint8)
    data[is_text] = take_runs(spans.data, starts, n_bytes)
    return _Packed(numbered.codes, data, bounds)


def _words_of(data: np.ndarray) -> np.ndarray:
    """Return a view whose item ``i`` is the eight bytes from byte ``i``."""
    if len(data) < 16:
        data = np.concatenate([data, np.zeros(16, dtype=np.uint8)])
    return np.ndarray((len(data) - 7,), "<u8", frozen(data), strides=(1,))


@kernel
def _hash_spans(words: np.ndarray, starts: np.ndarray, ends: np.ndarray, keys: np.ndarray) -> int:
    """Hash each span, and return the greatest length. Under eight bytes, the key is exact."""
    longest = 0
    for index in range(len(starts)):
        start, end = starts[index], ends[index]
        length = np.uint64(end - start)
        longest = max(longest, end - start)
        if length < _EIGHT:
            base = min(start, len(words) - 1)
            word = words[np.uint64(base)] >> (np.uint64(min(start - base, 7)) * _EIGHT)
            keys[index] = (word & _LOW_BYTES[length]) << _EIGHT | length
            continue
        key = length * GOLDEN
        for position in range(start, end - 8, 8):
            key = (key ^ words[np.uint64(position)]) * GOLDEN
            key = (key ^ (key >> _HALF_WORD)) * GOLDEN
        keys[index] = (key ^ words[np.uint64(end - 8)]) * GOLDEN
    return longest


@kernel
def _equal_packed(
    words: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    codes: np.ndarray,
    packed_words: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    """Whether each span equals the packed string that its code points to."""
    difference = np.uint64(0)
    for index in range(len(starts)):
        code, start, end = np.uint64(codes[index]), starts[index], ends[index]
        gap = bounds[code] - start
        if bounds[code + _ONE] != end + gap + 1:
            return False
        if end - start >= 8:
            for position in range(start, end - 8, 8):
                difference |= words[np.uint64(position)] ^ packed_words[np.uint64(position + gap)]
            difference |= words[np.uint64(end - 8)] ^ packed_words[np.uint64(end - 8 + gap)]
    return bool(difference == 0)


def argsort_spans(spans: Spans) -> np.ndarray:
    """Return the order in which ``sorted`` puts distinct strings, eight bytes at a time."""
    words, lengths = _words_of(spans.data), spans.ends - spans.starts
    order = np.arange(len(lengths))
    tied, group = order.copy(), np.zeros(len(order), dtype=np.int64)
    for depth in range(0, lengths.max(initial=0), 8):
        members = order[tied]
        starts = spans.starts[members] + depth
        bases = np.minimum(starts, len(words) - 1)
        keys = words[bases] >> (8 * np.minimum(starts - bases, 7)).astype(np.uint64)
        keys = (keys & _LOW_BYTES[np.clip(lengths[members] - depth, 0, 8)]).byteswap()
        within = keys.argsort()
        if group[0] != group[-1]:
            within = within[(group[within] * len(tied) + np.arange(len(tied))).argsort()]
        order[tied], keys = members[within], keys[within]
        is_same = (keys[1:] == keys[:-1]) & (group[1:] == group[:-1])
        is_tied = np.append(is_same, False) | np.append(False, is_same)
        tied, group = tied[is_tied], offsets_of(~is_same)[is_tied]
        if len(tied) < 64:
            break
    order[tied] = sorted(order[tied].tolist(), key=spans.decode)
    return order

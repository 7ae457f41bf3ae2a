"""Cut lines into fields and number each field's distinct values, in one pass over the bytes.

The kernels read eight bytes at a time through ``words``, a view in which ``words[i]`` is the
little-endian integer that starts at byte ``i``.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.columns import Coded, Fields
from sessionmix.io.logs.layout import BEFORE, LIST, QUOTED, WORD, Layout

PADDING = bytes(8)
"""Must follow the text, so that a word can start at its last byte."""

_NEWLINE, _SPACE, _QUOTE, _HASH, _COMMA, _DASH, _COLON, _BACKSLASH = b'\n "#,-:\\'
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)
_BYTE_NUMBERS = np.uint64(0x0001020304050607)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)


class Lines(NamedTuple):
    """Line ``i`` is ``text[starts[i]:stops[i]]``, without the white space at its end."""

    text: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @property
    def is_blank(self) -> np.ndarray:
        return self.starts == self.stops

    @property
    def is_comment(self) -> np.ndarray:
        return self.text[self.starts] == _HASH

    def decoded(self, lines: np.ndarray, max_bytes: int | None = None) -> pl.Series:
        """Return the text of these lines."""
        starts, stops = self.starts[lines], self.stops[lines]
        if max_bytes is not None:
            stops = np.minimum(stops, starts + max_bytes)
        return _strings(self.text, starts, stops)


def split_lines(padded_text: bytes) -> Lines:
    """Find the lines of a text that ends with a newline and then ``PADDING``."""
    text = np.frombuffer(padded_text, np.uint8)
    stops = np.flatnonzero(text == _NEWLINE)
    starts = np.zeros_like(stops)
    starts[1:] = stops[:-1] + 1
    _trim(text, starts, stops)
    return Lines(text, starts, stops)


def scan(lines: Lines, wanted: np.ndarray, layout: Layout) -> Fields:
    """Return the fields of those ``wanted`` lines that fit ``layout``."""
    names = [step.name for step in layout.steps]
    kept = sorted({names.index(name) for name in layout.roles.values()})
    endings = [step.until.encode() for step in layout.steps]
    ends = np.cumsum([len(ending) for ending in endings])
    program = np.array(
        [
            (step.kind, step.skips, end - len(ending), end)
            for step, ending, end in zip(layout.steps, endings, ends, strict=True)
        ],
        dtype=np.int64,
    )
    literals = np.frombuffer(b"".join(endings) + PADDING, np.uint8)
    text = lines.text
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))

    rows = wanted.copy()
    bounds = np.empty((len(names), 2), np.int64)
    codes = np.empty((len(kept), len(rows)), np.uint32)
    firsts = np.empty((len(kept), len(rows), 2), np.uint32)
    tables = np.zeros((len(kept), 1 << (len(rows) * 3 // 2).bit_length()), np.uint32)
    n_distinct = np.zeros(len(kept), np.int64)
    with np.errstate(over="ignore"):  # hashes wrap around, also with the compiler off
        n_rows = _scan(
            *(text, words, lines.starts, lines.stops, rows),
            *(program, literals, len(names) - layout.n_optional, bounds),
            *(np.array(kept, np.int64), codes, firsts, tables, n_distinct),
        )
    columns = {}
    for slot, step in enumerate(kept):
        starts, stops = firsts[slot, : n_distinct[slot]].T.astype(np.int64, order="C")
        columns[names[step]] = Coded(codes[slot, :n_rows], _strings(text, starts, stops))
    return Fields(rows[:n_rows], {role: columns[name] for role, name in layout.roles.items()})


def _strings(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pl.Series:
    """Return slices of the text. A byte that is not UTF-8 becomes ``\\xhh``, as in Apache's logs."""
    joined = np.empty(int((stops - starts).sum()) + len(starts), np.uint8)
    _join(text, starts, stops, joined)
    whole = pl.Series([str(joined.data, "utf-8", "backslashreplace")])
    return whole.str.split("\n")[0].head(len(starts))


@kernel
def _trim(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    for line in range(len(starts)):
        while starts[line] < stops[line] and text[stops[line] - 1] <= _SPACE:
            stops[line] -= 1
        while starts[line] < stops[line] and text[starts[line]] <= _SPACE:
            starts[line] += 1


@kernel
def _join(text: np.ndarray, starts: np.ndarray, stops: np.ndarray, joined: np.ndarray) -> None:
    size = 0
    for value in range(len(starts)):
        start, length = starts[value], stops[value] - starts[value]
        for offset in range(length):
            joined[np.uint64(size + offset)] = text[np.uint64(start + offset)]
        joined[size + length] = _NEWLINE
        size += length + 1


@kernel
def _find(words: np.ndarray, position: int, stop: int, byte: int) -> int:
    """Return the first place of ``byte`` from ``position`` on, or ``stop``."""
    pattern = np.uint64(byte) * _ONES
    while position < stop:
        word = words[np.uint64(position)] ^ pattern
        zeros = (word - _ONES) & ~word & _HIGH_BITS
        if zeros:
            lowest = (zeros & (~zeros + _ONE)) >> np.uint64(7)
            return min(position + int(np.int64((lowest * _BYTE_NUMBERS) >> np.uint64(56))), stop)
        position += 8
    return stop


@kernel
def _is_escaped(text: np.ndarray, start: int, position: int) -> bool:
    first = position
    while first > start and text[first - 1] == _BACKSLASH:
        first -= 1
    return (position - first) % 2 == 1


@kernel
def _word(
    text: np.ndarray, words: np.ndarray, position: int, stop: int, separator: int
) -> tuple[int, int, int]:
    """Return a word's start and end, and where the next one starts (-1: its quote is open)."""
    if text[position] != _QUOTE or separator != _SPACE:
        end = _find(words, position, stop, separator)
        return position, end, end + 1
    end = position
    while True:
        end = _find(words, end + 1, stop, _QUOTE)
        if end == stop:
            return position, end, -1
        if end + 1 == stop or (text[end + 1] == _SPACE and not _is_escaped(text, position, end)):
            return position + 1, end, end + 2


@kernel
def _scan(
    text: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    rows: np.ndarray,
    program: np.ndarray,
    literals: np.ndarray,
    n_required: int,
    bounds: np.ndarray,
    kept: np.ndarray,
    codes: np.ndarray,
    firsts: np.ndarray,
    tables: np.ndarray,
    n_distinct: np.ndarray,
) -> int:
    """Move the lines that fit to the front of ``rows``, code their fields, and count them.

    ``program[step]`` is the step's kind, its skips, and the range of its ending in ``literals``.
    For the kept step ``slot``, ``firsts[slot, code]`` is where the value first stood in the text,
    and ``tables[slot]`` is an open-addressed hash table of ``code + 1``.
    """
    n_rows = 0
    mask = np.uint64(tables.shape[1] - 1)
    for index in range(len(rows)):
        line = rows[index]
        position, stop = starts[line], stops[line]
        for step in range(len(program)):
            kind, skips = program[step, 0], program[step, 1]
            ending, width = program[step, 2], program[step, 3] - program[step, 2]
            byte = np.int64(literals[ending])
            start = end = stop
            if kind == QUOTED:
                while 0 <= position < stop and start == stop:
                    first, last, after = _word(text, words, position, stop, byte)
                    if first > position or (last == first + 1 and text[first] == _DASH):
                        start, end = first, last
                    position = after
            elif position > stop or (position == stop and width > 0):
                position = position if step >= n_required else -1
            elif kind == WORD:
                start, end, position = _word(text, words, position, stop, byte)
            elif width == 0:
                start = position
            else:
                start, end = position, position - 1
                while skips >= 0:
                    end = _find(words, end + 1, stop, byte)
                    if end + width > stop:
                        break
                    is_ending = byte != _QUOTE or not _is_escaped(text, start, end)
                    for offset in range(1, width):
                        is_ending &= text[end + offset] == literals[ending + offset]
                    if kind == LIST and end > start:
                        is_ending &= text[end - 1] != _COMMA and text[end - 1] != _COLON
                        is_ending &= text[end + 1] != _COLON or text[end + 2] != _SPACE
                    skips -= is_ending
                position = -1 if skips >= 0 else end if kind == BEFORE else end + width
            if position < 0:
                break
            bounds[step, 0], bounds[step, 1] = start, end
        if position < 0:
            continue

        for slot in range(len(kept)):
            start, end = bounds[kept[slot], 0], bounds[kept[slot], 1]
            length = end - start
            whole = length - length % 8
            tail_mask = (_ONE << np.uint64(8 * (length - whole))) - _ONE
            tail = words[np.uint64(start + whole)] & tail_mask
            digest = tail * _MIXER
            for offset in range(0, whole, 8):
                digest = (
                    digest ^ (digest >> np.uint64(29)) ^ words[np.uint64(start + offset)]
                ) * _MIXER
            place = ((digest ^ (digest >> np.uint64(32))) * _MIXER) >> np.uint64(32)
            while True:
                place &= mask
                code = np.int64(tables[slot, place]) - 1
                if code < 0:
                    code = n_distinct[slot]
                    n_distinct[slot] += 1
                    tables[slot, place] = code + 1
                    firsts[slot, code, 0], firsts[slot, code, 1] = start, end
                    break
                other = np.int64(firsts[slot, code, 0])
                if np.int64(firsts[slot, code, 1]) - other == length:
                    difference = tail ^ (words[np.uint64(other + whole)] & tail_mask)
                    for offset in range(0, whole, 8):
                        difference |= (
                            words[np.uint64(start + offset)] ^ words[np.uint64(other + offset)]
                        )
                    if not difference:
                        break
                place += _ONE
            codes[slot, n_rows] = code
        rows[n_rows] = line
        n_rows += 1
    return n_rows

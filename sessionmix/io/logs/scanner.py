"""Cut lines into fields, in one pass over the bytes.

The kernels read eight bytes at a time through ``words``, a view in which ``words[i]`` is the
little-endian integer that starts at byte ``i``.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix.io.logs.layout import BEFORE, LIST, QUOTED, WORD, Layout
from sessionmix.sessions.hashing import Spans

_NEWLINE, _SPACE, _QUOTE, _HASH, _COMMA, _DASH, _COLON, _BACKSLASH = b'\n "#,-:\\'
_ONE = np.uint64(1)
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = np.uint64(0x8080808080808080)
_BYTE_NUMBERS = np.uint64(0x0001020304050607)


class Lines(NamedTuple):
    """Line ``i`` is ``text[starts[i]:stops[i]]``, without the white space around it."""

    text: bytes
    starts: np.ndarray
    stops: np.ndarray
    is_blank: np.ndarray
    is_comment: np.ndarray

    def pick(self, numbers: np.ndarray) -> list[bytes]:
        """Return some of the lines."""
        bounds = zip(self.starts[numbers].tolist(), self.stops[numbers].tolist(), strict=True)
        return [self.text[start:stop] for start, stop in bounds]


class Fields(NamedTuple):
    """The numbers of the lines that fit a layout, and their fields by role."""

    lines: np.ndarray
    spans: dict[str, Spans]
    absent_keys: frozenset[str] | None = None


def split_lines(texts: Iterable[bytes]) -> Lines:
    """Find the lines of texts that each end with a newline.

    A byte that is not UTF-8 becomes ``\\xhh``, as Apache and nginx would have written it. The
    byte-order marks of files that were joined are dropped.
    """
    text = b"".join(texts)
    if not text.isascii():
        text = text.decode(errors="backslashreplace").replace("\n\ufeff", "\n").encode()
    data, words = _views(text)
    starts, stops = np.empty((2, len(text)), np.int64)  # only the part that is used takes memory
    with np.errstate(over="ignore"):  # words wrap around, also with the compiler off
        n_lines = _find_lines(data, words, len(text), starts, stops)
    starts, stops = starts[:n_lines], stops[:n_lines]
    return Lines(text, starts, stops, starts == stops, data[starts] == _HASH)


def _views(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    data = np.frombuffer(text.ljust(16), np.uint8)
    return data, np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def scan(lines: Lines, wanted: np.ndarray, layout: Layout) -> Fields:
    """Return the fields of those ``wanted`` lines that fit ``layout``."""
    endings = [step.until.encode() for step in layout.steps]
    ends = np.cumsum([len(ending) for ending in endings])
    program = np.array(
        [
            (step.kind, step.skips, end - len(ending), len(ending))
            for step, ending, end in zip(layout.steps, endings, ends, strict=True)
        ],
        dtype=np.int64,
    )
    literals = np.frombuffer(b"".join(endings) + b"\n", np.uint8)
    text, words = _views(lines.text)
    rows = wanted.copy()
    bounds = np.empty((len(program), 2, len(rows)), np.int64)
    n_required = len(program) - layout.n_optional
    with np.errstate(over="ignore"):
        n_rows = _scan(
            text, words, lines.starts, lines.stops, program, literals, n_required, rows, bounds
        )
    names = [step.name for step in layout.steps]
    spans = {
        role: Spans(text, *bounds[names.index(name), :, :n_rows])
        for role, name in layout.roles.items()
    }
    return Fields(rows[:n_rows], spans)


@kernel
def _find_lines(
    text: np.ndarray, words: np.ndarray, size: int, starts: np.ndarray, stops: np.ndarray
) -> int:
    n_lines, start = 0, np.int64(0)
    while start < size:
        stop = newline = _find(words, start, size, np.int64(_NEWLINE))
        while start < stop and text[np.uint64(stop - 1)] <= _SPACE:
            stop -= 1
        while start < stop and text[np.uint64(start)] <= _SPACE:
            start += 1
        starts[n_lines], stops[n_lines] = start, stop
        n_lines += 1
        start = newline + 1
    return n_lines


@kernel
def _find(words: np.ndarray, position: int, stop: int, byte: int) -> int:
    """Return the first place of ``byte`` from ``position`` on, or ``stop``."""
    pattern = np.uint64(byte) * _ONES
    last = len(words) - 1
    zeros = np.uint64(0)
    while position < stop:
        if position <= last:
            word = words[np.uint64(position)] ^ pattern
        else:
            word = (words[last] >> np.uint64(8 * (position - last))) ^ pattern
        zeros = (word - _ONES) & ~word & _HIGH_BITS
        if zeros:
            break
        position += 8
    lowest = (zeros & (~zeros + _ONE)) >> np.uint64(7)
    return min(position + int(np.int64((lowest * _BYTE_NUMBERS) >> np.uint64(56))), stop)


@kernel
def _is_escaped(text: np.ndarray, start: int, position: int) -> bool:
    first = position
    while first > start and text[first - 1] == _BACKSLASH:
        first -= 1
    return (position - first) % 2 == 1


@kernel
def _scan(
    text: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    program: np.ndarray,
    literals: np.ndarray,
    n_required: int,
    rows: np.ndarray,
    bounds: np.ndarray,
) -> int:
    """Move the lines that fit to the front of ``rows``, and count them.

    ``program[step]`` is the step's kind, its skips, and the start and width of its ending in
    ``literals``. ``bounds[step, :, row]`` gets the field's start and end. A dash is an empty field.
    """
    n_rows = 0
    for index in range(len(rows)):
        line = rows[index]
        position, stop = starts[line], stops[line]
        step = 0
        while step < len(program):
            kind, skips = program[step, 0], program[step, 1]
            ending, width = program[step, 2], program[step, 3]
            byte = np.int64(literals[ending])
            start = end = position
            is_quoted = False
            if position > stop or (position == stop and width > 0):
                if step < n_required:
                    break
                start = end = stop
            elif kind in (WORD, QUOTED):
                is_quoted = byte == _SPACE and text[np.uint64(start)] == _QUOTE
                if is_quoted:
                    start += 1
                    while True:
                        end = _find(words, end + 1, stop, np.int64(_QUOTE))
                        if end + 1 >= stop:
                            break
                        if _is_escaped(text, start, end):
                            continue
                        if text[np.uint64(end + 1)] == _SPACE:
                            break
                        if kind == QUOTED and step + 1 < len(program):  # two lines run together
                            end = stop
                            break
                    if end == stop:
                        break
                else:
                    end = _find(words, start, stop, byte)
                position = end + 1 + is_quoted
            elif width == 0:
                end = stop
            else:
                end -= 1
                while skips >= 0:
                    end = _find(words, end + 1, stop, byte)
                    if end + width > stop:
                        break
                    is_ending = byte != _QUOTE or not _is_escaped(text, start, end)
                    for offset in range(1, width):
                        is_ending &= text[np.uint64(end + offset)] == literals[ending + offset]
                    if kind == LIST and end > start:
                        is_ending &= text[end - 1] != _COMMA and text[end - 1] != _COLON
                        is_ending &= text[end + 1] != _COLON or text[end + 2] != _SPACE
                    skips -= is_ending
                if skips >= 0:
                    break
                position = end if kind == BEFORE else end + width
            if end == start + 1 and text[np.uint64(start)] == _DASH:
                end = start
            elif kind == QUOTED and not is_quoted and start < stop:
                continue
            bounds[step, 0, n_rows], bounds[step, 1, n_rows] = start, end
            step += 1
        if step == len(program):
            rows[n_rows] = line
            n_rows += 1
    return n_rows

"""Cut lines into fields."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sessionmix._compute.jit import kernel
from sessionmix.io.logs.byte_search import find_byte
from sessionmix.io.logs.layout import BEFORE, LIST, QUOTED, WORD, Layout
from sessionmix.sessions.spans import Spans

_NEWLINE, _SPACE, _QUOTE, _HASH, _COMMA, _DASH, _COLON, _BACKSLASH = b'\n "#,-:\\'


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
    data = np.frombuffer(text, np.uint8)
    starts, stops = np.empty((2, len(text)), np.int64)  # only the part that is used takes memory
    n_lines = _find_lines(data, starts, stops)
    starts, stops = starts[:n_lines], stops[:n_lines]
    return Lines(text, starts, stops, starts == stops, data[starts] == _HASH)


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
    text = np.frombuffer(lines.text, np.uint8)
    rows = wanted.copy()
    bounds = np.empty((len(program), 2, len(rows)), np.int64)
    n_required = len(program) - layout.n_optional
    n_rows = _scan(text, lines.starts, lines.stops, program, literals, n_required, rows, bounds)
    names = [step.name for step in layout.steps]
    spans = {
        role: Spans(text, *bounds[names.index(name), :, :n_rows])
        for role, name in layout.roles.items()
    }
    return Fields(rows[:n_rows], spans)


@kernel
def _find_lines(text: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> int:
    n_lines = start = 0
    while start < len(text):
        stop = newline = find_byte(text, start, len(text), _NEWLINE)
        while start < stop and text[np.uint64(stop - 1)] <= _SPACE:
            stop -= 1
        while start < stop and text[np.uint64(start)] <= _SPACE:
            start += 1
        starts[n_lines], stops[n_lines] = start, stop
        n_lines += 1
        start = newline + 1
    return n_lines


@kernel
def _is_escaped(text: np.ndarray, start: int, position: int) -> bool:
    first = position
    while first > start and text[first - 1] == _BACKSLASH:
        first -= 1
    return (position - first) % 2 == 1


@kernel
def _scan(
    text: np.ndarray,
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
                        end = find_byte(text, end + 1, stop, _QUOTE)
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
                    end = find_byte(text, start, stop, byte)
                position = end + 1 + is_quoted
            elif width == 0:
                end = stop
            else:
                end -= 1
                while skips >= 0:
                    end = find_byte(text, end + 1, stop, byte)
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

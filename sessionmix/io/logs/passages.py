"""Read the requests in runs of lines, gathered into groups of one layout."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sessionmix.io.logs import files
from sessionmix.io.logs.decoding import Requests, decode
from sessionmix.io.logs.formats import COMBINED, IIS_DEFAULT, W3C, w3c_sections
from sessionmix.io.logs.json_lines import scan_json
from sessionmix.io.logs.layout import Layout, with_chosen_fields
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.scanner import Lines, scan, split_lines


class Passage(NamedTuple):
    """Consecutive lines of one file that have one layout."""

    path: str
    layout: Layout
    text: bytes
    is_first: bool
    """Whether it starts the file."""
    is_cut_off: bool
    """Whether its last line is unfinished, though it might pass for a whole one."""


class Reading(NamedTuple):
    """The lines of a group of passages, and what became of them."""

    lines: Lines
    edges: list[int]
    """The number of each passage's first line, then the number of lines."""
    requests: Requests
    is_malformed: np.ndarray
    absent_keys: frozenset[str] | None
    """The keys that no JSON line has, or None if there are no JSON lines."""


def passages_of(span: files.Span, layout: Layout, chunks: Iterable[bytes]) -> Iterator[Passage]:
    """Give each chunk its layout, which a W3C file may change as it goes. Yields at least one."""
    has_headers, is_empty = layout == W3C, True
    for chunk in filter(None, chunks):
        is_cut_off = False
        if not chunk.endswith(b"\n"):
            is_cut_off = not (has_headers or layout.is_json) and _lacks_last_fields(chunk)
            chunk += b"\n"
        sections = w3c_sections(chunk, layout) if has_headers else [(layout, chunk)]
        for layout, text in sections:
            yield Passage(span.path, layout, text, is_empty and span.start == 0, is_cut_off)
            is_empty = False
    if is_empty:
        yield Passage(span.path, layout, b"", span.start == 0, False)


def _lacks_last_fields(text: bytes) -> bool:
    """Tell whether the last line has fewer quotes than those before it."""
    lines = filter(bytes.strip, text.rsplit(b"\n", 50)[-50:])
    *earlier, last = [line.count(b'"') for line in lines] or [0]
    return bool(text.rpartition(b"\n")[2].strip()) and last < min(filter(None, earlier), default=0)


def groups_of(passages: Iterable[Passage]) -> Iterator[list[Passage]]:
    """Gather small passages of one layout, since each group has a fixed cost."""
    group: list[Passage] = []
    size = 0
    for passage in passages:
        if group and passage.layout != group[0].layout:
            yield group
            group, size = [], 0
        group.append(passage)
        size += len(passage.text)
        if size >= files.CHUNK_BYTES // 2:
            yield group
            group, size = [], 0
    if group:
        yield group


def read_group(group: Sequence[Passage], options: LogOptions) -> Reading:
    """Read the lines of a group."""
    lines = split_lines(passage.text for passage in group)
    is_malformed = ~(lines.is_blank | lines.is_comment)
    counts = [passage.text.count(b"\n") for passage in group[:-1]]
    edges = [*np.cumsum([0, *counts]).tolist(), len(is_malformed)]
    is_whole = np.ones_like(is_malformed)
    for end, passage in zip(edges[1:], group, strict=True):
        if passage.is_cut_off:
            is_whole[end - 1] = False

    def read_unread_lines(layout: Layout) -> tuple[Requests, frozenset[str] | None]:
        unread = np.flatnonzero(is_malformed & is_whole)
        fields = (scan_json if layout.is_json else scan)(lines, unread, layout)
        requests = decode(fields, layout, options)
        is_malformed[requests.line] = False
        return requests, fields.absent_keys

    layout = IIS_DEFAULT if group[0].layout == W3C else group[0].layout
    if is_malformed.any():
        layout = with_chosen_fields(layout, options.client, options.user_field)
    else:  # a layout that no line has need not be fit for use
        layout = COMBINED
    requests, absent_keys = read_unread_lines(layout)
    if layout.escapes == "iis" and is_malformed.any():
        requests = requests.merged_with(read_unread_lines(IIS_DEFAULT)[0])
    return Reading(lines, edges, requests, is_malformed, absent_keys)

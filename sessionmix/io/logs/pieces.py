"""Cut a log into pieces, and parse and classify one piece without looking at the others."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sessionmix.io.logs import files
from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.cleaning import Cleaner, site_names, visitor_names
from sessionmix.io.logs.columns import Coded, Fields
from sessionmix.io.logs.decoding import COLUMNS, decode
from sessionmix.io.logs.formats import COMBINED, W3C, detect_format, w3c_sections
from sessionmix.io.logs.json_lines import scan_json
from sessionmix.io.logs.layout import Layout, with_chosen_fields
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.scanner import PADDING, Lines, scan, split_lines

_MAX_SHOWN_BYTES = 1000
_USUAL_EXPANSION = 10
_HOPELESS_LINES = 1000

Piece = list[tuple[files.Span, Layout]]
"""Consecutive parts of the log, each with the layout of its file."""


class Passage(NamedTuple):
    """Consecutive lines of one file that have one layout."""

    path: str
    layout: Layout
    text: bytes


class Tally(NamedTuple):
    """What the lines of a passage were. The malformed ones are numbered from its start."""

    path: str
    layout_name: str
    n_lines: int
    n_blank: int
    n_comments: int
    malformed_lines: np.ndarray
    malformed_texts: pl.Series


class Summary(NamedTuple):
    """The little that the whole log needs to know of some lines."""

    tallies: list[Tally]
    robots: pl.DataFrame
    """The client, and the visitor (client and user agent), of each request for robots.txt."""
    views_by_client: pl.DataFrame
    views_by_site: pl.DataFrame


class Batch(NamedTuple):
    """The requests of some lines, and the user, time, page and site of their page views."""

    requests: pl.DataFrame
    views: pl.DataFrame
    summary: Summary


def plan_pieces(paths: Any, options: LogOptions, piece_bytes: int | None = None) -> list[Piece]:
    """Cut the log into pieces of about ``piece_bytes`` of text, with the oldest file first.

    Small files share a piece. A gzip or W3C file can only be read from its start, so is not cut.
    """
    piece_bytes = piece_bytes or files.CHUNK_BYTES
    found = files.find_files(paths)
    heads = [files.read_head(path, 2**16 if len(found) == 1 else 2**13) for path in found]
    layouts = [options.layout or detect_format(head) for head in heads]
    order = _oldest_first(found, layouts, heads, options) if len(found) > 1 else [0]

    pieces: list[Piece] = []
    room = 0
    for index in order:
        path, layout = found[index], layouts[index]
        size, is_packed = os.path.getsize(path), files.is_gzip(path)
        if is_packed or layout == W3C:
            spans = [(files.Span(path), size * _USUAL_EXPANSION if is_packed else size)]
        else:
            spans = [
                (files.Span(path, start, start + piece_bytes), min(piece_bytes, size - start))
                for start in range(0, size or 1, piece_bytes)
            ]
        for span, n_bytes in spans:
            if not pieces or n_bytes > room:
                pieces.append([])
                room = piece_bytes
            pieces[-1].append((span, layout))
            room -= n_bytes
    return pieces


def _oldest_first(
    paths: list[str], layouts: list[Layout], heads: list[bytes], options: LogOptions
) -> list[int]:
    """Order files by their first request, so that requests of one second stay in order."""
    passages = (
        passage
        for path, layout, head in zip(paths, layouts, heads, strict=True)
        for passage in _passages(path, layout, [head])
    )
    first_times: dict[str, int] = {}
    for group in _groups(passages):
        _, _, requests = _read_requests(group, options)
        times = requests.columns["time"].expand().to_physical().to_numpy()
        edges = np.searchsorted(requests.lines, _line_edges(group))
        for passage, start, stop in zip(group, edges, edges[1:], strict=False):
            if start < stop:
                first_times.setdefault(passage.path, times[start])
    return sorted(range(len(paths)), key=lambda index: first_times.get(paths[index], 0))


def parse_piece(piece: Piece, cleaner: Cleaner) -> list[Batch]:
    """Parse and classify one piece. ``Cleaner(options)`` may be shared between threads."""
    passages = (
        passage
        for span, layout in piece
        for passage in _passages(span.path, layout, files.read_chunks(span))
    )
    return [_parse_group(group, cleaner) for group in _groups(passages)]


def _passages(path: str, layout: Layout, chunks: Iterable[bytes]) -> Iterator[Passage]:
    has_headers = layout == W3C
    is_empty = True
    for chunk in chunks:
        is_empty = False
        sections = w3c_sections(chunk, layout) if has_headers else [(layout, chunk)]
        for layout, text in sections:
            yield Passage(path, layout, text)
    if is_empty:
        yield Passage(path, layout, b"")


def _groups(passages: Iterable[Passage]) -> Iterator[list[Passage]]:
    """Gather passages of one layout, since each batch has a fixed cost."""
    group: list[Passage] = []
    size = 0
    for passage in passages:
        if group and passage.layout != group[0].layout:
            yield group
            group, size = [], 0
        group.append(passage)
        size += len(passage.text)
        if size >= files.CHUNK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _line_edges(group: Sequence[Passage]) -> np.ndarray:
    """Return the number of the first line of each passage, then a number past the last line."""
    counts = [passage.text.count(b"\n") for passage in group[:-1]]
    return np.cumsum([0, *counts, len(group[-1].text)])


def _read_requests(
    group: Sequence[Passage], options: LogOptions
) -> tuple[Lines, np.ndarray, Fields]:
    """Return the lines, the numbers of those that should be requests, and the requests."""
    lines = split_lines(b"".join([*(passage.text for passage in group), PADDING]))
    entries = np.flatnonzero(~(lines.is_blank | lines.is_comment))
    layout, wanted = group[0].layout, entries
    if layout == W3C or not len(entries):  # nothing can be read before a #Fields line
        layout, wanted = COMBINED, entries[:0]
    else:
        layout = with_chosen_fields(layout, options.client, options.user_field)
    fields = (scan_json if layout.is_json else scan)(lines, wanted, layout)
    return lines, entries, decode(fields, layout, options)


def _parse_group(group: Sequence[Passage], cleaner: Cleaner) -> Batch:
    lines, entries, (parsed, columns) = _read_requests(group, cleaner.options)
    dropped, robots_txt = cleaner.classify(columns)
    categorical = {"method", "host"}
    requests = pl.DataFrame(
        {
            name: (_categorical if name in categorical else Coded.expand)(columns[name])
            for name in COLUMNS
        }
        | {"dropped": dropped}
    )

    rows = np.flatnonzero(dropped.is_null().to_numpy())
    client, agent, user, url, host = (
        columns[name].take(rows) for name in ("client", "user_agent", "user", "url", "host")
    )
    site = host.map(site_names)
    views = pl.DataFrame(
        {
            "user": _categorical(cleaner.users(client, agent, user)),
            "time": requests["time"].gather(rows),
            "page": _categorical(cleaner.pages(url)),
            "site": _categorical(site),
        }
    )
    clients, agents = (columns[name].take(robots_txt).expand() for name in ("client", "user_agent"))
    summary = Summary(
        list(_tallies(group, lines, entries, parsed)),
        pl.DataFrame({"client": clients, "visitor": visitor_names(clients, agents)}),
        _counted(client),
        _counted(site),
    )
    return Batch(requests, views, summary)


def _categorical(column: Coded) -> pl.Series:
    return column.map(lambda values: values.cast(pl.Categorical)).expand()


def _counted(column: Coded) -> pl.DataFrame:
    counts = np.bincount(column.codes, minlength=len(column.values))
    return pl.DataFrame({"name": column.values, "views": counts})


def _tallies(
    group: Sequence[Passage], lines: Lines, entries: np.ndarray, parsed: np.ndarray
) -> Iterator[Tally]:
    is_malformed = np.zeros(len(lines.starts), dtype=bool)
    is_malformed[entries] = True
    is_malformed[parsed] = False
    texts = lines.decoded(np.flatnonzero(is_malformed), _MAX_SHOWN_BYTES)
    is_blank, is_comment = lines.is_blank, lines.is_comment
    edges = _line_edges(group)
    n_shown = 0
    for passage, start, stop in zip(group, edges, edges[1:], strict=False):
        malformed = np.flatnonzero(is_malformed[start:stop])
        yield Tally(
            passage.path,
            passage.layout.name,
            len(is_blank[start:stop]),
            int(is_blank[start:stop].sum()),
            int(is_comment[start:stop].sum()),
            malformed,
            texts.slice(n_shown, len(malformed)),
        )
        n_shown += len(malformed)

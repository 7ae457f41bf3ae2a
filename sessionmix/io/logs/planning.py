"""Cut a log into pieces that can be parsed apart, in the order of one stream."""

import os
from itertools import pairwise
from typing import Any

import numpy as np

from sessionmix.io.logs import files
from sessionmix.io.logs.formats import W3C, detect_format
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.passages import groups_of, passages_of, read_group

_USUAL_EXPANSION = 10
_DATING_BYTES = 2**12

Piece = list[tuple[files.Span, Layout]]
"""Consecutive parts of the log, each with the layout of its file."""


def plan_pieces(paths: Any, options: LogOptions, piece_bytes: int | None = None) -> list[Piece]:
    """Cut the log into pieces of about ``piece_bytes`` of text, with the oldest file first.

    Small files share a piece. A gzip or W3C file can only be read from its start, so is not cut.
    """
    piece_bytes = piece_bytes or files.CHUNK_BYTES
    found = files.find_files(paths)
    layouts, heads = [], []
    for path in found:
        head = files.read_head(path)
        layouts.append(options.layout or detect_format(head))
        heads.append(head[: head.find(b"\n", _DATING_BYTES) + 1 or None])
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
        for passage in passages_of(files.Span(path), layout, [head])
    )
    first_times: dict[str, int] = {}
    for group in groups_of(passages):
        reading = read_group(group, options)
        rows = np.searchsorted(reading.requests.line, reading.edges)
        for passage, (start, stop) in zip(group, pairwise(rows), strict=True):
            if start < stop:
                first_times.setdefault(passage.path, reading.requests.time[start])
    return sorted(range(len(paths)), key=lambda index: first_times.get(paths[index], 0))

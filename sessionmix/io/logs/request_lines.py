"""Take the method, URL and host from request lines."""

import re

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix.io.logs.columns import Coded
from sessionmix.sessions.spans import Spans

_ORIGIN = re.compile(r"[a-zA-Z]+://([^/?]*)/?")
_PROTOCOL = frozen(list(b"HTTP/"), np.uint8)
_SPACE, _A, _Z = b" az"
_LOWER_CASE = 32


def split_requests(requests: Spans) -> tuple[Spans, Spans]:
    """Return the method and URL of each ``GET /a b HTTP/1.1``, or nothing if it is no such line."""
    text, starts, _ = requests
    bounds = np.empty((3, len(starts)), np.int64)
    _split_requests(*map(frozen, requests), bounds)
    return Spans(text, starts, bounds[0]), Spans(text, bounds[1], bounds[2])


@kernel
def _split_requests(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray, bounds: np.ndarray
) -> None:
    """Fill ``bounds[:, row]`` with the method's end, and the URL's start and end."""
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        method_end = start
        while method_end < end and text[np.uint64(method_end)] > _SPACE:
            method_end += 1
        url_start = method_end
        while url_start < end and text[np.uint64(url_start)] == _SPACE:
            url_start += 1
        while end > url_start and text[np.uint64(end - 1)] == _SPACE:
            end -= 1
        last_word = end
        while last_word > url_start and text[np.uint64(last_word - 1)] != _SPACE:
            last_word -= 1
        is_protocol = end - last_word >= len(_PROTOCOL)
        for place in range(len(_PROTOCOL) if is_protocol else 0):
            is_protocol &= text[np.uint64(last_word + place)] == _PROTOCOL[place]
        if is_protocol:
            end = last_word
            while end > url_start and text[np.uint64(end - 1)] == _SPACE:
                end -= 1
        if url_start == end or not _A <= (text[np.uint64(start)] | _LOWER_CASE) <= _Z:
            method_end = url_start = end = start
        bounds[0, row], bounds[1, row], bounds[2, row] = method_end, url_start, end


def with_query(path: str, query: str) -> str:
    """Join a path and a query that were logged apart."""
    return f"{path}?{query.removeprefix('?')}" if query else path


def split_origins(url: Coded, host: Coded) -> tuple[Coded, Coded]:
    """Move the host of each absolute URL to the host column, unless that has one already."""
    if max(url.values, default="") < "A":  # paths sort before schemes
        return url, host
    url, origin = url.split(_split_origin, 2)
    return url, host.otherwise(origin.distinct())


def _split_origin(url: str) -> tuple[str, str]:
    origin = _ORIGIN.match(url)
    return ("/" + url[origin.end() :], origin[1]) if origin else (url, "")

"""Turn the fields of lines, as they were written, into requests."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sessionmix._compute.jit import frozen, kernel
from sessionmix.io.logs import addresses
from sessionmix.io.logs.columns import Coded
from sessionmix.io.logs.escapes import unescape
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.scanner import Fields
from sessionmix.io.logs.times import NO_TIME, common_log_times, parse_times
from sessionmix.sessions.hashing import Spans, factorize_spans

MISSING = -1
_NOT_A_NUMBER = -2
_ZERO = ord("0")
_NOT_TEXT = ("time", "date", "status", "bytes", "surplus")
_ORIGIN = re.compile(r"[a-zA-Z]+://([^/?]*)/?")


class Requests(NamedTuple):
    """A row for each line that could be read. Numbers that a line lacks are ``MISSING``."""

    line: np.ndarray
    time: np.ndarray
    """Microseconds since 1970."""
    status: np.ndarray
    bytes: np.ndarray
    client: Coded
    method: Coded
    url: Coded
    referrer: Coded
    user_agent: Coded
    host: Coded
    user: Coded
    """The field that the caller chose to name users."""

    def take(self, rows: np.ndarray) -> "Requests":
        """Return these rows."""
        return Requests._make(column.take(rows) for column in self)

    def merged_with(self, other: "Requests") -> "Requests":
        """Return the rows of both, in the order of their lines."""
        both = Requests._make(map(_concatenate, self, other))
        return both.take(np.argsort(both.line))


def _concatenate(first: Any, second: Any) -> Any:
    if not isinstance(first, Coded):
        return np.concatenate([first, second])
    codes = np.concatenate([first.codes, second.codes + len(first.values)])
    return Coded(codes, first.values + second.values)


def decode(fields: Fields, layout: Layout, options: LogOptions) -> Requests:
    """Return the requests of the lines whose values make sense."""
    spans, n_rows = fields.spans, len(fields.lines)
    absent = Coded.absent(n_rows)
    texts = {role: _texts(spans, role, layout) for role in spans if role not in _NOT_TEXT}
    time = _times(spans, layout, options.time_zone)
    status, size = _integers(spans.get("status"), n_rows), _integers(spans.get("bytes"), n_rows)
    is_valid = (time != NO_TIME) & (status >= MISSING) & (status < 1000) & (size >= MISSING)
    if "surplus" in spans:
        is_valid &= spans["surplus"].starts == spans["surplus"].ends

    if "prefix" in texts:
        parts = texts["prefix"].split(addresses.split_prefix, 3)
        texts = dict(zip(("host", "client", "user"), parts, strict=True)) | texts
        is_valid &= texts["client"].numbers(bool)
    if "request" in texts:
        texts["method"], texts["url"] = texts["request"].split(_split_request, 2)
        texts["method"] = texts["method"].distinct()
    elif "query" in texts:
        texts["url"] = texts["url"].combine(texts["query"], _with_query)
    texts["url"], texts["host"] = _split_origins(texts["url"], texts.get("host", absent))
    texts["client"] = (_chains(texts) or absent).map(partial(addresses.choose_hop, options.hop))

    columns = {name: texts.get(name, absent) for name in Requests._fields[4:]}
    requests = Requests(fields.lines, time, status, size, **columns)
    return requests if is_valid.all() else requests.take(np.flatnonzero(is_valid))


def _texts(spans: dict[str, Spans], role: str, layout: Layout) -> Coded:
    codes, values = factorize_spans(spans[role])
    return Coded(codes, unescape(values, role, layout.escapes))


def _times(spans: dict[str, Spans], layout: Layout, time_zone: str) -> np.ndarray:
    if "date" in spans:
        texts = _texts(spans, "date", layout).combine(_texts(spans, "time", layout), "{} {}".format)
        return parse_times(texts, layout.time_format, time_zone)
    if layout.time_format:
        return parse_times(_texts(spans, "time", layout), layout.time_format, time_zone)
    text, starts, ends = spans["time"]
    times = common_log_times(spans["time"])
    if len(rest := np.flatnonzero(times == NO_TIME)):
        texts = Coded(*factorize_spans(Spans(text, starts[rest], ends[rest])))
        times[rest] = parse_times(texts, None, time_zone)
    return times


def _integers(spans: Spans | None, n_rows: int) -> np.ndarray:
    numbers = np.full(n_rows, MISSING, np.int64)
    if spans is not None:
        _read_integers(*map(frozen, spans), numbers)
    return numbers


@kernel
def _read_integers(
    text: np.ndarray, starts: np.ndarray, ends: np.ndarray, numbers: np.ndarray
) -> None:
    for row in range(len(starts)):
        number = 0
        for place in range(starts[row], ends[row]):
            digit = np.int64(text[np.uint64(place)]) - _ZERO
            if not (0 <= digit <= 9 and number < 10**17):
                number = _NOT_A_NUMBER
                break
            number = 10 * number + digit
        if starts[row] < ends[row]:
            numbers[row] = number


def _split_request(text: str) -> tuple[str, str]:
    """Return the method and URL of ``GET /a b HTTP/1.1``, or nothing if it is no such line."""
    method, _, rest = text.partition(" ")
    url, protocol, version = rest.rpartition(" HTTP/")
    url = (url if protocol else version).strip()
    return (method, url) if url and method[:1].isalpha() and method.isprintable() else ("", "")


def _with_query(path: str, query: str) -> str:
    return f"{path}?{query.removeprefix('?')}" if query else path


def _split_origins(url: Coded, host: Coded) -> tuple[Coded, Coded]:
    """Move the host of each absolute URL to the host column."""
    if not all(text.startswith("/") for text in url.values):
        url, origin = url.split(_split_origin, 2)
        host = host.combine(origin.distinct(), lambda logged, asked: logged or asked)
    return url, host.distinct().map(addresses.host_name).distinct()


def _split_origin(url: str) -> tuple[str, str]:
    origin = _ORIGIN.match(url)
    return ("/" + url[origin.end() :], origin[1]) if origin else (url, "")


def _chains(texts: dict[str, Coded]) -> Coded | None:
    """Return the forwarded addresses, followed by the one that connected."""
    chain = texts.get("client")
    if peer := texts.get("client_and_port"):
        peer = peer.map(addresses.without_port).distinct()
        chain = chain.combine(peer, lambda client, peer: client or peer) if chain else peer
    forwarded = texts.get("forwarded")
    if forwarded is None and "maybe_forwarded" in texts:
        forwarded = texts["maybe_forwarded"].map(addresses.address_list)
    if chain and forwarded and any(forwarded.values):
        return forwarded.combine(chain, "{},{}".format)
    return chain or forwarded

"""Turn the fields of lines, as they were written, into requests."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.addresses import address_lists, choose_hop, split_prefix, without_port
from sessionmix.io.logs.columns import Coded, Fields
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.options import LogOptions
from sessionmix.io.logs.times import parse_times

COLUMNS = ("client", "time", "method", "url", "status", "bytes", "referrer", "user_agent", "host")

_ESCAPE = re.compile(rb'\\(?:x([0-9a-fA-F]{2})|u00([0-7][0-9a-fA-F])|(["\\bfnrtv]))')
_CONTROLS = bytes.maketrans(b"bfnrtv", b"\b\f\n\r\t\v")
_ORIGIN = r"^[a-zA-Z]+://([^/?]*)"


def decode(fields: Fields, layout: Layout, options: LogOptions) -> Fields:
    """Return ``COLUMNS`` and ``user`` for the lines whose values make sense."""
    raw = {
        role: column.map(partial(_unescape, role=role, escapes=layout.escapes))
        for role, column in fields.columns.items()
    }
    absent = Coded.absent(len(fields.lines))
    is_valid = np.ones(len(fields.lines), dtype=bool)

    if prefix := raw.pop("prefix", None):
        for part in split_prefix(prefix.values):
            raw.setdefault(part.name, Coded(prefix.codes, part))
        is_valid &= raw["client"].test(pl.Series.is_not_null)
        raw["user"] = raw["user"].map(_null_if_empty)
    if "request" in raw:
        raw["method"], raw["url"] = _split_request(raw["request"])
    elif "query" in raw:
        raw["url"] = raw["url"].combine(raw["query"], lambda url, query: _join(url, "?", query))
    raw["url"], raw["host"] = _split_origin(raw["url"], raw.get("host", absent))

    columns = {name: raw.get(name, absent) for name in (*COLUMNS, "user")}
    columns["client"] = _client(raw, options.hop) or absent
    columns["time"] = _time(raw, layout, options.time_zone)
    is_valid &= columns["time"].test(pl.Series.is_not_null)
    for name, dtype in (("status", pl.Int16), ("bytes", pl.Int64)):
        texts = columns[name].values
        columns[name] = Coded(columns[name].codes, texts.cast(dtype, strict=False))
        if columns[name].values.null_count() > texts.null_count():
            is_valid &= (columns[name].values.is_null() == texts.is_null()).to_numpy()[
                columns[name].codes
            ]
    if is_valid.all():
        return Fields(fields.lines, columns)
    rows = np.flatnonzero(is_valid)
    return Fields(fields.lines[rows], {name: column.take(rows) for name, column in columns.items()})


def _null_if_empty(texts: pl.Series) -> pl.Series:
    return texts.set(texts.is_in(["", "-"]).fill_null(False), None)


def _join(left: pl.Series, separator: str, right: pl.Series) -> pl.Series:
    return (left + separator + right.str.strip_prefix(separator)).fill_null(left)


def _unescape(texts: pl.Series, role: str, escapes: str) -> pl.Series:
    if role in ("time", "date", "prefix"):
        return texts
    texts = _null_if_empty(texts)
    if role in ("status", "bytes"):
        return texts
    is_url = role in ("request", "url", "query", "referrer")
    if escapes == "cloudfront" and is_url:
        texts = texts.str.replace_all(r"%25([0-9a-fA-F]{2})", "%${1}")
    elif escapes == "cloudfront":  # older logs escape twice
        texts = _rewrite(texts, "%", lambda text: unquote(unquote(text)))
    elif escapes == "iis" and role == "user_agent":
        texts = texts.str.replace_all("+", " ", literal=True)
    elif escapes == "backslash" or role == "forwarded":
        texts = _rewrite(texts, "\\", _undo_backslashes)
    if is_url:  # bytes that are not UTF-8, as a browser would send them
        texts = _rewrite(texts, "\\x", partial(re.sub, r"\\x(?=[89a-fA-F][0-9a-fA-F])", "%"))
    return texts


def _rewrite(texts: pl.Series, sign: str, function: Callable[[str], str]) -> pl.Series:
    """Apply a Python function to the few texts that hold ``sign``."""
    places = texts.str.contains(sign, literal=True).fill_null(False).arg_true()
    if places.is_empty():
        return texts
    return texts.clone().scatter(places, list(map(function, texts.gather(places))))


def _undo_backslashes(text: str) -> str:
    def undo(escape: re.Match[bytes]) -> bytes:
        digits = escape[1] or escape[2]
        return bytes([int(digits, 16)]) if digits else escape[3].translate(_CONTROLS)

    return _ESCAPE.sub(undo, text.encode()).decode(errors="backslashreplace")


def _split_request(request: Coded) -> tuple[Coded, Coded]:
    """Return the method and URL of ``GET /a b HTTP/1.1``, or nulls if it is no such line."""
    method, rest = request.values.str.splitn(" ", 2).struct.unnest()
    url = rest.str.replace(r" +HTTP/[\d.]+ *$", "")
    is_request = method.str.contains(r"^[A-Za-z][\w-]*$") & url.is_not_null()
    is_other = ~is_request.fill_null(False)
    return Coded(request.codes, method.set(is_other, None)), Coded(
        request.codes, url.set(is_other, None)
    )


def _split_origin(url: Coded, host: Coded) -> tuple[Coded, Coded]:
    """Move the host of each absolute URL to the host column."""
    if not url.values.str.starts_with("/").all():
        origin = url.map(lambda urls: urls.str.extract(_ORIGIN))
        host = host.combine(origin, lambda logged, asked: logged.fill_null(asked))
        url = url.map(lambda urls: urls.str.replace(_ORIGIN + "/?", "/"))
    return url, host.map(host_names)


def host_names(hosts: pl.Series) -> pl.Series:
    """Return hosts in lower case and without a port."""
    return _null_if_empty(without_port(hosts).str.to_lowercase().str.strip_suffix("."))


def _client(raw: dict[str, Coded], hop: int | None) -> Coded | None:
    """Choose from the chain of the forwarded addresses and then the one that connected."""
    chain = raw.get("client")
    if peer := raw.get("client_and_port"):
        peer = peer.map(without_port)
        chain = chain.combine(peer, pl.Series.fill_null) if chain else peer
    forwarded = raw.get("forwarded")
    if forwarded is None and "maybe_forwarded" in raw:
        forwarded = raw["maybe_forwarded"].map(address_lists)
    if chain and forwarded and forwarded.values.count():
        chain = forwarded.combine(chain, lambda far, near: _join(far, ",", near).fill_null(near))
    chain = chain or forwarded
    return chain and chain.map(lambda chains: choose_hop(_null_if_empty(chains), hop))


def _time(raw: dict[str, Coded], layout: Layout, time_zone: str) -> Coded:
    time = raw["time"]
    if "date" in raw:
        time = raw["date"].combine(time, lambda date, clock: date + " " + clock)
    return time.map(lambda texts: parse_times(texts, layout.time_format, time_zone))

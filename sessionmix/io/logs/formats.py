"""The formats that are known by name, and how to tell which one a file has."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from sessionmix.io.logs.format_strings import parse_format_string
from sessionmix.io.logs.layout import QUOTED, UNTIL, WORD, Layout, Step, roles_of, variable_name


def _words(names: str, separator: str = " ") -> tuple[Step, ...]:
    return tuple(Step(name, WORD, separator) for name in names.split())


def _json(name: str, roles: Mapping[str, str]) -> Layout:
    return Layout(name, (), dict(roles), escapes="json")


def _load_balancer(name: str, first_fields: str, n_optional: int) -> Layout:
    steps = _words(
        f"{first_fields} elb remote_addr_and_port target request_processing_time "
        "target_processing_time response_processing_time status target_status_code "
        "received_bytes bytes_sent request http_user_agent"
    )
    return Layout(name, steps, roles_of(step.name for step in steps), n_optional)


_COMBINED_STEPS = (
    Step("", UNTIL, " ["),
    Step("time_local", UNTIL, "] "),
    *_words("request status body_bytes_sent"),
    *(Step(name, QUOTED, " ") for name in ("http_referer", "http_user_agent", "extra")),
)
COMBINED = Layout(
    "Common or Combined",
    _COMBINED_STEPS,
    roles_of(step.name for step in _COMBINED_STEPS) | {"prefix": "", "maybe_forwarded": "extra"},
    n_optional=3,
)
W3C = Layout("W3C", (), {})
"""Stands for the layouts that the file's own ``#Fields`` lines give."""

_CADDY = {
    "client": "request.client_ip|request.remote_ip",
    "client_and_port": "request.remote_addr",
    "forwarded": "request.headers.Cf-Connecting-Ip|request.headers.X-Forwarded-For",
    "time": "ts",
    "method": "request.method",
    "url": "request.uri",
    "status": "status",
    "bytes": "size",
    "referrer": "request.headers.Referer",
    "user_agent": "request.headers.User-Agent",
    "host": "request.host",
}
_TRAEFIK = {
    "client": "ClientHost",
    "forwarded": "request_Cf-Connecting-Ip|request_X-Forwarded-For",
    "time": "StartUTC|StartLocal|time",
    "method": "RequestMethod",
    "url": "RequestPath",
    "status": "DownstreamStatus",
    "bytes": "DownstreamContentSize",
    "referrer": "request_Referer",
    "user_agent": "request_User-Agent",
    "host": "RequestHost",
}
_NAMED = {
    "common": COMBINED,
    "combined": COMBINED,
    "w3c": W3C,
    "iis": W3C,
    "cloudfront": W3C,
    "alb": _load_balancer("ALB", "type time", 0),
    "elb": _load_balancer("ELB", "time", 1),
    "caddy": _json("Caddy", _CADDY),
    "traefik": _json("Traefik", _TRAEFIK),
}
_MAPPABLE = (
    *("client", "forwarded", "time", "request", "method", "url", "query", "status", "bytes"),
    *("referrer", "user_agent", "host"),
)
_SIGNS = {
    "w3c": re.compile(rb"#Fields:", re.IGNORECASE),
    "alb": re.compile(rb"[a-z0-9]+ \d{4}-\d\d-\d\dT\S+ \S+ \S+:\d+ "),
    "elb": re.compile(rb"\d{4}-\d\d-\d\dT\S+ \S+ \S+:\d+ "),
    "iis": re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+ [A-Z]+ /"),
    "combined": re.compile(rb'[^{#[][^[]* \[[^][]{10,40}\] "'),
}
_W3C_NAMES = {
    "c-ip": "remote_addr",
    "x-forwarded-for": "http_x_forwarded_for",
    "cs-method": "request_method",
    "cs-uri": "request_uri",
    "cs-uri-stem": "uri",
    "cs-uri-query": "args",
    "sc-status": "status",
    "sc-bytes": "bytes_sent",
    "cs-host": "http_host",
    "x-host-header": "host",
}
# The look-behind keeps out a URL or user agent that quotes a header.
_FIELDS_LINE = re.compile(rb"#(?<![^\n]#)(?i:Fields):([^\n]*)\n")
_ENTRY = re.compile(rb"^[^#\s].*", re.MULTILINE)


def resolve_format(format: Any) -> Layout | None:
    """Return the layout that the ``format`` argument asks for, or None for "auto"."""
    if isinstance(format, Mapping):
        for role, key in format.items():
            if role not in _MAPPABLE or not isinstance(key, str):
                raise ValueError(
                    f"format maps {role!r} to {key!r}. Map some of {', '.join(_MAPPABLE)} to the "
                    "keys that hold them, such as 'request.uri'."
                )
        return _json("given JSON", format)
    if isinstance(format, str):
        if format.lower() in ("auto", *_NAMED):
            return _NAMED.get(format.lower())
        if "%" in format or "$" in format:
            return parse_format_string(format)
    raise ValueError(
        f"format={format!r} is not known. Pass 'auto', {', '.join(map(repr, _NAMED))}, an Apache "
        "or nginx format string, or a dict of JSON keys."
    )


def detect_format(head: bytes) -> Layout:
    """Return the layout of the first line that has a known one, or else Combined."""
    for line in io.BytesIO(head):
        if layout := _detect_json(line):
            return layout
        for name, sign in _SIGNS.items():
            if sign.match(line):
                return _NAMED[name]
    return COMBINED


def _detect_json(line: bytes) -> Layout | None:
    entry = {}
    if line.lstrip().startswith(b"{"):
        with suppress(ValueError, RecursionError):
            entry = json.loads(line)
    if isinstance(entry.get("request"), dict):
        return _NAMED["caddy"] if "uri" in entry["request"] else None
    if "RequestPath" in entry:
        return _NAMED["traefik"]
    roles = roles_of(entry)
    is_log = "time" in roles and not {"request", "url"}.isdisjoint(roles)
    return _json("nginx JSON", roles) if is_log else None


def w3c_sections(text: bytes, layout: Layout) -> Iterator[tuple[Layout, bytes]]:
    """Cut ``text`` where its fields change. ``layout`` is in force where the text starts."""
    start, names = 0, " ".join(step.name for step in layout.steps).strip()
    for header in _FIELDS_LINE.finditer(text):
        following = " ".join(header[1].decode(errors="backslashreplace").split())
        if following != names and _ENTRY.search(text, start, header.start()):
            yield _w3c_section(names, text[start : header.start()])
            start = header.start()
        names = following
    yield _w3c_section(names, text[start:])


def _w3c_section(names: str, text: bytes) -> tuple[Layout, bytes]:
    entries = islice(_ENTRY.finditer(text), 5)
    has_tabs = any(entry[0].count(b"\t") == names.count(" ") for entry in entries)
    return _w3c_layout(names, has_tabs) if names else W3C, text


@lru_cache
def _w3c_layout(names: str, has_tabs: bool) -> Layout:
    is_cloudfront = "x-edge-" in names
    fields = {}
    for name in names.split():
        header = re.fullmatch(r"cs\((.+)\)", name.lower())
        known = f"http_{variable_name(header[1])}" if header else _W3C_NAMES.get(name.lower())
        fields[known or name.lower()] = name
    return Layout(
        "W3C",
        (*_words(names, "\t" if has_tabs or is_cloudfront else " "), Step("")),
        {role: fields[known] for role, known in roles_of(fields).items()} | {"surplus": ""},
        n_optional=1,
        escapes="cloudfront" if is_cloudfront else "iis",
    )


IIS_DEFAULT = _w3c_layout(
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
    "cs(Referer) sc-status sc-substatus sc-win32-status time-taken",
    has_tabs=False,
)
"""The fields that IIS logs unless told otherwise. It serves for lines that lost their header."""

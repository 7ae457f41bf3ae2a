"""Turn an Apache ``LogFormat`` or an nginx ``log_format`` string into a layout."""

import re
from itertools import zip_longest
from typing import NamedTuple

from sessionmix.io.logs.layout import (
    BEFORE,
    LIST,
    UNTIL,
    WORD,
    Layout,
    Step,
    roles_of,
    variable_name,
)

_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_APACHE_DIRECTIVE = re.compile(r"%[<>!,\d]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[a-zA-Z%])")
_QUOTED = re.compile(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)["]""", re.DOTALL)
_APACHE_NAMES = {
    "a": "remote_addr",
    "h": "remote_host",
    "l": "remote_logname",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "s": "status",
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "v": "server_name",
    "V": "host",
}
_APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": ""}
_FRACTIONS = {"msec_frac": "%3f", "usec_frac": "%6f"}
_URL_PARTS = ("uri", "document_uri", "request_uri")
_SPELLED_LIKE = {
    "time_local": "10/Oct/2000:13:55:36 -0700",
    "time_iso8601": "2000-10-10T13:55:36-07:00",
    "request": "GET x HTTP",
}


class _Field(NamedTuple):
    name: str
    after: str = ""
    time_format: str | None = None


def parse_format_string(text: str) -> Layout:
    """Return the layout of a format string, or of the whole directive that holds one."""
    text = text.strip()
    if re.match(r"(?i)(LogFormat|log_format)\s", text):
        text = "".join(single or double for single, double in _QUOTED.findall(text))
    text = text.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n")
    is_nginx = _NGINX_VARIABLE.search(text) is not None
    fields = _join_parts(_nginx_fields(text) if is_nginx else _apache_fields(text))
    if not fields[0].after:
        del fields[0]
    steps = tuple(_step(field, following) for field, following in zip_longest(fields, fields[1:]))
    roles = roles_of(step.name for step in steps)
    formats = (field.time_format for field in fields if field.name == roles.get("time"))
    # Apache writes nothing for an empty query, so such a line ends a field early.
    ends_early = len(steps) > 1 and steps[-1] == Step("args") and steps[-2].until in (" ", "\t")
    if ends_early:
        steps = (*steps[:-2], steps[-2]._replace(kind=WORD), steps[-1])
    return Layout("given", steps, roles, int(ends_early), next(formats, None))


def _nginx_fields(text: str) -> list[_Field]:
    first, *rest = _NGINX_VARIABLE.split(text)
    triples = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return [_Field("", first), *(_Field((a or b).lower(), after) for a, b, after in triples)]


def _apache_fields(text: str) -> list[_Field]:
    first, *rest = _APACHE_DIRECTIVE.split(text)
    fields = [_Field("", first)]
    for argument, letter, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        argument = re.sub(r"^(begin|end)(:|$)", "", argument or "")
        if letter == "%":
            fields[-1] = fields[-1]._replace(after=f"{fields[-1].after}%{after}")
        elif letter == "t" and not argument:
            fields[-1] = fields[-1]._replace(after=fields[-1].after + "[")
            fields.append(_Field("time_local", "]" + after))
        elif letter == "t" and argument in ("sec", "msec", "usec", "%s"):
            fields.append(_Field("msec", after))
        elif letter == "t":
            fields.append(_Field("time", after, _FRACTIONS.get(argument, argument)))
        elif letter in _APACHE_PREFIXES:
            fields.append(_Field(_APACHE_PREFIXES[letter] + variable_name(argument), after))
        elif (letter, argument) == ("p", "remote"):
            fields.append(_Field("remote_port", after))
        elif (letter, argument) == ("a", "c"):
            fields.append(_Field("realip_remote_addr", after))
        else:
            fields.append(_Field(_APACHE_NAMES.get(letter, f"%{letter}"), after))
    return fields


def _join_parts(fields: list[_Field]) -> list[_Field]:
    """Make one field of neighbours that cannot be told apart, or that spell one value."""
    joined = fields[:1]
    for field in fields[1:]:
        last = joined[-1]
        if last.name == "msec" and field.time_format in _FRACTIONS.values():
            joined[-1] = last._replace(after=field.after)
        elif last.time_format and field.time_format:
            time_format = last.time_format + last.after.replace("%", "%%") + field.time_format
            joined[-1] = field._replace(time_format=time_format)
        elif last.name in _URL_PARTS and field.name in ("is_args", "args", "query_string"):
            is_adjacent = last.after in ("", "?")
            joined[-1:] = [_Field("request_uri", field.after)] if is_adjacent else [last, field]
        elif (last.after, field.name) == (":", "remote_port"):
            joined[-1] = _Field("remote_addr_and_port", field.after)
        else:
            joined.append(field)
    return joined


def _step(field: _Field, following: _Field | None) -> Step:
    if following is not None and not field.after:
        if following.name in _URL_PARTS:
            return Step(field.name, BEFORE, "/")
        raise ValueError(
            f"format has nothing between the fields {field.name} and {following.name}, so they "
            "cannot be told apart. Write one field in place of the two."
        )
    if field.name.startswith("upstream_") or field.name.endswith("forwarded_for"):
        return Step(field.name, LIST if field.after.startswith(" ") else UNTIL, field.after)
    example = (field.time_format or "").replace("%T", "%H:%M:%S").replace("%F", "%Y-%m-%d")
    example = _SPELLED_LIKE.get(field.name, example)
    return Step(field.name, UNTIL, field.after, example.count(field.after) if field.after else 0)

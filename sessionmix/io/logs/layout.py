"""Describe the fields of a log line, and say which role each one plays."""

from collections.abc import Iterable
from typing import NamedTuple

# How a field ends.
UNTIL = 0  # at the text that follows it, which is consumed
BEFORE = 1  # at the text that follows it, which starts the next field
LIST = 2  # as UNTIL, but "a, b" and "a : b" are one value
WORD = 3  # at a separator, or at its closing quote if it starts with a quote
QUOTED = 4  # the next quoted word or dash; other words before it are passed over

# Fields are named as nginx names its variables. For each role, the first name present wins.
_NAMES_BY_ROLE = {
    "client": "remote_addr realip_remote_addr remote_host",
    "client_and_port": "remote_addr_and_port",
    "forwarded": "http_cf_connecting_ip http_true_client_ip http_x_forwarded_for "
    "proxy_add_x_forwarded_for http_x_real_ip proxy_protocol_addr",
    "date": "date",
    "time": "msec time_iso8601 time_local time timestamp @timestamp",
    "request": "request",
    "method": "request_method",
    "url": "request_uri uri document_uri",
    "query": "args query_string",
    "status": "status",
    "bytes": "body_bytes_sent bytes_sent",
    "referrer": "http_referer http_referrer",
    "user_agent": "http_user_agent",
    "host": "host http_host server_name",
}


class Step(NamedTuple):
    """One field. It ends at the first ``until`` after ``skips`` of them, or with the line."""

    name: str
    kind: int = UNTIL
    until: str = ""
    skips: int = 0


class Layout(NamedTuple):
    """Everything that is needed to read lines of one format."""

    name: str
    steps: tuple[Step, ...]
    roles: dict[str, str]
    """The name of the field that plays each role."""
    n_optional: int = 0
    """How many of the last fields a line may lack."""
    time_format: str | None = None
    escapes: str = "backslash"
    """How odd characters are written: "backslash", "iis", "cloudfront" or "json"."""

    @property
    def is_json(self) -> bool:
        return self.escapes == "json"


def variable_name(name: str) -> str:
    """Spell a header, a cookie or a variable as nginx would."""
    return name.lstrip("$").lower().replace("-", "_")


def roles_of(names: Iterable[str]) -> dict[str, str]:
    """Give each role to the best of the fields that are named after nginx's variables."""
    present = set(names)
    roles = {}
    for role, candidates in _NAMES_BY_ROLE.items():
        if name := next((name for name in candidates.split() if name in present), None):
            roles[role] = name
    if "request" in roles or roles.get("url") == "request_uri":
        roles.pop("query", None)  # they hold it already
    if "request" in roles:
        roles.pop("url", None)  # the path may have been rewritten, but the request has not
    return roles


def with_chosen_fields(layout: Layout, client: str | None, user: str | None) -> Layout:
    """Read the client and the user from the fields that the caller named, and check the rest."""
    roles = dict(layout.roles)
    if client is not None:
        roles["chosen_client"] = _find_field(layout, "client", client)
    if user is not None and not (user == "remote_user" and "prefix" in roles):
        roles["user"] = _find_field(layout, "user", user)
    for need, ways in {
        "the time": {"time"},
        "the date": {"date" if layout.name == "W3C" else "time"},
        "the URL": {"request", "url"},
        "the client": {"prefix", "client", "client_and_port", "forwarded", "chosen_client", "user"},
    }.items():
        if ways.isdisjoint(roles):
            raise ValueError(
                f"The {layout.name} format has no field that is known to hold {need}, so its "
                f"lines cannot make sessions. Its fields are: {_listed_fields(layout)}."
            )
    return layout._replace(roles=roles)


def _find_field(layout: Layout, argument: str, name: str) -> str:
    if layout.is_json:
        return name
    wanted = variable_name(name)
    for spelling in (wanted, f"http_{wanted}", f"cookie_{wanted}"):
        for step in layout.steps:
            if variable_name(step.name) == spelling:
                return step.name
    raise ValueError(
        f"{argument}={name!r} is not a field of the {layout.name} format. Pass one of: "
        f"{_listed_fields(layout)}; or pass your server's own format string as format=."
    )


def _listed_fields(layout: Layout) -> str:
    names = layout.roles.values() if layout.is_json else (step.name for step in layout.steps)
    return ", ".join(filter(None, names)) or "none"

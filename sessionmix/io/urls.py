"""The one spelling of a page's URL, which lets the pages of a log and of a site match."""

import re
from collections.abc import Collection
from string import ascii_letters, digits
from urllib.parse import quote, unquote_plus

_UNRESERVED = frozenset(ascii_letters + digits + "-._~")
_SAFE_IN_PATH = "/!$&'()*+,;=:@%"
_PLAIN_PATH = re.compile(r"(?:/[\w\-~!$&'()*+,=:@][\w\-.~!$&'()*+,=:@]*+)*+/?", re.ASCII)
_ORIGIN = re.compile(r"[a-zA-Z][a-zA-Z0-9+.\-]*://[^/]*")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_SESSION_ID = re.compile(r";(?:jsessionid|phpsessid)=[^/;]*", re.IGNORECASE)
_INDEX_FILES = ("/index.html", "/index.htm")


def normalize_url(url: str, keep_parameters: Collection[str] = ()) -> str:
    """Return the label of the page that a URL or a request's path names.

    The label is the path alone, in the normal form of RFC 3986: ``.`` and ``..`` are resolved,
    needless escapes are undone, and the others, including spaces and non-ASCII letters, are
    upper-case ``%XX``. As web servers do, it merges repeated slashes, and takes ``index.html``
    for its folder. Letter case and a final slash are kept. A label is its own label.

    Parameters
    ----------
    url : str
        An absolute URL, or a path with an optional query. ``//a/b`` is a path.
    keep_parameters : collection of str, default=()
        The query parameters that tell pages apart. They are kept, sorted by name.

    Examples
    --------
    >>> normalize_url("https://example.org/docs/../shop/index.html?utm_source=mail#top")
    '/shop/'
    >>> normalize_url("/item?ref=home&id=7", keep_parameters=["id"])
    '/item?id=7'
    """
    if _PLAIN_PATH.fullmatch(url) and not url.endswith(_INDEX_FILES):
        return url or "/"
    path, _, query = url.strip().partition("#")[0].partition("?")
    if origin := _ORIGIN.match(path):
        path = path[origin.end() :]
    if not _PLAIN_PATH.fullmatch(path):
        path = resolve_segments(_SESSION_ID.sub("", _normalize_escapes(path, _SAFE_IN_PATH)))
    if path.endswith(_INDEX_FILES):
        path = path[: path.rindex("/") + 1]
    kept = _kept_query(query, keep_parameters) if query and keep_parameters else ""
    return (path or "/") + kept


def _normalize_escapes(text: str, safe: str) -> str:
    return _ESCAPE.sub(_normalize_escape, quote(text, safe, errors="surrogateescape"))


def _normalize_escape(escape: re.Match[str]) -> str:
    if escape[1] is None:
        return "%25"
    character = chr(int(escape[1], 16))
    # Browsers and link writers disagree on escaping these, and no server tells the two apart.
    return character if character in _UNRESERVED or character in "!$'()*,:@" else escape[0].upper()


def resolve_segments(path: str) -> str:
    """Resolve ``.`` and ``..`` in a path, and merge repeated slashes."""
    segments: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    is_folder = path.rpartition("/")[2] in ("", ".", "..")
    return "/".join(["", *segments, ""] if is_folder else ["", *segments])


def _kept_query(query: str, names: Collection[str]) -> str:
    if isinstance(names, str):
        names = (names,)
    pairs = []
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        if unquote_plus(name, errors="surrogateescape") in names:
            pairs.append((_normalize_parameter(name), _normalize_parameter(value)))
    pairs.sort(key=lambda pair: pair[0])
    return "?" + "&".join(map("=".join, pairs)) if pairs else ""


def _normalize_parameter(text: str) -> str:
    return _normalize_escapes(text.replace("+", " "), "!$'()*,:@%")

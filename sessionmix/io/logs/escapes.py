"""Undo the ways in which servers write odd characters."""

import re
from urllib.parse import unquote

_BACKSLASH_ESCAPE = re.compile(rb'\\(?:x([0-9a-fA-F]{2})|u00([0-7][0-9a-fA-F])|(["\\bfnrtv]))')
_CONTROLS = bytes.maketrans(b"bfnrtv", b"\b\f\n\r\t\v")
_STRAY_BYTE = re.compile(r"\\x(?=[89a-fA-F][0-9a-fA-F])")
_ESCAPED_PERCENT = re.compile(r"%25(?=[0-9a-fA-F]{2})")
_URL_ROLES = ("url", "query", "referrer")


def unescape(texts: list[str], role: str, escapes: str) -> list[str]:
    """Return the texts of one field as the client sent them; see ``Layout.escapes``."""
    is_url = role in _URL_ROLES
    has_backslashes = "\\" in "".join(texts)
    if escapes == "backslash" and has_backslashes:
        texts = [_undo_backslashes(text) if "\\" in text else text for text in texts]
    if escapes == "iis" and role == "user_agent":
        texts = [text.replace("+", " ") for text in texts]
    elif escapes == "cloudfront" and is_url:
        texts = [_ESCAPED_PERCENT.sub("%", text) if "%25" in text else text for text in texts]
    elif escapes == "cloudfront":  # older logs escape twice
        texts = [unquote(unquote(text)) for text in texts]
    if is_url and has_backslashes:  # bytes that are not UTF-8, as a browser would send them
        texts = [_STRAY_BYTE.sub("%", text) if "\\" in text else text for text in texts]
    return texts


def _undo_backslashes(text: str) -> str:
    return _BACKSLASH_ESCAPE.sub(_undo_backslash, text.encode()).decode(errors="backslashreplace")


def _undo_backslash(escape: re.Match[bytes]) -> bytes:
    digits = escape[1] or escape[2]
    return bytes([int(digits, 16)]) if digits else escape[3].translate(_CONTROLS)

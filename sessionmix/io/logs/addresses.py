"""Read the addresses that servers and proxies write."""

import re

_IP = r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*+)"
_NAME = r'[^\s,"]++'
_IS_IP = re.compile(_IP).fullmatch
_IS_BARE_IPV6 = re.compile(r"[0-9a-f]+:[0-9a-f]*:[0-9a-f:]*").fullmatch
_IS_LIST = re.compile(rf"(?:{_IP}|unknown)(?:, ?(?:{_IP}|unknown))*+").fullmatch
_HEAD = re.compile(rf'(?:(?!{_IP} )({_NAME}) )?((?:"[^"]*"|{_NAME}(?:, ?{_NAME})*+)(?: {_NAME})?)')
_HOP = re.compile(r'[^\s,"+]+')
_WRAPPED = re.compile(r"\[([^\]]*)\](?::\d+)?|([^:]+):\d+")
_MAPPED = re.compile(r"(?i)::ffff:(?=\d+\.)")
_IS_INTERNAL = re.compile(
    r"(?i)10\.|127\.|192\.168\.|169\.254\.|172\.(?:1[6-9]|2\d|3[01])\."
    r"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.|::1$|f[cd][0-9a-f]{2}:|fe80:"
).match


def split_prefix(text: str) -> tuple[str, str, str]:
    """Return the host, addresses and user from what precedes the time in a Common line.

    That is ``[host] addresses ident user``, where the user may have spaces. The addresses are
    empty if the text is something else.
    """
    if text.endswith(" - -") and " " not in (client := text[:-4]):
        return "", client, ""
    head, dash, user = text.partition(" - ")
    if not dash:
        head, _, user = [*text.rsplit(" ", 2), "", ""][:3]
    if not user:
        return "", "", ""
    user = "" if user in ("-", '""') else user
    match = _HEAD.fullmatch(head.rstrip())
    return (match[1] or "", match[2], user) if match else ("", "", "")


def address_list(text: str) -> str:
    """Return the text if it looks like an ``X-Forwarded-For`` header."""
    return text if _IS_LIST(text) else ""


def choose_hop(hop: int | None, chain: str) -> str:
    """Return one address of a chain, without its port.

    None picks the first public address, or else the first. A position past either end of a short
    chain picks that end.
    """
    if chain.replace(".", "").isdecimal() or _IS_BARE_IPV6(chain):
        return chain
    hops = [_bare(text) for text in _HOP.findall(chain) if text not in ("-", "unknown")]
    if not hops:
        return ""
    if hop is None:
        return next((text for text in hops if _IS_IP(text) and not _IS_INTERNAL(text)), hops[0])
    return hops[max(-len(hops), min(hop, len(hops) - 1))]


def _bare(address: str) -> str:
    if match := _WRAPPED.fullmatch(address):
        address = match[1] or match[2] or ""
    return address[7:] if _MAPPED.match(address) else address

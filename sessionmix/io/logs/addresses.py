"""Find the client's address among those that servers and proxies write."""

from __future__ import annotations

from sessionmix.io.logs import lazy_polars as pl

_IP = r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)"
_HOP = r'[^\s,"]+'
_NOT_PUBLIC = (
    r"(?i)^(?:10\.|127\.|192\.168\.|169\.254\.|172\.(?:1[6-9]|2\d|3[01])\."
    r"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])\.|::1$|f[cd][0-9a-f]{2}:|fe80:)"
)


def split_prefix(prefixes: pl.Series) -> pl.DataFrame:
    """Split what precedes the time in a Common line into host, client and user.

    That is ``[host] addresses ident user``, where the addresses may be a list and the user may
    have spaces. The client is null where the text is something else.
    """
    plain = prefixes.str.strip_suffix(" - -")
    if not plain.str.contains(" ", literal=True).any():
        nothing = pl.Series(dtype=pl.String).extend_constant(None, len(plain))
        client = plain.set(plain == prefixes, None)
        return pl.DataFrame({"host": nothing, "client": client, "user": nothing})
    text = pl.col("text")
    by_dash = text.str.extract_groups(r"^(?P<head>.+?) +- +(?P<user>.+)$")
    by_count = text.str.extract_groups(r"^(?P<head>.+) +\S+ +(?P<user>\S+)$")
    parts = pl.when(text.str.contains(" - ", literal=True)).then(by_dash).otherwise(by_count)
    head = pl.col("head")
    host = head.str.extract(rf"^({_HOP}) ")
    host = pl.when(~host.str.contains(rf"^{_IP}$")).then(host)
    client = head.str.slice((host.str.len_chars() + 1).fill_null(0))
    is_chain = client.str.contains(rf'^(?:"[^"]*"|{_HOP}(?:, ?{_HOP})*)(?: {_HOP})?$')
    frame = prefixes.to_frame("text").select(parts.struct.unnest())
    return frame.select(host=host, client=pl.when(is_chain).then(client), user="user")


def address_lists(texts: pl.Series) -> pl.Series:
    """Keep the texts that look like an ``X-Forwarded-For`` header."""
    is_list = texts.str.contains(rf"^(?:{_IP}|unknown)(?:, ?(?:{_IP}|unknown))*$")
    return texts.set(~is_list.fill_null(False), None)


def without_port(texts: pl.Series) -> pl.Series:
    """Cut the port from addresses that always have one, so IPv6 needs no brackets."""
    return texts.str.replace(r":\d+$", "")


def choose_hop(chains: pl.Series, hop: int | None) -> pl.Series:
    """Return one address of each chain, without its port.

    None picks the first public address, or else the first. A position past either end of a short
    chain picks that end.
    """
    is_plain = chains.str.contains(r'^[^\s,"+:]+$|^[0-9a-f]+:[0-9a-f]*:[0-9a-f:]*$')
    others = (~is_plain).fill_null(False).arg_true()
    if others.is_empty():
        return chains
    address = pl.element()
    bare = address.str.replace(r"^\[([^\]]*)\](?::\d+)?$|^([^:]+):\d+$", "${1}${2}")
    hops = chains.gather(others).str.extract_all(r'[^\s,"+]+')
    hops = hops.list.eval(bare.str.replace(r"(?i)^::ffff:(\d+\.)", "${1}"))
    hops = hops.list.filter(~address.is_in(["-", "unknown"]))
    if hop is None:
        public = hops.list.filter(
            address.str.contains(f"^{_IP}$") & ~address.str.contains(_NOT_PUBLIC)
        )
        chosen = public.list.first().fill_null(hops.list.first())
    else:
        end = hops.list.first() if hop < 0 else hops.list.last()
        chosen = hops.list.get(hop, null_on_oob=True).fill_null(end)
    return chains.clone().scatter(others, chosen)

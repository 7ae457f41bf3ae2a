"""Take fields from lines that are JSON objects."""

from __future__ import annotations

import re
from itertools import compress
from typing import Any

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.scanner import Fields, Lines
from sessionmix.sessions.hashing import Spans
from sessionmix.sessions.ragged import offsets_of

_BYTE_ESCAPE = re.compile(rb"(\\\\)|(\\)(x)")


def scan_json(lines: Lines, wanted: np.ndarray, layout: Layout) -> Fields:
    """Return the fields of those ``wanted`` lines that are JSON objects.

    A field is named by its key, with dots for nesting and ``|`` between alternatives.
    """
    paths = {role: _paths(name) for role, name in layout.roles.items()}
    schema = _schema([path for alternatives in paths.values() for path in alternatives])
    texts = lines.pick(wanted)
    is_object = [text.startswith(b"{") and text.endswith(b"}") for text in texts]
    entries = _parse(list(compress(texts, is_object)), schema)
    if entries is None:  # one broken line fails them all, so mend or check each
        texts = [_BYTE_ESCAPE.sub(rb"\1\2\2\3", text) for text in texts]
        is_json = pl.Series(texts).cast(pl.String).str.json_path_match("$").is_not_null()
        is_object = (is_json & pl.Series(is_object)).to_list()
        entries = _parse(list(compress(texts, is_object)), schema)
    if entries is None:
        entries, is_object = pl.DataFrame(schema=schema), [False] * len(texts)
    columns = entries.select(
        pl.coalesce(map(_field, alternatives)).alias(role) for role, alternatives in paths.items()
    )
    spans = {column.name: _spans(_first_of_lists(column.fill_null(""))) for column in columns}
    absent = frozenset(layout.roles[column.name] for column in columns if not column.count())
    return Fields(wanted[np.array(is_object, dtype=bool)], spans, absent if len(entries) else None)


def _paths(name: str) -> list[tuple[str, ...]]:
    """Return where to look: a dot may also be part of a key."""
    return [path for key in name.split("|") for path in {tuple(key.split(".")), (key,)}]


def _schema(paths: list[tuple[str, ...]]) -> dict[str, Any]:
    schema = {}
    for key in dict.fromkeys(path[0] for path in paths):
        inner = [path[1:] for path in paths if path[0] == key and len(path) > 1]
        schema[key] = pl.Struct(_schema(inner)) if inner else pl.String
    return schema


def _parse(texts: list[bytes], schema: dict[str, Any]) -> pl.DataFrame | None:
    if not texts:
        return pl.DataFrame(schema=schema)
    try:
        entries = pl.read_ndjson(b"\n".join(texts), schema=schema, ignore_errors=True)
    except pl.exceptions.ComputeError:
        return None
    return entries if len(entries) == len(texts) else None


def _field(path: tuple[str, ...]) -> pl.Expr:
    field = pl.col(path[0])
    for key in path[1:]:
        field = field.struct.field(key)
    return field


def _first_of_lists(values: pl.Series) -> pl.Series:
    """Unwrap headers, which Caddy logs as lists."""
    is_list = values.str.starts_with('["')
    if not is_list.any():
        return values
    return values.str.json_path_match("$[0]").fill_null("").zip_with(is_list, values)


def _spans(values: pl.Series) -> Spans:
    data = np.frombuffer(values.str.join("").cast(pl.Binary).item(), np.uint8)
    offsets = offsets_of(values.str.len_bytes().to_numpy())
    starts = offsets[:-1]
    return Spans(data, starts, np.where((values == "-").to_numpy(), starts, offsets[1:]))

"""Take fields from lines that are JSON objects."""

from __future__ import annotations

import re
from itertools import chain, compress
from typing import Any

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.scanner import Fields, Lines
from sessionmix.sessions.column_values import polars_spans
from sessionmix.sessions.spans import Spans

_BYTE_ESCAPE = re.compile(rb"(\\\\)|(\\)(x)")


def scan_json(lines: Lines, wanted: np.ndarray, layout: Layout) -> Fields:
    """Return the fields of those ``wanted`` lines that are JSON objects.

    A field is named by its key, with dots for nesting and ``|`` between alternatives.
    """
    paths = {role: _paths(name) for role, name in layout.roles.items()}
    texts = lines.pick(wanted)
    is_object = np.array([text[:1] == b"{" and text[-1:] == b"}" for text in texts], dtype=bool)
    texts, rows = list(compress(texts, is_object)), wanted[is_object]
    entries = _parse_together(texts, _schema(list(chain.from_iterable(paths.values()))))
    field = _parsed_field
    if entries is None:  # one broken line fails them all, so take the slow way
        mended = pl.Series("line", [_BYTE_ESCAPE.sub(rb"\1\2\2\3", text) for text in texts])
        is_json = mended.cast(pl.String).str.json_path_match("$").is_not_null()
        entries, rows = mended.filter(is_json).cast(pl.String).to_frame(), rows[is_json.to_numpy()]
        field = _matched_field
    columns = entries.select(
        pl.coalesce(map(field, alternatives)).alias(role) for role, alternatives in paths.items()
    )
    spans = {column.name: _spans(_first_of_lists(column.fill_null(""))) for column in columns}
    absent = frozenset(layout.roles[column.name] for column in columns if not column.count())
    return Fields(rows, spans, absent if len(rows) else None)


def _paths(name: str) -> list[tuple[str, ...]]:
    """Return where to look: a dot may also be part of a key."""
    return [path for key in name.split("|") for path in {tuple(key.split(".")), (key,)}]


def _schema(paths: list[tuple[str, ...]]) -> dict[str, Any]:
    schema = {}
    for key in dict.fromkeys(path[0] for path in paths):
        inner = [path[1:] for path in paths if path[0] == key and len(path) > 1]
        schema[key] = pl.Struct(_schema(inner)) if inner else pl.String
    return schema


def _parse_together(texts: list[bytes], schema: dict[str, Any]) -> pl.DataFrame | None:
    if not texts:
        return pl.DataFrame(schema=schema)
    try:
        entries = pl.read_ndjson(b"\n".join(texts), schema=schema, ignore_errors=True)
    except pl.exceptions.ComputeError:
        return None
    return entries if len(entries) == len(texts) else None


def _parsed_field(path: tuple[str, ...]) -> pl.Expr:
    field = pl.col(path[0])
    for key in path[1:]:
        field = field.struct.field(key)
    return field


def _matched_field(path: tuple[str, ...]) -> pl.Expr:
    return pl.col("line").str.json_path_match("$" + "".join(f"[{key!r}]" for key in path))


def _first_of_lists(values: pl.Series) -> pl.Series:
    """Unwrap headers, which Caddy logs as lists."""
    is_list = values.str.starts_with('["')
    if not is_list.any():
        return values
    return values.str.json_path_match("$[0]").fill_null("").zip_with(is_list, values)


def _spans(values: pl.Series) -> Spans:
    data, starts, ends = polars_spans(values)
    return Spans(data, starts, np.where((values == "-").to_numpy(), starts, ends))

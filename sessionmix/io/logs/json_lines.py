"""Take fields from lines that are JSON objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.columns import Coded, Fields
from sessionmix.io.logs.layout import Layout
from sessionmix.io.logs.scanner import Lines


def scan_json(lines: Lines, wanted: np.ndarray, layout: Layout) -> Fields:
    """Return the fields of those ``wanted`` lines that are JSON objects.

    A field is named by its key, with dots for nesting and ``|`` between alternatives.
    """
    paths = {role: _paths(name) for role, name in layout.roles.items()}
    schema = _schema([path for alternatives in paths.values() for path in alternatives])
    texts = lines.decoded(wanted)
    # Servers write a byte that is not UTF-8 as \xhh, which JSON does not allow.
    texts = texts.str.replace_all(r"(\\\\)|(\\)(x)", "${1}${2}${2}${3}")
    is_object = texts.str.starts_with("{") & texts.str.ends_with("}")
    entries = _parse(texts.filter(is_object), schema)
    if entries is None:  # one broken line fails them all, so check each
        is_object &= texts.str.json_path_match("$").is_not_null()
        entries = _parse(texts.filter(is_object), schema)
    columns = entries.select(
        pl.coalesce(map(_field, alternatives)).alias(role) for role, alternatives in paths.items()
    )
    return Fields(
        wanted[is_object.to_numpy()],
        {column.name: Coded.of(column).map(_first_of_lists) for column in columns},
    )


def _paths(name: str) -> list[tuple[str, ...]]:
    """Return where to look: a dot may also be part of a key."""
    return [path for key in name.split("|") for path in {tuple(key.split(".")), (key,)}]


def _schema(paths: list[tuple[str, ...]]) -> dict[str, Any]:
    schema = {}
    for key in dict.fromkeys(path[0] for path in paths):
        inner = [path[1:] for path in paths if path[0] == key and len(path) > 1]
        schema[key] = pl.Struct(_schema(inner)) if inner else pl.String
    return schema


def _parse(texts: pl.Series, schema: dict[str, Any]) -> pl.DataFrame | None:
    if texts.is_empty():
        return pl.DataFrame(schema=schema)
    try:
        source = texts.str.join("\n").cast(pl.Binary).item()
        entries = pl.read_ndjson(source, schema=schema, ignore_errors=True)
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
    return values.str.json_path_match("$[0]").zip_with(is_list, values)

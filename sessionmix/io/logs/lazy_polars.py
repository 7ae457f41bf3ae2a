"""Stands in for polars, an extra, and imports it on first use."""

from typing import Any

from sessionmix._support.extras import require


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # asked by tools that inspect modules
        raise AttributeError(name)
    return getattr(require("polars", "logs"), name)

"""A column that holds each distinct value once, so that work on it is done once per value."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sessionmix.io.logs import lazy_polars as pl


class Coded(NamedTuple):
    """Row ``i`` is ``values[codes[i]]``."""

    codes: np.ndarray
    values: pl.Series

    @classmethod
    def of(cls, column: pl.Series) -> Coded:
        """Encode a column of text, with the empty string for null."""
        column = column.fill_null("")
        values = column.unique(maintain_order=True)
        return cls(column.cast(pl.Enum(values)).to_physical().to_numpy().astype(np.uint32), values)

    @classmethod
    def absent(cls, n_rows: int) -> Coded:
        """Return a column of nulls."""
        return cls(np.zeros(n_rows, np.uint32), pl.Series([None], dtype=pl.String))

    def map(self, function: Callable[[pl.Series], pl.Series]) -> Coded:
        """Apply an elementwise function."""
        return Coded(self.codes, function(self.values))

    def test(self, predicate: Callable[[pl.Series], pl.Series]) -> np.ndarray:
        """Return a boolean per row, False where the predicate gives null."""
        return predicate(self.values).fill_null(False).to_numpy().take(self.codes)

    def take(self, rows: np.ndarray) -> Coded:
        """Return these rows, with only the values that they use."""
        codes = self.codes.take(rows)
        is_used = np.zeros(len(self.values), dtype=bool)
        is_used[codes] = True
        renumbered = np.cumsum(is_used, dtype=np.uint32) - np.uint32(1)
        return Coded(renumbered.take(codes), self.values.filter(pl.Series(is_used)))

    def combine(self, other: Coded, function: Callable[[pl.Series, pl.Series], pl.Series]) -> Coded:
        """Apply an elementwise function to each distinct pair of values."""
        width = len(other.values)
        pairs, codes = np.unique(
            self.codes.astype(np.int64) * width + other.codes, return_inverse=True
        )
        values = function(self.values.gather(pairs // width), other.values.gather(pairs % width))
        return Coded(codes.astype(np.uint32), values)

    def expand(self) -> pl.Series:
        """Return the value of every row."""
        return self.values.gather(pl.Series(self.codes))


class Fields(NamedTuple):
    """The fields, by role, of those lines of a text that fit its layout."""

    lines: np.ndarray
    columns: dict[str, Coded]

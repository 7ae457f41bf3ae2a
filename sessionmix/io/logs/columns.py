"""A column that holds each distinct value once, so that work on it is done once per value."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sessionmix.io.logs import lazy_polars as pl
from sessionmix.sessions.hashing import number_keys


class Coded(NamedTuple):
    """Row ``i`` is the text ``values[codes[i]]``. The empty string stands for a missing value."""

    codes: np.ndarray
    values: list[str]

    @classmethod
    def absent(cls, n_rows: int) -> Coded:
        """Return a column in which every value is missing."""
        return cls(np.zeros(n_rows, np.int32), [""])

    def map(self, function: Callable[[str], str]) -> Coded:
        """Replace each value."""
        return Coded(self.codes, list(map(function, self.values)))

    def split(self, function: Callable[[str], tuple[str, ...]], n_parts: int) -> list[Coded]:
        """Make several columns of one."""
        parts = list(chain.from_iterable(map(function, self.values)))
        return [Coded(self.codes, parts[index::n_parts]) for index in range(n_parts)]

    def numbers(self, function: Callable[[str], Any], dtype: type = bool) -> np.ndarray:
        """Return a boolean, or another number, for each row."""
        return np.fromiter(map(function, self.values), dtype, len(self.values)).take(self.codes)

    def distinct(self) -> Coded:
        """Merge the values that have become equal."""
        code_of = {value: code for code, value in enumerate(dict.fromkeys(self.values))}
        return Coded(self.numbers(code_of.__getitem__, np.int32), list(code_of))

    def take(self, rows: np.ndarray) -> Coded:
        """Return these rows, with only the values that they use."""
        codes = self.codes.take(rows)
        is_used = np.zeros(len(self.values), dtype=bool)
        is_used[codes] = True
        values = list(map(self.values.__getitem__, np.flatnonzero(is_used).tolist()))
        return Coded((np.cumsum(is_used, dtype=np.int32) - 1).take(codes), values)

    def combine(self, other: Coded, function: Callable[[str, str], str]) -> Coded:
        """Make one column of two, calling ``function`` on each distinct pair of values."""
        codes, firsts = number_keys(self.codes.astype(np.int64) << 32 | other.codes)
        pairs = (
            map(side.values.__getitem__, side.codes[firsts].tolist()) for side in (self, other)
        )
        return Coded(codes, list(map(function, *pairs)))

    def otherwise(self, other: Coded) -> Coded:
        """Fill in the missing values from ``other``."""
        return self.combine(other, lambda value, fallback: value or fallback)

    def value_series(self) -> pl.Series:
        """Return ``values``, with nulls for the missing ones."""
        values = pl.Series(self.values, dtype=pl.String)
        if "" in self.values:
            values.scatter(np.flatnonzero((values == "").to_numpy()), None)
        return values

    def to_series(self, dtype: Any) -> pl.Series:
        """Return the value of every row, or null."""
        return self.value_series().cast(dtype)[self.codes.view(np.uint32)]

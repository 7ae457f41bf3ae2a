"""Read the times that servers write, as instants in UTC."""

from __future__ import annotations

import numpy as np

from sessionmix.io.logs import lazy_polars as pl

_FORMATS = (
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S%.fZ",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%d/%b/%Y:%H:%M:%S%.f %z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f %z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d/%b/%Y:%H:%M:%S%.f",
)
_EARLIEST_EPOCH = 6e8  # 1989: a number from then to a hundred times as much has only one unit


def parse_times(texts: pl.Series, time_format: str | None, time_zone: str) -> pl.Series:
    """Return each time in UTC, or null. Those without an offset are in ``time_zone``."""
    if time_format is not None:
        return _formatted(texts, time_format, time_zone)
    times = _common_log_times(texts)
    for guess in (None, *_FORMATS):
        if not times.null_count():
            break
        rest = texts.set(times.is_not_null(), None)
        times = times.fill_null(_formatted(rest, guess, time_zone) if guess else _epochs(rest))
    return times


def _formatted(texts: pl.Series, time_format: str, time_zone: str) -> pl.Series:
    times = texts.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
    if times.dtype.time_zone is None:
        zone = "UTC" if time_format.endswith("Z") else time_zone
        times = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return times.dt.convert_time_zone("UTC")


def _common_log_times(texts: pl.Series) -> pl.Series:
    """Read ``10/Oct/2000:13:55:36 -0700``. polars' own ``%z`` takes four times as long."""
    text = pl.col("text")
    clock = text.str.head(20).str.to_datetime(
        "%d/%b/%Y:%H:%M:%S", time_unit="us", strict=False, cache=False
    )
    offset = text.str.slice(21).cast(pl.Int64, strict=False)
    minutes = offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100)
    utc = (clock.cast(pl.Int64) - minutes * 60_000_000).cast(pl.Datetime("us", "UTC"))
    return texts.to_frame("text").select(pl.when(text.str.len_bytes() == 26).then(utc)).to_series()


def _epochs(texts: pl.Series) -> pl.Series:
    """Read seconds, milliseconds, microseconds or nanoseconds since 1970."""
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    microseconds = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        earliest = _EARLIEST_EPOCH * per_second
        has_unit = (numbers >= earliest) & (numbers < 100 * earliest)
        microseconds[has_unit] = np.rint(numbers[has_unit] * (1e6 / per_second))
    return pl.Series(microseconds).cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))

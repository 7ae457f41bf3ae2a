"""Read a pandas, polars or Arrow column as codes or as text, without an object for each value."""

from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sessionmix.sessions.factorizing import (
    FEW_LABELS,
    as_text,
    factorize,
    factorize_numbers,
    is_null,
    renumber,
)
from sessionmix.sessions.hashing import number_keys
from sessionmix.sessions.ragged import offsets_of
from sessionmix.sessions.spans import Spans, factorize_spans, spans_of


def factorize_column(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Like :func:`factorize`. A null is a label too.

    ``column`` is a narwhals, pandas or polars series, or an Arrow chunked array.
    """
    native = column.to_native() if isinstance(column, nw.Series) else column
    if not len(native):
        return np.empty(0, dtype=np.int32), []
    if nw.dependencies.is_polars_series(native):
        return _factorize_polars(native)
    if (arrow := arrow_of(native)) is not None:
        return _factorize_arrow(arrow)
    values = native.array
    if hasattr(values, "categories"):
        return _factorize_categories(values.codes, values.categories)
    if isinstance(native.dtype, np.dtype) or native.dtype.kind == "O":
        return factorize(np.asarray(values))
    codes, distinct = values.factorize(use_na_sentinel=False)
    return codes.astype(np.int32), distinct.tolist()


def _factorize_categories(codes: np.ndarray, categories: Any) -> tuple[np.ndarray, list[Any]]:
    """Keep the categories that are used. The code -1 is a null."""
    has_nulls = bool(codes.min() < 0)
    codes, used = factorize_numbers(codes + np.int32(1) if has_nulls else codes)
    if has_nulls:
        labels = [None, *categories.tolist()]
        return codes, [labels[code] for code in used.tolist()]
    is_all = len(used) == len(categories) and bool((used[1:] > used[:-1]).all())
    return codes, (categories if is_all else categories.take(used)).tolist()


def arrow_of(native: Any) -> Any:
    """Return the Arrow chunked array that is, or that holds, a column. Else return None."""
    if nw.dependencies.is_pyarrow_chunked_array(native):
        return native
    is_backed = getattr(native.dtype, "storage", "") == "pyarrow"
    return native.array.__arrow_array__() if is_backed else None


def _factorize_polars(series: Any) -> tuple[np.ndarray, list[Any]]:
    polars = nw.dependencies.get_polars()
    if series.dtype.is_integer() and series.dtype != polars.Int128 and not series.has_nulls():
        return factorize(series.to_numpy())
    if len(series) < FEW_LABELS or series.dtype.is_nested() or series.dtype == polars.Object:
        return factorize(series.to_list())
    if series.dtype in (polars.Categorical, polars.Enum) and not series.has_nulls():
        physical = series.to_physical()
        codes, used = factorize_numbers(physical.to_numpy())
        return codes, polars.Series(used, dtype=physical.dtype).cat.to(series.dtype).to_list()
    # polars shows no bytes without pyarrow. Values count as equal if two 64-bit hashes agree.
    codes, firsts = number_keys(series.hash(1).to_numpy())
    checks = series.hash(2).to_numpy()
    if not np.array_equal(renumber(codes, checks[firsts]), checks):
        return factorize(series.to_list())
    return codes, series.gather(firsts).to_list()


def _factorize_arrow(chunks: Any) -> tuple[np.ndarray, list[Any]]:
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow.types.is_dictionary(chunks.type):
        array = chunks.combine_chunks()
        indices = array.indices.cast("int64").fill_null(-1).to_numpy()
        codes, labels = _factorize_categories(indices, array.dictionary)
        merged, labels = factorize(labels)  # a dictionary may repeat a value
        return renumber(codes, merged), labels
    if pyarrow.types.is_integer(chunks.type) and not chunks.null_count:
        return factorize(chunks.to_numpy())
    if not _is_arrow_text(chunks):
        return factorize(chunks.to_pylist())
    chunks = chunks.cast("large_string") if chunks.type == "string_view" else chunks
    if len(chunks) < FEW_LABELS:
        array = chunks.combine_chunks().dictionary_encode(null_encoding="encode")
        return array.indices.to_numpy(), array.dictionary.tolist()
    if not chunks.null_count:
        return factorize_spans(_arrow_spans(chunks))
    known_codes, labels = factorize_spans(_arrow_spans(chunks.drop_null()))
    codes = np.full(len(chunks), len(labels), dtype=np.int32)
    codes[chunks.is_valid().to_numpy()] = known_codes
    return codes, [*labels, None]


def _is_arrow_text(chunks: Any) -> bool:
    return str(chunks.type) in ("string", "large_string", "string_view")


def _arrow_spans(chunks: Any) -> Spans:
    chunks = chunks.cast("large_string")
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, offset=8 * array.offset)
    return Spans(np.frombuffer(data or b"", np.uint8), bounds[:-1], bounds[1:])


def polars_spans(texts: Any) -> Spans:
    """Return the bytes of a polars series of strings. Nulls are empty."""
    data = np.frombuffer(texts.str.join("").cast(bytes).item(), np.uint8)
    bounds = offsets_of(texts.str.len_bytes().fill_null(0).to_numpy())
    return Spans(data, bounds[:-1], bounds[1:])


def spans_of_column(column: nw.Series[Any]) -> Spans:
    """Return the values of a column as text. Nulls are empty."""
    native = column.to_native()
    if column.implementation.is_polars() and column.dtype == nw.String:
        return polars_spans(native)
    if (arrow := arrow_of(native)) is not None and _is_arrow_text(arrow):
        return _arrow_spans(arrow.cast("large_string").fill_null("") if arrow.null_count else arrow)
    if column.implementation.is_pandas_like() and not hasattr(native.array, "categories"):
        with suppress(TypeError):
            return spans_of(np.asarray(native.array).tolist())
    codes, labels = factorize_column(column)
    data, starts, ends = spans_of(["" if is_null(label) else as_text(label) for label in labels])
    return Spans(data, starts[codes], ends[codes])

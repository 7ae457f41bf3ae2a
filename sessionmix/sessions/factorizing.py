"""Number the distinct values of a list, an array, or a pandas, polars or Arrow column."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from numbers import Real
from struct import error as StructError
from struct import pack
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sessionmix.sessions.hashing import (
    Spans,
    argsort_spans,
    factorize_spans,
    factorize_texts,
    number_keys,
    spans_of,
)
from sessionmix.sessions.ragged import offsets_of

_FEW_LABELS = 2048
"""Below this a dict is as quick as the kernels, and nothing needs compiling."""

_BLOCK = 2**16


def is_null(value: Any) -> bool:
    """Whether ``value`` is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, str):
        return False
    pandas = nw.dependencies.get_pandas()
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    return isinstance(value, Real) and value != value


def factorize(labels: Iterable[Any], n_labels: int) -> tuple[np.ndarray, list[Any]]:
    """Return a code per label, and the distinct labels that the codes refer to."""
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind in "iuf" and n_labels:
            codes, distinct = _factorize_numbers(labels)
            return codes, distinct.tolist()
        if labels.dtype == object and n_labels >= _FEW_LABELS and _are_shared(labels):
            return _factorize_shared(labels)
        labels = labels.tolist()
    if isinstance(labels, list) and n_labels >= _FEW_LABELS:
        with suppress(TypeError, StructError):  # not all strings, or not all integers
            return _factorize_alike(labels)
    code_of: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int32, n_labels)
    return codes, list(code_of)


def _factorize_alike(labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    if not isinstance(labels[0], str):
        return factorize(np.frombuffer(pack(f"{len(labels)}q", *labels), np.int64), len(labels))
    if len(set(map(id, labels[:256]))) == len(set(labels[:256])) < 256:
        objects = np.fromiter(labels, object, len(labels))
        if _are_shared(objects):
            return _factorize_shared(objects)
    return factorize_texts(labels)


def _addresses(objects: np.ndarray) -> np.ndarray:
    pointers = np.frombuffer(np.ascontiguousarray(objects).data, dtype=np.uintp)
    return pointers.astype(np.uint64, copy=False)


def _are_shared(objects: np.ndarray) -> bool:
    """Whether the same objects recur, judging by a sample."""
    sample = _addresses(objects[:: max(1, len(objects) // 4096)])
    return len(number_keys(sample).firsts) < 0.998 * len(sample)


def _factorize_shared(objects: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Tell objects apart by address, so that each is read once however often it occurs."""
    codes, firsts = number_keys(_addresses(objects))
    distinct = objects[firsts].tolist()
    merged, labels = factorize(iter(distinct), len(distinct))
    return renumber(codes, merged), labels


def _factorize_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if numbers.dtype.kind != "f":
        low, high = int(numbers.min()), int(numbers.max())
        if low >= 0 and high <= 4 * len(numbers) + 4096:
            is_used = np.zeros(high + 1, dtype=bool)
            for start in range(0, len(numbers), _BLOCK):
                is_used[numbers[start : start + _BLOCK].astype(np.intp, copy=False)] = True
            used = is_used.nonzero()[0]
            if len(used) == high + 1:
                return numbers.astype(np.int32), used
            code_of = np.empty(high + 1, dtype=np.int32)
            code_of[used] = np.arange(len(used), dtype=np.int32)
            return renumber(numbers, code_of), used
    if len(numbers) < _FEW_LABELS:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return codes.astype(np.int32), distinct
    wide = numbers.astype(numbers.dtype.kind + "8", copy=False)
    codes, firsts = number_keys(wide + 0.0 if wide.dtype.kind == "f" else wide)  # -0.0 is 0.0
    return codes, numbers[firsts]


def factorize_in_order(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code per number, of which there is at least one, and the distinct ones sorted."""
    codes, distinct = _factorize_numbers(numbers)
    if (distinct[1:] > distinct[:-1]).all():
        return codes, distinct
    rank, distinct = sort_labels(distinct)
    return renumber(codes, rank), distinct


def factorize_column(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Like :func:`factorize`, without making an object of each value. A null is a label too.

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
        return factorize(np.asarray(values), len(values))
    codes, distinct = values.factorize(use_na_sentinel=False)
    return codes.astype(np.int32), distinct.tolist()


def _factorize_categories(codes: np.ndarray, categories: Any) -> tuple[np.ndarray, list[Any]]:
    """Keep the categories that are used. The code -1 is a null."""
    has_nulls = bool(codes.min() < 0)
    codes, used = _factorize_numbers(codes + np.int32(1) if has_nulls else codes)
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
        return factorize(series.to_numpy(), len(series))
    if len(series) < _FEW_LABELS or series.dtype.is_nested() or series.dtype == polars.Object:
        return factorize(series.to_list(), len(series))
    if series.dtype in (polars.Categorical, polars.Enum) and not series.has_nulls():
        codes, used = _factorize_numbers(series.to_physical().to_numpy())
        return codes, polars.Series(used, dtype=series.to_physical().dtype).cat.to(
            series.dtype
        ).to_list()
    # polars shows no bytes without pyarrow. Values count as equal if two 64-bit hashes agree.
    codes, firsts = number_keys(series.hash(1).to_numpy())
    checks = series.hash(2).to_numpy()
    if not np.array_equal(renumber(codes, checks[firsts]), checks):
        return factorize(series.to_list(), len(series))
    return codes, series.gather(firsts).to_list()


def _factorize_arrow(chunks: Any) -> tuple[np.ndarray, list[Any]]:
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow.types.is_dictionary(chunks.type):
        array = chunks.combine_chunks()
        indices = array.indices.cast("int64").fill_null(-1).to_numpy()
        codes, labels = _factorize_categories(indices, array.dictionary)
        merged, labels = factorize(labels, len(labels))  # a dictionary may repeat a value
        return renumber(codes, merged), labels
    if pyarrow.types.is_integer(chunks.type) and not chunks.null_count:
        return factorize(chunks.to_numpy(), len(chunks))
    if not _is_arrow_text(chunks):
        return factorize(chunks.to_pylist(), len(chunks))
    chunks = chunks.cast("large_string") if chunks.type == "string_view" else chunks
    if len(chunks) < _FEW_LABELS:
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


def spans_of_column(column: nw.Series[Any]) -> Spans:
    """Return the values of a column as text. Nulls are empty."""
    native = column.to_native()
    if column.implementation.is_polars() and column.dtype == nw.String:
        data = np.frombuffer(native.str.join("").cast(bytes).item(), np.uint8)
        bounds = offsets_of(native.str.len_bytes().fill_null(0).to_numpy())
        return Spans(data, bounds[:-1], bounds[1:])
    if (arrow := arrow_of(native)) is not None and _is_arrow_text(arrow):
        return _arrow_spans(arrow.cast("large_string").fill_null("") if arrow.null_count else arrow)
    if column.implementation.is_pandas_like() and not hasattr(native.array, "categories"):
        with suppress(TypeError):
            return spans_of(np.asarray(native.array).tolist())
    codes, labels = factorize_column(column)
    data, starts, ends = spans_of(["" if is_null(label) else as_text(label) for label in labels])
    return Spans(data, starts[codes], ends[codes])


def as_text(value: Any) -> str:
    """Like ``str``, but a whole float is the integer that it was before a null joined it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def sort_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rank of each of the distinct ``labels``, and the labels in order."""
    if labels.dtype != object:
        order = labels.argsort()
    elif len(labels) >= _FEW_LABELS and isinstance(labels[0], str):
        order = argsort_spans(spans_of(labels.tolist()))
    else:
        positions = sorted(range(len(labels)), key=labels.tolist().__getitem__)
        order = np.fromiter(positions, np.intp, len(labels))
    rank = np.empty(len(labels), dtype=np.int32)
    rank[order] = np.arange(len(labels))
    return rank, labels[order]


def renumber(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Return ``new_codes[codes]``, or ``codes`` itself if that is the same.

    It works in blocks, since NumPy would first widen the whole index.
    """
    if len(codes) > _BLOCK and codes.dtype == new_codes.dtype and _is_identity(new_codes):
        return codes
    if len(codes) <= _BLOCK:
        return new_codes.take(codes.astype(np.intp, copy=False))
    result = np.empty(len(codes), dtype=new_codes.dtype)
    for start in range(0, len(codes), _BLOCK):
        block = slice(start, start + _BLOCK)
        new_codes.take(codes[block].astype(np.intp, copy=False), out=result[block], mode="wrap")
    return result


def _is_identity(new_codes: np.ndarray) -> bool:
    return np.array_equal(new_codes, np.arange(len(new_codes)))

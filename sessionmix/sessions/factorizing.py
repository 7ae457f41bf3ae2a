"""Number the distinct values of a list or an array, and put them in order."""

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

from sessionmix._compute.jit import frozen, kernel
from sessionmix.sessions.hashing import number_keys
from sessionmix.sessions.spans import (
    argsort_spans,
    factorize_texts,
    spans_of,
)

FEW_LABELS = 2048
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


def factorize(labels: Iterable[Any], n_labels: int = -1) -> tuple[np.ndarray, list[Any]]:
    """Return a code per label, and the distinct labels that the codes refer to.

    ``n_labels`` is for an iterator whose length is known, and spares its codes from growing.
    """
    if isinstance(labels, list | np.ndarray):
        n_labels = len(labels)
    if isinstance(labels, np.ndarray):
        if labels.dtype.kind in "iuf" and n_labels:
            codes, distinct = factorize_numbers(labels)
            return codes, distinct.tolist()
        if labels.dtype == object and n_labels >= FEW_LABELS and _are_shared(labels):
            return _factorize_shared(labels)
        labels = labels.tolist()
    if isinstance(labels, list) and n_labels >= FEW_LABELS:
        with suppress(TypeError, StructError):  # not all strings, or not all integers
            return _factorize_alike(labels)
    code_of: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int32, n_labels)
    return codes, list(code_of)


def _factorize_alike(labels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    if not isinstance(labels[0], str):
        return factorize(np.frombuffer(pack(f"{len(labels)}q", *labels), np.int64))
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


def factorize_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code per number, of which there is at least one, and the distinct ones."""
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
    if len(numbers) < FEW_LABELS:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return codes.astype(np.int32), distinct
    wide = numbers.astype(numbers.dtype.kind + "8", copy=False)
    codes, firsts = number_keys(wide + 0.0 if wide.dtype.kind == "f" else wide)  # -0.0 is 0.0
    return codes, numbers[firsts]


def factorize_in_order(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like :func:`factorize_numbers`, with the distinct ones sorted."""
    codes, distinct = factorize_numbers(numbers)
    if (distinct[1:] > distinct[:-1]).all():
        return codes, distinct
    rank, distinct = sort_labels(distinct)
    return renumber(codes, rank), distinct


def as_text(value: Any) -> str:
    """Like ``str``, but a whole float is the integer that it was before a null joined it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def sort_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rank of each of the distinct ``labels``, and the labels in order."""
    if labels.dtype != object:
        order = labels.argsort()
    elif len(labels) >= FEW_LABELS and isinstance(labels[0], str):
        order = argsort_spans(spans_of(labels.tolist()))
    else:
        positions = sorted(range(len(labels)), key=labels.tolist().__getitem__)
        order = np.fromiter(positions, np.intp, len(labels))
    rank = np.empty(len(labels), dtype=np.int32)
    rank[order] = np.arange(len(labels))
    return rank, labels[order]


def renumber(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """Return ``new_codes[codes]``, or ``codes`` itself if that is the same."""
    if len(codes) <= _BLOCK:
        return new_codes.take(codes.astype(np.intp, copy=False))
    if codes.dtype == new_codes.dtype and np.array_equal(new_codes, np.arange(len(new_codes))):
        return codes
    result = np.empty(len(codes), dtype=new_codes.dtype)
    _look_up(frozen(codes, codes.dtype.newbyteorder("=")), frozen(new_codes), result)
    return result


@kernel
def _look_up(codes: np.ndarray, new_codes: np.ndarray, result: np.ndarray) -> None:
    """NumPy would first widen the whole index."""
    for index in range(len(codes)):
        result[index] = new_codes[codes[index]]

"""Turn a model into JSON records and arrays, and back, through a fixed table of classes.

None, booleans, integers, finite floats, strings and lists are themselves. Anything else is a JSON
object with one key:

============================ =======================================================
``{"object": i}``            what record ``i`` describes
``{"array": i}``             array ``i``
``{"scalar": i}``            the NumPy scalar in array ``i``
``{"texts": i}``             a list of strings: array ``i`` is UTF-8, split at zeros
``{"float": "nan"}``         or ``"inf"``, ``"-inf"``
``{"tuple": list}``          likewise ``"set"`` and ``"frozenset"``
``{"dict": [keys, values]}`` two lists
============================ =======================================================
"""

import math
from collections import ChainMap, Counter, OrderedDict, defaultdict
from functools import cache
from types import MappingProxyType, NoneType
from typing import Any

import numpy as np

from sessionmix.io.storage.container import Document, has_plain_dtype
from sessionmix.io.storage.kinds import Kind, expect
from sessionmix.io.storage.outside_kinds import outside_kinds
from sessionmix.io.storage.own_kinds import OWN_KINDS

_LITERALS = {NoneType, bool, int, str}
_MAPPINGS = {dict, OrderedDict, defaultdict, Counter, ChainMap, MappingProxyType}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MIN_PACKED_TEXTS = 64  # fewer stay readable in the header


@cache
def kinds_by_name() -> dict[str, Kind]:
    """Return all that a file can name."""
    return {kind.name: kind for kind in (*OWN_KINDS, *outside_kinds())}


@cache
def _kinds_by_class() -> dict[type, Kind]:
    return {kind.cls: kind for kind in kinds_by_name().values()}


def encode_model(model: Any) -> Document:
    """Describe ``model``, which becomes the last record. It passes the checks of a load."""
    encoder = _Encoder()
    encoder.encode(model, "The model")
    return encoder.document


class _Encoder:
    def __init__(self) -> None:
        self.document = Document([], [])
        # Each value is kept beside its reference, so that its id cannot pass to another.
        self._shared: dict[int, tuple[Any, dict[str, int]]] = {}

    def encode(self, value: Any, place: str) -> Any:
        cls = type(value)
        if cls in _LITERALS:
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if cls is list:
            return self._list(value, place)
        if cls is tuple:
            return {"tuple": self._list(value, place)}
        if cls is set or cls is frozenset:
            return {cls.__name__: self._list(sorted(value, key=repr), place)}
        if cls in _MAPPINGS:
            return {"dict": [self._list(value.keys(), place), self._list(value.values(), place)]}
        if id(value) not in self._shared:
            self._shared[id(value)] = value, self._reference(value, place)
        return self._shared[id(value)][1]

    def _list(self, items: Any, place: str) -> Any:
        classes = set(map(type, items))
        if classes == {str} and len(items) >= _MIN_PACKED_TEXTS:
            packed = np.frombuffer("\0".join(items).encode(errors="surrogatepass"), np.uint8)
            if len(packed) - np.count_nonzero(packed) == len(items) - 1:
                return self._array("texts", packed)
        return list(items) if classes <= _LITERALS else [self.encode(item, place) for item in items]

    def _array(self, tag: str, array: np.ndarray) -> dict[str, int]:
        self.document.arrays.append(array)
        return {tag: len(self.document.arrays) - 1}

    def _reference(self, value: Any, place: str) -> dict[str, int]:
        if isinstance(value, np.ndarray | np.generic) and has_plain_dtype(np.asarray(value)):
            return self._array("scalar" if np.isscalar(value) else "array", np.asarray(value))
        kind = _kinds_by_class().get(type(value))
        if kind is None:
            raise TypeError(_refusal(value, place))
        fields = kind.take(value)
        encoded = {name: self.encode(part, f"{kind.name}.{name}") for name, part in fields.items()}
        kind.verify(fields)
        self.document.records.append({"kind": kind.name, "fields": encoded})
        return {"object": len(self.document.records) - 1}


def _refusal(value: Any, place: str) -> str:
    what = f"a {type(value).__name__}"
    if hasattr(value, "best_estimator_"):
        advice = "Save its best_estimator_."
    elif hasattr(value, "fit"):
        advice = (
            "Only sessionmix's own estimators and pipelines of them can, without subclasses. Save "
            "those steps alone, or use pickle, which is for the same versions only."
        )
    elif callable(value):
        what = f"the callable {getattr(value, '__name__', type(value).__name__)}"
        advice = "A model file holds no code. Use a mapping or (pattern, category) pairs for rules."
    else:
        advice = "Use plain numbers, strings, lists, dicts or arrays; for cv, KFold or the like."
    return f"{place} holds {what}, which cannot be saved. {advice}"


def decode_model(document: Document) -> Any:
    """Build each record's object, once its fields have passed their checks; return the last."""
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        if type(value) is list:
            is_flat = set(map(type, value)) <= _LITERALS
            return value if is_flat else list(map(decode, value))
        if type(value) is not dict:
            return value
        [(tag, content)] = value.items()
        match tag:
            case "object":
                return objects[content]
            case "array":
                return document.arrays[content]
            case "scalar":
                return document.arrays[content][()]
            case "texts":
                return str(document.arrays[content].data, "utf-8", "surrogatepass").split("\0")
            case "float":
                return float(content)
            case "dict":
                return dict(zip(*map(decode, content), strict=True))
        return _COLLECTIONS[tag](decode(content))

    kinds = kinds_by_name()
    for record in document.records:
        expect(record["kind"] in kinds, f"it holds a {record['kind']!r:.80}, which is never stored")
        kind = kinds[record["kind"]]
        fields = {name: decode(part) for name, part in record["fields"].items()}
        kind.verify(fields)
        objects.append(kind.make(fields))
    return objects[-1]

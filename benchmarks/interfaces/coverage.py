"""Which public functions and methods have no case."""

from inspect import isclass
from operator import attrgetter

import sessionmix as sm

_BUILT_FROM_DATA = ("Sessions", "Site", "ClusterReport")
"""The other classes' constructors only store their arguments."""


def _public_names():
    for prefix, module in [("", sm), ("datasets.", sm.datasets), ("distributed.", sm.distributed)]:
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and (not isclass(value) or name in _BUILT_FROM_DATA):
                yield prefix + name
            if isclass(value):
                yield from (f"{prefix}{name}.{method}" for method in _own_methods(value))


def _own_methods(cls):
    """Leave out what scikit-learn provides, its ``set_`` methods, and ``plot``.

    Every case of a display ends in its ``plot``.
    """
    own = (vars(base) for base in cls.__mro__ if base.__module__.startswith("sessionmix"))
    names = {name for members in own for name in members} - {"plot"}
    return [n for n in names if not n.startswith(("_", "set_")) and callable(getattr(cls, n))]


def _definition(name):
    """Return what a name stands for, so that a method which two classes inherit counts once."""
    owner, _, member = name.rpartition(".")
    bases = getattr(attrgetter(owner)(sm), "__mro__", ()) if owner else ()
    return next((base for base in bases if member in vars(base)), owner), member


def names_without_case(cases):
    covered = {_definition(case.name) for case in cases}
    return sorted(name for name in _public_names() if _definition(name) not in covered)

"""Generated data with planted structure, and the msnbc download."""

from importlib import import_module
from typing import Any

_HOMES = {
    "make_markov_sessions": "markov_sessions",
    "make_site_sessions": "site_sessions",
    "make_access_log": "access_log",
    "fetch_msnbc": "msnbc",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"sessionmix.datasets.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'sessionmix.datasets' has no attribute {name!r}")

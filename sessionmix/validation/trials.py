"""Silence trial fits, for which asking for more clusters than the data have is no mistake.

``warnings.catch_warnings`` would silence every thread, and when two threads overlap it leaves its
filter behind for good. The filter here matches only in the thread that is making a trial.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

_is_in_trial = ContextVar("is_in_trial", default=False)


class _MatchesInTrials(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_in_trial.get() and issubclass(category, ConvergenceWarning | FitFailedWarning)


class _TrialWarning(Warning, metaclass=_MatchesInTrials):
    """Stands for the ignored warnings during a trial, and for nothing otherwise."""


@contextmanager
def allowing_fewer_clusters() -> Iterator[None]:
    """Ignore this thread's ``ConvergenceWarning`` and ``FitFailedWarning``."""
    filters: Any = warnings.filters
    entry = ("ignore", None, _TrialWarning, None, 0)
    token = _is_in_trial.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _is_in_trial.reset(token)
        with suppress(ValueError):  # the estimator reset the filters
            filters.remove(entry)

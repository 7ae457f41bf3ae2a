"""The decorators that compile kernels and what they call."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SUBROUTINE_OPTIONS: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "_nrt": False}


class _BestEffortCache(FunctionCache):
    """A full disk must not fail a call whose kernel has just compiled."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on its first call, without the GIL, and cache it on disk.

    Kernels are serial: numba's own parallel mode aborts on concurrent calls and after ``fork``.
    Fast-math stays off, so infinities survive and sums keep their order. Each new dtype, stride
    or write flag of an argument compiles again; :func:`frozen` settles all three.
    """
    compiled: Any = numba.njit(**_OPTIONS)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT hands the function back
        with suppress(RuntimeError):  # no folder is writable: compile in each process
            compiled._cache = _BestEffortCache(function)
    return compiled


subroutine: Any = register_jitable(**_SUBROUTINE_OPTIONS)
"""Decorates a function that only kernels call, and that allocates nothing. It compiles quicker
than a kernel, and counts no references."""

reordering_subroutine: Any = register_jitable(**_SUBROUTINE_OPTIONS, fastmath={"reassoc"})
"""The same, but a sum may run in several strands. Their order is fixed when it is compiled."""


def frozen(values: Any, dtype: Any = None) -> Any:
    """Return a contiguous, read-only view of ``values``, copying only where that needs it."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view

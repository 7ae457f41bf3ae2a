"""The one decorator that compiles a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on its first call, without the GIL, and cache it on disk.

    Kernels are serial: numba's own parallel mode aborts on concurrent calls and after ``fork``.
    Fast-math stays off, so infinities survive and sums keep their order. Each new dtype, stride
    or write flag of an argument compiles again; :func:`frozen` settles all three.
    """
    compiled: Any = numba.njit(**_OPTIONS)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT hands the function back
        with suppress(RuntimeError):  # no folder is writable: compile in each process
            compiled.enable_caching()
    return compiled


def frozen(values: Any, dtype: Any = None) -> Any:
    """Return a contiguous, read-only view of ``values``, copying only where that needs it."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view

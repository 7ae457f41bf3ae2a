"""Two functions of SIMD lanes that the search for a split needs."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import register_jitable

from sessionmix._compute.vectors import (
    _DOUBLES,
    LANES,
    _compiles_to,
    _constant,
    _lanes,
    _LanesType,
)

subroutine: Any = register_jitable(error_model="numpy", forceinline=True, _nrt=False)
"""Decorates a function that only kernels call, and that allocates nothing. It compiles quicker
than a kernel, and counts no references."""


def _emit_sqrt(builder: Any, x: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES])
    name = f"llvm.sqrt.v{LANES}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [x])


def _emit_is_positive(builder: Any, x: Any) -> Any:
    zero = _constant(0.0)
    return builder.select(builder.fcmp_ordered(">", x, zero), _constant(1.0), zero)


@_compiles_to(_emit_sqrt, _lanes, _LanesType)
def sqrt(lanes: np.ndarray) -> np.ndarray:
    """Take the square root of each lane."""
    return np.sqrt(lanes)


@_compiles_to(_emit_is_positive, _lanes, _LanesType)
def is_positive(lanes: np.ndarray) -> np.ndarray:
    """Put 1.0 in the lanes above zero, and 0.0 in the rest."""
    return (lanes > 0).astype(np.float64)

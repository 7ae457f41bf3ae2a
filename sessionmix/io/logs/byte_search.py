"""Find a byte in a kernel, comparing 32 at a time in the machine's SIMD registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

_WIDTH = 32


def find_byte(text: np.ndarray, position: int, stop: int, byte: Any) -> int:
    """Return the first place of ``byte`` from ``position`` on, or ``stop``.

    This body runs when the JIT is off.
    """
    return next((place for place in range(position, stop) if text[place] == byte), stop)


@overload(find_byte)
def _compiled_find_byte(text: Any, position: Any, stop: Any, byte: Any) -> Any:
    def find(text: Any, position: Any, stop: Any, byte: Any) -> Any:
        while position < stop and position + _WIDTH <= len(text):
            distance = _distance_to(text, position, byte)
            if distance < _WIDTH:
                return min(position + distance, stop)
            position += _WIDTH
        while position < stop and text[np.uint64(position)] != byte:
            position += 1
        return min(position, stop)

    return find


def _type_distance_to(typing_context: Any, text: Any, position: Any, byte: Any) -> Any:
    """Count the bytes from ``position`` before the first ``byte``, up to ``_WIDTH``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, wanted = arguments
        row, places = (ir.VectorType(ir.IntType(bits), _WIDTH) for bits in (8, 32))
        data = context.make_array(signature.args[0])(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [start]), row.as_pointer())
        first = builder.insert_element(ir.Constant(row, None), wanted, ir.IntType(32)(0))
        repeated = builder.shuffle_vector(first, first, ir.Constant(places, None))
        equal = builder.icmp_unsigned("==", builder.load(address, align=1, typ=row), repeated)
        distance = builder.cttz(builder.bitcast(equal, ir.IntType(_WIDTH)), ir.IntType(1)(0))
        return builder.zext(distance, ir.IntType(64))

    return types.int64(text, types.int64, types.uint8), emit


_distance_to: Any = intrinsic(_type_distance_to)

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sessionmix.io.logs.byte_search import find_byte


@numba.njit
def compiled(text, position, stop, byte):
    return find_byte(text, position, stop, byte)


@given(st.binary(max_size=100), st.integers(0, 255))
def test_both_bodies_agree_with_bytes_find(data, byte):
    data = data + bytes([byte]) + data
    text = np.frombuffer(data, np.uint8)
    for stop in (len(data) // 2, len(data)):
        for position in range(stop + 1):
            found = data.find(byte, position, stop)
            expected = stop if found < 0 else found
            assert compiled(text, position, stop, byte) == expected
            assert find_byte(text, position, stop, byte) == expected

"""Rounding of exact fractions against Python's own conversions."""

import struct
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from pykmeans import reference


@given(st.fractions() | st.floats(-1e300, 1e300).map(lambda x: Fraction(x) / 3))
def test_rounding_to_float64_agrees_with_python(value):
    assert reference.round_to_precision(value, reference.FLOAT64) == float(value)


@given(st.floats(-3e38, 3e38) | st.floats(-1e-38, 1e-38))
def test_rounding_to_float32_agrees_with_struct_pack(value):
    (expected,) = struct.unpack("f", struct.pack("f", value))
    assert reference.round_to_precision(Fraction(value), reference.FLOAT32) == expected

"""Casts arrays of any dtype to real numbers, or raises an error that names what they hold."""

import reprlib
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.checks import format_position

# `dtype.isbuiltin` of a type that another package defines, such as ml_dtypes' bfloat16.
USER_DEFINED = 2
# NumPy casts these objects to floats, although they are not real numbers.
NON_REAL_TYPES = (np.datetime64, np.timedelta64, np.complexfloating)
ADVICE_BY_KIND = {
    "c": "Complex data not supported: use the real and imaginary parts as two columns.",
    "M": "Convert timestamps to numbers in a unit of your choice.",
    "m": "Convert durations to numbers in a unit of your choice.",
    **dict.fromkeys("SUT", "Convert strings to numeric values, or use KModes for categories."),
}


def is_real_dtype(dtype: Any) -> bool:
    """Whether `dtype` is one of NumPy's own Boolean, integer and floating-point types."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isbuiltin != USER_DEFINED


def cast_to_numbers(
    array: NDArray[Any], name: str, column_names: Sequence[Hashable] | None = None
) -> NDArray[Any]:
    """`array` with a real dtype. A copy may be in a scratch file.

    Errors call it `name`. With `column_names`, it is one column of a frame, of shape (rows, 1).
    """
    if is_real_dtype(array.dtype):
        return array
    if array.dtype == object:
        return cast_objects(array, name, column_names)
    if array.dtype.isbuiltin == USER_DEFINED and np.can_cast(array.dtype, np.float32):
        widened = scratch.allocate_array(array.shape, np.float32)
        widened[...] = array
        return widened
    subject = name if column_names is None else f"Column {column_names[0]!r} of {name}"
    advice = ADVICE_BY_KIND.get(array.dtype.kind, "")
    raise ValueError(f"{subject} must hold real numbers, not {array.dtype}. {advice}".rstrip())


def cast_objects(
    array: NDArray[Any], name: str, column_names: Sequence[Hashable] | None
) -> NDArray[np.float64]:
    """The object `array` as float64, with NaN for a null. The arguments are `cast_to_numbers`'s.

    As in scikit-learn, a string that spells a number is that number.
    """
    if not any(issubclass(cell_type, NON_REAL_TYPES) for cell_type in set(map(type, array.flat))):
        with suppress(TypeError, ValueError, OverflowError):
            return array.astype(np.float64)
    numbers = np.empty(array.shape)
    for index, cell in np.ndenumerate(array):
        try:
            numbers[index] = cast_cell(cell)
        except (TypeError, ValueError, OverflowError) as error:
            if not array.ndim:
                message = f"{name} must be an array or a frame, not {type(cell).__name__}."
                raise TypeError(message) from None
            message = f"{name} has {reprlib.repr(cell)} at {format_position(index, column_names)}"
            if column_names is None:
                error_type = TypeError if isinstance(error, TypeError) else ValueError
                raise error_type(f"{message}: {error}") from None
            advice = "Drop that column, or convert it to numbers."
            if isinstance(cell, np.ndarray | list):
                advice = f"To cluster a column of vectors, pass {name}[{column_names[0]!r}]."
            raise ValueError(f"{message}, which is not a float64 number. {advice}") from None
    return numbers


def cast_cell(cell: Any) -> float:
    """`cell` as a float, which is NaN for None and for pandas' NA."""
    if isinstance(cell, NON_REAL_TYPES):
        raise ValueError(f"{type(cell).__name__} is not a real number")
    return np.nan if cell is None or type(cell).__name__ == "NAType" else float(cell)

"""Validates the parameter `fixed_centers`."""

import reprlib
from typing import Any

import numpy as np
from scipy.sparse import issparse

from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.convert import convert_to_dense, resolve_input
from pykmeans.arrays.frames import get_column_names, is_frame, select_columns
from pykmeans.arrays.types import Centers, get_center_dtype
from pykmeans.validation.feature_names import read_feature_names
from pykmeans.validation.inputs import ValidatedInput


def validate_fixed_centers(value: Any, data: ValidatedInput[Any], k: int) -> Centers | None:
    """A copy of the parameter `fixed_centers` in the columns of `data`, or None if it has no rows.

    The copy has the precision of the rows if that changes no value, and is float64 otherwise.
    """
    if value is None:
        return None
    value = resolve_input(value, "fixed_centers")
    value = value.toarray() if issparse(value) else value
    if not is_table(value):
        raise ValueError(
            "fixed_centers must have a row of coordinates for each center, as in [[0.0, 1.5]], "
            f"but is {reprlib.repr(value)}."
        )
    if not len(value):
        return None
    if data.feature_names is not None and (names := read_feature_names(value)) is not None:
        expected_names = data.feature_names.tolist()
        if absent_names := sorted({*expected_names} - {*names}):
            raise ValueError(f"fixed_centers lacks the column {absent_names[0]!r} of X.")
        value = select_columns(value, expected_names)
    centers = convert_to_dense(value, "fixed_centers").astype(np.float64)
    require_finite(centers, "fixed_centers", column_names=get_column_names(value))
    if len(centers) > k:
        raise ValueError(
            f"fixed_centers has {len(centers)} rows, but n_clusters={k}, which counts them too."
        )
    if centers.shape[1] != data.feature_count:
        raise ValueError(
            f"fixed_centers has {centers.shape[1]} columns, but X has {data.feature_count}."
        )
    with np.errstate(over="ignore"):
        rounded = centers.astype(get_center_dtype(data.rows))
    return rounded if np.array_equal(rounded, centers) else centers


def is_table(value: Any) -> bool:
    """Whether `value` is a frame, a matrix, an empty array, or a list or tuple without scalars."""
    if isinstance(value, list | tuple):
        return not any(map(np.isscalar, value))
    return is_frame(value) or bool(np.ndim(value) == 2 or np.shape(value) == (0,))

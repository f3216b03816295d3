"""Converts a frame to a dense or sparse matrix of real numbers. Errors name the column."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.casting import cast_to_numbers, is_real_dtype
from pykmeans.arrays.frames import get_frame_library, iterate_series, read_column

PLAIN_POLARS_TYPES = {"Float32", "Float64"} | {
    f"{kind}{bit_count}" for kind in ("Int", "UInt") for bit_count in (8, 16, 32, 64)
}


def read_numeric_column(column_name: Hashable, series: Any, name: str) -> NDArray[Any]:
    """The column `series` of the frame `name` as real numbers, with NaN for a null."""
    _, values, is_categorical = read_column(column_name, series, name)
    if is_categorical and values.dtype == object and str in set(map(type, values)):
        raise ValueError(
            f"Column {column_name!r} of {name} holds categories, not numbers. Drop that column, "
            "encode it as numbers, or use KModes."
        )
    return cast_to_numbers(values[:, None], name, [column_name])[:, 0]


def has_plain_columns(X: Any) -> bool:
    """Whether `X.to_numpy()` gives the numbers of the frame `X`, and NaN for a null."""
    match get_frame_library(X):
        case "pandas":
            dtypes = set(X.dtypes.tolist())
            return all(is_real_dtype(dtype) and dtype.kind != "b" for dtype in dtypes)
        case "polars":
            return {type(dtype).__name__ for dtype in X.dtypes} <= PLAIN_POLARS_TYPES
    return False


def convert_frame_to_dense(X: Any, name: str) -> NDArray[Any]:
    """The frame `X` as a 2-D array of its columns' common type. It may be in a scratch file."""
    # `X.dtypes` takes longer than a one-row prediction. If pandas gives floats, they are right.
    if get_frame_library(X) == "pandas" and len(X) == 1:
        with np.errstate(invalid="ignore"):
            rows: NDArray[Any] = X.to_numpy()
        if rows.dtype in (np.float64, np.float32):
            return rows
    if has_plain_columns(X):
        return np.asarray(X.to_numpy())
    columns = [read_numeric_column(*item, name) for item in iterate_series(X)]
    dtype = np.result_type(np.bool_, *{column.dtype for column in columns})
    transposed = scratch.allocate_array((len(columns), len(X)), dtype)
    for out, column in zip(transposed, columns, strict=True):
        out[:] = column
    return transposed.T


def has_implicit_zeros(dtype: Any) -> bool:
    """Whether `dtype` is pandas' `SparseDtype` of a real type, with a `fill_value` of 0."""
    return (
        not isinstance(dtype, np.dtype)
        and is_real_dtype(getattr(dtype, "subtype", None))
        and isinstance(fill_value := getattr(dtype, "fill_value", None), Real | np.bool_)
        and fill_value == 0
    )


def convert_frame_to_matrix(X: Any, name: str) -> Any:
    """The frame `X` as a sparse matrix if most of its columns omit their zeros, else as an array.

    A single row is always dense.
    """
    if get_frame_library(X) == "pandas" and len(X) > 1:
        # `X.dtypes` is slow, so a plain frame reads it only once.
        if has_plain_columns(X):
            return np.asarray(X.to_numpy())
        if 2 * sum(map(has_implicit_zeros, X.dtypes.tolist())) > X.shape[1]:
            return convert_frame_to_sparse(X, name)
    return convert_frame_to_dense(X, name)


def convert_frame_to_sparse(X: Any, name: str) -> Any:
    """The pandas frame `X` as a sparse matrix. A dense column gives its nonzero values."""
    from scipy.sparse import csc_array

    row_indices, values = [], []
    for column_name, series in iterate_series(X):
        if has_implicit_zeros(series.dtype):
            row_indices.append(series.array.sp_index.to_int_index().indices)
            values.append(series.array.sp_values)
        else:
            column = read_numeric_column(column_name, series, name)
            row_indices.append(np.flatnonzero(column))
            values.append(column[row_indices[-1]])
    offsets = np.cumsum([0, *map(len, values)])
    data = np.concatenate(values)
    # As for dense rows, float16 is widened to float32. SciPy has no sparse float16.
    data = data.astype(np.float32) if data.dtype == np.float16 else data
    return csc_array((data, np.concatenate(row_indices), offsets), X.shape)

"""Converts array-likes to the rows that the backends read. The input is never written to.

Nothing here looks for NaN or infinity: the backends do, in a pass that they make anyway.
With a `caller`, the slow steps run in the extension. Without one, they run in NumPy.
"""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pykmeans import _native
from pykmeans.arrays import scratch
from pykmeans.arrays.casting import cast_to_numbers
from pykmeans.arrays.checks import require_row_limit, require_size_limits
from pykmeans.arrays.dask_collections import gather_if_dask
from pykmeans.arrays.frame_rows import (
    convert_frame_to_dense,
    convert_frame_to_matrix,
)
from pykmeans.arrays.frames import convert_series, is_frame, is_series, require_collected
from pykmeans.arrays.masks import may_contain_mask, require_unmasked, split_mask
from pykmeans.arrays.types import DenseRows, LocalRows, is_sparse
from pykmeans.arrays.vectors import convert_tensor, convert_vector_column, require_equal_vectors
from pykmeans.engine import NativeCaller

# The backends read these types without a copy.
NATIVE_DTYPES = frozenset(np.dtype(name) for name in ("float64", "float32", "uint8", "int8"))


def check_array(X: Any, **options: Any) -> Any:
    """Call scikit-learn's `check_array`, whose import takes a second and is seldom needed."""
    from sklearn.utils import check_array

    return check_array(X, **options)


def resolve_input(X: Any, name: str) -> Any:
    """`X` with its values in this process. Raises ValueError if it is too large, or lazy."""
    require_collected(X, name)
    require_size_limits(X, name)
    return convert_tensor(gather_if_dask(X, name), name)


def convert_to_rows(
    X: Any, accept_sparse: bool = True, caller: NativeCaller | None = None
) -> LocalRows:
    """The user's `X` as a 2-D array, or as `SparseRows` if it is sparse and `accept_sparse`."""
    if type(X) is np.ndarray or not accept_sparse:
        return convert_to_dense(X, "X", caller)
    if is_frame(X := resolve_input(X, "X")):
        X = convert_frame_to_matrix(X, "X")
    if not is_sparse(X):
        return convert_resolved_to_dense(X, "X", caller)
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a table of real numbers, not {X.dtype} of shape {X.shape}.")
    from pykmeans.arrays.sparse_rows import SparseRows

    rows = SparseRows(X.astype(np.float32 if X.dtype == np.float32 else np.float64, copy=False))
    # SciPy checks no bounds, so another thread must not change the offsets after validation.
    rows.indptr = rows.indptr.copy()
    flags = rows.data.flags
    if not (flags.c_contiguous and flags.aligned) or has_duplicate_entries(rows, caller):
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def has_duplicate_entries(rows: Any, caller: NativeCaller | None) -> bool:
    """Whether a sparse row stores a column twice. Raises ValueError at invalid index arrays."""
    if caller:
        return caller.call(_native.has_duplicate_entries, rows, work_per_row=0)
    rows.check_format()
    columns_by_row = np.split(rows.indices, rows.indptr[1:-1])
    return any(len(set(columns)) < len(columns) for columns in columns_by_row)


def convert_to_dense(X: Any, name: str = "X", caller: NativeCaller | None = None) -> DenseRows:
    """The user's `X` as a dense 2-D array, copied only if needed. Errors call it `name`.

    A copy that does not fit in memory goes to a scratch file, so it must not outlive the call.
    """
    if type(X) is np.ndarray and X.dtype in NATIVE_DTYPES and X.ndim == 2 and X.size:
        require_row_limit(len(X), name)
        return convert_layout(X, caller)
    return convert_resolved_to_dense(resolve_input(X, name), name, caller)


def convert_resolved_to_dense(X: Any, name: str, caller: NativeCaller | None) -> DenseRows:
    """`convert_to_dense` of an `X` that `resolve_input` has returned."""
    if caller and is_half_float_matrix(X):
        widened, is_bfloat = scratch.allocate_array(X.shape, np.float32), X.dtype != np.float16
        bits = X.view(np.uint16)
        caller.call(_native.widen_half_floats, bits, is_bfloat, widened, work_per_row=0)
        return widened
    array = X if is_sparse(X) else require_unmasked(convert_to_numbers(X, name), name)
    if type(array) is not np.ndarray or array.ndim != 2 or not array.size:
        # Raises scikit-learn's errors for sparse input and for a wrong shape.
        check_array(X if is_series(X) else array, ensure_all_finite=False, input_name=name)
    return convert_layout(array, caller)


def is_half_float_matrix(X: Any) -> bool:
    """Whether `X` is a nonempty row-major array of float16 or of ml_dtypes' bfloat16."""
    return (
        type(X) in (np.ndarray, np.memmap)
        and X.itemsize == 2
        and str(X.dtype) in ("float16", "bfloat16")
        and X.ndim == 2
        and X.size > 0
        and X.flags.c_contiguous
        and X.flags.aligned
    )


def get_row_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one of `NATIVE_DTYPES` in which real numbers of `dtype` are read."""
    if dtype.itemsize == 1:
        return np.dtype(np.int8 if dtype.kind == "i" else np.uint8)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def convert_layout(array: NDArray[Any], caller: NativeCaller | None) -> DenseRows:
    """The 2-D `array` of real numbers in row-major order, with one of `NATIVE_DTYPES`."""
    flags = array.flags
    if array.dtype in NATIVE_DTYPES and flags.aligned:
        if flags.c_contiguous:
            return array
        # Data frames are column-major, and the extension transposes them on all threads.
        if (
            caller
            and array.strides[0] == array.itemsize
            and array.dtype.kind == "f"
            and scratch.has_memory_for(array.nbytes)
        ):
            row_major = np.empty(array.shape, array.dtype)
            caller.call(_native.transpose_columns, array, row_major, work_per_row=0)
            return row_major

    dtype = get_row_dtype(array.dtype)
    if not scratch.has_memory_for(array.size * dtype.itemsize):
        return scratch.copy_as_contiguous(array, dtype)
    rows: DenseRows = np.require(array, dtype, ["C", "ALIGNED"])
    return rows


def convert_to_numbers(X: Any, name: str) -> NDArray[Any]:
    """`X` as an array of real numbers, of any shape. It is a masked array if `X` has a mask.

    A series of vectors gives one row for each vector. Errors call the argument `name`.
    """
    if is_frame(X := gather_if_dask(X, name)):
        return convert_frame_to_dense(X, name)
    vectors = convert_vector_column(X, name) if is_series(X) else None
    array = convert_keeping_mask(convert_tensor(X, name), name) if vectors is None else vectors
    if (
        array.dtype == object
        and array.ndim == 1
        and any(np.ndim(item) == 1 for item in array[:100])
    ):
        require_equal_vectors(array, name)
        array = convert_keeping_mask(list(array), name)
    values, mask = split_mask(array)
    if mask is None:
        return cast_to_numbers(values, name)
    return np.ma.masked_array(cast_to_numbers(np.ma.filled(array, 0), name), mask)


def convert_to_array(X: Any, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`X` as an array of any shape, and of any type or `dtype`. Masked cells raise ValueError."""
    return require_unmasked(convert_keeping_mask(resolve_input(X, name), name, dtype), name)


def convert_keeping_mask(X: Any, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`np.asanyarray(X, dtype)`, which also keeps the masks in a list and the nulls of a series."""
    require_collected(X, name)
    if not isinstance(X, list | tuple):
        X = gather_if_dask(X, name)
        return np.asanyarray(convert_series(X) if is_series(X) else X, dtype)
    try:
        if may_contain_mask(X):
            return np.ma.stack([convert_keeping_mask(item, name, dtype) for item in X])
        return np.asarray(X, dtype)
    except ValueError as error:
        lengths = [len(item) if isinstance(item, Sized) else "no" for item in X]
        if (row := next((i for i, n in enumerate(lengths) if n != lengths[0]), None)) is None:
            raise
        raise ValueError(
            f"The rows of {name} differ in length: row 0 has {lengths[0]} columns, and row {row} "
            f"has {lengths[row]} columns."
        ) from error

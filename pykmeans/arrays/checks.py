"""Checks of the size and the values of rows. An error names the position of the first bad value."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pykmeans import _native
from pykmeans.arrays import scratch
from pykmeans.arrays.types import DenseRows, LocalRows, get_stored_values, is_sparse
from pykmeans.engine import NativeCaller

# The extension stores row indices, and the column indices of sparse rows, in 32 bits.
MAX_ROWS = 2**31 - 1
FINITE_BLOCK_SIZE, RANGE_BLOCK_SIZE = 1 << 20, 1 << 16


class MissingValueError(ValueError):
    """`X` has a NaN or a masked cell, and the caller needs complete rows."""


def require_row_limit(row_count: int, name: str = "X", unit: str = "rows") -> None:
    """Raise ValueError if `name` has more than `MAX_ROWS` rows, which the error calls `unit`."""
    if row_count > MAX_ROWS:
        raise ValueError(f"{name} may have at most {MAX_ROWS:,} {unit}, but has {row_count:,}.")


def require_size_limits(X: Any, name: str = "X") -> None:
    """Raise ValueError if the user's `X` has too many rows or sparse columns. No value is read."""
    shape: Any = (len(X),) if isinstance(X, (list, tuple, range)) else getattr(X, "shape", ())
    # The shape of a Dask collection can be lazy, or hold NaN.
    if isinstance(shape, tuple) and shape and isinstance(shape[0], int):
        require_row_limit(shape[0], name)
    if hasattr(type(X), "nnz"):
        require_row_limit(shape[-1], f"Sparse {name}", "columns")


def format_position(index: Sequence[Any], column_names: Sequence[Hashable] | None = None) -> str:
    """`index` as text for an error message. With `column_names`, its column is given by name."""
    if column_names is not None:
        return f"row {index[0]}, column {column_names[index[1]]!r} (counting rows from 0)"
    if len(index) > 2:
        return f"index {tuple(map(int, index))}"
    row, *column = index or [0]
    return f"row {row}{f', column {column[0]}' if column else ''} (counting from 0)"


def locate_stored_value(rows: LocalRows, offset: int) -> tuple[int, int]:
    """The row and the column of the value at the flat `offset` in `get_stored_values(rows)`."""
    if is_sparse(rows):
        row = np.searchsorted(rows.row_offsets, offset, "right") - 1
        return int(row), int(rows.columns[offset])
    return divmod(offset, int(rows.shape[1]))


def is_finite(rows: LocalRows) -> bool:
    """Whether `rows` hold no NaN or infinity. This allocates one block at most."""
    values = get_stored_values(rows)
    if values.size <= FINITE_BLOCK_SIZE:
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)
    blocks = scratch.iterate_blocks(values.shape, FINITE_BLOCK_SIZE)
    return all(np.isfinite(values[block]).all() for block in blocks)


def require_finite(
    rows: LocalRows,
    name: str = "X",
    first_row: int = 0,
    column_names: Sequence[Hashable] | None = None,
) -> None:
    """Raise ValueError at the first NaN or infinity, and call its column by `column_names`.

    Row numbers start at `first_row`.
    """
    values = get_stored_values(rows)
    for block in scratch.iterate_blocks(values.shape, FINITE_BLOCK_SIZE):
        if (finite_mask := np.isfinite(values[block])).all():
            continue
        offset = block.start * values[0].size + int(finite_mask.argmin())
        row, column = locate_stored_value(rows, offset)
        kind = "NaN" if np.isnan(values.flat[offset]) else "infinity"
        position = format_position((first_row + row, column), column_names)
        raise (MissingValueError if (name, kind) == ("X", "NaN") else ValueError)(
            f"{name} contains {kind} at {position}. "
            "k-means needs finite numbers: drop such rows or fill them in."
        ) from None


def require_in_range(
    rows: LocalRows,
    power: float = 2,
    name: str = "X",
    *,
    is_training: bool = True,
    column_names: Sequence[Hashable] | None = None,
) -> None:
    """Raise ValueError unless the largest magnitude, raised to `power`, is safe in float64.

    It must not come near overflow. In training data it must not come near underflow either.
    """
    values, limit = get_stored_values(rows), 10 ** (200 / max(power, 2))
    # A block stays in the cache between its two passes.
    blocks = (values[block] for block in scratch.iterate_blocks(values.shape, RANGE_BLOCK_SIZE))
    extremes = [float(extreme) for block in blocks for extreme in (block.min(), block.max())]
    magnitude = np.abs(extremes).max(initial=0)
    if not magnitude <= limit or (is_training and 0 < magnitude < 1 / limit):
        require_finite(rows, name, column_names=column_names)
        offset = int(np.abs(values).argmax())
        position = format_position(locate_stored_value(rows, offset), column_names)
        raise ValueError(
            f"The largest value of {name} is {values.flat[offset]:g}, at {position}. Its magnitude "
            f"must be from {1 / limit:.0e} to {limit:.0e}: rescale the data."
        )


def require_distance_matrix(matrix: DenseRows, symmetric: bool, caller: NativeCaller) -> None:
    """Raise ValueError unless `matrix` is a square distance matrix, and symmetric if requested."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            "metric='precomputed' needs a square matrix of the distances between all rows, "
            f"but X has shape {matrix.shape}."
        )
    try:
        caller.call(_native.require_distance_matrix, matrix, symmetric, work_per_row=0)
    except ValueError:
        require_finite(matrix)
        raise

"""The one path from the user's `X` and `sample_weight` to what the backends read."""

import reprlib
from collections.abc import Callable, Sized
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from pykmeans.arrays.blocks import BlockRows, is_read_by_blocks
from pykmeans.arrays.checks import is_finite, require_finite, require_in_range, require_size_limits
from pykmeans.arrays.convert import convert_to_dense, resolve_input
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.incomplete_rows import (
    convert_mask_to_nan,
    require_observed_columns,
    require_observed_rows,
)
from pykmeans.arrays.shards import is_sharded
from pykmeans.arrays.types import AnyRows, Centers, LocalRows, Weights, get_center_dtype, is_sparse
from pykmeans.arrays.vectors import convert_tensor
from pykmeans.backends.factory import select_backend
from pykmeans.backends.protocol import Backend
from pykmeans.validation.categories import convert_to_columns
from pykmeans.validation.feature_names import FeatureNames, convert_to_feature_names

# Converts with NumPy alone, so it starts no thread.
NUMPY_BACKEND = select_backend("reference")


class AcceptedInput(NamedTuple):
    """What an estimator or a function accepts."""

    layout: Literal["dense", "any", "categorical", "blocks"] = "dense"
    """With "any", sparse rows stay sparse. With "categorical", the rows are `MixedColumns`.

    With "blocks", they are dense `BlockRows`, whose values the caller checks as it reads them.
    """
    checks_finite: bool = False
    """Whether to look for NaN and infinity now. Otherwise the backend does, as it computes."""
    max_power: float | None = None
    """The highest power of a value that a float64 objective takes, which must stay in range."""
    checks_weight_range: bool = False
    """Whether the weights enter float64 arithmetic, and so must be of moderate magnitude."""
    reads_names: bool = True
    is_training: bool = True
    """Whether a model is fitted to the rows. If not, they may be arbitrarily close to zero."""
    allows_nan: bool = False
    """Whether NaN, a null or a masked cell is a missing value.

    Each row needs an observed cell, and so does each column if `is_training`. The layout must be
    "dense", and there must be no `max_power`.
    """


DENSE_INPUT = AcceptedInput()
ANY_INPUT = AcceptedInput("any")
INCOMPLETE_INPUT = AcceptedInput(allows_nan=True)
UNNAMED_INPUT = AcceptedInput(reads_names=False)
IN_RANGE_INPUT = AcceptedInput(max_power=2, checks_weight_range=True)


class ValidatedInput[Rows](NamedTuple):
    rows: Rows
    weights: Weights
    feature_names: FeatureNames
    feature_count: int
    """The number of columns. Reading it does not compute distributed rows."""
    has_nan: bool = False
    """Whether a cell is missing, which needs `allows_nan`."""


def validate_input[Rows = LocalRows](
    X: Any, sample_weight: Any, accepted: AcceptedInput, backend: Backend[Rows] | None = None
) -> ValidatedInput[Rows]:
    """Convert `X` and `sample_weight` for `backend`, and check them as `accepted` specifies.

    Neither argument is written to. The rows may be in a scratch file, so no result may keep them.
    """
    converter: Backend[Any] = backend or NUMPY_BACKEND
    rows: Any
    shard_names = None
    if isinstance(X, str):
        raise ValueError(f"X is the string {reprlib.repr(X)}. To read files, pass a pathlib.Path.")
    if type(X) is not np.ndarray and is_sharded(X) and accepted.layout != "blocks":
        blocks = BlockRows(X, partial(converter.convert_rows, accept_sparse=False))
        X, shard_names = blocks.gather_rows(allows_nan=accepted.allows_nan), blocks.column_names
    if accepted.layout == "categorical":
        rows = convert_to_columns(X)
    elif accepted.layout == "blocks":
        rows = open_blocks(X, partial(converter.convert_rows, accept_sparse=False))
        shard_names = rows.column_names
    else:
        X = convert_mask_to_nan(X) if accepted.allows_nan else X
        rows = converter.convert_rows(X, accepted.layout == "any")
    # Distributed rows describe their columns in a header, which needs no computation.
    header = getattr(rows, "header", None)
    column_names = shard_names or get_column_names(X if header is None else header)
    has_nan = accepted.allows_nan and not is_finite(rows)
    if header is not None:
        require_size_limits(X)
    elif has_nan:
        require_observed_rows(rows, column_names)
    elif accepted.layout in ("dense", "any") and not accepted.allows_nan:
        require_valid_values(rows, accepted, column_names)

    weights = None if sample_weight is None else converter.convert_weights(sample_weight, rows)
    if accepted.checks_weight_range and weights is not None and not 1e-50 <= weights.max() <= 1e50:
        raise ValueError(
            f"The largest sample_weight is {weights.max():g}. It must be from 1e-50 to 1e50: "
            "rescale the weights."
        )
    if has_nan and accepted.is_training:
        require_observed_columns(rows, weights, column_names)

    names = convert_to_feature_names(column_names) if accepted.reads_names else None
    feature_count = (rows if header is None else header).shape[1]
    return ValidatedInput(rows, weights, names, feature_count, has_nan)


def open_blocks(X: Any, convert: Callable[[Any], Any]) -> BlockRows:
    """The user's `X` as `BlockRows`. Input that cannot be sliced first is converted whole."""
    if is_read_by_blocks(X := convert_tensor(X, "X")):
        return BlockRows(X, convert)
    blocks = BlockRows(convert(X), convert)
    blocks.column_names = get_column_names(X)
    return blocks


def require_valid_values(
    rows: LocalRows, accepted: AcceptedInput, column_names: list[Any] | None
) -> None:
    """Raise ValueError at a value of `rows` that `accepted` excludes, and name its column."""
    # A backend would find NaN too, but it does not know the column names.
    if (accepted.checks_finite or column_names) and not is_finite(rows):
        require_finite(rows, column_names=column_names)
    if accepted.max_power is not None:
        require_in_range(
            rows, accepted.max_power, is_training=accepted.is_training, column_names=column_names
        )


def validate_initial_centers(init: Any, rows: AnyRows, k: int) -> Centers:
    """A copy of `init` as k finite centers, in the precision of `rows`."""
    init = resolve_input(init, "init")
    centers = convert_to_dense(init.toarray() if is_sparse(init) else init, "init")
    mismatch = f"The shape of the initial centers {centers.shape} does not match the number of"
    if len(centers) != k:
        raise ValueError(f"{mismatch} clusters {k}.")
    if centers.shape[1] != rows.shape[1]:
        raise ValueError(f"{mismatch} features of the data {rows.shape[1]}.")
    with np.errstate(over="ignore"):
        centers = centers.astype(get_center_dtype(rows))
    require_finite(centers, f"init, as {centers.dtype},", column_names=get_column_names(init))
    return centers


def require_enough_rows(rows: Sized, k: int) -> None:
    """Raise ValueError if there are fewer than k rows."""
    if len(rows) < k:
        raise ValueError(
            f"n_samples={len(rows)} should be >= n_clusters={k}. Ask for fewer clusters."
        )

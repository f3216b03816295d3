"""Reads mixed tables and labels as columns, and encodes a column's values as integer codes."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.arrays.convert import check_array, convert_to_array, resolve_input
from pykmeans.arrays.frames import get_column_names, is_frame, iterate_columns
from pykmeans.arrays.types import Indices, Labels
from pykmeans.validation.column_kinds import Column, ColumnKind, get_column_kind


@dataclass(frozen=True)
class MixedColumns:
    """A table with a separate dtype for each column, and no missing values."""

    columns: list[Column]
    kinds: list[ColumnKind]
    has_categorical_dtype: list[bool]
    names: list[Any] | None
    """None unless the table was a frame."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self.columns[0])


def describe_column(index: int, names: list[Any] | None) -> str:
    """The column `index` as text for an error message, with its name if there are `names`."""
    return f"column {index}" if names is None else f"column {index} ({names[index]!r})"


def convert_to_columns(X: Any, name: str = "X") -> MixedColumns:
    """Split `X` into columns. An object column that holds only numbers becomes numeric."""
    if is_frame(X := resolve_input(X, name)) and len(X) and (names := get_column_names(X)):
        _, columns, is_declared = zip(*iterate_columns(X, name), strict=True)
    else:
        has_typed_cells = isinstance(X, list | tuple) and set(map(type, X)) != {np.ndarray}
        table = convert_to_array(X, name, object if has_typed_cells else None)
        if table.ndim != 2 or not table.size or table.dtype.kind == "c":
            table = check_array(X, dtype=None, ensure_all_finite=False, input_name=name)
        columns, is_declared = tuple(np.ascontiguousarray(table.T)), (False,) * table.shape[1]
        names = None
    valid_columns = [
        validate_column(column, name, describe_column(index, names))
        for index, column in enumerate(columns)
    ]
    kinds = list(map(get_column_kind, valid_columns))
    return MixedColumns(valid_columns, kinds, list(is_declared), names)


def convert_frame_to_array(frame: Any) -> NDArray[Any]:
    """The cells of `frame`, as objects unless all are numbers.

    Unlike a frame, the array has no index, and no dictionary with the values of other rows.
    """
    columns = [column.values for column in iterate_columns(frame)]
    if any(column.dtype.kind not in "iuf" for column in columns):
        # `astype(object)` turns nanoseconds into integers.
        columns = [
            np.fromiter(column if column.dtype.kind in "mM" else column.tolist(), object)
            for column in columns
        ]
    return np.column_stack(columns)


def validate_labels(labels: ArrayLike, row_count: int) -> Column:
    """`labels` as a flat array of `row_count` numbers or strings."""
    array = convert_to_array(labels, "labels")
    if array.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(f"labels has shape {array.shape}, but X has {row_count} rows.")
    return validate_column(array.ravel(), "labels", "column 0")


def encode_labels(labels: Column) -> tuple[Column, Labels]:
    """The sorted distinct labels, and each row's index among them."""
    if labels.dtype.kind == "O":
        categories = list_categories(labels)
        return np.fromiter(categories, object), encode_column(labels, categories).astype(np.int32)
    if labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < len(labels):
        # Counting is many times faster than sorting.
        is_present = np.bincount(labels) > 0
        code_by_label = np.cumsum(is_present, dtype=np.int32) - 1
        return np.flatnonzero(is_present).astype(labels.dtype), code_by_label[labels]
    values, codes = np.unique(labels, return_inverse=True)
    return values, codes.astype(np.int32)


def validate_column(column: Column, name: str, description: str) -> Column:
    """Reject missing and unhashable values. Errors call it `description`, and its table `name`."""
    if column.dtype.kind in "OT":
        column = column.astype(object, copy=False)
        values = column.tolist()
        value_types = set(map(type, values))
        for value_type in value_types:
            if not issubclass(value_type, Hashable):
                raise TypeError(
                    f"{name} holds a {value_type.__name__} in {description}, but each cell of "
                    "this argument must be a string or a number."
                )
        if all(issubclass(value_type, Real | np.bool_) for value_type in value_types):
            column = np.array(values)
        if column.dtype == object and any(map(is_missing, set(values))):
            raise_missing_value_error(name, list(map(is_missing, values)).index(True), description)
    if column.dtype.kind in "fmM" and not (finite_mask := np.isfinite(column)).all():
        raise_missing_value_error(name, int(finite_mask.argmin()), description)
    return column


def is_missing(value: object) -> bool:
    """Whether `value` is None or does not equal itself, like NaN and pandas' NA and NaT."""
    return value is None or not isinstance(equal := value == value, bool | np.bool_) or not equal


def raise_missing_value_error(name: str, row: int, description: str) -> NoReturn:
    """Raise ValueError for a missing or infinite value at `row` of the column `description`."""
    raise ValueError(
        f"{name} has a missing value, NaN or infinity at row {row}, {description}, counting "
        "from 0. Drop such rows, or impute the values, for example with a separate category."
    )


def list_categories(column: Column) -> list[Any]:
    """The distinct values in sorted order, or in the order of `repr` if they do not compare."""
    if column.dtype.kind in "mM" and not np.can_cast(column, dtype := f"{column.dtype.kind}8[us]"):
        # `tolist` turns finer units into integers.
        column = column.astype(dtype)
    values = set(column.tolist()) if column.dtype.kind in "OU" else np.unique(column).tolist()
    with suppress(TypeError):
        return sorted(values)
    return sorted(values, key=repr)


def encode_column(column: Column, categories: list[Any]) -> Indices:
    """Each value's index in `categories`. An unknown value gets `len(categories)`."""
    code_by_value = {value: code for code, value in enumerate(categories)}
    unknown_code = len(categories)
    if column.dtype.kind in "OU":
        return np.array([code_by_value.get(value, unknown_code) for value in column.tolist()])
    values = np.unique(column)
    codes = np.array([code_by_value.get(value, unknown_code) for value in values.tolist()])
    return codes[np.searchsorted(values, column)]

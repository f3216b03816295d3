"""Selects the categorical columns of a mixed table, and encodes the table for the backends."""

import reprlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.types import DenseRows, FloatArray, Indices
from pykmeans.validation.categories import (
    MixedColumns,
    describe_column,
    encode_column,
    list_categories,
    validate_column,
)
from pykmeans.validation.column_kinds import (
    MAX_CODE_COUNT,
    MICROSECONDS_PER_DAY,
    TEMPORAL_ORIGINS,
    Column,
    ColumnKind,
    convert_from_days,
    convert_to_microseconds,
    holds_only_integers,
    spells_amounts,
)
from pykmeans.validation.parameters import raise_parameter_error, validate_string_option

type Categories = list[list[Any] | None]


def find_categories(categorical: Any, table: MixedColumns) -> Categories:
    """The sorted categories of each column that KModes's `categorical` selects, else None."""
    indices = range(len(table.columns))
    if not isinstance(categorical, str):
        selected = resolve_column_keys(categorical, table)
        return [list_categories(table.columns[i]) if i in selected else None for i in indices]
    if validate_string_option("categorical", categorical, ("auto", "all")) == "all":
        return list(map(list_categories, table.columns))
    categories = [infer_categories(table, index) for index in indices]
    has_only_numbers = not any(categories) and set(table.kinds) == {"numbers"}
    if has_only_numbers and all(map(holds_only_integers, table.columns)):
        distinct_values = map(list_categories, table.columns)
        return [values if len(values) <= MAX_CODE_COUNT else None for values in distinct_values]
    return categories


def infer_categories(table: MixedColumns, index: int) -> list[Any] | None:
    """The categories of column `index`, or None if it has numbers, times or text of amounts."""
    column, kind = table.columns[index], table.kinds[index]
    if table.has_categorical_dtype[index] or column.dtype == bool:
        return list_categories(column)
    if kind not in ("text", "objects"):
        return None
    # NumPy and `csv.reader` turn all cells into text, so there the type says nothing.
    is_text_declared = kind == "text" and (table.names is not None or set(table.kinds) != {"text"})
    values = list_categories(column)
    return None if spells_amounts(values, is_text_declared) else values


def resolve_column_keys(categorical: Any, table: MixedColumns) -> set[int]:
    """The indices of the columns in `categorical`, a list of indices or names."""
    column_count, selected = len(table.columns), set()
    index_by_name = {name: i for i, name in enumerate(table.names or ()) if isinstance(name, str)}
    keys: Any = categorical if np.ndim(categorical) == 1 else [None]
    for key in keys:
        is_index = isinstance(key, Integral) and not isinstance(key, bool)
        if not (-column_count <= key < column_count if is_index else key in index_by_name):
            expected = "'auto', 'all', or a list of columns of X"
            raise_parameter_error("categorical", categorical, expected)
        selected.add(key % column_count if is_index else index_by_name[key])
    return selected


def convert_numeric_column(column: Column, name: str, description: str) -> FloatArray:
    """`column` as finite float64 values. Errors call it `description`, and its table `name`."""
    try:
        numbers = column.astype(np.float64)
    except TypeError, ValueError, OverflowError:
        numbers = np.empty(len(column))
        for row, value in enumerate(column.tolist()):
            try:
                numbers[row] = value
            except TypeError, ValueError, OverflowError:
                raise ValueError(
                    f"{name} has {reprlib.repr(value)} at row {row}, {description}, counting from "
                    "0. That column is not categorical, so it must be numeric: correct the value, "
                    "or list the column in `categorical`."
                ) from None
    return validate_column(numbers, name, description)


class CategoryEncoder(NamedTuple):
    """Converts between mixed columns and encoded rows, in which the numeric columns come first."""

    categories: Categories
    """The sorted categories of each column, or None for a numeric column."""
    kinds: list[ColumnKind]
    """The kind of each column in the training data."""

    @property
    def column_order(self) -> list[int]:
        """The original index of each encoded column."""
        indices = range(len(self.categories))
        return sorted(indices, key=lambda index: self.categories[index] is not None)

    def reorder_names(self, table: MixedColumns) -> list[Any]:
        """For each encoded column, its name in `table`, or else its index there."""
        return [table.names[index] if table.names else index for index in self.column_order]

    def encode_rows(
        self, table: MixedColumns, name: str = "X", *, rejects_unknown: bool = False
    ) -> DenseRows:
        """The rows with codes for categories and days for times, as uint8 if all columns allow it.

        With `rejects_unknown`, an unknown category raises a ValueError that names `name`.
        """
        columns = table.columns
        if len(columns) != len(self.categories):
            raise ValueError(f"{name} has {len(columns)} columns, expected {len(self.categories)}.")
        fits_uint8 = all(values is not None and len(values) < 256 for values in self.categories)
        encoded = np.empty((len(columns), len(table)), np.uint8 if fits_uint8 else np.float64)
        for out, index in zip(encoded, self.column_order, strict=True):
            self.require_same_kind(table, index, name)
            column, kind = columns[index], self.kinds[index]
            description = describe_column(index, table.names)
            if (categories := self.categories[index]) is not None:
                out[:] = self.encode_categories(column, index)
                if rejects_unknown and out.max() == len(categories):
                    raise ValueError(
                        f"{name} has a category at row {out.argmax()}, {description}, counting "
                        "from 0, that X does not have."
                    )
            elif kind in TEMPORAL_ORIGINS:
                out[:] = convert_to_microseconds(column, kind) / MICROSECONDS_PER_DAY
            else:
                out[:] = convert_numeric_column(column, name, description)
        return np.ascontiguousarray(encoded.T)

    def require_same_kind(self, table: MixedColumns, index: int, name: str) -> None:
        """Raise ValueError if column `index` of `table` cannot be compared with the fitted one.

        Otherwise the text "1" would silently differ from the category 1.
        """
        kind, fitted_kind = table.kinds[index], self.kinds[index]
        if kind == fitted_kind or fitted_kind == "objects":
            return
        is_numeric = self.categories[index] is None
        is_temporal = kind in TEMPORAL_ORIGINS or fitted_kind in TEMPORAL_ORIGINS
        if is_temporal or not (is_numeric or kind == "objects"):
            raise ValueError(
                f"{name} has {kind} in {describe_column(index, table.names)}, counting from 0, "
                f"but the training data has {fitted_kind} there. Convert the column."
            )

    def encode_categories(self, column: Column, index: int) -> Indices:
        """The code of each value of `column`, as a category of the column `index`."""
        categories, kind = self.categories[index] or [], self.kinds[index]
        if kind in TEMPORAL_ORIGINS:
            # Each library has its own types and units for one instant.
            categories = convert_to_microseconds(np.array(categories, object), kind).tolist()
            column = convert_to_microseconds(column, kind)
        return encode_column(column, categories)

    def iterate_center_categories(self, centers: FloatArray) -> Iterator[tuple[int, int, Column]]:
        """For each categorical column, yield its encoded and original index, and its modes."""
        for encoded_index, index in enumerate(self.column_order):
            if (categories := self.categories[index]) is not None:
                modes = (categories[int(code)] for code in centers[:, encoded_index])
                yield encoded_index, index, np.fromiter(modes, object)

    def restrict_to_centers(self, centers: FloatArray) -> Self:
        """An encoder that knows only the categories that occur in the encoded `centers`."""
        categories = list(self.categories)
        for _, index, modes in self.iterate_center_categories(centers):
            categories[index] = list_categories(modes)
        return self._replace(categories=categories)

    def recode_centers(self, centers: FloatArray, target: Self) -> FloatArray:
        """The `centers`, which have this encoder's codes, with the codes of `target`."""
        recoded = centers.copy()
        for encoded_index, index, modes in self.iterate_center_categories(centers):
            recoded[:, encoded_index] = target.encode_categories(modes, index)
        return recoded

    def decode_centers(self, centers: FloatArray) -> NDArray[Any]:
        """Invert `encode_rows`. The result has dtype object unless all values have one type."""
        table = np.empty(centers.shape, object)
        table[:, self.column_order] = centers
        for index, kind in enumerate(self.kinds):
            if kind in TEMPORAL_ORIGINS and self.categories[index] is None:
                table[:, index] = [convert_from_days(days, kind) for days in table[:, index]]
        for _, index, modes in self.iterate_center_categories(centers):
            table[:, index] = modes
        is_homogeneous = len(set(map(type, table.flat))) == 1 and np.isscalar(table[0, 0])
        return np.array(table.tolist()) if is_homogeneous else table

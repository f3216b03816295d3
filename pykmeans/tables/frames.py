"""Reads a data frame or an array as a `CodedTable`, for `Segmenter`."""

import reprlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.casting import cast_to_numbers, is_real_dtype
from pykmeans.arrays.checks import format_position
from pykmeans.arrays.convert import check_array, convert_to_array, convert_to_dense, resolve_input
from pykmeans.arrays.frames import (
    FrameColumn,
    get_column_names,
    is_frame,
    iterate_columns,
    iterate_series,
    read_column,
    select_columns,
)
from pykmeans.tables.cell_text import (
    is_identifier_name,
    is_missing_category,
    is_mostly_distinct,
    match_column_names,
    normalize_category,
    parse_boolean,
)
from pykmeans.tables.schema import CodedTable, ColumnFormat, ValueKind
from pykmeans.validation.categories import encode_column, is_missing, list_categories
from pykmeans.validation.column_kinds import NUMBER_TEXT, get_column_kind
from pykmeans.validation.feature_names import require_feature_count

type CodedColumn = tuple[NDArray[Any], ColumnFormat]


def read_training_table(X: Any, category_indices: Collection[int] | None = None) -> CodedTable:
    """`X` with a kind for each column: by its values, or by whether it is in `category_indices`."""
    X = resolve_input(X, "X")
    columns = split_columns(X) if category_indices or (is_frame(X) and len(X)) else []
    if category_indices is None:
        kinds = list(map(infer_kind, columns))
    else:
        kinds = ["category" if i in category_indices else "number" for i in range(len(columns))]
    if set(kinds) <= {"number"}:
        values = convert_to_dense(X)
        names = get_column_names(X) or range(values.shape[1])
        return CodedTable(values, [ColumnFormat(format_name(name)) for name in names])
    return stack_columns(list(map(read_new_column, columns, kinds, strict=True)), len(X))


def read_coordinate_table(X: Any, coordinates: Any) -> tuple[CodedTable, list[int]]:
    """The two columns of `X` that `coordinates` give by name or index, and their indices."""
    names = get_column_names(X)
    keys = list(coordinates) if isinstance(coordinates, list | tuple) else []
    if names is None:
        X = convert_to_dense(X)
        names = list(range(X.shape[1]))
    elif all(isinstance(key, str) for key in keys):
        keys = find_frame_names(X, keys)
    else:
        keys = [names[key] if key in range(len(names)) else key for key in keys]
    if len(keys) != 2 or keys[0] == keys[1] or not all(key in names for key in keys):
        raise ValueError(
            "coordinates must be two different columns of X, (latitude, longitude), not "
            f"{coordinates!r}. The columns are {reprlib.repr(names)}."
        )
    indices = [names.index(key) for key in keys]
    return read_training_table(select_columns(X, keys) if is_frame(X) else X[:, indices]), indices


def read_query_table(X: Any, formats: Sequence[ColumnFormat], *, by_name: bool) -> CodedTable:
    """The columns of `X` that `formats` describe. A new category is appended to its format.

    With `by_name`, a frame may have other columns too, in any order.
    """
    X = resolve_input(X, "X")
    if by_name and is_frame(X):
        X = select_columns(X, find_frame_names(X, [column.name for column in formats]))
    if all(column.kind == "number" and column.decimal_mark != "," for column in formats):
        try:
            values = convert_to_dense(X)
        except ValueError:
            # Text such as "$1,200" needs the grammar of numbers.
            if not (is_frame(X) and len(X)):
                raise
        else:
            require_feature_count(values.shape[1], len(formats), "Segmenter")
            return CodedTable(values, formats)
    columns = split_columns(X)
    require_feature_count(len(columns), len(formats), "Segmenter")
    return stack_columns(list(map(read_cells, columns, formats, strict=True)), len(X))


def read_other_columns(X: Any, used_names: Sequence[str]) -> CodedTable:
    """The columns of the frame `X` outside `used_names` that can describe a segment."""
    used = set(find_frame_names(X, used_names))

    def iterate_descriptive_columns() -> Iterator[CodedColumn]:
        for name, series in iterate_series(X):
            if name not in used and not is_identifier_name(str(name)):
                # Dates, lists and free text raise these.
                with suppress(TypeError, ValueError):
                    column = read_column(name, series, "X")
                    values, column_format = read_new_column(column, infer_kind(column))
                    if is_descriptive(values):
                        yield values, column_format

    return stack_columns(list(iterate_descriptive_columns()), len(X))


def is_descriptive(values: NDArray[Any]) -> bool:
    """Whether the finite `values` of a column vary, and do not just number the rows."""
    values = np.sort(values[np.isfinite(values)])
    return len(values) > 0 and values[0] < values[-1] and not (np.diff(values) == 1).all()


def find_frame_names(X: Any, names: Sequence[str]) -> list[Any]:
    """How the frame `X` spells each of `names`. A name without a single match is unchanged."""
    present_names = get_column_names(X) or []
    matches = match_column_names(list(map(str, present_names)), names)
    return [
        present_names[indices[0]] if len(indices) == 1 else name
        for name, indices in zip(names, matches, strict=True)
    ]


def format_name(name: Any) -> str:
    """The column `name` as text. An integer is an index, which the text counts from 1."""
    return f"column {name + 1}" if isinstance(name, int) else str(name)


def split_columns(X: Any) -> list[FrameColumn]:
    """The columns of the frame or array-like `X`. Those of an array are named by their index."""
    if is_frame(X) and len(X):
        return list(iterate_columns(X))
    table = convert_to_array(X, "X", object if isinstance(X, list | tuple) else None)
    if table.ndim != 2 or not table.size:
        check_array(table, dtype=None, ensure_all_finite=False, input_name="X")
    return [FrameColumn(index, values, False) for index, values in enumerate(table.T)]


def stack_columns(columns: Sequence[CodedColumn], row_count: int) -> CodedTable:
    """The table of `columns`, each of which has `row_count` values."""
    values = scratch.allocate_array((row_count, len(columns)))
    for index, (cells, _) in enumerate(columns):
        values[:, index] = cells
    return CodedTable(values, [column_format for _, column_format in columns])


def list_distinct_values(column: FrameColumn) -> list[Any]:
    """The distinct values of `column` in sorted order, without nulls."""
    try:
        return [value for value in list_categories(column.values) if not is_missing(value)]
    except TypeError as error:
        raise ValueError(f"Column {column.name!r} of X must hold single values: {error}.") from None


def infer_kind(column: FrameColumn) -> ValueKind:
    """The kind of `column`. One that can have none counts as numbers, whose cast then fails."""
    values = column.values
    if column.is_categorical:
        return "category"
    if values.dtype.kind not in "OUTb":
        return "number"
    distinct_values = list_distinct_values(column)
    value_kind = get_column_kind(np.fromiter(distinct_values, object))
    if distinct_values and all(parse_boolean(value) is not None for value in distinct_values):
        return "boolean"
    if value_kind not in ("text", "objects"):
        return "number"
    texts = [text for text in map(normalize_category, distinct_values) if text]
    number_count = sum(NUMBER_TEXT.fullmatch(text) is not None for text in texts)
    if 2 * number_count > len(texts):
        return "number"
    if is_mostly_distinct(len(texts), len(values)):
        raise ValueError(
            f"Column {column.name!r} of X has {len(texts):,} distinct texts in {len(values):,} "
            "rows, so it is not a category. Drop that column, or convert it to numbers."
        )
    return "category"


def read_new_column(column: FrameColumn, kind: ValueKind) -> CodedColumn:
    """The values and the format of a `column` of `kind` that no model has read before."""
    column_format = ColumnFormat(format_name(column.name), kind)
    if kind == "number":
        return cast_to_numbers(column.values[:, None], "X", [column.name])[:, 0], column_format
    return read_cells(column, column_format, accepts_markers=False)


def read_cells(
    column: FrameColumn, column_format: ColumnFormat, *, accepts_markers: bool = True
) -> CodedColumn:
    """The cells of `column` as numbers by `column_format`, and that format with new categories.

    With `accepts_markers`, a text such as "n/a" is a missing cell, unless it is a known category.
    """
    if column_format.kind != "category" and is_real_dtype(column.values.dtype):
        return column.values, column_format
    distinct_values = list_distinct_values(column)
    if column_format.kind == "category":
        numbers, categories = assign_codes(distinct_values, column_format, accepts_markers)
        column_format = column_format._replace(categories=categories)
    else:
        numbers = parse_values(distinct_values, column_format)
    # A null is not among `distinct_values`, so its index is that of the appended NaN.
    indices = encode_column(column.values.astype(object), distinct_values)
    for index in [index for index, number in enumerate(numbers) if number is None][:1]:
        position = format_position((np.argmax(indices == index), 0), [column.name])
        raise ValueError(
            f"X has {reprlib.repr(distinct_values[index])} at {position}, but the model needs a "
            f"{column_format.kind} there."
        )
    return np.array([*numbers, np.nan])[indices], column_format


def assign_codes(
    values: list[Any], column_format: ColumnFormat, accepts_markers: bool
) -> tuple[list[float | None], list[Any]]:
    """The code of each of `values`, and the categories of `column_format` with the new ones."""
    categories = list(column_format.categories)
    code_by_text = {
        normalize_category(category): code
        for code, category in enumerate(categories)
        if category is not None
    }
    codes: list[float | None] = []
    for value in values:
        text = normalize_category(value)
        is_missing_cell = is_missing_category(text) if accepts_markers else not text
        if text not in code_by_text and not is_missing_cell:
            code_by_text[text] = len(categories)
            categories.append(value)
        codes.append(code_by_text.get(text, np.nan))
    return codes, categories


def parse_values(values: list[Any], column_format: ColumnFormat) -> list[float | None]:
    """Each of `values` as a number of a numeric or boolean column, or None if it is invalid."""
    numbers: dict[Any, float | None] = {}
    for value in values:
        if column_format.kind == "boolean" and (flag := parse_boolean(value)) is not None:
            numbers[value] = float(flag)
        elif not isinstance(value, str):
            with suppress(TypeError, ValueError, OverflowError):
                numbers[value] = float(value)
    if texts := [value for value in values if isinstance(value, str) and value not in numbers]:
        # polars is optional, and slow to import.
        from pykmeans.tables.numbers import parse_number_texts

        parsed, is_invalid = parse_number_texts(texts, column_format.decimal_mark)
        numbers |= {texts[index]: parsed[index] for index in np.flatnonzero(~is_invalid)}
    return list(map(numbers.get, values))

"""Reads the columns of a frame, without importing its library.

A frame is a pandas or polars data frame, an Arrow table or record batch, or a structured array.
A library's own conversion of a whole frame is unsafe: it turns timestamps into numbers, and the
nulls of a dictionary column into arbitrary values.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.masks import require_unmasked

type Library = Literal["pandas", "polars", "arrow", "numpy"]


class FrameColumn(NamedTuple):
    """One column of a frame."""

    name: Hashable
    values: NDArray[Any]
    """One-dimensional. A null is NaN, NaT, None or pandas' NA, and a vector is an object."""
    is_categorical: bool
    """Whether the column has a categorical, enum or dictionary type."""


def get_frame_library(X: Any) -> Library | None:
    """The library whose frame interface `X` has, or None if `X` is not a frame."""
    if isinstance(X, np.ndarray):
        return "numpy" if X.dtype.names and X.ndim == 1 else None
    frame_type: type = type(X)
    return get_library_of_type(frame_type)


@lru_cache(64)
def get_library_of_type(frame_type: type) -> Library | None:
    """The library whose frame interface `frame_type` has. Failed attribute lookups are slow."""
    if hasattr(frame_type, "itertuples"):
        return "pandas"
    if hasattr(frame_type, "iter_columns"):
        return "polars"
    return "arrow" if hasattr(frame_type, "itercolumns") else None


def is_frame(X: Any) -> bool:
    """Whether `X` is a table with a name and a type for each column."""
    return get_frame_library(X) is not None


def is_series(X: Any) -> bool:
    """Whether `X` is one column of pandas, polars or Arrow."""
    return hasattr(type(X), "value_counts") and not is_frame(X)


def require_collected(X: Any, name: str) -> None:
    """Raise ValueError, which calls it `name`, if `X` is a lazy query such as a `LazyFrame`."""
    if hasattr(type(X), "collect") and not is_frame(X):
        raise ValueError(
            f"{name} is a {type(X).__name__}, which is not computed yet. Pass {name}.collect()."
        )


def get_column_names(X: Any) -> list[Any] | None:
    """The column names of `X`, of any type, or None if `X` is not a frame."""
    match get_frame_library(X):
        case "pandas":
            # `Index.tolist` is several times slower on pandas' string type.
            names = np.asarray(X.columns.values)
            return list((names if names.dtype == object else X.columns).tolist())
        case "polars":
            return list(X.columns)
        case "arrow":
            return list(X.column_names)
        case "numpy":
            return list(X.dtype.names)
    return None


def select_columns(X: Any, names: list[str]) -> Any:
    """The frame `X` with the columns `names` only, in that order. Each must occur once in `X`."""
    if (present_names := get_column_names(X) or []) == names:
        return X
    counts = Counter(present_names)
    if missing_names := [name for name in names if not counts[name]]:
        raise ValueError(f"X lacks the model's columns {missing_names}.")
    if repeated_names := [name for name in names if counts[name] > 1]:
        raise ValueError(f"X has more than one column for each of the names {repeated_names}.")
    return X.select(names) if get_frame_library(X) == "arrow" else X[names]


def iterate_series(X: Any) -> Iterator[tuple[Hashable, Any]]:
    """Yield the name of each column of the frame `X`, and the column in its library's type."""
    match get_frame_library(X):
        case "pandas":
            yield from X.items()
        case "polars":
            yield from zip(X.columns, X.iter_columns(), strict=True)
        case "arrow":
            yield from zip(X.column_names, X.itercolumns(), strict=True)
        case "numpy":
            yield from ((name, X[name]) for name in X.dtype.names)


def iterate_columns(X: Any, name: str = "X") -> Iterator[FrameColumn]:
    """Yield each column of the frame `X` with its values in NumPy. Errors call the frame `name`."""
    return (read_column(*item, name) for item in iterate_series(X))


def read_column(column_name: Hashable, series: Any, name: str) -> FrameColumn:
    """The column `series` of the frame `name`. Raises ValueError if it has masked cells."""
    subject = f"Column {column_name!r} of {name}"
    # Arrow and Parquet store the unnamed index of a filtered pandas frame under such a name.
    if str(column_name).startswith("__index_level_"):
        raise ValueError(f"{subject} is the row index of a pandas frame. Drop that column.")
    if isinstance(series, np.ndarray):
        values = require_unmasked(series, subject)
    else:
        values = convert_series(series)
    if values.ndim > 1:
        values = np.fromiter(values, object, len(values))
    type_name = str(series.type if hasattr(type(series), "type") else series.dtype).lower()
    return FrameColumn(column_name, values, type_name.startswith(("categor", "enum", "dictionary")))


def convert_series(series: Any) -> NDArray[Any]:
    """The values of a pandas, polars or Arrow column. A null is NaN, NaT, None or pandas' NA."""
    if hasattr(type(series), "null_count") and hasattr(type(series), "type"):
        # Arrow converts the nulls of a chunked dictionary array to values of the dictionary.
        if hasattr(series.type, "index_type"):
            series = series.cast(series.type.value_type)
        return np.asarray(series)
    if hasattr(series.dtype, "pyarrow_dtype"):
        return convert_series(getattr(series, "array", series).__arrow_array__())
    if hasattr(type(series), "null_count"):
        # NumPy has no 128-bit integers, and polars would cast the dates in a struct to numbers.
        if type(series.dtype).__name__ in ("Int128", "UInt128", "Struct"):
            return np.array(series.to_list(), object)
        return np.asarray(series.to_numpy())
    return np.asarray(getattr(series, "array", series))

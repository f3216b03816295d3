"""Converts the extension's flat float64 results."""

from typing import Any

from pykmeans.arrays.types import AnyRows, Centers, FloatArray, get_center_dtype
from pykmeans.backends.jobs import FitResult


def reshape_centers(values: FloatArray, rows: AnyRows) -> Centers:
    """Flat `values` as a 2-D array of centers with the column count and precision of `rows`."""
    return values.reshape(-1, rows.shape[1]).astype(get_center_dtype(rows), copy=False)


def convert_fit_result(
    native_result: tuple[Any, ...], rows: AnyRows, fixed_centers: Centers | None = None
) -> FitResult:
    """The extension's result tuple as a `FitResult`, with its flat centers reshaped to 2-D.

    They have the precision of `fixed_centers` if the job has any, and otherwise that of `rows`.
    """
    centers, *other_fields = native_result
    template = rows if fixed_centers is None else fixed_centers
    return FitResult(reshape_centers(centers, template), *other_fields)

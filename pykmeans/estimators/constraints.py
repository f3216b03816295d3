"""Converts a clusterer's fixed centers and size limits from the terms of a table to its own."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.types import FloatArray, Weights
from pykmeans.estimators.clusterers import has_grid, has_size_limits, list_class_names
from pykmeans.tables.coordinates import SphereEncoding, require_coordinates
from pykmeans.tables.encoding import Encoding
from pykmeans.tables.frames import read_query_table
from pykmeans.tables.schema import CodedTable

RELATIVE_LIMIT = re.compile(r"(\d{1,9}(\.\d+)?|\.\d+)x")
# In degrees, about 0.1 mm. It absorbs the rounding of a longitude to which 360 was added.
MAX_COORDINATE_ERROR = 1e-9


class UnmatchedCenterError(ValueError):
    """The fixed center `center_index` of a k-medoids model is not a row of its own in the table."""

    center_index: int


def count_fixed_centers(model: Any) -> int:
    """The number of fixed centers of `model`."""
    centers = getattr(model, "fixed_centers", None)
    return 0 if centers is None else len(centers)


def count_pinned_clusters(model: Any, k: int) -> int:
    """How many of the `k` clusters of `model`, from the first, its parameters identify by index."""
    limits = (model.size_min, model.size_max) if has_size_limits(model) else ()
    return k if has_grid(model) or any(map(np.ndim, limits)) else count_fixed_centers(model)


def encode_fixed_centers(
    model: Any, table: CodedTable, encoding: Encoding, *, by_name: bool
) -> CodedTable | None:
    """Convert the fixed centers of `model` from original units. Return them as given, or None.

    Those of `KMedoids` become indices of the rows of `table`, and are not returned. With
    `by_name`, the columns of a frame are matched by name.
    """
    if (given := getattr(model, "fixed_centers", None)) is None or not np.size(given):
        return None
    is_medoids = "KMedoids" in list_class_names(model)
    if is_medoids and np.ndim(given) < 2:
        return None
    try:
        centers = read_query_table(given, table.columns, by_name=by_name)
        require_finite(centers.values)
    except ValueError as error:
        raise ValueError(f"fixed_centers must hold rows like those of X. As X: {error}") from None
    if is_geographic := isinstance(encoding, SphereEncoding):
        require_coordinates(centers.values, "fixed_centers")
    if is_medoids:
        model.set_params(fixed_centers=find_equal_rows(table.values, centers.values, is_geographic))
        return None
    model.set_params(fixed_centers=np.array(encoding.encode_rows(centers.values)))
    return centers


def find_equal_rows(values: NDArray[Any], centers: NDArray[Any], is_geographic: bool) -> list[int]:
    """For each of `centers`, the index of the first equal row of `values` that is not yet taken."""
    indices: list[int] = []
    is_equal = scratch.allocate_array((len(values),), bool)
    for center in centers.astype(np.result_type(values, np.float32)):
        for rows in scratch.iterate_blocks(values.shape):
            if is_geographic:
                differences = np.subtract(values[rows], center, dtype=np.float64)
                errors = np.abs((differences + 180) % 360 - 180)
                is_equal[rows] = (errors <= MAX_COORDINATE_ERROR).all(axis=1)
            else:
                is_equal[rows] = (values[rows] == center).all(axis=1)
        is_equal[indices] = False
        if not is_equal.any():
            error = UnmatchedCenterError(
                f"Row {len(indices)} of fixed_centers (counting from 0) equals no row of X, or "
                "only one that an earlier fixed center has. A medoid must be a row of X."
            )
            error.center_index = len(indices)
            raise error
        indices.append(int(is_equal.argmax()))
    return indices


def resolve_size_limits(
    size_min: Any, size_max: Any, row_count: int, weights: Weights, k: int
) -> dict[str, Any]:
    """Both limits by name, with a number for a multiple of the mean size such as "1.25x".

    Without `weights`, that number is rounded inward to a whole number of rows.
    """
    limits = {"size_min": size_min, "size_max": size_max}
    for name, round_inward in (("size_min", math.ceil), ("size_max", math.floor)):
        if not isinstance(limit := limits[name], str):
            continue
        if not RELATIVE_LIMIT.fullmatch(limit):
            raise ValueError(
                f"{name} must be a number, one for each cluster, or a multiple of the mean size "
                f"such as '1.25x', not {limit!r}."
            )
        share = Fraction(limit[:-1]) / k
        limits[name] = (
            round_inward(share * row_count)
            if weights is None
            else float(share.numerator * weights.sum(dtype=np.float64) / share.denominator)
        )
    return limits


def get_size_limits(model: Any) -> dict[str, FloatArray]:
    """By name, the fitted `model`'s limits for each cluster, apart from one that was left open."""
    if not has_size_limits(model):
        return {}
    names = [name for name in ("size_min", "size_max") if getattr(model, name) is not None]
    return {name: getattr(model, f"{name}_") for name in names or ("size_min", "size_max")}

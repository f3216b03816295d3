"""The `metric` parameter, and what each metric requires of the rows."""

import numpy as np

from pykmeans.arrays.checks import format_position, require_finite, require_in_range
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.sphere import convert_to_unit_vectors
from pykmeans.arrays.types import DenseRows, LocalRows, densify_rows
from pykmeans.backends.protocol import LocalBackend
from pykmeans.validation.parameters import raise_parameter_error

METRICS = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "hamming",
    "jaccard",
    "haversine",
    "precomputed",
)
# "minkowski" has SciPy's default exponent, 2.
METRIC_BY_ALIAS = {
    "l2": "euclidean",
    "minkowski": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
}
# The largest magnitudes of a latitude and a longitude, as float32 rounds them, which is upwards.
# Longitudes may count from −π or from 0.
MAX_COORDINATES = np.array([np.pi / 2, 2 * np.pi], np.float32)


def validate_metric(value: object) -> str:
    """The canonical name of the distance metric `value`. Raises ValueError if it is unknown."""
    names = *METRICS, *METRIC_BY_ALIAS
    if not isinstance(value, str) or value not in names:
        advice = "for any other metric, pass its distance matrix with 'precomputed'"
        raise_parameter_error("metric", value, f"one of {', '.join(map(repr, names))} ({advice})")
    return METRIC_BY_ALIAS.get(value, value)


def prepare_rows_for_metric(
    backend: LocalBackend, rows: LocalRows, metric: str, *, is_training: bool = True
) -> LocalRows:
    """Check `rows` for `metric`, and return them in the form that `compute_distances` takes.

    For "cosine" they are scaled to unit length, and for "correlation" centered before that. For
    "haversine" they become unit vectors of three columns. `metric` must not be "precomputed".
    """
    if metric == "haversine":
        return convert_to_unit_vectors(validate_coordinates(rows))
    if metric in ("cosine", "correlation"):
        rows = rows.astype(np.float64, copy=False)
        unit_rows, zero_rows = backend.normalize_rows(
            rows if metric == "cosine" else center_rows(rows)
        )
        if zero_rows:
            cause = "all zeros" if metric == "cosine" else "constant"
            raise ValueError(
                f"Row {zero_rows[0]} of X (counting from 0) is {cause}, so it has no direction and "
                f"no {metric} distance. Drop such rows."
            )
        return unit_rows
    if metric in ("hamming", "jaccard"):
        require_finite(rows)
    else:
        require_in_range(rows, is_training=is_training)
    return rows


def validate_coordinates(rows: LocalRows) -> DenseRows:
    """`rows` as a dense array. Raises ValueError unless they are coordinates in radians."""
    requirement = "metric='haversine' takes rows of (latitude, longitude) in radians"
    if rows.shape[1] != 2:
        raise ValueError(f"{requirement}, so X must have 2 columns, but it has {rows.shape[1]}.")
    coordinates = densify_rows(rows)
    magnitudes = np.abs(coordinates)
    if (magnitudes <= MAX_COORDINATES).all():
        return coordinates
    require_finite(coordinates)
    if (is_invalid := magnitudes > (90, 360)).any():
        limits = "90 degrees", "360 degrees"
        remedy = "Check that the latitude is the first column, and convert with np.radians(X)."
    else:
        is_invalid = magnitudes > MAX_COORDINATES
        limits = "π/2 radians (90 degrees)", "2π radians (360 degrees)"
        remedy = "If X is in degrees, pass np.radians(X). The latitude must be the first column."
    row, column = np.argwhere(is_invalid)[0]
    raise ValueError(
        f"{requirement}, but the {('latitude', 'longitude')[column]} at {format_position([row])} "
        f"is {coordinates[row, column]!s}, which is beyond ±{limits[column]}. {remedy}"
    )


def center_rows(rows: LocalRows) -> DenseRows:
    """A copy of the dense `rows`, each minus its own mean. A constant row becomes exactly zero."""
    if isinstance(rows, SparseRows):
        raise TypeError(
            "metric='correlation' subtracts each row's mean, so X must be dense, but it is sparse. "
            "Pass X.toarray(), or use metric='cosine'."
        )
    require_in_range(rows, is_training=False)
    centered_rows: DenseRows = rows - rows[:, :1]
    centered_rows -= centered_rows.mean(axis=1, keepdims=True)
    return centered_rows

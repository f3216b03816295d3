"""Reads, checks and encodes the table that a `Segmenter` is fitted to."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.convert import resolve_input
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.incomplete_rows import require_observed_rows
from pykmeans.arrays.types import Weights
from pykmeans.estimators import clusterers
from pykmeans.estimators.base import get_feature_attributes
from pykmeans.estimators.modes import KModes
from pykmeans.tables.coordinates import (
    SphereEncoding,
    require_coordinate_columns,
    require_coordinates,
)
from pykmeans.tables.encoding import Encoding
from pykmeans.tables.frames import (
    read_coordinate_table,
    read_training_table,
)
from pykmeans.tables.schema import CodedTable
from pykmeans.validation.categories import convert_to_columns
from pykmeans.validation.category_encoder import find_categories
from pykmeans.validation.feature_names import convert_to_feature_names


def read_training_input(X: Any, model: Any, coordinates: Any) -> tuple[CodedTable, dict[str, Any]]:
    """`X` as a table for the clusterer `model`, and the attributes that locate its columns in `X`.

    A `CodedTable` has only the columns to cluster, in order.
    """
    names: list[Any] | None
    if isinstance(X, CodedTable):
        table, names, indices = X, X.column_names, None if coordinates is None else [0, 1]
    elif coordinates is not None:
        table, indices = read_coordinate_table(X := resolve_input(X, "X"), coordinates)
        names = get_column_names(X)
        names = names and [names[index] for index in indices]
    else:
        X, category_indices, indices = resolve_input(X, "X"), None, None
        if isinstance(model, KModes):
            categories = find_categories(model.categorical, convert_to_columns(X))
            category_indices = {index for index, values in enumerate(categories) if values}
        table, names = read_training_table(X, category_indices), get_column_names(X)
    feature_names = convert_to_feature_names(names)
    # Without names, new rows must have all columns of X.
    count = np.shape(X)[1] if indices and feature_names is None else len(table.columns)
    return table, get_feature_attributes(count, feature_names) | {"_coordinate_indices": indices}


def fit_encoding(
    table: CodedTable, model: Any, scale: str, weights: Weights, is_geographic: bool
) -> Encoding:
    """The encoding of `table` for `model`. For coordinates, this also sets the model's metric."""
    if not is_geographic:
        if getattr(model, "metric", None) == "haversine" and scale != "none":
            raise ValueError(
                f"metric='haversine' takes radians, which scale={scale!r} would distort. Use "
                "coordinates for degrees, or scale='none'."
            )
        return Encoding.fit(table, scale, weights, keeps_codes=isinstance(model, KModes))
    clusterers.set_sphere_metric(model)
    require_coordinate_columns(table)
    require_coordinates(table.values)
    return SphereEncoding.create(table, uses_radians=not clusterers.has_unit_centers(model))


def compute_digest(values: NDArray[Any]) -> bytes:
    """A hash of the numbers `values`, whatever their type and memory layout."""
    digest = hashlib.sha256()
    for rows in scratch.iterate_blocks(values.shape):
        digest.update(np.ascontiguousarray(values[rows], "<f8").data)
    return digest.digest()


def require_usable_cells(table: CodedTable, model: Any, names: Any) -> None:
    """Raise ValueError at an infinity, or at missing cells that `model` does not accept."""
    column_names = None if names is None else names.tolist()
    if clusterers.accepts_nan(model):
        require_observed_rows(table.values, column_names)
    else:
        require_finite(table.values, column_names=column_names)

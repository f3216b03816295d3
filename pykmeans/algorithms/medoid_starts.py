"""The parameters that set the initial medoids of KMedoids: `fixed_centers` and `init`."""

from typing import Any

import numpy as np

from pykmeans.algorithms.draws import is_array_init
from pykmeans.arrays.convert import convert_to_array
from pykmeans.arrays.types import Indices, Weights
from pykmeans.validation.parameters import raise_parameter_error, validate_string_option


def validate_fixed_medoids(fixed_centers: Any, row_count: int, k: int) -> Indices:
    """Return `fixed_centers` as a new array of at most k distinct indices below `row_count`."""
    indices = convert_to_array([] if fixed_centers is None else fixed_centers, "fixed_centers")
    if indices.size == 0:
        return np.empty(0, np.intp)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        remedy = (
            "Convert a mask with np.flatnonzero."
            if indices.dtype.kind == "b"
            else "To fix a center at given coordinates, append them to X and pass that row's index."
        )
        raise ValueError(
            "fixed_centers of KMedoids must be a list of integer row indices of X, but has shape "
            f"{indices.shape} and dtype {indices.dtype}. {remedy}"
        )
    if len(indices) > k:
        raise ValueError(
            f"fixed_centers has {len(indices)} row indices, which is more than n_clusters={k}. "
            "n_clusters counts the fixed centers too."
        )
    position_by_index: dict[int, int] = {}
    for position, index in enumerate(indices.tolist()):
        if not 0 <= index < row_count:
            raise ValueError(
                f"fixed_centers[{position}] is {index}, but the row indices of X are from 0 to "
                f"{row_count - 1}."
            )
        if (first_position := position_by_index.setdefault(index, position)) != position:
            raise ValueError(
                f"fixed_centers[{first_position}] and fixed_centers[{position}] are both {index}. "
                "The row indices must be distinct."
            )
    return indices.astype(np.intp)


def validate_medoid_init(
    init: Any, fixed_medoids: Indices, row_count: int, weights: Weights, k: int
) -> str | Indices:
    """Return `init` as a seeding method's name, or as k row indices, `fixed_medoids` first."""
    free_count = k - len(fixed_medoids)
    exclusion = " besides fixed_centers" if len(fixed_medoids) else ""
    if not is_array_init(init):
        name = validate_string_option("init", init, ("random", "build"))
        if weights is not None:
            count = np.count_nonzero(weights) - np.count_nonzero(weights[fixed_medoids])
            if count < free_count:
                raise ValueError(
                    f"init={name!r} with n_clusters={k} needs {free_count} rows of positive "
                    f"weight{exclusion}, but there are {count}."
                )
        return name
    indices = convert_to_array(init, "init")
    if indices.ndim == 1 and indices.dtype.kind in "iu":
        free_medoids = indices[~np.isin(indices, fixed_medoids)]
        is_in_range = (free_medoids >= 0) & (free_medoids < row_count)
        if len(free_medoids) == len(np.unique(free_medoids)) == free_count and is_in_range.all():
            return np.concatenate([fixed_medoids, free_medoids.astype(np.intp)])
    expected = f"{free_count} distinct row indices below {row_count}{exclusion}"
    raise_parameter_error("init", init, expected)

"""Projects rows on the directions in which they vary most."""

import numpy as np

from pykmeans.arrays.types import FloatArray

# Below this fraction of the largest variance, an eigenvalue is mostly rounding error.
MIN_RELATIVE_VARIANCE = 1e-13


def project_on_principal_axes(values: FloatArray, max_axis_count: int) -> FloatArray:
    """The centered coordinates of `values` on up to `max_axis_count` axes, by descending variance.

    Axes along which the rows do not vary are left out.
    """
    centered = values - values.mean(axis=0)
    is_tall = len(values) >= values.shape[1]
    squares, vectors = np.linalg.eigh(centered.T @ centered if is_tall else centered @ centered.T)
    axes = np.flatnonzero(squares > MIN_RELATIVE_VARIANCE * squares[-1])[::-1][:max_axis_count]
    vectors = vectors[:, axes]
    coordinates: FloatArray = centered @ vectors if is_tall else vectors * np.sqrt(squares[axes])
    return coordinates

"""Residuals: each row minus its assigned center, computed in blocks that fit in the cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch


def iterate_residuals(
    X: NDArray[Any], centers: NDArray[Any], labels: NDArray[Any]
) -> Iterator[NDArray[Any]]:
    """Yield `X - centers[labels]` in float64, one block of rows at a time."""
    centers = centers.astype(np.float64)
    for rows in scratch.iterate_blocks(X.shape):
        assigned_centers = centers.take(labels[rows], axis=0)
        yield np.subtract(X[rows], assigned_centers, out=assigned_centers)


def compute_residual_norms(
    X: NDArray[Any], centers: NDArray[Any], labels: NDArray[Any]
) -> NDArray[Any]:
    """The Euclidean distance from each row of `X` to its center in `centers[labels]`."""
    distances = scratch.allocate_array((len(X),))
    with np.errstate(over="ignore"):
        for rows, residuals in zip(
            scratch.iterate_blocks(X.shape), iterate_residuals(X, centers, labels), strict=True
        ):
            norms = np.sqrt(np.einsum("ij,ij->i", residuals, residuals), out=distances[rows])
            # `hypot` is slower, but neither overflows nor underflows as the sum of squares does.
            if (is_extreme := np.isinf(norms) | (norms < 1e-150)).any():
                norms[is_extreme] = np.hypot.reduce(np.abs(residuals[is_extreme]), axis=1)
    return distances

"""The two directions in which weighted rows vary most."""

from typing import Any

import numpy as np

from pykmeans.arrays.types import FloatArray

SUBSPACE_SIZE, SUBSPACE_STEP_COUNT = 12, 8


def compute_principal_axes(rows: Any, fractions: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first two principal axes of `rows`, and the fraction of the variance along each.

    `fractions` are weights that sum to 1. Subspace iteration keeps sparse rows sparse, and takes
    far less time than importing `sklearn.decomposition`.
    """
    mean = fractions @ rows

    def multiply_by_covariance(vectors: FloatArray) -> Any:
        return rows.T @ (fractions[:, None] * (rows @ vectors - mean @ vectors))

    images = np.random.default_rng(0).normal(size=(len(mean), SUBSPACE_SIZE))
    for _ in range(SUBSPACE_STEP_COUNT):
        subspace = np.linalg.qr(images).Q
        images = multiply_by_covariance(subspace)
    variances, vectors = np.linalg.eigh(subspace.T @ images)
    axes = (subspace @ vectors[:, [-1, -2]]).T
    axes *= np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=1)[:, None], 1))
    total_variance = (fractions @ (rows * rows)).sum() - mean @ mean
    return axes, variances[[-1, -2]] / max(total_variance, variances.sum())

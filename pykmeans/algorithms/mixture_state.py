"""Converts between a Gaussian mixture's parameters and the state that the backends take.

A row of the state holds a component's weight, its mean, and its covariance matrix or diagonal.
"""

from typing import Any

import numpy as np

from pykmeans.arrays.types import FloatArray
from pykmeans.backends.jobs import VariantState

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def has_covariance_matrices(covariance_type: str) -> bool:
    """Whether `covariance_type` stores d × d matrices ("full", "tied"), not only variances."""
    return covariance_type in ("full", "tied")


def get_covariance_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    """The shape of `covariances_` for k components in d dimensions."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def pack_mixture(covariance_type: str, weights: Any, means: Any, covariances: Any) -> VariantState:
    """One array with a row for each Gaussian component: its weight, mean and covariance.

    Scalar `weights` and shared `covariances` are broadcast.
    """
    k, d = means.shape
    state = np.empty((k, 1 + d + (d * d if has_covariance_matrices(covariance_type) else d)))
    state[:, 0], state[:, 1 : 1 + d] = weights, means
    state[:, 1 + d :] = np.reshape(covariances, (1 if covariance_type == "tied" else k, -1))
    return state


def unpack_mixture(
    covariance_type: str, state: VariantState, d: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Split the array of `pack_mixture` into copies of the weights, means and covariances."""
    covariances = state[:, 1 + d :]
    if covariance_type == "tied":
        covariances = covariances[0]
    elif covariance_type == "spherical":
        covariances = covariances[:, 0]
    covariances = covariances.reshape(get_covariance_shape(covariance_type, len(state), d))
    return state[:, 0].copy(), state[:, 1 : 1 + d].copy(), covariances.copy()

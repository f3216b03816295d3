"""Validates the parameters of a Gaussian mixture that the user supplies.

The messages contain scikit-learn's, which programs may match.
"""

from typing import Any

import numpy as np

from pykmeans.algorithms.mixture_state import get_covariance_shape, has_covariance_matrices
from pykmeans.arrays.checks import require_in_range
from pykmeans.arrays.convert import convert_to_array
from pykmeans.arrays.types import FloatArray


def validate_finite_array(name: str, term: str, value: Any, shape: tuple[int, ...]) -> FloatArray:
    """`value` as a finite float64 array of `shape`. `term` is scikit-learn's word for `name`."""
    array = convert_to_array(value, name, np.float64)
    if array.shape != shape:
        raise ValueError(
            f"Invalid {name}. The parameter {term!r} should have the shape of {shape}, "
            f"but got {array.shape}."
        )
    if not (is_finite := np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0].tolist()
        raise ValueError(f"{name} must be finite, but {name}{index} is {array[*index]}.")
    return array


def validate_initial_weights(value: Any, k: int) -> FloatArray:
    """`weights_init` as k mixing weights that sum to 1."""
    weights = validate_finite_array("weights_init", "weights", value, (k,))
    prefix = "Invalid weights_init. The parameter 'weights' should be"
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            f"{prefix} in the range [0, 1], but got max value {weights.max():.5f}, "
            f"min value {weights.min():.5f}."
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"{prefix} normalized, but got sum(weights) = {weights.sum():.5f}.")
    return weights


def validate_means(name: str, value: Any, k: int, d: int) -> FloatArray:
    """The parameter or attribute `name` as k means of d columns."""
    means = validate_finite_array(name, "means", value, (k, d))
    require_in_range(means, name=name, is_training=False)
    return means


def convert_to_covariances(
    name: str, value: Any, covariance_type: str, k: int, d: int
) -> FloatArray:
    """The covariances that `value` defines for k components of d columns.

    `name` tells what `value` holds: "covariances_", "precisions_cholesky_", or else precisions.
    """
    term = f"{covariance_type} {'covariance' if name == 'covariances_' else 'precision'}"
    array = validate_finite_array(name, term, value, get_covariance_shape(covariance_type, k, d))
    has_matrices = has_covariance_matrices(covariance_type)
    if name == "precisions_cholesky_":
        array = array @ array.mT if has_matrices else array**2
    if has_matrices:
        # Unit diagonals make both tests independent of the scales of the columns.
        scales = np.sqrt(abs(np.linalg.diagonal(array)))[..., None]
        correlations = array / np.maximum(scales * scales.mT, np.finfo(float).tiny)
        is_symmetric = np.allclose(correlations, correlations.mT, atol=1e-5)
        is_valid = is_symmetric and np.linalg.eigvalsh(correlations).min() > 0
    else:
        is_valid = array.min() > 0
    if not is_valid:
        expected = "symmetric, positive-definite" if has_matrices else "positive"
        raise ValueError(f"Invalid {name}. {term!r} should be {expected}.")
    if name == "covariances_":
        return array
    return np.linalg.inv(array) if has_matrices else 1 / array

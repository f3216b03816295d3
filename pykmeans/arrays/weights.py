"""Conversions and checks of sample weights."""

from collections.abc import Sized
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.arrays.convert import convert_to_numbers
from pykmeans.arrays.masks import require_unmasked
from pykmeans.arrays.types import FloatArray, Weights


def convert_to_weights(sample_weight: ArrayLike | None, rows: Sized) -> Weights:
    """One finite, non-negative float64 weight for each of `rows`, or None if all are 1."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(len(rows), sample_weight)
    values = convert_to_numbers(sample_weight, "sample_weight")
    require_weight_shape(values.shape, len(rows))
    weights = require_unmasked(values, "sample_weight").astype(np.float64, copy=False)
    min_weight, max_weight = compute_weight_range(weights)
    require_positive_weight(max_weight)
    return None if min_weight == max_weight == 1 else np.require(weights, None, ["C", "ALIGNED"])


def require_weight_shape(shape: tuple[int, ...], row_count: int) -> None:
    """Raise ValueError unless `shape`, that of `sample_weight`, is `(row_count,)`."""
    if shape != (row_count,):
        raise ValueError(f"sample_weight has shape {shape}, but X has {row_count} rows.")


def compute_weight_range(weights: FloatArray, first_row: int = 0) -> tuple[float, float]:
    """The minimum and maximum weight.

    Raises ValueError if a weight is negative or not finite. Row numbers start at `first_row`.
    """
    min_weight, max_weight = weights.min(), weights.max()
    if not 0 <= min_weight <= max_weight < np.inf:
        row = np.argmin((weights >= 0) & (weights < np.inf))
        raise ValueError(
            f"sample_weight is {weights[row]} at row {first_row + row} (counting from 0). "
            "Weights must be finite and not negative."
        )
    return min_weight, max_weight


def require_positive_weight(max_weight: float) -> None:
    """Raise ValueError if `max_weight`, the largest value of `sample_weight`, is 0."""
    if max_weight == 0:
        raise ValueError("Every sample_weight is zero. At least one weight must be positive.")


def convert_to_counts(weights: Weights) -> Weights:
    """`weights` as the number of observations that each row stands for in a statistic.

    These are the weights themselves, scaled up if the positive ones average below 1.
    """
    return None if weights is None else weights / min(1, weights[weights > 0].mean())

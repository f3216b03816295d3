"""Standardizes columns, so that their units do not affect the distances."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Weights

SCALES = ("standard", "log", "none")
# Fixed, because the order of summation determines the last bits of the moments.
BLOCK_ROWS = 1 << 15
BLOCK_COLUMNS = 16
# The means and the standard deviations.
type Moments = tuple[NDArray[np.float64], NDArray[np.float64]]


def compute_moments(X: NDArray[Any], apply_log: bool = False, weights: Weights = None) -> Moments:
    """The mean and standard deviation of each column of `X`, or with `apply_log` of its signed log.

    They do not depend on the order of the columns or on the memory layout. NaN cells are skipped,
    and a column of only NaN gets zeros. A column that has an infinity gets NaN.
    """
    blocks = list(scratch.iterate_blocks((len(X),), BLOCK_ROWS))
    block_means, block_deviations, block_totals = np.empty((3, X.shape[1], len(blocks)))
    max_weight = 1 if weights is None else weights.max()
    with np.errstate(invalid="ignore", over="ignore"):
        for index, rows in enumerate(blocks):
            block_weights = None if weights is None else weights[rows] / max_weight
            for columns in scratch.iterate_blocks(X.shape[1:], BLOCK_COLUMNS):
                values = scratch.copy_as_contiguous(X[rows, columns].T, np.float64)
                values = compute_signed_log(values) if apply_log else values
                *moments, block_totals[columns, index] = compute_row_moments(values, block_weights)
                block_means[columns, index], block_deviations[columns, index] = moments

        # The total variance is the variance within the blocks plus that between them.
        row_fractions = np.nan_to_num(block_totals / block_totals.sum(axis=1, keepdims=True))
        magnitudes = np.maximum(np.abs(block_means), block_deviations).max(axis=1)
        scales = compute_power_of_two_scales(magnitudes)
        block_means /= scales[:, None]
        block_deviations /= scales[:, None]
        # Summing differences from one block keeps the mean of a constant column exact.
        origins = np.take_along_axis(block_means, block_totals.argmax(axis=1)[:, None], axis=1)
        means = origins[:, 0] + ((block_means - origins) * row_fractions).sum(axis=1)
        squares = np.square(block_deviations) + np.square(block_means - means[:, None])
        return means * scales, np.sqrt((squares * row_fractions).sum(axis=1)) * scales


def compute_row_moments(values: FloatArray, weights: Weights) -> tuple[Any, Any, Any]:
    """The mean, standard deviation and total weight of the observed cells of each row of `values`.

    `values` is overwritten. `weights` has one entry for each of its columns.
    """
    minima, maxima = values.min(axis=1), values.max(axis=1)
    cell_weights, totals = None, values.shape[1]
    if weights is not None or np.isnan(minima).any():
        cell_weights = ~np.isnan(values) * (1.0 if weights is None else weights)
        totals = cell_weights.sum(axis=1)
        # A cell that does not count repeats one that does, so that it changes no extreme.
        counted = np.take_along_axis(values, cell_weights.argmax(axis=1)[:, None], axis=1)
        np.copyto(values, np.where(totals[:, None] > 0, counted, 0), where=cell_weights == 0)
        cell_weights[totals == 0] = 1
        minima, maxima = values.min(axis=1), values.max(axis=1)
    scales = compute_power_of_two_scales(np.maximum(maxima, -minima))
    values /= scales[:, None]
    means = np.where(minima == maxima, values[:, 0], np.average(values, 1, cell_weights))
    values -= means[:, None]
    variances = np.average(np.square(values, out=values), 1, cell_weights)
    return means * scales, np.sqrt(variances) * scales, totals


def compute_power_of_two_scales(magnitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    """A power of two near each of `magnitudes`.

    Dividing by it changes no significand, and keeps squares from overflowing or underflowing.
    """
    scales: NDArray[np.float64] = np.ldexp(0.5, np.frexp(magnitudes)[1].clip(-1000))
    return scales


def compute_signed_log(X: NDArray[Any]) -> NDArray[Any]:
    """sign(x) ln(1 + |x|) in float64, for each value x of `X`."""
    logarithms: NDArray[Any] = np.copysign(np.log1p(np.abs(X, dtype=np.float64)), X)
    return logarithms


class Scaling(NamedTuple):
    """The transformation (x − offset) / deviation of each column.

    `kind` is one of `SCALES`. With "log", x is first replaced by its signed log.
    """

    kind: str
    offsets: NDArray[np.float64]
    deviations: NDArray[np.float64]

    @classmethod
    def fit(cls, X: NDArray[Any], kind: str, weights: Weights = None) -> Self:
        """The scaling that gives each column of `X` mean 0 and variance 1, or the identity."""
        if kind == "none" or not X.size:
            return cls(kind, np.zeros(X.shape[1]), np.ones(X.shape[1]))
        return cls(kind, *compute_moments(X, kind == "log", weights))

    @property
    def divisors(self) -> NDArray[np.float64]:
        """Each column's standard deviation, or 1 for a constant column."""
        return np.where(self.deviations > 0, self.deviations, 1)

    def transform(self, X: NDArray[Any]) -> NDArray[Any]:
        """`X` with each column scaled. The array is memory-mapped if it does not fit in memory."""
        if self.kind == "none":
            return X
        scaled, divisors = scratch.allocate_array(X.shape), self.divisors
        for rows in scratch.iterate_blocks(X.shape):
            block = compute_signed_log(X[rows]) if self.kind == "log" else X[rows]
            np.subtract(block, self.offsets, out=scaled[rows])
            scaled[rows] /= divisors
        return scaled

    def inverse_transform(self, scaled: NDArray[Any]) -> NDArray[Any]:
        """Convert the rows `scaled` back to the original units."""
        if self.kind == "none":
            return scaled
        X: NDArray[Any] = scaled * self.divisors + self.offsets
        return np.copysign(np.expm1(np.abs(X)), X) if self.kind == "log" else X

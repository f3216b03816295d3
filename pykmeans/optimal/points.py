"""The input of the lower bounds: float64 points, translated and scaled exactly to about 1."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from pykmeans.arrays.types import DenseRows, Indices, Labels, Weights

type Float64Array = NDArray[np.float64]

EPSILON = float(np.finfo(float).eps)
# The relaxation divides by weights, so it omits points of lower weight. That only lowers a bound.
MIN_WEIGHT = 2.0**-200
# Underflow can dominate a lower cost. In a higher cost it is far below one rounding error.
MIN_COST = 2.0**-600


class Points(NamedTuple):
    """Weighted points. A *scaled cost* is an inertia computed from these values."""

    coordinates: Float64Array
    weights: Float64Array
    # A scaled cost times 2**cost_exponent is an inertia of the input rows.
    cost_exponent: int
    # An upper bound on the number of row weights that were summed into one point weight.
    max_run_length: int

    @classmethod
    def from_rows(cls, rows: DenseRows, weights: Weights, run_starts: Indices) -> Self:
        """Merge each run of equal `rows` into one weighted point, translated and scaled.

        `run_starts` has the first index of each run.
        """
        coordinates = rows[run_starts].astype(np.float64, copy=False)
        minima, maxima = coordinates.min(axis=0), coordinates.max(axis=0)
        # Floats within a factor of two of each other subtract exactly (Sterbenz's lemma).
        is_narrow = np.maximum(abs(minima), abs(maxima)) / 2 < np.minimum(abs(minima), abs(maxima))
        origin = np.where(is_narrow & (np.sign(minima) == np.sign(maxima)), minima, 0)
        coordinates -= origin
        coordinate_exponent = math.frexp(np.maximum(maxima - origin, origin - minima).max())[1]
        weights = np.ones(len(rows)) if weights is None else weights
        weight_exponent = math.frexp(weights.max())[1]
        point_weights = np.add.reduceat(np.ldexp(weights, -weight_exponent), run_starts)
        np.ldexp(coordinates, -coordinate_exponent, out=coordinates)
        cost_exponent = 2 * coordinate_exponent + weight_exponent
        return cls(coordinates, point_weights, cost_exponent, len(rows) - len(run_starts) + 1)

    def select_subset(self, indices: Indices) -> Self:
        """New `Points` with only the coordinates and weights at `indices`, on the same scale."""
        return self._replace(coordinates=self.coordinates[indices], weights=self.weights[indices])

    def compute_residuals(self, labels: Labels) -> Float64Array:
        """Each point minus the weighted mean of its cluster in `labels`."""
        membership = csr_array((self.weights, (labels, np.arange(len(labels)))))
        cluster_weights = np.bincount(labels, self.weights).clip(np.finfo(float).tiny)
        means: Float64Array = (membership @ self.coordinates / cluster_weights[:, None])[labels]
        return np.subtract(self.coordinates, means, out=means)

    def compute_cost(self, labels: Labels) -> float:
        """The inertia of the partition `labels`, in the scaled units of these points."""
        residuals = self.compute_residuals(labels)
        return float(np.einsum("ij,ij->i", residuals, residuals) @ self.weights)

    def compute_pair_costs(self) -> Float64Array:
        """The matrix of wᵢwⱼ‖xᵢ − xⱼ‖²/2 over all pairs of points x with weights w.

        A cluster's cost is the sum of the entries of its points, divided by its weight.
        """
        squared_distances: Float64Array = squareform(pdist(self.coordinates, "sqeuclidean"))
        return squared_distances * np.outer(self.weights, self.weights / 2)

    def unscale_bound(self, bound: float) -> float:
        """Convert a lower `bound` on the scaled points' inertia to one for the input rows.

        The result is reduced by the maximum rounding error of the distances and weights.
        """
        n, d = self.coordinates.shape
        relative_error = 4 * EPSILON * (n + d + self.max_run_length + 8)
        safe_bound = bound * (1 - relative_error) - EPSILON * MIN_COST
        with np.errstate(over="ignore"):
            return max(0.0, math.nextafter(np.ldexp(safe_bound, self.cost_exponent), 0))

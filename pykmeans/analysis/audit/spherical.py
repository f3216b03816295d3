"""The audit of SphericalKMeans: the sum of squares of unit rows, with centers of unit length."""

import math
from typing import Any

import numpy as np

from pykmeans.analysis.audit.base import EPSILON, Bounds, Clustering, Mask
from pykmeans.analysis.audit.means import MeansAudit, get_mean_precision
from pykmeans.arrays.norms import compute_norms, normalize_rows
from pykmeans.arrays.types import FloatArray, Indices
from pykmeans.reference.arithmetic import FLOAT32


class SphericalAudit(MeansAudit):
    """Audits by the cosine distance. A row of zeros has label 0, cost 1, and no other effect."""

    center_kind = "mean direction"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        rows, weights = normalize_rows(clustering.rows), clustering.get_weights()
        self.is_zero_row = compute_norms(rows) == 0
        if not weights[~self.is_zero_row].any():
            raise ValueError("Every row of X with positive weight is all zeros.")
        self.zero_row_cost = float(weights[self.is_zero_row].sum())
        weights = np.where(self.is_zero_row, 0, weights)
        super().__init__(
            clustering._replace(rows=rows, weights=weights),
            model,
            is_centered=False,
            precision=get_mean_precision(clustering, model),
        )
        # The model rounded its unit rows and centers, and then used exact arithmetic.
        self.is_exact = False
        rounding = np.finfo(np.float32).eps if self.precision == FLOAT32 else 0
        self.row_error = 2 * float(rounding) + EPSILON * (rows.shape[1] + 8)

    def bound_distances(self, indices: Indices) -> Bounds:
        lower, upper = super().bound_distances(indices)
        lower[self.is_zero_row[indices], 1:] = math.inf
        lower[self.is_zero_row[indices], 0] = 0
        return lower, upper

    def compute_inertia(self) -> tuple[float, float]:
        squares, tolerance = super().compute_inertia()
        rounding = EPSILON * len(self.rows) * self.zero_row_cost
        return squares / 2 + self.zero_row_cost, tolerance / 2 + rounding

    @property
    def offsets(self) -> FloatArray:
        """The vector from each center to the unit vector along the mean of its rows."""
        norms = np.ldexp(compute_norms(self.means), self.exponent)[:, None]
        # A cluster whose mean is zero keeps its center.
        is_defined = norms > math.sqrt(self.row_error)
        optimal = np.divide(self.means, norms, out=self.center_points.copy(), where=is_defined)
        offsets: FloatArray = optimal - self.center_points
        return offsets

    def compute_directions(self) -> FloatArray:
        """For each center, the vector to its cluster's mean from the nearest point of its ray."""
        units = normalize_rows(self.centers)
        directions: FloatArray = self.means - np.vecdot(self.means, units).clip(0)[:, None] * units
        return directions

    def project_centers(self, directions: FloatArray) -> FloatArray:
        """The maximum of λ c·v, as the mean of a cluster is λ c for some λ from 0 to 1."""
        return super().project_centers(directions).clip(0)

    def contradicts_overall_mean(self, margin: float) -> bool:
        """False: centers of unit length do not determine the mean of the rows."""
        return False

    def find_wrong_centers(self) -> Mask:
        """Whether each center is no mean direction of the last step, or not of unit length."""
        with np.errstate(over="ignore"):
            lengths = compute_norms(self.centers.astype(np.float64))
        return super().find_wrong_centers() | (abs(lengths - 1) > self.row_error)

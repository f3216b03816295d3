"""The audits of KMedians, KModes and MinkowskiWeightedKMeans, which stop only at a fixed point."""

from abc import abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pykmeans import reference
from pykmeans.analysis.audit.base import (
    RELATIVE_TOLERANCE,
    Audit,
    Bounds,
    CenterFindings,
    Clustering,
    Mask,
    widen_distances,
)
from pykmeans.analysis.audit.integers import get_precision
from pykmeans.arrays.types import FloatArray, Indices
from pykmeans.reference.arithmetic import Exact, compute_inverse_powers, normalize_sum
from pykmeans.reference.medians import MediansObjective
from pykmeans.reference.modes import ModesObjective
from pykmeans.reference.objective import HardAssignment


class FixedPointAudit(Audit):
    """If `model` converged, each center is optimal for its rows. If not, it is in their range."""

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering)
        self.has_converged = bool(model.converged_)

    @abstractmethod
    def has_optimal_parameters(self, cluster: int, members: Indices) -> bool:
        """Whether the parameters of `cluster` minimize the cost of the rows `members`."""

    @abstractmethod
    def is_cost_zero(self) -> bool:
        """Whether each row of positive weight is at distance 0 from its center."""

    def find_centers_out_of_range(self) -> Mask:
        """Whether each center has a value that is optimal for no subset of the rows."""
        rows = self.rows[self.weights > 0]
        is_outside = (self.centers < rows.min(axis=0)) | (self.centers > rows.max(axis=0))
        return np.asarray(is_outside.any(axis=1))

    def check_centers(self) -> CenterFindings:
        groups = self.clustering.group_rows()
        off_centers = [
            j
            for j, rows in enumerate(groups)
            if len(rows) and not self.has_optimal_parameters(j, rows)
        ]
        is_empty = np.array([not len(members) for members in groups])
        is_wrong = is_empty.copy() if self.has_converged else self.find_centers_out_of_range()
        is_wrong[off_centers] |= self.has_converged
        # An empty cluster keeps its center only if no row can fill it.
        if is_empty.any() and self.is_cost_zero():
            is_wrong &= ~is_empty
        note = "each is within the range of X, and no more is established, as max_iter was reached"
        wrong_centers = np.flatnonzero(is_wrong).tolist()
        return CenterFindings(
            off_centers, wrong_centers, self.has_converged, note if off_centers else ""
        )


class ReferenceAudit(FixedPointAudit):
    """Takes the exact distance and the center from `objective`, the reference implementation."""

    is_exact = True
    objective: HardAssignment

    def compute_exact_distances(self, row_index: int, clusters: Sequence[int]) -> list[Exact]:
        row, centers = self.rows[row_index].tolist(), self.centers[list(clusters)].tolist()
        return [self.objective.compute_exact_distance(row, center) for center in centers]

    @cached_property
    def exact_inertia(self) -> Exact:
        """The weighted sum of the distances from the rows to the centers of their labels."""
        pairs = zip(self.weights.tolist(), self.labels.tolist(), strict=True)
        return sum(
            Fraction(weight) * self.compute_exact_distances(i, [label])[0]
            for i, (weight, label) in enumerate(pairs)
        )

    def compute_inertia(self) -> tuple[float, float]:
        return reference.round_to_float(self.exact_inertia), 0.0

    def is_cost_zero(self) -> bool:
        return reference.round_to_float(self.exact_inertia) == 0

    def has_optimal_parameters(self, cluster: int, members: Indices) -> bool:
        columns, weights = self.rows[members].T.tolist(), self.weights[members].tolist()
        return bool(
            self.objective.compute_center(columns, weights) == self.centers[cluster].tolist()
        )


class MediansAudit(ReferenceAudit):
    """Audits by the Manhattan distance."""

    center_kind = "median"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        self.objective = MediansObjective(get_precision(self.centers))

    def bound_distances(self, indices: Indices) -> Bounds:
        return widen_distances(cdist(self.rows[indices], self.centers, "cityblock"))


class ModesAudit(ReferenceAudit):
    """Audits encoded rows, whose first `numeric_count` columns are numbers and the others codes."""

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        self.numeric_count, self.gamma = model.categories_.count(None), float(model.gamma_)
        self.objective = ModesObjective(self.numeric_count, self.gamma)
        self.center_kind = "mode and mean" if self.numeric_count else "mode"

    def bound_distances(self, indices: Indices) -> Bounds:
        numbers, codes = np.hsplit(self.rows[indices], [self.numeric_count])
        center_numbers, center_codes = np.hsplit(self.centers, [self.numeric_count])
        distances = cdist(numbers, center_numbers, "sqeuclidean")
        for column, center_column in zip(codes.T, center_codes.T, strict=True):
            distances += self.gamma * (column[:, None] != center_column)
        return widen_distances(distances)


class MinkowskiAudit(FixedPointAudit):
    """Audits the centers and the feature weights, in float64."""

    center_kind = "Minkowski center"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        self.p, self.dispersion_floor = model._variant.parameters
        self.feature_weights = np.asarray(model.feature_weights_, np.float64)
        # A constant column has weight 0, unless all are constant.
        is_varying = np.ptp(self.rows[self.weights > 0], axis=0) > 0
        self.is_weighted = is_varying | ~is_varying.any()

    def compute_row_distances(self, indices: Indices, clusters: Any) -> FloatArray:
        """The distance from the rows `indices` to `clusters`: one index, or one for each row."""
        differences = np.subtract(self.rows[indices], self.centers[clusters], dtype=np.float64)
        distances: FloatArray = (abs(differences * self.feature_weights[clusters]) ** self.p).sum(1)
        return distances

    def bound_distances(self, indices: Indices) -> Bounds:
        columns = [self.compute_row_distances(indices, j) for j in range(len(self.centers))]
        return widen_distances(np.column_stack(columns))

    @cached_property
    def row_cost(self) -> float:
        """The weighted sum of the distances from the rows to the centers of their labels."""
        return float(
            self.weights @ self.compute_row_distances(np.arange(len(self.rows)), self.labels)
        )

    def compute_inertia(self) -> tuple[float, float]:
        inertia = (
            self.row_cost + self.dispersion_floor * (abs(self.feature_weights) ** self.p).sum()
        )
        return float(inertia), float(RELATIVE_TOLERANCE * inertia + 1e-300)

    def is_cost_zero(self) -> bool:
        return self.row_cost == 0

    def find_centers_out_of_range(self) -> Mask:
        """Whether each center is outside the rows' range, or its weights are no distribution."""
        is_normalized = abs(self.feature_weights.sum(axis=1) - 1) <= RELATIVE_TOLERANCE
        is_distribution = is_normalized & (self.feature_weights >= 0).all(axis=1)
        return np.asarray(super().find_centers_out_of_range() | ~is_distribution)

    def has_optimal_parameters(self, cluster: int, members: Indices) -> bool:
        """Whether the center and feature weights of `cluster` minimize the cost of `members`."""
        center, weights = self.centers[cluster], self.weights[members]
        differences = np.subtract(center, self.rows[members], dtype=np.float64)
        tolerances = RELATIVE_TOLERANCE * np.ptp(differences, axis=0) + 2 * np.spacing(abs(center))
        # The cost is convex, so its derivative changes sign within `tolerances` of the minimizer.
        slopes_below, slopes_above = (
            weights @ np.copysign(abs(shifted) ** (self.p - 1), shifted)
            for shifted in (differences - tolerances, differences + tolerances)
        )
        dispersions = weights @ abs(differences) ** self.p + self.dispersion_floor
        powers = compute_inverse_powers(dispersions[self.is_weighted].tolist(), 1 / (self.p - 1))
        expected = np.zeros(len(center))
        expected[self.is_weighted] = normalize_sum(powers)
        weight_errors = abs(self.feature_weights[cluster] - expected) * min(self.p - 1, 1)
        is_optimal = (slopes_below <= 0) & (slopes_above >= 0)
        return bool((is_optimal & (weight_errors <= RELATIVE_TOLERANCE)).all())

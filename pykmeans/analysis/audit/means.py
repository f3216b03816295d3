"""The audit of the sum of squares, whose centers are means."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from pykmeans import reference
from pykmeans.analysis.audit.base import EPSILON, Audit, Bounds, CenterFindings, Clustering, Mask
from pykmeans.analysis.audit.integers import IntegerClustering, get_precision
from pykmeans.analysis.audit.stopping import StoppingRule, bound_squared_shift, read_stopping_rule
from pykmeans.arrays.norms import compute_norms, normalize_rows
from pykmeans.arrays.types import FloatArray, Indices, get_stored_values
from pykmeans.estimators.base import BaseModel
from pykmeans.reference.arithmetic import FLOAT32, Precision

# Covers underflow in a distance between points that are scaled to about 1.
UNDERFLOW_DISTANCE = 1e-150
# Covers underflow in a weighted sum of such distances.
UNDERFLOW_SUM = 1e-290


def get_mean_precision(clustering: Clustering, model: Any) -> Precision:
    """The format to which `model` rounded its means. Fixed centers may have more precision."""
    return get_precision(
        clustering.rows if hasattr(model, "_fixed_centers") else clustering.centers
    )


class MeansAudit(Audit):
    """Audits `model`, which may be from any library, by the squared Euclidean distance.

    `points` and `center_points` are the rows and centers in float64, divided by 2**`exponent`, and
    translated to a mean of zero if `is_centered`. Bounds and errors are in those units.
    A subclass that converts the rows passes the `get_mean_precision` of the original ones.
    """

    center_kind = "mean"

    def __init__(
        self,
        clustering: Clustering,
        model: Any,
        *,
        is_centered: bool = True,
        precision: Precision | None = None,
    ) -> None:
        super().__init__(clustering)
        self.model, self.is_exact = model, isinstance(model, BaseModel)
        self.precision = get_mean_precision(clustering, model) if precision is None else precision
        self.fixed_centers = getattr(model, "_fixed_centers", self.centers[:0])
        self.rule = read_stopping_rule(model, len(self.rows))
        self.points: Any = self.rows.astype(np.float64)
        self.center_points = self.centers.astype(np.float64)
        arrays = get_stored_values(self.points), self.center_points
        self.exponent = math.frexp(max(np.abs(array).max(initial=0) for array in arrays))[1]
        for array in arrays:
            np.ldexp(array, -self.exponent, out=array)
        self.magnitudes = compute_norms(self.points)
        # The error of one rounding of each center, which includes that of a subnormal number.
        float_info = np.finfo(np.float32 if self.precision == FLOAT32 else np.float64)
        subnormal_error = math.ldexp(float_info.smallest_subnormal, -self.exponent)
        self.center_errors = float(float_info.eps) * compute_norms(self.center_points)
        self.center_errors += subnormal_error * math.sqrt(self.rows.shape[1])
        if is_centered and not issparse(self.points):
            origin = self.points.mean(axis=0)
            self.points -= origin
            self.center_points -= origin
        self.norms, self.center_norms = map(compute_norms, (self.points, self.center_points))
        self.centers_by_column = np.ascontiguousarray(self.center_points.T)
        self.relative_weights = self.weights / self.weights.max()
        # The relative errors of the model's own arithmetic: in one row, and in a sum over the rows.
        self.row_error = self.sum_error = 0.0
        if not self.is_exact:
            self.row_error = float(float_info.eps) * (4 + math.sqrt(self.rows.shape[1]))
            self.sum_error = float(float_info.eps) * (len(self.rows) / 2 + 16)

    @cached_property
    def integers(self) -> IntegerClustering:
        """The clustering in exact arithmetic."""
        return IntegerClustering(self.clustering)

    @cached_property
    def exact_results(self) -> tuple[Fraction, list[int]]:
        """The exact inertia, and the clusters whose center is not the rounded mean."""
        return self.integers.evaluate_clusters(self.precision)

    def compute_exact_distances(self, row_index: int, clusters: Sequence[int]) -> list[Any]:
        row = self.integers.extract_row(row_index)
        return [self.integers.compute_squared_distance(row, j) for j in clusters]

    def compute_squared_distances(self, indices: Indices) -> FloatArray:
        """The squared distances from the points `indices` to the centers, by dot products."""
        squares: FloatArray = np.add.outer(self.norms[indices] ** 2, self.center_norms**2)
        squares -= 2 * (self.points[indices] @ self.centers_by_column)
        return squares

    def bound_distances(self, indices: Indices) -> Bounds:
        norm_squares = np.add.outer(self.norms[indices] ** 2, self.center_norms**2)
        squares = self.compute_squared_distances(indices)
        errors = norm_squares * (2 * EPSILON * (self.rows.shape[1] + 8) + self.row_error)
        margins = (self.row_error * self.magnitudes[indices] + UNDERFLOW_DISTANCE)[:, None]
        return np.sqrt((squares - errors).clip(0)) - margins, np.sqrt(squares + errors) + margins

    def compute_inertia(self) -> tuple[float, float]:
        inertia = reference.round_to_float(self.exact_results[0])
        if self.is_exact:
            return inertia, 0.0
        # Each row and center may be displaced by its rounding error, and a sum may cancel.
        displacement = self.unscale_cost(np.square(self.row_error * self.magnitudes))
        cancellation = self.unscale_cost(self.row_error * self.norms**2) * issparse(self.rows)
        tolerance = 2 * math.sqrt(inertia) * math.sqrt(displacement) + displacement + cancellation
        return inertia, tolerance + (self.row_error + self.sum_error) * inertia

    def unscale_cost(self, row_costs: FloatArray) -> float:
        """The weighted sum of `row_costs`, which are squared distances between `points`."""
        cost = Fraction(float(self.relative_weights @ row_costs)) * Fraction(self.weights.max())
        return reference.round_to_float(cost * Fraction(4) ** self.exponent)

    def check_centers(self) -> CenterFindings:
        fixed_count, rule = len(self.fixed_centers), self.rule
        off_centers = [j for j in self.find_off_centers() if j >= fixed_count]
        is_wrong = self.find_wrong_centers()
        is_fixed_point = self.is_exact and rule.kind == "fixed point"
        if is_fixed_point or self.exceeds_stated_gap():
            is_wrong[off_centers] = True
        is_wrong[:fixed_count] = (self.centers[:fixed_count] != self.fixed_centers).any(axis=1)
        note = ""
        if rule.kind == "stream":
            note = f"not checked, as {rule.reason}"
        elif off_centers and rule.kind in ("partition", "sample"):
            note = f"each is within the range of X, and no more is established, as {rule.reason}"
        elif off_centers:
            note = f"each is consistent with a stop at tol={rule.tol:g}"
        elif fixed_count:
            note = f"{fixed_count:,} fixed, and each other is the {self.center_kind} of its rows"
        if off_centers and (saving := self.compute_relative_saving()) > 1e-9:
            note += f"; one more step would lower the inertia by {100 * saving:.2g}% or more"
        return CenterFindings(off_centers, np.flatnonzero(is_wrong).tolist(), is_fixed_point, note)

    def find_off_centers(self) -> list[int]:
        """The clusters whose center is not the mean of their rows, up to the model's rounding."""
        if self.is_exact:
            return self.exact_results[1]
        errors = self.center_errors + (self.row_error * self.magnitudes.max(initial=0))
        errors += self.sum_error * self.center_norms
        is_off = compute_norms(self.offsets) > errors
        return np.flatnonzero(is_off & (self.cluster_weights > 0)).tolist()

    def exceeds_stated_gap(self) -> bool:
        """Whether the inertia is above what `lower_bound_` and `gap_` of OptimalKMeans imply."""
        if getattr(self.model, "lower_bound_", 0) < UNDERFLOW_SUM:
            return False
        rounding = self.unscale_cost(np.square(4 * self.center_errors[self.labels]))
        inertia = reference.round_to_float(self.exact_results[0])
        # The factor covers the rounding of `gap_` and of the bound.
        return bool(
            inertia < math.inf
            and (inertia - rounding) * (1 - self.model.gap_ - 1e-6) > self.model.lower_bound_
        )

    @cached_property
    def cluster_weights(self) -> FloatArray:
        """The sum of `relative_weights` in each cluster."""
        return np.bincount(self.labels, self.relative_weights, len(self.centers)).astype(float)

    @cached_property
    def means(self) -> FloatArray:
        """The mean of each cluster's points. For an empty cluster, it is that of all points."""
        shape = len(self.centers), len(self.rows)
        sums = csr_array((self.relative_weights, (self.labels, np.arange(shape[1]))), shape)
        sums = sums @ self.points
        sums = sums.toarray() if issparse(sums) else sums
        overall_means = np.tile(sums.sum(axis=0) / self.cluster_weights.sum(), (shape[0], 1))
        divisors = self.cluster_weights[:, None]
        means: FloatArray = np.divide(sums, divisors, out=overall_means, where=divisors > 0)
        return means

    @property
    def offsets(self) -> FloatArray:
        """The vector from each center to the optimal center of its rows."""
        return self.means - self.center_points

    @cached_property
    def mean_squared_distance(self) -> float:
        """An upper bound on the weighted mean squared distance from a point to its center."""
        total = 0.0
        for block in self.iterate_blocks(np.arange(len(self.rows))):
            distances = self.bound_distances(block)[1][np.arange(len(block)), self.labels[block]]
            total += self.relative_weights[block] @ distances**2
        return float(total / self.relative_weights.sum())

    def compute_relative_saving(self) -> float:
        """The fraction of the inertia that moving each free center to its mean would save."""
        squared_offsets = compute_norms(self.offsets) ** 2
        squared_offsets[: len(self.fixed_centers)] = 0
        saving = np.average(squared_offsets, weights=self.cluster_weights)
        return float(saving / self.mean_squared_distance)

    def compute_directions(self) -> FloatArray:
        """For each center c, a vector v with Σ w (x − c)·v ≤ 0 if c is optimal for the rows x.

        Any vector is valid for a mean. This one makes the sum greatest for the labeled rows.
        """
        return self.offsets

    def project_centers(self, directions: FloatArray) -> FloatArray:
        """c·v for each center c and its vector v in `directions`."""
        origins: FloatArray = np.einsum("ij,ij->i", self.center_points, directions)
        return origins

    def iterate_candidates(self, margin: float) -> Iterator[tuple[Indices, Mask]]:
        """Yield blocks of the rows of positive weight, and the clusters that each row may have had.

        In the last step, a row's distance to its center was within `margin` of its minimum.
        """
        for block in self.iterate_blocks(np.flatnonzero(self.weights)):
            lower, upper = self.bound_distances(block)
            limits = (upper + self.center_errors).min(axis=1, keepdims=True) + margin
            yield block, lower - self.center_errors <= limits

    def compute_projections(self, block: Indices, directions: FloatArray) -> FloatArray:
        """(x − c)·v for each row x in `block`, center c and its vector v in `directions`."""
        projections: FloatArray = self.points[block] @ directions.T
        projections -= self.project_centers(directions)
        return projections

    def bound_projections(self, block: Indices, directions: FloatArray) -> FloatArray:
        """A lower bound on (x − c)·v for each row x in `block`, center c and its unit vector v."""
        relative_error = 2 * EPSILON * (sum(self.rows.shape) + 8) + self.sum_error
        projections = self.compute_projections(block, directions) - self.center_errors
        projections -= relative_error * np.add.outer(self.norms[block], self.center_norms)
        projections -= (self.row_error * self.magnitudes[block] + UNDERFLOW_DISTANCE)[:, None]
        return projections

    def get_shift_rule(self) -> StoppingRule:
        """The stopping rule in the form that `bound_squared_shift` takes."""
        return self.rule

    def find_wrong_centers(self) -> Mask:
        """Whether each center is provably not the mean of any cluster of the last step.

        Those clusters differ from the final ones only in the rows near a border, as the centers
        moved by little. Each such row is counted in or out, whichever favors the center.
        """
        k, is_partition = len(self.centers), self.rule.kind != "sample"
        if self.rule.kind == "stream":
            return np.zeros(k, bool)
        within_variance = self.mean_squared_distance / self.rows.shape[1]
        squared_shift = bound_squared_shift(self.get_shift_rule(), within_variance, self.points)
        margin = math.sqrt(2 * squared_shift)
        directions = np.asfortranarray(normalize_rows(self.compute_directions()))
        min_sums, has_support = np.zeros(k), np.zeros(k, bool)
        for block, is_candidate in self.iterate_candidates(margin):
            projections = self.bound_projections(block, directions)
            is_certain = (is_candidate.sum(axis=1, keepdims=True) == 1) & is_partition
            is_counted = is_candidate & (is_certain | (projections <= 0))
            has_support |= (is_candidate & (projections <= 0)).any(axis=0)
            min_sums += self.relative_weights[block] @ (projections * is_counted)
        is_wrong = ((min_sums > UNDERFLOW_SUM) | ~has_support) & ~self.find_unused_centers()
        has_only_means = is_partition and not len(self.fixed_centers)
        if has_only_means and not is_wrong.any() and self.contradicts_overall_mean(margin):
            is_wrong[compute_norms(self.offsets).argmax()] = True
        return is_wrong

    def contradicts_overall_mean(self, margin: float) -> bool:
        """Whether no assignment within `margin` makes the centers average to the rows' mean."""
        direction = normalize_rows((self.cluster_weights @ self.offsets)[None])
        directions, min_sum = np.asfortranarray(direction.repeat(len(self.centers), axis=0)), 0.0
        for block, is_candidate in self.iterate_candidates(margin):
            projections = self.bound_projections(block, directions)
            min_sum += self.relative_weights[block] @ projections.min(
                1, where=is_candidate, initial=np.inf
            )
        return bool(min_sum > UNDERFLOW_SUM)

    def find_unused_centers(self) -> Mask:
        """Whether each center may have kept its initial value, because no step gave it a row.

        Lloyd's algorithm fills an empty cluster unless every row is at a center.
        """
        is_unused: Mask = self.cluster_weights == 0
        if is_unused.any():
            blocks = self.iterate_blocks(np.flatnonzero(self.weights))
            gaps = (self.bound_distances(block)[0] - self.center_errors for block in blocks)
            is_unused &= all((gap.min(axis=1) <= 0).all() for gap in gaps)
        init: Any = getattr(self.model, "init", None)
        init = init.toarray() if issparse(init) else init
        if hasattr(self.model, "n_steps_") and np.shape(init) == self.centers.shape:
            is_unused |= (np.asarray(init, self.centers.dtype) == self.centers).all(axis=1)
        return is_unused

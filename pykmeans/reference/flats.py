"""k q-flats: each cluster is the affine subspace of dimension q that is nearest to its rows.

Tseng (2000), doi:10.1023/A:1004678431677.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import batched, combinations

from pykmeans.reference.arithmetic import Exact, Vector, compute_dot_product
from pykmeans.reference.objective import HardAssignment

# The standard deviation along an axis counts as rounding error up to the sum of these fractions of
# the largest deviation and of the norm of the mean.
DEVIATION_TOLERANCE, MEAN_TOLERANCE = 1e-12, 1e-15
# Two vectors count as orthogonal if their cosine is at most this.
MAX_COSINE = 1e-14
MAX_SWEEP_COUNT = 60


def compute_principal_axes(columns: Sequence[Vector]) -> list[tuple[float, list[float]]]:
    """Return each singular value of the matrix `columns` with its unit axis, largest first.

    This is the one-sided Jacobi method, which rotates pairs of columns until all are orthogonal.
    The same rotations turn the coordinate axes into the principal axes.
    """
    rotated = [list(column) for column in columns]
    axes = [[float(i == j) for j in range(len(columns))] for i in range(len(columns))]
    for _ in range(MAX_SWEEP_COUNT):
        is_orthogonal = True
        for i, j in combinations(range(len(columns)), 2):
            norm_i, norm_j = math.hypot(*rotated[i]), math.hypot(*rotated[j])
            product = compute_dot_product(rotated[i], rotated[j])
            if abs(product) <= MAX_COSINE * norm_i * norm_j:
                continue
            is_orthogonal = False
            # The smaller of the two possible angles keeps a short column accurate.
            gap = norm_i**2 - norm_j**2
            angle = math.atan2(2 * product * math.copysign(1, gap), abs(gap)) / 2
            cosine, sine = math.cos(angle), math.sin(angle)
            for vectors in rotated, axes:
                pairs = list(zip(vectors[i], vectors[j], strict=True))
                vectors[i] = [cosine * a + sine * b for a, b in pairs]
                vectors[j] = [cosine * b - sine * a for a, b in pairs]
        if is_orthogonal:
            break
    norms = (math.hypot(*column) for column in rotated)
    return sorted(zip(norms, axes, strict=True), reverse=True)


@dataclass
class FlatsObjective(HardAssignment):
    """The weighted sum of squared distances to the nearest flats.

    An entry of the state is a point of the flat, then its `dimension` orthogonal basis vectors,
    each of norm 1 or 0.
    """

    dimension: int
    records_cost_history = True

    def compute_distance(self, row: Vector, cluster: Vector, number_type: type = float) -> float:
        """Return the squared norm of the part of `row` that is orthogonal to the flat `cluster`."""
        center, *basis = batched(cluster, len(row), strict=True)
        residual = [x - c for x, c in zip(row, center, strict=True)]
        for axis in basis:
            coordinate = compute_dot_product(residual, axis)
            residual = [x - coordinate * a for x, a in zip(residual, axis, strict=True)]
        return compute_dot_product(residual, residual)

    def compute_exact_distance(self, row: Vector, cluster: Vector) -> Exact:
        """Return the float64 distance as a fraction. A basis is never exactly orthonormal."""
        return Fraction(self.compute_distance(row, cluster))

    def compute_center(self, columns: Sequence[Vector], weights: Vector) -> list[float]:
        """Return the weighted mean of the rows in `columns`, then their leading principal axes.

        An axis along which the rows do not vary is replaced by zeros.
        """
        total_weight = sum(map(Fraction, weights))
        shares = [Fraction(weight) / total_weight for weight in weights]
        flat = [
            float(sum(share * Fraction(x) for x, share in zip(column, shares, strict=True)))
            for column in columns
        ]
        centered = [
            [math.sqrt(share) * (x - mean) for x, share in zip(column, shares, strict=True)]
            for column, mean in zip(columns, flat, strict=True)
        ]
        axes = compute_principal_axes(centered)
        min_deviation = DEVIATION_TOLERANCE * axes[0][0] + MEAN_TOLERANCE * math.hypot(*flat)
        for deviation, axis in axes[: self.dimension]:
            flat += axis if deviation > min_deviation else [0.0] * len(axis)
        return flat

    def has_converged(self, previous_cost: float, cost: float, tol: float) -> bool:
        """Return whether the cost decreased by at most the fraction `tol`, or increased."""
        return previous_cost - cost <= tol * cost

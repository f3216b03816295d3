"""Minkowski weighted k-means: de Amorim and Mirkin (2012), doi:10.1016/j.patcog.2011.08.012."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from pykmeans.reference.arithmetic import (
    FLOAT64,
    Precision,
    Vector,
    compute_dot_product,
    compute_inverse_powers,
    normalize_sum,
    round_to_precision,
)
from pykmeans.reference.objective import HardAssignment, State

BISECTION_STEPS = 60


def compute_minkowski_center(values: Vector, weights: Vector, p: float) -> float:
    """Return the c that minimizes Σ w·|x − c|^`p` over `values`, by bisection on the derivative."""
    low, high = min(values), max(values)
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        slopes = [math.copysign(abs(middle - x) ** (p - 1), middle - x) for x in values]
        low, high = (middle, high) if compute_dot_product(weights, slopes) < 0 else (low, middle)
    return (low + high) / 2


@dataclass
class MinkowskiObjective(HardAssignment):
    """The distance Σ (v·|x − c|)^`p`, where each cluster has a feature weight v for each column.

    An entry of the state is the center, followed by the feature weights. `floor` is added to each
    column's dispersion, so that a column that is constant in a cluster does not get all the weight.
    """

    p: float
    floor: float
    precision: Precision = FLOAT64

    def compute_distance(self, row: Vector, cluster: Vector, number_type: type = float) -> float:
        """Return the feature-weighted sum of |x − c|^`p` from `row` to the center of `cluster`.

        It is a float for any `number_type`: a real power has no exact value.
        """
        center, feature_weights = cluster[: len(row)], cluster[len(row) :]
        terms = zip(row, center, feature_weights, strict=True)
        return math.fsum((weight * abs(x - c)) ** self.p for x, c, weight in terms)

    def compute_center(self, columns: Sequence[Vector], weights: Vector) -> list[float]:
        """Return a cluster's Minkowski center, followed by the weight of each of its `columns`."""
        center, dispersions = [], []
        for column in columns:
            minimizer = compute_minkowski_center(column, weights, self.p)
            coordinate = float(round_to_precision(Fraction(minimizer), self.precision))
            deviations = [abs(x - coordinate) ** self.p for x in column]
            center.append(coordinate)
            dispersions.append(compute_dot_product(weights, deviations) + self.floor)
        feature_weights = normalize_sum(compute_inverse_powers(dispersions, 1 / (self.p - 1)))
        return center + feature_weights

    def compute_cost(self, rows: Sequence[Vector], weights: Vector, state: State) -> float:
        """Return the weighted sum of distances, plus `floor` × Σ v^`p` over feature weights v."""
        powers = (weight**self.p for cluster in state for weight in cluster[len(rows[0]) :])
        return super().compute_cost(rows, weights, state) + self.floor * math.fsum(powers)

"""K-medians: Bradley, Mangasarian and Street, "Clustering via concave minimization" (NIPS 1996)."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import accumulate
from operator import add

from pykmeans.reference.arithmetic import FLOAT64, Precision, Vector, round_to_precision
from pykmeans.reference.objective import HardAssignment


def compute_median(values: Vector, weights: Vector) -> Fraction:
    """Return the weighted median of `values`: the midpoint of the lower and the upper median."""
    sorted_values, sorted_weights = zip(*sorted(zip(values, weights, strict=True)), strict=True)
    cumulative = list(accumulate(map(Fraction, sorted_weights)))
    half = cumulative[-1] / 2
    lower = next(sorted_values[i] for i, weight in enumerate(cumulative) if weight >= half)
    upper = next(sorted_values[i] for i, weight in enumerate(cumulative) if weight > half)
    return (Fraction(lower) + Fraction(upper)) / 2


@dataclass
class MediansObjective(HardAssignment):
    """The Manhattan distance, whose optimal center is the median of each column."""

    precision: Precision = FLOAT64

    def compute_distance(self, row: Vector, cluster: Vector, number_type: type = float) -> float:
        """Return the Manhattan distance from `row` to the center `cluster`, in `number_type`."""
        pairs = zip(row, cluster, strict=True)
        terms: list[float] = [abs(number_type(x) - number_type(c)) for x, c in pairs]
        # The built-in `sum` compensates for rounding, so it is not a left-to-right float sum.
        return reduce(add, terms)

    def compute_center(self, columns: Sequence[Vector], weights: Vector) -> list[float]:
        """Return the weighted median of each of a cluster's `columns`, rounded to `precision`."""
        medians = (compute_median(column, weights) for column in columns)
        return [float(round_to_precision(median, self.precision)) for median in medians]

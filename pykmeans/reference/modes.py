"""K-modes and k-prototypes: Huang (1998), doi:10.1023/A:1009769707641."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from pykmeans.reference.arithmetic import FLOAT64, Precision, Vector, convert_to_exact_rows
from pykmeans.reference.lloyd import compute_mean
from pykmeans.reference.objective import HardAssignment


def compute_mode(codes: Vector, weights: Vector) -> float:
    """Return the category code with the highest total weight; the lowest code wins a tie."""
    totals: dict[float, Fraction] = defaultdict(Fraction)
    for code, weight in zip(codes, weights, strict=True):
        totals[code] += Fraction(weight)
    return max(sorted(totals), key=lambda code: totals[code])


@dataclass
class ModesObjective(HardAssignment):
    """The squared distance over numeric columns, plus `gamma` for each mismatched category.

    The first `numeric` columns hold numbers, and the others hold category codes. The optimal
    center has the mean of each numeric column and the mode of each categorical one.
    """

    numeric: int
    gamma: float
    precision: Precision = FLOAT64

    def compute_distance(self, row: Vector, cluster: Vector, number_type: type = float) -> float:
        """Return the squared distance in the numeric columns, plus `gamma` per unequal category."""
        pairs = list(zip(row, cluster, strict=True))
        distance: float = number_type(0)
        for x, c in pairs[: self.numeric]:
            difference = number_type(x) - number_type(c)
            distance += difference * difference
        mismatch_count = sum(x != c for x, c in pairs[self.numeric :])
        mismatch_cost: float = number_type(self.gamma) * mismatch_count
        return distance + mismatch_cost

    def compute_center(self, columns: Sequence[Vector], weights: Vector) -> list[float]:
        """Return a cluster's weighted mean of each numeric column, then mode of each other one."""
        numeric_rows = convert_to_exact_rows(zip(*columns[: self.numeric], strict=True))
        means = compute_mean(numeric_rows, list(map(Fraction, weights)), self.precision)
        modes = [compute_mode(codes, weights) for codes in columns[self.numeric :]]
        return [*map(float, means), *modes]

"""Gaussian mixtures by expectation-maximization (EM).

Dempster, Laird and Rubin (1977), doi:10.1111/j.2517-6161.1977.tb01600.x.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from pykmeans.reference.arithmetic import Vector, compute_dot_product, normalize_sum
from pykmeans.reference.objective import Objective, RowEvaluation, State

# A density counts as zero unless its logarithm, minus the row's highest, exceeds this.
MIN_LOG_DENSITY_RATIO = -70.0
# Mahalanobis distances are clamped to this, so that their squares do not overflow.
MAX_MAHALANOBIS_DISTANCE = 1e100


def solve_lower_triangular(factor: Sequence[Vector], right_side: Vector) -> list[float]:
    """Solve `factor` · x = `right_side` for x. Each row of `factor` ends at the diagonal."""
    solution: list[float] = []
    for row, value in zip(factor, right_side, strict=True):
        solution.append((value - compute_dot_product(row[:-1], solution)) / row[-1])
    return solution


def compute_cholesky_factor(covariance: Sequence[Vector], component_index: int) -> list[Vector]:
    """Return the rows, up to the diagonal, of the lower triangular L with L·Lᵀ = `covariance`.

    Raise a ValueError that names `component_index` unless `covariance` is positive definite.
    """
    factor: list[Vector] = []
    for index, row in enumerate(covariance):
        off_diagonal = solve_lower_triangular(factor, row[:index])
        pivot = row[index] - compute_dot_product(off_diagonal, off_diagonal)
        if not pivot > max(sys.float_info.epsilon * row[index], sys.float_info.min):
            raise ValueError(
                f"Component {component_index} has an ill-defined empirical covariance: the "
                f"Cholesky pivot of column {index} is {pivot:g}. Increase reg_covar."
            )
        factor.append([*off_diagonal, math.sqrt(pivot)])
    return factor


@dataclass
class MixtureObjective(Objective):
    """The mean negative log-likelihood of a Gaussian mixture.

    An entry of the state is a component's mixing weight, then its mean, then its covariances: the
    diagonal if `covariance` is "spherical" or "diag", and the whole matrix if it is "tied" or
    "full". `regularization` is added to the diagonal.
    """

    covariance: str
    regularization: float

    def list_covariance_indices(self, column_count: int) -> list[tuple[int, int]]:
        """Return the pair of column indices of each covariance entry that a component stores."""
        has_matrix = self.covariance in ("tied", "full")
        columns = range(column_count)
        return [(a, b) for a in columns for b in columns if has_matrix or a == b]

    def compute_log_densities(self, rows: Sequence[Vector], state: State, j: int) -> list[float]:
        """Return log(mixing weight × Gaussian density) of component `j` at each of `rows`."""
        column_count = len(rows[0])
        mixing_weight, *parameters = state[j]
        mean, covariances = parameters[:column_count], parameters[column_count:]
        entries = dict(zip(self.list_covariance_indices(column_count), covariances, strict=True))
        columns = range(column_count)
        matrix = [[entries.get((a, b), 0) for b in columns] for a in columns]
        factor = compute_cholesky_factor(matrix, j)

        half_log_determinant = math.fsum(math.log(row[-1]) for row in factor)
        log_normalizer = column_count / 2 * math.log(math.tau) + half_log_determinant
        log_weight = math.log(mixing_weight) if mixing_weight else -math.inf
        log_densities = []
        for row in rows:
            residual = [x - c for x, c in zip(row, mean, strict=True)]
            whitened = solve_lower_triangular(factor, residual)
            distance = min(math.hypot(*whitened), MAX_MAHALANOBIS_DISTANCE)
            log_densities.append(log_weight - log_normalizer - distance**2 / 2)
        return log_densities

    def evaluate_rows(self, rows: Sequence[Vector], state: State) -> list[RowEvaluation]:
        """Perform the E step: return each row's label, cost and component responsibilities."""
        by_component = [self.compute_log_densities(rows, state, j) for j in range(len(state))]
        evaluations = []
        for log_densities in zip(*by_component, strict=True):
            # Dividing by the highest density keeps the exponentials in range.
            maximum = max(log_densities)
            log_ratios = (log_density - maximum for log_density in log_densities)
            ratios = [math.exp(x) if x > MIN_LOG_DENSITY_RATIO else 0 for x in log_ratios]
            label, cost = log_densities.index(maximum), -maximum - math.log(math.fsum(ratios))
            evaluations.append(RowEvaluation(label, cost, normalize_sum(ratios)))
        return evaluations

    def maximize_likelihood(
        self,
        rows: Sequence[Vector],
        weights: Vector,
        state: State,
        responsibilities: Sequence[Vector],
    ) -> State:
        """Perform the M step: return the most likely parameters, given `responsibilities[i][j]`.

        A component with no responsibility gets a mixing weight of 0, and keeps its other values.
        """
        column_count = len(rows[0])
        new_state = []
        for j, component in enumerate(state):
            row_weights = [weight * responsibilities[i][j] for i, weight in enumerate(weights)]
            total_weight = math.fsum(row_weights)
            if total_weight == 0:
                new_state.append([0.0, *component[1:]])
                continue
            columns = zip(*rows, strict=True)
            mean = [compute_dot_product(row_weights, column) / total_weight for column in columns]
            covariances = []
            for a, b in self.list_covariance_indices(column_count):
                products = [(row[a] - mean[a]) * (row[b] - mean[b]) for row in rows]
                covariance = compute_dot_product(row_weights, products) / total_weight
                covariances.append(covariance + self.regularization * (a == b))
            if self.covariance == "spherical":
                covariances = [math.fsum(covariances) / column_count] * column_count
            new_state.append([total_weight / math.fsum(weights), *mean, *covariances])

        if self.covariance == "tied":
            # All components get the average of their matrices, weighted by the mixing weights.
            mixing_weights, *parameters = zip(*new_state, strict=True)
            tied = [compute_dot_product(mixing_weights, x) for x in parameters[column_count:]]
            return [component[: 1 + column_count] + tied for component in new_state]
        return new_state

    def update_state(self, rows: Sequence[Vector], weights: Vector, state: State) -> State:
        """Perform one EM iteration from the components' parameters `state`; return the new ones."""
        responsibilities = [evaluation.scores for evaluation in self.evaluate_rows(rows, state)]
        return self.maximize_likelihood(rows, weights, state, responsibilities)

    def compute_cost(self, rows: Sequence[Vector], weights: Vector, state: State) -> float:
        """Return the weighted mean of the rows' negative log-likelihoods."""
        return super().compute_cost(rows, weights, state) / math.fsum(weights)

    def has_converged(self, previous_cost: float, cost: float, tol: float) -> bool:
        """Return whether the absolute change from `previous_cost` to `cost` is below `tol`."""
        return abs(previous_cost - cost) < tol

"""The bound of Zha, He, Ding, Simon and Gu, "Spectral relaxation for k-means clustering" (2001).

Any k centers lie in an affine subspace of k − 1 dimensions, so the cost is at least the sum of
squares orthogonal to the k − 1 leading principal axes.
"""

import numpy as np

from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.points import EPSILON, Points

# The bounds of disjoint blocks of columns add up, so no eigenproblem needs a larger matrix.
MAX_MATRIX_ORDER = 1024
# A block of this many operations takes milliseconds, so the first runs even after the deadline.
FREE_OPERATIONS = 2e8


def compute_spectral_bound(points: Points, k: int, budget: SolverBudget) -> float:
    """A lower bound, from eigenvalues, on the inertia of the scaled `points` in k clusters.

    The blocks of columns for which `budget` has no time contribute 0.
    """
    (n, d), bound = points.coordinates.shape, 0.0
    if min(n, d) < k:
        return 0.0
    residuals = points.compute_residuals(np.zeros(n, np.int32))
    residuals *= np.sqrt(points.weights)[:, None]
    block_count = 1 if n <= MAX_MATRIX_ORDER else -(-d // MAX_MATRIX_ORDER)
    for block in np.array_split(residuals, block_count, axis=1):
        operation_count = (block.size + 2 * min(block.shape) ** 2) * min(block.shape)
        if operation_count > FREE_OPERATIONS and not budget.has_time_for(operation_count):
            break
        eigenvalues = np.linalg.eigvalsh(block.T @ block if block.shape[1] < n else block @ block.T)
        budget.counters.eigendecompositions += 1
        rounding_error = 8 * EPSILON * (n + d) * k * eigenvalues.sum()
        centering_error = points.weights.sum() * d * (4 * n * EPSILON) ** 2
        bound += max(0.0, eigenvalues[::-1][k - 1 :].sum() - rounding_error - centering_error)
        if not budget.get_remaining_seconds():
            break
    return float(bound)

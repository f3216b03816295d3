"""The k-means run from which scikit-learn starts a mixture, which has its own stopping rule."""

import sys

import numpy as np

from pykmeans.arrays.types import Centers, DenseRows, Weights
from pykmeans.arrays.variances import compute_column_variances
from pykmeans.backends.jobs import FitJob, FitResult
from pykmeans.backends.protocol import LocalBackend

MAX_ITER, TOL = 300, 1e-4


def fit_with_total_variance_tolerance(
    backend: LocalBackend, rows: DenseRows, weights: Weights, seeds: Centers
) -> FitResult:
    """Run Lloyd's algorithm until the squared shifts sum to at most `TOL` × the mean variance.

    A backend's `tol` is relative to the inertia of each step, and single steps are slow. So two
    runs bracket the last step, and single steps cover only what is left of the bracket.
    """

    def run_lloyd(centers: Centers, max_iter: int, tol: float = 0.0) -> FitResult:
        return backend.fit(rows, weights, FitJob(len(seeds), [centers], max_iter, tol))

    longest = run_lloyd(seeds, MAX_ITER, TOL)
    if longest.inertia == 0 or longest.n_iter == 1:
        return longest
    variances = compute_column_variances(rows, weights)
    total_inertia = float(variances.sum() * (len(rows) if weights is None else weights.sum()))
    # No step has a lower inertia than `longest`, so this tolerance is met no later than the rule.
    loose_tol = min(TOL * total_inertia / longest.inertia, sys.float_info.max)
    min_steps = run_lloyd(seeds, MAX_ITER, loose_tol).n_iter
    if min_steps >= longest.n_iter:
        return longest
    centers = run_lloyd(seeds, min_steps - 1).centers if min_steps > 1 else seeds
    for _ in range(min_steps, longest.n_iter):
        fit = run_lloyd(centers, 1)
        if np.square(fit.centers - centers, dtype=np.float64).sum() <= TOL * variances.mean():
            return fit
        centers = fit.centers
    return longest

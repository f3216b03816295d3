"""`BalancedBackend` on `pykmeans.reference.balanced`. The protocol documents each method."""

from fractions import Fraction

import numpy as np

from pykmeans import reference
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights
from pykmeans.backends.jobs import BalancedResult, FitJob, LoadLimits, Start
from pykmeans.backends.reference.conversion import (
    convert_clustering,
    convert_observer,
    convert_to_exact_points,
    convert_to_exact_weights,
    get_precision,
)
from pykmeans.backends.reference.seeding import seed_centers
from pykmeans.reference.balanced import SizeLimitRule, assign_within_limits
from pykmeans.reference.flow import Limits
from pykmeans.reference.spherical import run_spherical_kmeans


def convert_limits(rows: DenseRows, limits: LoadLimits) -> Limits:
    """`limits` with an integer amount for each of `rows`."""
    amounts = list(map(int, convert_to_exact_weights(rows, limits.amounts)))
    return Limits(amounts, limits.min_loads, limits.max_loads)


class ReferenceBalancedBackend:
    def fit(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, is_spherical: bool, job: FitJob
    ) -> BalancedResult:
        data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
        precision, tol = get_precision(rows), Fraction(job.tol)
        options = precision, tol, job.max_iter, convert_observer(job.observer)

        def run_from_start(start: Start) -> tuple[reference.Clustering, SizeLimitRule]:
            centers = seed_centers(rows, weights, job.k, start)
            rule = SizeLimitRule(data[1], convert_limits(rows, limits), len(job.starts))
            run = run_spherical_kmeans if is_spherical else reference.run_lloyd
            points, exact_weights = data
            clustering = run(
                points, exact_weights, centers, *options, fixed_count=job.fixed_count, rule=rule
            )
            return clustering, rule

        best_run, rule = min(map(run_from_start, job.starts), key=lambda run: run[0].inertia)
        fit = convert_clustering(best_run, rows, data[1], job.fixed_centers)
        lower_bound = fit.inertia
        if rule.relaxation:
            cost = rule.relaxation.compute_cost() * Fraction(2) ** limits.exponent
            lower_bound = reference.round_to_float(cost)
        return BalancedResult(fit, lower_bound, rule.has_final_search)

    def assign_rows(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, centers: Centers
    ) -> Labels:
        points = convert_to_exact_points(rows), convert_to_exact_points(centers)
        return np.array(assign_within_limits(*points, convert_limits(rows, limits)), np.int32)

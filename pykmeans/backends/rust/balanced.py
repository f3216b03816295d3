"""`BalancedBackend` on the native extension. The protocol documents each method."""

from pykmeans import _native
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights
from pykmeans.backends.jobs import BalancedResult, FitJob, LoadLimits
from pykmeans.backends.rust.results import convert_fit_result
from pykmeans.engine import MIN_PARALLEL_WORK, NativeCaller


def estimate_work(limits: LoadLimits) -> int:
    """The work per row of one assignment, in distance evaluations."""
    # A search among weighted labelings takes long even on few rows, so it must hear Ctrl-C.
    return 32 * len(limits.min_loads) if limits.amounts is None else MIN_PARALLEL_WORK


class RustBalancedBackend:
    def __init__(self, caller: NativeCaller) -> None:
        self.call = caller.call

    def fit(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, is_spherical: bool, job: FitJob
    ) -> BalancedResult:
        arguments = limits, is_spherical, job.starts, job.max_iter, job.tol, job.observer
        work = estimate_work(limits) * len(job.starts)
        result, lower_bound, has_final_search = self.call(
            _native.fit_balanced, rows, weights, *arguments, work_per_row=work
        )
        fit = convert_fit_result(result, rows, job.fixed_centers)
        return BalancedResult(fit, lower_bound, has_final_search)

    def assign_rows(
        self, rows: DenseRows, weights: Weights, limits: LoadLimits, centers: Centers
    ) -> Labels:
        arguments, work = (weights, limits, centers), estimate_work(limits)
        return self.call(_native.assign_within_limits, rows, *arguments, work_per_row=work)

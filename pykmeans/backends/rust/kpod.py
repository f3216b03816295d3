"""`KpodBackend` on the native extension. The protocol documents each method."""

from pykmeans import _native
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights, allocate_distances
from pykmeans.backends.jobs import FitJob, FitResult, concatenate_centers
from pykmeans.backends.rust.results import convert_fit_result
from pykmeans.engine import NativeCaller


class RustKpodBackend:
    def __init__(self, caller: NativeCaller) -> None:
        self.call = caller.call

    def fit(self, rows: DenseRows, weights: Weights, job: FitJob) -> FitResult:
        starts = list(map(concatenate_centers, job.starts))
        arguments = weights, starts, job.fixed_count, job.max_iter, job.tol, job.observer
        work = 8 * job.k * (1 + len(job.starts) // 16)
        result = self.call(_native.fit_kpod, rows, *arguments, work_per_row=work)
        return convert_fit_result(result, rows, job.fixed_centers)

    def predict(self, rows: DenseRows, centers: Centers) -> Labels:
        return self.call(_native.predict_kpod_labels, rows, centers, work_per_row=4 * len(centers))

    def transform(self, rows: DenseRows, centers: Centers) -> DenseRows:
        out = allocate_distances(rows, centers)
        self.call(_native.write_kpod_distances, rows, centers, out, work_per_row=4 * len(centers))
        return out

    def compute_inertia(self, rows: DenseRows, weights: Weights, centers: Centers) -> float:
        work = 4 * len(centers)
        return self.call(_native.compute_kpod_inertia, rows, weights, centers, work_per_row=work)

"""MacQueen and Hartigan-Wong against R's `kmeans`, from the same centers until convergence.

It needs `Rscript`. R is stopped at `TIMEOUT_FACTOR` times the time of pykmeans, and the speedup is
then a lower bound. Inertia is compared on a sample, on which R can finish several runs.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from real_data import sample_rows
from timing import measure_min_seconds
from workloads import WORKLOADS, draw_initial_centers

from pykmeans import KMeans

TIMEOUT_FACTOR = 12
SAMPLE_ROW_COUNT = 8000
SAMPLE_RUN_COUNT = 5
R_ALGORITHMS = {"macqueen": "MacQueen", "hartigan-wong": "Hartigan-Wong"}
# With ifault 4, R has hit its limit of quick-transfer steps, so the script resumes the fit.
R_SCRIPT = """
arguments <- commandArgs(TRUE)
read_matrix <- function(path) {
  values <- readBin(path, "double", file.size(path) / 8)
  matrix(values, ncol = as.integer(arguments[1]), byrow = TRUE)
}
x <- read_matrix("x"); fit <- list(centers = read_matrix("centers"))
cat("ready\\n"); flush(stdout())
start_time <- Sys.time()
repeat {
  fit <- suppressWarnings(kmeans(x, fit$centers, iter.max = 100000, algorithm = arguments[2]))
  if (!identical(fit$ifault, 4L)) break
}
seconds <- as.double(Sys.time() - start_time, units = "secs")
writeBin(c(seconds, fit$tot.withinss, fit$cluster - 1, t(fit$centers)), "result")
"""


class RFit(NamedTuple):
    seconds: float
    inertia: float
    labels: np.ndarray
    centers: np.ndarray


def fit_in_r(
    X: np.ndarray, centers: np.ndarray, algorithm: str, timeout: float = 600
) -> RFit | None:
    """Run R's `algorithm` from `centers`. Return None if it exceeds `timeout` seconds."""
    with tempfile.TemporaryDirectory() as directory:
        X.astype(float).tofile(Path(directory, "x"))
        centers.astype(float).tofile(Path(directory, "centers"))
        Path(directory, "fit.R").write_text(R_SCRIPT)
        command = ["Rscript", "fit.R", str(X.shape[1]), algorithm]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as process:
            # The timeout starts once R has read the data.
            process.stdout.readline()
            try:
                process.wait(timeout + 0.5)
            except subprocess.TimeoutExpired:
                process.kill()
                return None
        (seconds, inertia), labels, values = np.split(
            np.fromfile(Path(directory, "result")), [2, 2 + len(X)]
        )
    return RFit(seconds, inertia, labels, values.reshape(centers.shape))


def measure_fit_seconds(X: np.ndarray, centers: np.ndarray, algorithm: str) -> float:
    options = {"init": centers, "algorithm": algorithm, "tol": 0}
    return measure_min_seconds(lambda: KMeans(len(centers), **options).fit(X))


def compare_on_sample(X: np.ndarray, k: int, algorithm: str) -> tuple[float, bool]:
    """Return the mean inertia relative to R's, and whether a cross-check with R passes.

    For "hartigan-wong", pykmeans must find no move in R's result. For "macqueen", the check is on
    Lloyd's algorithm, which must give the same labels in both.
    """
    rng = np.random.default_rng(0)
    X = sample_rows(X, min(len(X), SAMPLE_ROW_COUNT)).astype(float)
    X += rng.normal(0, 1e-6 * X.std(), X.shape)  # R and pykmeans break ties differently.
    inertia = r_inertia = 0.0
    for _ in range(SAMPLE_RUN_COUNT):
        centers = X[rng.choice(len(X), k, replace=False)]
        r_fit = fit_in_r(X, centers, R_ALGORITHMS[algorithm])
        inertia += KMeans(k, init=centers, algorithm=algorithm).fit(X).inertia_
        r_inertia += r_fit.inertia
    if algorithm == "hartigan-wong":
        model = KMeans(k, init=r_fit.centers, algorithm=algorithm).fit(X)
        is_consistent = model.n_iter_ == 1 and np.array_equal(model.labels_, r_fit.labels)
    else:
        model = KMeans(k, init=centers, tol=0).fit(X)
        is_consistent = np.array_equal(model.labels_, fit_in_r(X, centers, "Lloyd").labels)
    return inertia / r_inertia - 1, is_consistent


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    default_names = [name for name, workload in WORKLOADS.items() if workload.k <= 256]
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, default=default_names)
    names = parser.parse_args().workloads
    print(describe_cpu())
    columns = ["time", "relative to Lloyd", "speedup over R", "inertia", "cross-check"]
    print_header(["workload", "algorithm"], columns)
    speedups = {algorithm: [] for algorithm in R_ALGORITHMS}
    for name in names:
        load_rows, k = WORKLOADS[name]
        centers = draw_initial_centers(X := load_rows(), k)
        lloyd_seconds = measure_fit_seconds(X, centers, "lloyd")
        for algorithm, r_algorithm in R_ALGORITHMS.items():
            seconds = measure_fit_seconds(X, centers, algorithm)
            r_fit = fit_in_r(X, centers, r_algorithm, TIMEOUT_FACTOR * seconds)
            speedup = r_fit.seconds / seconds if r_fit else TIMEOUT_FACTOR
            speedups[algorithm].append(speedup)
            inertia_change, is_consistent = compare_on_sample(X, k, algorithm)
            print_row(
                name,
                algorithm,
                f"{seconds:.3g} s",
                f"{seconds / lloyd_seconds:.1f}×",
                f"{'' if r_fit else '>'}{speedup:.1f}×",
                f"{inertia_change:+.2%}",
                "passed" if is_consistent else "FAILED",
            )
    for algorithm, values in speedups.items():
        print_row("geometric mean", algorithm, "", "", f"≥{geometric_mean(values):.1f}×", "", "")


if __name__ == "__main__":
    main()

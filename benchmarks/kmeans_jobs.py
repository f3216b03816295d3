"""Times four k-means jobs in pykmeans and its peers, each in its own process, on all cores.

The jobs are lloyd (20 iterations from the same centers), fit (all defaults, among the libraries
that converge on all rows), seed (k-means++ and one iteration) and predict. A time counts only if
its inertia is close to scikit-learn's; the others are printed in brackets. The speedup is the time
of the fastest peer that counts, divided by that of pykmeans.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from environment import AVX2_VARIABLES, build_environment, describe_cpu
from isolated_peers import SKIPPED
from peers import ALL_JOBS, LIBRARIES
from workloads import HELD_OUT_WORKLOADS, WORKLOADS

ALL_WORKLOADS = WORKLOADS | HELD_OUT_WORKLOADS
# The highest inertia that counts, as a multiple of scikit-learn's. Random seeding needs a margin.
INERTIA_LIMITS = {"lloyd": 1.01, "fit": 1.03, "seed": 1.1, "predict": 1.0}


class Measurement(NamedTuple):
    seconds: float
    inertia: float


def compute_inertia_with_numpy(X: np.ndarray, centers: np.ndarray) -> float:
    """Compute in float64, without any of the libraries under comparison."""
    mean = X.mean(axis=0, dtype=float)
    centers = np.asarray(centers) - mean
    squared_norms, inertia = (centers**2).sum(axis=1), 0.0
    for start in range(0, len(X), 2048):
        rows = X[start : start + 2048] - mean
        inertia += (squared_norms - 2 * rows @ centers.T).min(axis=1).sum() + (rows**2).sum()
    return float(inertia)


def measure_in_this_process(library: str, job: str, workload: str) -> Measurement | None:
    """Return None if `library` is skipped."""
    load_rows, k = ALL_WORKLOADS[workload]
    if (timing := LIBRARIES[library].time_job(job, X := load_rows(), k)) is None:
        return None
    inertia = 0.0 if job == "predict" else compute_inertia_with_numpy(X, timing.result)
    return Measurement(timing.seconds, inertia)


def measure_in_new_process(library: str, job: str, workload: str) -> Measurement | None:
    """Print the reason and return None if `library` fails or is skipped."""
    command = [sys.executable, __file__, job, workload, "--child", library]
    child = subprocess.run(command, env=build_environment(), capture_output=True, text=True)
    if not child.returncode and (fields := json.loads(child.stdout.splitlines()[-1])):
        return Measurement(*fields)
    outcome = "failed" if child.returncode else SKIPPED
    print(f"  {library} {outcome}: {child.stderr.strip().rpartition('\n')[2]}", file=sys.stderr)
    return None


def compare_libraries(job: str, workload: str, libraries: list[str]) -> dict[str, Any]:
    """Print one line of results, and return them.

    The speedup is 0 unless the times of pykmeans and of at least one peer count.
    """
    runs = {name: run for name in libraries if (run := measure_in_new_process(name, job, workload))}
    baseline = runs["sklearn"].inertia if "sklearn" in runs else np.inf
    counted_seconds, cells = {}, []
    for name, (seconds, inertia) in runs.items():
        if inertia <= INERTIA_LIMITS[job] * baseline:
            counted_seconds[name] = seconds
            cells.append(f"{name} {seconds:.3g}s")
        else:
            cells.append(f"[{name} {seconds:.3g}s, inertia {inertia / baseline - 1:+.1%}]")
    seconds = counted_seconds.pop("pykmeans", None)
    speedup = min(counted_seconds.values()) / seconds if seconds and counted_seconds else 0.0
    print(f"{workload:13} {speedup:5.1f}x  " + "  ".join(cells), flush=True)
    return {"speedup": speedup, "seconds": seconds, "peer_seconds": counted_seconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=ALL_JOBS)
    parser.add_argument("workloads", nargs="*", choices=ALL_WORKLOADS)
    parser.add_argument("--held-out", action="store_true", help="run the held-out workloads")
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--mean", type=float, default=0, help="fail below this geometric mean")
    parser.add_argument("--worst", type=float, default=0, help="fail below this minimum speedup")
    parser.add_argument("--avx2", action="store_true", help="limit every library to AVX2")
    parser.add_argument("--save", type=Path, help="merge the results into this file for report.py")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    job = options.job
    if options.child:
        print(json.dumps(measure_in_this_process(options.child, job, options.workloads[0])))
        return 0
    if options.avx2:
        os.environ.update(AVX2_VARIABLES)
    libraries = [name for name in options.only if job in LIBRARIES[name].jobs]
    workloads = options.workloads or (HELD_OUT_WORKLOADS if options.held_out else WORKLOADS)
    results = {name: compare_libraries(job, name, libraries) for name in workloads}
    if options.save:
        saved = json.loads(options.save.read_text()) if options.save.exists() else {}
        options.save.write_text(json.dumps(saved | {"cpu": describe_cpu(), job: results}, indent=1))
    speedups = [result["speedup"] for result in results.values()]
    mean = geometric_mean(speedups)
    print(f"{job}: geometric mean {mean:.2f}x, worst {min(speedups):.2f}x")
    return int(mean < options.mean or min(speedups) < options.worst)


if __name__ == "__main__":
    sys.exit(main())

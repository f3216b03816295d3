"""The peers that cannot be installed beside pykmeans, run in a Python environment of their own.

SuperKMeans has no wheel for Python 3.14. dask-ml and fast1dkmeans need Numba, which does not
support NumPy 2.6. On first use, micromamba creates the environment in the benchmarks' cache.
This file and the modules that it imports also run there, so they must be valid Python 3.13.
"""

import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from real_data import CACHE_DIRECTORY
from timing import Timing, time_call, time_repeatedly

ENVIRONMENT_DIRECTORY = CACHE_DIRECTORY / "isolated-peers"
INTERPRETER = ENVIRONMENT_DIRECTORY / "bin" / "python"
# Written last, so that an interrupted installation is repeated.
INSTALLED_REQUIREMENTS = ENVIRONMENT_DIRECTORY / "requirements.txt"
REQUIREMENTS = "dask-ml>=2025.1 fast1dkmeans>=0.1.2 superkmeans>=0.2"
SKIPPED = "skipped"


def ensure_environment() -> bool:
    """Create the environment if necessary. Return False if that needs a missing micromamba."""
    if INSTALLED_REQUIREMENTS.exists() and INSTALLED_REQUIREMENTS.read_text() == REQUIREMENTS:
        return True
    if not shutil.which("micromamba"):
        return False
    target = ["--prefix", ENVIRONMENT_DIRECTORY, "--channel", "conda-forge"]
    for command in (
        ["micromamba", "create", "--quiet", "--yes", *target, "python=3.13", "pip"],
        [INTERPRETER, "-E", "-m", "pip", "install", "--quiet", *REQUIREMENTS.split()],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    INSTALLED_REQUIREMENTS.write_text(REQUIREMENTS)
    return True


def call_isolated[T](function: Callable[..., T], *arguments: Any, **options: Any) -> T | None:
    """Return the result of `function`, one of those below, or None if its peer is skipped."""
    if not ensure_environment():
        peer = function.__name__.removeprefix("time_")
        print(f"{peer} is {SKIPPED}: its environment needs micromamba.", file=sys.stderr)
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "call.pickle")
        path.write_bytes(pickle.dumps(partial(function, *arguments, **options)))
        subprocess.run([INTERPRETER, "-E", __file__, path], check=True, stdout=sys.stderr)
        return pickle.loads(path.read_bytes())


def time_superkmeans(
    X: np.ndarray, k: int, budget_seconds: float, max_calls: int = 500, **options: Any
) -> Timing:
    """Return the minimum training time and the centers. `X` must be float32."""
    from superkmeans import SuperKMeans

    return time_repeatedly(
        lambda: SuperKMeans(k, X.shape[1], **options).train(X), budget_seconds, max_calls
    )


def time_fast1dkmeans(values: np.ndarray, k: int) -> Timing:
    """Return the time of one call, after compilation, and the labels."""
    from fast1dkmeans import cluster

    cluster(np.arange(1000.0), k)
    return time_call(partial(cluster, values, k))


def time_dask_ml(X: np.ndarray, k: int, inits: list[Any], **options: Any) -> list[Timing]:
    """Return the fit time and the centers of dask-ml's `KMeans`, for each of `inits`."""
    from dask_ml.cluster import KMeans
    from dask_setup import distribute_rows, measure_fit_seconds, start_cluster, warm_up_workers

    with start_cluster() as client:
        warm_up_workers(KMeans, X, array := distribute_rows(client, X))
        models = [KMeans(k, init=init, **options) for init in inits]
        return [
            Timing(measure_fit_seconds(model, array), model.cluster_centers_) for model in models
        ]


if __name__ == "__main__":
    call_path = Path(sys.argv[1])
    call_path.write_bytes(pickle.dumps(pickle.loads(call_path.read_bytes())()))

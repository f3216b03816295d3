"""Runs Python source in a new interpreter, for tests of process-wide state."""

import os
import subprocess
import sys
import textwrap

import pytest

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc or rlimits")

# Script fragment: defines X, and a short fit that is large enough to run on the thread pool.
FIT_SETUP = """
    import os, signal, threading
    import numpy as np
    from pykmeans import KMeans
    X = np.random.default_rng(0).normal(size=(50_000, 8))
    def fit_inertia(**options):
        return KMeans(8, max_iter=5, random_state=0, **options).fit(X).inertia_
"""
# Script fragment: imports the calls of all public names, and runs even small jobs on the pool.
PUBLIC_CALLS_SETUP = """
    import warnings
    from public_calls import PUBLIC_NAMES, call_public_name, list_parameters
    from pykmeans import engine
    warnings.simplefilter("ignore")
    engine.MIN_PARALLEL_WORK = 0
"""


def run_script(*fragments, timeout_seconds=120, **variables):
    """Run `fragments` as one script, assert that it succeeds, and return its standard output.

    `variables` are added to the environment. The script has this process's import path.
    """
    source = "".join(map(textwrap.dedent, fragments))
    process = subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables,
        capture_output=True,
        text=True,
        timeout=timeout_seconds,
    )
    assert process.returncode == 0, process.stderr
    # Shown by pytest if a later assertion fails.
    print(process.stderr, file=sys.stderr)
    return process.stdout.strip()

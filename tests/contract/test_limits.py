"""Requests that exceed a documented limit, or the address space of the process."""

import numpy as np
import pytest
from public_calls import PUBLIC_NAMES, call_public_name, list_parameters
from subprocess_scripts import LINUX_ONLY, run_script

from pykmeans import KMeans

X = np.random.default_rng(0).random((30, 2))
MAX_VALUES = {"n_init": 1_000_000, "n_local_trials": 10_000, "n_threads": 1024}

# Prints the name and the exit status of each case.
ADDRESS_SPACE_SCRIPT = """
    import os, resource, warnings
    import numpy as np
    import pykmeans
    from public_calls import PUBLIC_NAMES, call_public_name
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    tall, wide = rng.random((1_000_000, 3), np.float32), rng.random((24, 200_000), np.float32)

    def call_with_limit(available_mib, name, X, **options):
        '''Call `name` in a child with `available_mib` of free address space; return its status.

        The status is 0 only if the call raises MemoryError and a small fit then succeeds.
        '''
        if not os.fork():
            used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (available_mib << 20),) * 2)
            try:
                call_public_name(name, X, n_threads=2, **options)
                os._exit(1)
            except MemoryError:
                os._exit(0 if pykmeans.KMeans(1).fit(tall[:2]).n_iter_ else 3)
            finally:
                os._exit(2)
        return os.waitstatus_to_exitcode(os.wait()[1])

    # Completes the deferred imports, which would fail under the limit.
    for name in PUBLIC_NAMES:
        call_public_name(name, tall[:40], n_threads=1)
    # The histogram of `otsu` fits within any limit.
    for name in set(PUBLIC_NAMES) - {"otsu"}:
        print(name, call_with_limit(4, name, tall))
    options = {"algorithm": "hartigan-wong-best", "init": "random-partition", "n_init": 1}
    print("best-move", call_with_limit(100, "KMeans", tall, **options))
    print("wide", call_with_limit(160, "KMeans", wide, k=20))
    print("distances", call_with_limit(200, "KMedoids", tall, sample_size=100_000))
    print("covariances", call_with_limit(200, "GaussianMixture", wide))
"""


@LINUX_ONLY
def test_exceeding_the_address_space_raises_memory_error_and_the_process_stays_usable():
    output = run_script(ADDRESS_SPACE_SCRIPT, timeout_seconds=300, OPENBLAS_NUM_THREADS="1")
    statuses = dict(line.split() for line in output.splitlines())
    cases = {*PUBLIC_NAMES, "best-move", "wide", "distances", "covariances"} - {"otsu"}
    assert statuses == dict.fromkeys(cases, "0")


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_the_error_for_a_parameter_above_its_maximum_names_both(name):
    for parameter in MAX_VALUES.keys() & list_parameters(name):
        with pytest.raises(ValueError, match=f"'{parameter}'.* to {MAX_VALUES[parameter]}"):
            call_public_name(name, X, **{parameter: MAX_VALUES[parameter] + 1})


def test_too_many_rows_are_rejected_before_they_are_read():
    # Zero pages use no physical memory until they are written.
    rows = np.zeros((2**31, 1), np.uint8)
    for method in (KMeans(2).fit, KMeans.from_centers([[0]]).predict):
        with pytest.raises(ValueError, match="rows"):
            method(rows)


@pytest.mark.parametrize(
    ("name", "parameter", "value", "message"),
    [
        ("KMeans", "max_iter", 10**30, "from 1 to 9223372036854775807"),
        ("KMeans", "random_state", 2**32, "from 0 to 4294967295"),
        ("MiniBatchKMeans", "random_state", -1, "from 0 to 4294967295"),
        ("KMeans", "tol", 10**400, "finite"),
        ("FuzzyCMeans", "m", 10**400, "at most 20"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_error_for_a_huge_parameter_names_its_range(name, parameter, value, message):
    with pytest.raises(ValueError, match=f"'{parameter}'.*{message}"):
        call_public_name(name, X, **{parameter: value})


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_starts_that_exceed_the_memory_are_rejected_before_they_are_drawn(init, monkeypatch):
    monkeypatch.setattr("pykmeans.arrays.scratch.read_available_memory", lambda: 2**27)
    with pytest.raises(MemoryError, match="n_init=1000000"):
        KMeans(30, init=init, n_init=1_000_000).fit(X)

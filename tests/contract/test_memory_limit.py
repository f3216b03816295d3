"""Under `ulimit -d`, a job succeeds or raises MemoryError, and a forked child shares no state."""

import pytest
from subprocess_scripts import LINUX_ONLY, run_script

pytestmark = LINUX_ONLY

SUCCESS, MEMORY_ERROR = 0, 1
PRELUDE = f"""
import os, resource
from pathlib import Path
import numpy as np
from pykmeans import KMeans, MiniBatchKMeans

rng = np.random.default_rng(0)

def run_in_fork(function, extra_mib=None):
    '''The exit code of a child that calls `function` with `extra_mib` of memory left.'''
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        if extra_mib:
            used_pages = int(Path("/proc/self/statm").read_text().split()[5])
            limit = used_pages * resource.getpagesize() + (extra_mib << 20)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        function()
        os._exit({SUCCESS})
    except MemoryError:
        os._exit({MEMORY_ERROR})
    finally:
        os._exit(2)
"""


def collect_exit_codes(script):
    """Run `script` in a new interpreter, and return the exit codes that it prints."""
    # OpenBLAS aborts when it cannot start its own threads.
    output = run_script(PRELUDE, script, OPENBLAS_NUM_THREADS="1", PYTHONUNBUFFERED="1")
    return [int(code) for code in output.split()]


@pytest.mark.parametrize(
    ("shape", "k"),
    [((1_500, 1_536), 1_200), ((6, 1_000_000), 3)],
    ids=["many centers", "wide rows"],
)
def test_fit_under_a_data_limit_never_aborts(shape, k):
    exit_codes = collect_exit_codes(f"""
        X = rng.random({shape}, np.float32)
        model = KMeans({k}, init=X[:{k}], max_iter=1, n_threads=2)
        for extra_mib in 20, 40, 60, 90, 130, 180, 250, 2_000:
            print(run_in_fork(lambda: model.fit(X), extra_mib))
    """)
    assert (exit_codes[0], exit_codes[-1]) == (MEMORY_ERROR, SUCCESS)
    assert set(exit_codes) == {MEMORY_ERROR, SUCCESS}


def test_partial_fit_in_a_forked_child_leaves_the_parents_model_unchanged():
    exit_codes = collect_exit_codes("""
        batches = rng.normal(size=(3, 80, 20_000))

        def train(forks):
            model = MiniBatchKMeans(80, init=batches[0], reassignment_ratio=0, n_threads=1)
            model.partial_fit(batches[0])
            if forks:
                run_in_fork(lambda: model.partial_fit(batches[1]))
            return model.partial_fit(batches[2]).cluster_centers_.sum()

        expected = train(forks=False)

        def check_parent_model():
            assert train(forks=True) == expected

        for extra_mib in 40, 70, 120, 200, 2_000:
            print(run_in_fork(check_parent_model, extra_mib))
    """)
    assert exit_codes[-1] == SUCCESS
    assert set(exit_codes) <= {MEMORY_ERROR, SUCCESS}


def test_seeding_many_narrow_rows_leaves_memory_for_the_labels():
    # The labels take 46 MiB, and the seeding's buffers, which are small but many, twice as much.
    exit_codes = collect_exit_codes("""
        X = rng.integers(256, size=(12_000_000, 8), dtype=np.uint8)
        model = KMeans(3, max_iter=1, random_state=0, n_threads=2)
        print(run_in_fork(lambda: model.fit(X), 120))
    """)
    assert exit_codes == [SUCCESS]


def test_fit_whose_labels_cannot_fit_fails_before_it_prints_a_step():
    exit_codes = collect_exit_codes("""
        X = np.zeros((30_000_000, 1), np.uint8)
        print(run_in_fork(lambda: KMeans(1, init=[[0]], verbose=1, n_threads=2).fit(X), 100))
    """)
    assert exit_codes == [MEMORY_ERROR]

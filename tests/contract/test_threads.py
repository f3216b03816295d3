"""The size, CPU affinity and reentrancy of the thread pool, and objects that threads share."""

import pytest
from subprocess_scripts import FIT_SETUP, LINUX_ONLY, PUBLIC_CALLS_SETUP, run_script

THREAD_SETUP = """
    from pathlib import Path
    from threadpoolctl import threadpool_limits
    def find_pool_thread_ids():
        paths = Path("/proc/self/task").glob("*/comm")
        return {int(path.parent.name) for path in paths if path.read_text() == "pykmeans\\n"}
"""


def test_a_nested_fit_in_a_callable_init_does_not_deadlock():
    script = """
        from pykmeans import BisectingKMeans
        def fit_initial_centers(rows, k, random_state):
            return KMeans(k, max_iter=2, n_threads=1).fit(rows).cluster_centers_
        print(len(set(BisectingKMeans(2, init=fit_initial_centers, n_threads=1).fit(X).labels_)))
    """
    assert run_script(FIT_SETUP, script) == "2"


@LINUX_ONLY
def test_no_public_name_exceeds_its_thread_limit():
    script = """
        for name in PUBLIC_NAMES:
            with threadpool_limits(None if "n_threads" in list_parameters(name) else 1, "openmp"):
                call_public_name(name, X[:120], n_threads=1)
        print(len(find_pool_thread_ids()))
    """
    output = run_script(FIT_SETUP, PUBLIC_CALLS_SETUP, THREAD_SETUP, script, OMP_NUM_THREADS="3")
    assert output == "1"


@LINUX_ONLY
def test_a_change_of_cpu_affinity_starts_a_pool_with_that_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = """
        for core in sorted(os.sched_getaffinity(0))[:2]:
            previous_ids = find_pool_thread_ids()
            os.sched_setaffinity(0, [core])
            fit_inertia()
            new_ids = find_pool_thread_ids() - previous_ids
            assert list(map(os.sched_getaffinity, new_ids)) == [{core}]
    """
    run_script(FIT_SETUP, THREAD_SETUP, script)


@LINUX_ONLY
@pytest.mark.parametrize(("n_threads", "expected"), [(None, "3"), (5, "5")])
def test_the_thread_count_is_n_threads_or_else_omp_num_threads(n_threads, expected):
    script = f"""
        initial_count = len(os.listdir("/proc/self/task"))
        fit_inertia(n_threads={n_threads})
        print(len(os.listdir("/proc/self/task")) - initial_count)
    """
    assert run_script(FIT_SETUP, script, OMP_NUM_THREADS="3") == expected


@LINUX_ONLY
def test_a_threadpoolctl_limit_applies_only_within_its_context():
    script = """
        with threadpool_limits(1, "openmp"):
            fit_inertia()
            limited_count = len(find_pool_thread_ids())
        fit_inertia()
        print(limited_count, len(find_pool_thread_ids()) >= 3)
    """
    assert run_script(FIT_SETUP, THREAD_SETUP, script, OMP_NUM_THREADS="3") == "1 True"


def test_one_model_gives_the_serial_results_on_many_threads():
    script = """
        import pickle, sys, sysconfig
        from concurrent.futures import ThreadPoolExecutor
        import public_calls
        from public_calls import ESTIMATORS, fit_estimator, list_method_calls
        public_calls.METHODS = [name for name in public_calls.METHODS if name != "partial_fit"]
        def call_methods(model):
            pickle.dumps(model)
            return pickle.dumps([call() for call in list_method_calls(model, X[:60])])
        barrier = threading.Barrier(4, timeout=60)
        def call_methods_concurrently(model):
            barrier.wait()
            return call_methods(model)
        with ThreadPoolExecutor(4) as pool:
            for name in ESTIMATORS:
                model = fit_estimator(name, X[:60], n_threads=2)
                # The threads run first, so that they are the ones to fill the model's caches.
                for engine.MIN_PARALLEL_WORK in (2**62, 0):
                    results = set(pool.map(call_methods_concurrently, [model] * 4))
                    assert results == {call_methods(model)}, name
        assert sys._is_gil_enabled() != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    """
    run_script(FIT_SETUP, PUBLIC_CALLS_SETUP, script)


def test_reading_running_sums_does_not_deadlock_with_a_job_that_updates_them():
    script = """
        import copy, pickle
        from pykmeans import _native
        sums = _native.RunningSums(500, 8, False)
        updater = _native.MiniBatchUpdater(X[:500], sums)
        # Without a pool, the job attaches to Python to check for signals while it holds the sums.
        arguments = _native.Engine(None, strategy="brute_force"), X, None, None
        (job := threading.Thread(target=updater.run_step, args=arguments)).start()
        while job.is_alive():
            sums.get_weights(), copy.copy(sums), pickle.dumps(sums)
        print(sum(sums.get_weights()))
    """
    assert run_script(FIT_SETUP, script, timeout_seconds=60) == "50000.0"

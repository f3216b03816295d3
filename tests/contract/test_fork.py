"""Calls in a forked child, or concurrent with other calls, give the results of a serial call."""

from subprocess_scripts import FIT_SETUP, LINUX_ONLY, PUBLIC_CALLS_SETUP, run_script

pytestmark = LINUX_ONLY


def test_results_are_the_same_in_concurrent_threads_in_a_forked_child_and_under_joblib():
    script = """
        import pickle
        from concurrent.futures import ThreadPoolExecutor
        from joblib import Parallel, delayed
        names = [name for name in PUBLIC_NAMES if name not in ("OptimalKMeans", "lower_bound")]
        def call_and_serialize(name):
            return pickle.dumps(call_public_name(name, X[:120], time_limit=None, n_threads=2))
        expected = list(map(call_and_serialize, names))
        with ThreadPoolExecutor(8) as pool:
            print(list(pool.map(call_and_serialize, names * 2)) == expected * 2)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(list(map(call_and_serialize, names)) != expected)
        print(os.wait()[1] == 0)
        print(Parallel(2)(delayed(fit_inertia)() for _ in range(2)) == [fit_inertia()] * 2)
    """
    assert run_script(FIT_SETUP, PUBLIC_CALLS_SETUP, script).split() == ["True"] * 3


def test_a_running_fit_blocks_neither_another_thread_nor_a_forked_child_nor_the_exit():
    script = """
        from pykmeans import progress
        expected, has_started = fit_inertia(), threading.Event()
        def run_long_fit():
            progress._updater.set(lambda *_: has_started.set())
            KMeans(50, n_init=20_000, tol=0, n_threads=1).fit(X)
        threading.Thread(target=run_long_fit, daemon=True).start()
        has_started.wait()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(fit_inertia(n_threads=1) != expected)
        print(os.wait()[1] == 0, fit_inertia(n_threads=1) == expected)
    """
    assert run_script(FIT_SETUP, script) == "True True"

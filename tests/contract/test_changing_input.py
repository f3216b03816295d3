"""A call whose input is modified while it runs returns a result or raises an exception."""

import numpy as np
from sklearn import cluster
from subprocess_scripts import run_script
from threadpoolctl import threadpool_limits

from pykmeans import KMeans

PRELUDE = """
    import contextlib, io, threading, time, warnings
    import numpy as np, scipy.sparse
    from pykmeans import KMeans
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)

    class WritingLog(io.StringIO):
        '''Calls `modify_input` whenever a verbose fit reports a step.'''
        def write(self, text):
            if text.startswith("Iteration"):
                modify_input()
"""


def test_a_fit_whose_rows_change_in_every_step_raises_an_error():
    script = """
        X = rng.normal(size=(3_000, 12))
        def modify_input():
            X[:] = rng.normal(size=X.shape)
        algorithms = "lloyd", "macqueen", "hartigan-wong-best"
        for options in *({"algorithm": name} for name in algorithms), {"missing": "keep"}:
            X[0, 0] = np.nan if "missing" in options else 0
            model = KMeans(8, tol=0, verbose=1, random_state=0, **options)
            try:
                with contextlib.redirect_stdout(WritingLog()):
                    model.fit(X)
            except ValueError as error:
                print(error)
    """
    assert run_script(PRELUDE, script, timeout_seconds=60).count("changed during the fit") == 4


def test_a_long_fit_of_constant_rows_passes_the_progress_checks():
    # From centers at one end, Lloyd's algorithm spreads along evenly spaced values very slowly.
    X = np.sort(np.random.default_rng(0).random((4_000, 1)), axis=0)
    model = KMeans(20, init=X[:20], tol=0).fit(X)
    with threadpool_limits(1):
        expected = cluster.KMeans(20, init=X[:20], tol=0, max_iter=10_000).fit(X)
    assert model.n_iter_ > 200
    assert np.array_equal(model.labels_, expected.labels_)


def test_every_seeding_ends_while_another_thread_writes_to_the_input():
    script = """
        def write_repeatedly(values, replacement, is_done):
            original = values.copy()
            while not is_done.wait(0.0003):
                values[:] = replacement
                time.sleep(0.0003)
                values[:] = original

        inits = "k-means++ k-means|| maximin bradley-fayyad random random-partition uniform first"
        for init in inits.split():
            X, weights = rng.normal(size=(2_000, 8)), rng.random(2_000)
            S = scipy.sparse.random_array((2_000, 50), density=0.2, format="csr", rng=rng)
            for rows, values, replacement in [
                (X, X, 0), (X, X, np.nan), (X, X, 1e9 * X), (X, weights, 0),
                (S, S.indices, 0), (S, S.indices, 2**31 - 1),
            ]:
                is_done = threading.Event()
                arguments = values, replacement, is_done
                (writer := threading.Thread(target=write_repeatedly, args=arguments)).start()
                with contextlib.suppress(Exception):
                    KMeans(8, init=init, n_init=1, tol=0).fit(rows, None, weights).predict(rows)
                is_done.set()
                writer.join()
    """
    run_script(PRELUDE, script, timeout_seconds=60)

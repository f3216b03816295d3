"""Results are the same in any floating-point mode, and each call leaves the mode as it was."""

import platform

import pytest
from subprocess_scripts import PUBLIC_CALLS_SETUP, run_script

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or platform.machine() not in ("x86_64", "aarch64"),
    reason="sets the mode through glibc's fenv_t",
)

# Script fragment: `unusual_mode` flushes subnormal numbers and rounds upward.
MODE_SETUP = """
    import contextlib, ctypes, pickle, platform
    import numpy as np
    libm = ctypes.CDLL("libm.so.6")
    control_index, flush_bits, round_upward = {
        "x86_64": (7, 0x8040, 0x800), "aarch64": (0, 1 << 24, 1 << 22)
    }[platform.machine()]

    def set_mode(is_unusual):
        libm.fesetround(round_upward * is_unusual)
        libm.fegetenv(state := (ctypes.c_uint32 * 8)())
        state[control_index] = state[control_index] & ~flush_bits | flush_bits * is_unusual
        libm.fesetenv(state)

    def assert_mode(is_unusual, tiny=5e-324):
        assert (tiny + tiny == 0, 1 + 2.0**-60 * (tiny < 1) > 1) == (is_unusual, is_unusual)

    @contextlib.contextmanager
    def unusual_mode():
        set_mode(True)
        yield
        assert_mode(True)
        set_mode(False)
"""


def test_subnormal_and_inexact_means_are_rounded_to_nearest():
    script = """
        import pykmeans
        # The mean 7/3 of the first cluster rounds down to 2 units, and 1/3 rounds down in float64.
        subnormal_rows = np.array([[1], [2], [4], [100]], np.uint32).view(np.float32)
        for backend, copy_count in ("reference", 1), ("rust", 1), ("rust", 100_000):
            X = np.tile(subnormal_rows, (copy_count, 1))
            options = {"random_state": 0, "backend": backend, "n_threads": 2}
            with unusual_mode():
                centers = pykmeans.KMeans(2, **options).fit(X).cluster_centers_
                [[mean]] = pykmeans.k_means([[0], [0], [1]], 1, **options)[0]
            assert (sorted(centers.view(np.uint32).flat), mean) == ([2, 100], 1 / 3)
        # The pool that started in the unusual mode runs this fit.
        centers = pykmeans.KMeans(2, **options).fit(X).cluster_centers_
        assert sorted(centers.view(np.uint32).flat) == [2, 100]
    """
    run_script(MODE_SETUP, script)


def test_every_public_name_gives_the_same_bits():
    script = """
        X = np.random.default_rng(0).random((12, 3), np.float32)
        for name in PUBLIC_NAMES:
            # scikit-learn's ClassifierMixin.score rounds its own quotient, so it is left out.
            select = slice(1 if name == "NearestCentroid" else None)
            def serialize_result():
                result = call_public_name(name, X, k=2, time_limit=60)
                return pickle.dumps(result[select] if isinstance(result, list) else result)
            with unusual_mode():
                actual = serialize_result()
            assert actual == serialize_result(), name
    """
    run_script(MODE_SETUP, PUBLIC_CALLS_SETUP, script)


def test_a_mode_that_a_callback_sets_affects_neither_the_fit_nor_the_caller():
    script = """
        from pykmeans import BisectingKMeans
        X = np.array([[1], [2], [4], [100]], np.uint32).view(np.float32)
        def select_centers(rows, k, random_state):
            set_mode(True)
            return rows[[0, -1]]
        centers = BisectingKMeans(2, init=select_centers).fit(X).cluster_centers_
        assert_mode(False)
        assert sorted(centers.view(np.uint32).flat) == [2, 100]
    """
    run_script(MODE_SETUP, script)


def test_an_error_restores_the_mode():
    script = """
        from pykmeans import natural_breaks
        with unusual_mode(), contextlib.suppress(ValueError):
            natural_breaks([0, 1], -1)
    """
    run_script(MODE_SETUP, script)

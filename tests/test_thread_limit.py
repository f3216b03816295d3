"""Limits from threadpoolctl and the environment, and the limit that pykmeans sets on BLAS."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np  # noqa: F401 (loads BLAS)
import pytest
from subprocess_scripts import run_script
from threadpoolctl import threadpool_info, threadpool_limits

from pykmeans.engine import resolve_thread_count
from pykmeans.thread_limit import limit_blas_threads


@pytest.fixture(autouse=True)
def set_default_to_four_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.delenv("OMP_THREAD_LIMIT", raising=False)


@pytest.fixture
def run_on_other_thread():
    """A function that calls its first argument on one other thread, always the same one."""
    with ThreadPoolExecutor(1) as executor:
        yield lambda *call: executor.submit(*call).result()


def read_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_a_limit_binds_after_a_plain_import():
    script = """
        import pykmeans, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            from pykmeans.engine import resolve_thread_count
            print(resolve_thread_count(None))
    """
    assert run_script(script) == "1"


def test_overlapping_limits_apply_to_their_own_threads(run_on_other_thread):
    def resolve_both_counts():
        return resolve_thread_count(None), run_on_other_thread(resolve_thread_count, None)

    with threadpool_limits(1, "openmp"):
        other_limit = run_on_other_thread(threadpool_limits, 2, "openmp")
        assert resolve_both_counts() == (1, 2)
    assert resolve_both_counts() == (4, 2)
    run_on_other_thread(other_limit.restore_original_limits)
    assert resolve_both_counts() == (4, 4)


def test_a_lifted_limit_does_not_keep_an_earlier_default(monkeypatch):
    with threadpool_limits(4, "openmp"):
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        assert resolve_thread_count(None) == 4
    assert resolve_thread_count(None) == 3


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("OMP_NUM_THREADS", " 3 ,2", 3),
        ("OMP_NUM_THREADS", "99999", 1024),
        ("OMP_THREAD_LIMIT", "2", 2),
        ("OMP_THREAD_LIMIT", "9", 4),
        ("OMP_THREAD_LIMIT", "0", 4),
        ("OMP_THREAD_LIMIT", "many", 4),
    ],
)
def test_the_default_follows_the_openmp_variables(monkeypatch, name, value, expected):
    monkeypatch.setenv(name, value)
    assert resolve_thread_count(None) == expected


@pytest.mark.skipif(not read_blas_thread_counts(), reason="needs a BLAS that threadpoolctl knows")
def test_overlapping_blas_limits_only_lower_the_count_and_restore_it(run_on_other_thread):
    with threadpool_limits(3, "blas"):
        with limit_blas_threads(8):
            assert read_blas_thread_counts() == {3}
        other_limit = limit_blas_threads(1)
        with limit_blas_threads(2):
            assert read_blas_thread_counts() == {2}
            run_on_other_thread(other_limit.__enter__)
        assert run_on_other_thread(read_blas_thread_counts) == {1}
        run_on_other_thread(other_limit.__exit__, None, None, None)
        assert read_blas_thread_counts() == {3}

"""Callbacks run on the calling thread: on a pool thread, one can crash the interpreter at exit."""

import threading

import numpy as np
import pytest

from pykmeans import BisectingKMeans, engine
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

X = np.random.default_rng(0).normal(size=(2_000, 4))


@pytest.fixture(autouse=True)
def _run_every_job_on_a_pool(monkeypatch):
    monkeypatch.setattr(engine, "MIN_PARALLEL_WORK", 0)


def test_the_observer_runs_on_the_calling_thread():
    thread_ids = []
    job = FitJob(5, [X[:5]], observer=lambda *_: thread_ids.append(threading.get_ident()))
    result = RustBackend(2).fit(X, None, job)
    assert thread_ids == [threading.get_ident()] * result.n_iter


def test_a_callable_init_runs_on_the_calling_thread():
    thread_ids = set()

    def select_first_rows(rows, k, random_state):
        thread_ids.add(threading.get_ident())
        return rows[:k]

    BisectingKMeans(4, init=select_first_rows, n_threads=2).fit(X)
    assert thread_ids == {threading.get_ident()}


def test_an_exception_in_the_observer_ends_all_runs():
    call_count = 0

    def raise_once(*_):
        nonlocal call_count
        call_count += 1
        if call_count == 1:
            raise ZeroDivisionError

    job = FitJob(5, [X[:5]] * 1_000, observer=raise_once)
    with pytest.raises(ZeroDivisionError):
        RustBackend(2).fit(X, None, job)
    assert call_count < 100

"""Inputs that defeat the usual shortcuts still avoid big integers, as the counters show."""

import numpy as np
import pytest
from assertions import assert_same_fit

from pykmeans import natural_breaks
from pykmeans.backends.jobs import FitJob, PlusPlusDraws
from pykmeans.backends.rust.backend import RustBackend

BRUTE_FORCE = RustBackend(strategy="brute_force")


def make_blobs(n=2000, d=16):
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(20, d))[rng.integers(20, size=n)] + rng.normal(size=(n, d))


def make_seeded_job(k):
    return FitJob(k, [PlusPlusDraws(np.random.default_rng(1).random(3 * k - 2), 3)], tol=1e-4)


@pytest.mark.parametrize("exponent", [-600, -505, 480, 660])
def test_a_power_of_two_scales_the_centers_and_changes_nothing_else(exponent):
    X, job, backend = make_blobs(), make_seeded_job(12), RustBackend()
    expected, result = RustBackend().fit(X, None, job), backend.fit(X * 2.0**exponent, None, job)
    assert np.array_equal(result.centers, expected.centers * 2.0**exponent)
    assert np.array_equal(result.labels, expected.labels)
    with np.errstate(over="ignore"):
        assert result.inertia == np.ldexp(expected.inertia, 2 * exponent)
    assert backend.get_counters()["exact"] < 100


def test_one_hot_rows_give_the_dense_result():
    X = np.eye(200, dtype=np.float32)[np.random.default_rng(0).integers(200, size=1000)]
    job, backend = make_seeded_job(10), RustBackend()
    assert_same_fit(backend.fit(X, None, job), BRUTE_FORCE.fit(X, None, job))
    # Only the sparse path orders ties by the centers' cached norms.
    assert backend.get_counters()["exact"] < len(X)


@pytest.mark.parametrize("mark", [-1e100, np.finfo(float).min])
def test_rows_with_one_no_data_mark_need_no_exact_distance(mark):
    X, backend = make_blobs(), RustBackend()
    centers = X[:30].copy()
    X[:, 5] = mark
    # The mark outweighs all other columns, so the smallest coordinate in its column wins.
    assert np.all(backend.predict(X, centers) == centers[:, 5].argmin())
    assert backend.get_counters()["exact"] == 0


def test_a_repeated_row_is_compared_with_tied_centers_once_per_task():
    X, backend = np.full((5000, 20), 0.1), RustBackend(1)
    assert not backend.predict(X, 0.1 + np.eye(20)).any()
    assert backend.get_counters()["float64"] < len(X)


def test_an_offset_does_not_hide_outliers_from_the_filter():
    X, backend = make_blobs(d=64), RustBackend()
    X[::50, 11] *= 1e6
    X[:, 7] += 1e6
    backend.predict(X, X[:100].copy())
    assert backend.get_counters()["float64"] < 3 * len(X)


@pytest.mark.parametrize(
    ("low_marks", "high_marks"), [([-3.4e38], []), ([-1e300, -1e20], [1e25]), ([], [1e30] * 3)]
)
def test_each_no_data_mark_is_a_class_and_leaves_the_other_breaks(low_marks, high_marks):
    values = np.random.default_rng(0).normal(size=500)
    marked = np.concatenate([low_marks, values, high_marks])
    edges = natural_breaks(marked, 5 + len({*low_marks, *high_marks}))
    assert edges[1:].tolist() == [*low_marks, *natural_breaks(values, 5)[1:], *high_marks[:1]]

"""SelfOrganizingMap agrees with its reference, and has the same bits for any thread count."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import reduce_examples
from threadpoolctl import threadpool_limits

from pykmeans import SelfOrganizingMap

pytestmark = pytest.mark.parity


def assert_backends_agree(X, weights, shape, **options):
    actual, expected = (
        SelfOrganizingMap(shape, backend=backend, **options).fit(X, sample_weight=weights)
        for backend in ("rust", "reference")
    )
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, 1e-9, 1e-12)
    return actual, expected


@reduce_examples(4)
@given(
    st.integers(0, 2**32),
    st.sampled_from([(2, 3), (4, 3), (1, 1), (1, 40), (35, 2)]),
    st.sampled_from([0.7, 0, 0.25, 2.5, 30]),
    st.sampled_from([1, 3, 8]),
    st.sampled_from([np.float64, np.float32]),
    st.booleans(),
)
def test_one_step_agrees_with_the_reference(seed, shape, radius, column_count, dtype, transfers):
    rng = np.random.default_rng(seed)
    X, init = np.split(rng.normal(size=(9 + np.prod(shape), column_count)).astype(dtype), [9])
    X = X[rng.integers(9, size=12)]
    weights = np.r_[1, rng.choice([0, 0.3, 1, 50], 11)]
    options = {"final_radius": radius, "transfer_rows": transfers, "init": init}
    assert_backends_agree(X, weights, shape, max_iter=1, **options)


# At 0.2 a center is a plain mean, so both rows of a pair are equally far from it.
@pytest.mark.parametrize("final_radius", [0.2, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_whole_fit_agrees_with_the_reference(seed, final_radius):
    X = np.random.default_rng(seed).normal(size=(30, 3))
    options = {"final_radius": final_radius, "ordering_steps": 2}
    actual, expected = assert_backends_agree(X, None, (3, 4), **options)
    assert_array_equal(actual.labels_, expected.labels_)
    assert (actual.n_iter_, actual.converged_) == (expected.n_iter_, True)
    assert actual.inertia_ == pytest.approx(expected.inertia_, 1e-9)


@pytest.mark.parametrize("column_count", [2, 5, 50])
def test_labels_and_inertia_are_those_of_the_final_centers(column_count):
    """Each column count selects another assigner, whose bounds the transfers must leave valid."""
    X = np.random.default_rng(0).normal(size=(1000, column_count))
    model = SelfOrganizingMap((5, 9)).fit(X)
    assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == -model.score(X)


def test_thread_count_changes_no_bit():
    X, results = np.random.default_rng(0).normal(size=(3000, 50)), set()
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            model = SelfOrganizingMap((20, 35), ordering_steps=2, n_threads=thread_count).fit(X)
        results.add(model.cluster_centers_.tobytes())
    assert len(results) == 1

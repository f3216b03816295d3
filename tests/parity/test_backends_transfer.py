"""Transfer algorithms: each Rust configuration equals the oracle in every bit."""

import numpy as np
import pytest
from assertions import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st
from oracles import EACH_ORACLE, assert_fits_equal_oracle, sample_centers, sample_plusplus_draws
from strategies import draw_problem, reduce_examples

from pykmeans.backends.jobs import FitJob, KeyedSeeding
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend


@pytest.mark.parity
@EACH_ORACLE
@pytest.mark.parametrize(
    "algorithm", ["macqueen", "macqueen-warm-start", "hartigan-wong", "hartigan-wong-best"]
)
@reduce_examples(2)
@given(data=st.data(), max_iter=st.sampled_from([None, None, None, 1, 3]))
def test_transfer_algorithms_equal_the_oracle(oracle, max_work, algorithm, data, max_iter):
    relative_cost = 40 if algorithm == "hartigan-wong-best" else 8
    X, weights, k, rng = data.draw(draw_problem(max_work // relative_cost + 200))
    starts = (
        sample_centers(X, k, rng),
        sample_plusplus_draws(k, rng),
        KeyedSeeding("random-partition", k, 1),
    )
    if algorithm == "hartigan-wong-best" and len(X) > 200 and float(np.abs(X).max()) > 1e30:
        # Beside such a value, each of hundreds of moves compares all rows in huge integers.
        max_iter = max_iter or 10
    job = FitJob(k, [starts[rng.integers(3)]], max_iter, algorithm=algorithm)
    assert_fits_equal_oracle(oracle, X, weights, job)


def test_the_best_move_is_exact_when_weight_ratios_underflow_float32():
    # Both a row's weight and a cluster's can underflow when divided by the maximum weight.
    rng = np.random.default_rng(0)
    for _ in range(20):
        X, weights = rng.normal(size=(16, 3)), 2.0 ** rng.integers(-1000, 1000, 16)
        job = FitJob(12, [KeyedSeeding("random-partition", 12, 1)], algorithm="hartigan-wong-best")
        assert_same_fit(RustBackend().fit(X, weights, job), ReferenceBackend().fit(X, weights, job))

"""The oracles of the parity tests, and the starts that those tests draw.

Inputs too large for the reference are compared with Rust's brute-force strategy, which the small
inputs compare with the reference.
"""

import pytest
from assertions import assert_same_fit
from rust_backends import iterate_backends
from strategies import perturb_by_ulps

from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import PlusPlusDraws
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

EACH_ORACLE = pytest.mark.parametrize(
    ("oracle", "max_work"),
    [(ReferenceBackend(), 2_500), (RustBackend(strategy="brute_force", isa="baseline"), 150_000)],
    ids=["reference", "brute-force"],
)


def sample_centers(X, k, rng):
    """Return `k` rows of `X`, at times perturbed by an ulp. Repeated rows cause empty clusters."""
    rows = X[rng.choice(len(X), k, replace=bool(rng.integers(2)))].astype(get_center_dtype(X))
    return perturb_by_ulps(rng, rows) if rng.random() < 0.3 else rows


def sample_plusplus_draws(k, rng):
    """Return draws for `k` seeds. Multiples of 1/4 fall exactly on a boundary between two rows."""
    trials = int(rng.choice([1, 2, 3, 3, 5, 9, 18] if k < 10 else [1, 2, 3]))
    uniforms = rng.random(1 + (k - 1) * trials)
    if rng.random() < 0.3:
        uniforms = rng.choice([0, 0.25, 0.5, 0.75, 1 - 2**-53], len(uniforms))
    return PlusPlusDraws(uniforms, trials)


def assert_fits_equal_oracle(oracle, X, weights, job):
    expected = oracle.fit(X, weights, job)
    for description, backend in iterate_backends():
        assert_same_fit(backend.fit(X, weights, job), expected, description)

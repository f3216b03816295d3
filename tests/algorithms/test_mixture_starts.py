"""The rescaled rows from which a Gaussian mixture draws additional starts."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from pykmeans.algorithms.mixture_starts import MixtureSeeder
from pykmeans.backends.jobs import Variant
from pykmeans.backends.rust.backend import RustBackend


def test_whitened_rows_have_the_identity_as_their_weighted_covariance():
    rows, weights = load_iris().data, np.repeat([0.0, 1, 5], 50)
    variant, generator = Variant("full", (1e-6,)), np.random.default_rng(0)
    seeder = MixtureSeeder(RustBackend(), rows, weights, variant, 2, generator)
    seeder.whiten_rows(scaled_rows := seeder.standardize_rows())
    assert_allclose(np.cov(scaled_rows.T, aweights=weights, bias=True), np.eye(4), atol=1e-9)

"""KHarmonicMeans against the definition of its objective."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from pykmeans import KHarmonicMeans

IRIS = load_iris().data


@pytest.mark.parametrize("p", [2, 3.5, 8])
@pytest.mark.parametrize(("k", "column_count"), [(3, 4), (1, 1)])
def test_centers_are_a_local_minimum_of_the_objective(p, k, column_count):
    X = IRIS[:, :column_count]

    def compute_cost(centers):
        return (k / (np.linalg.norm(X[:, None] - centers, axis=2) ** -p).sum(axis=1)).sum()

    model = KHarmonicMeans(k, p=p, tol=1e-14, max_iter=5000, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(compute_cost(model.cluster_centers_))
    for perturbation in np.random.default_rng(0).normal(0, 1e-3, (20, k, column_count)):
        assert compute_cost(model.cluster_centers_ + perturbation) > model.inertia_

"""FuzzyCMeans against the equations that define it."""

import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances

from pykmeans import FuzzyCMeans

IRIS = load_iris().data


@pytest.mark.parametrize("m", [1.3, 2, 3])
def test_centers_and_memberships_satisfy_bezdeks_equations(m):
    model = FuzzyCMeans(3, m=m, tol=0, random_state=0).fit(IRIS)
    distances = pairwise_distances(IRIS, model.cluster_centers_)
    memberships = 1 / ((distances[:, :, None] / distances[:, None]) ** (2 / (m - 1))).sum(axis=2)
    assert_allclose(model.predict_proba(IRIS), memberships, rtol=1e-8)
    weights = memberships**m
    assert_allclose(model.cluster_centers_, weights.T @ IRIS / weights.sum(axis=0)[:, None])
    assert model.inertia_ == pytest.approx((weights * distances**2).sum())

"""A GaussianMixture with assigned parameters, and its information criteria."""

import io

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from pykmeans import GaussianMixture, load, save

IRIS = load_iris().data
COVARIANCE_ATTRIBUTES = ["covariances_", "precisions_", "precisions_cholesky_"]


@pytest.mark.parametrize("name", COVARIANCE_ATTRIBUTES)
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_assigned_parameters_give_scikit_learns_density_and_can_be_saved(covariance_type, name):
    options = {"covariance_type": covariance_type, "random_state": 0}
    expected = sklearn.mixture.GaussianMixture(3, **options).fit(IRIS)
    model = GaussianMixture(3, **options)
    for attribute in (name, "weights_", "means_"):
        with pytest.raises(NotFittedError):
            model.predict(IRIS)
        setattr(model, attribute, getattr(expected, attribute).tolist())
    save(model, file := io.BytesIO())
    for method in ("predict", "predict_proba", "score_samples", "bic", "aic"):
        actual = getattr(load(file), method)(IRIS)
        assert_allclose(actual, getattr(expected, method)(IRIS), rtol=1e-7, atol=1e-12)
    assert_allclose(model.sample(20_000)[0].mean(axis=0), IRIS.mean(axis=0), atol=0.05)


@pytest.mark.parametrize("step", [1, -1])
def test_reordering_each_attribute_reorders_the_components_until_the_next_fit(step):
    model, order = GaussianMixture(3, random_state=0).fit(IRIS), [1, 2, 0]
    expected = model.predict_proba(IRIS)
    for name in ["weights_", "means_", *COVARIANCE_ATTRIBUTES][::step]:
        setattr(model, name, getattr(model, name)[order])
    assert_allclose(model.predict_proba(IRIS), expected[:, order], atol=1e-12)
    assert_allclose(model.precisions_ @ model.covariances_, [np.eye(4)] * 3, atol=1e-12)
    assert_array_equal(model.fit(IRIS).predict_proba(IRIS), expected)
    assert_allclose(model.precisions_ @ model.covariances_, [np.eye(4)] * 3, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weights_", [1.0], r"Invalid weights_.*\(2,\), but got \(1,\)"),
        ("means_", [0.0, 1.0], r"means_ must have the shape \(n_components, n_features\)"),
        ("covariances_", np.ones((2, 4)), r"Invalid covariances_.*\(2, 4, 4\)"),
        ("precisions_cholesky_", np.zeros((2, 4, 4)), "Invalid precisions_cholesky_.*definite"),
    ],
)
def test_invalid_assigned_parameter_is_rejected_by_name(name, value, message):
    model = GaussianMixture(2, random_state=0).fit(IRIS)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=message):
        model.predict(IRIS)


@pytest.mark.parametrize("method", ["aic", "bic"])
def test_weighted_criterion_equals_scikit_learns_on_repeated_rows(method):
    counts = np.arange(150) % 4
    model = GaussianMixture(3, random_state=0).fit(IRIS)
    expected = sklearn.mixture.GaussianMixture(3, random_state=0).fit(IRIS)
    assert getattr(model, method)(IRIS, sample_weight=counts) == pytest.approx(
        getattr(expected, method)(IRIS.repeat(counts, axis=0))
    )

"""scikit-learn's global settings change no result, except in the container of `transform`."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import sklearn
from public_calls import ESTIMATORS, PUBLIC_NAMES, call_public_name, fit_estimator
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import pykmeans

X = np.random.default_rng(0).random((24, 2)) + np.arange(24)[:, None] % 3 * 4
CONFIGS = {
    "pandas": {"transform_output": "pandas"},
    "polars": {"transform_output": "polars"},
    "array-api": {"array_api_dispatch": True},
    "others": {
        "assume_finite": True,
        "enable_metadata_routing": True,
        "skip_parameter_validation": True,
        "sparse_interface": "sparray",
        "working_memory": 0,
    },
}


@pytest.fixture(autouse=True)
def allow_array_api_dispatch(monkeypatch):
    """scikit-learn refuses `array_api_dispatch` without this variable."""
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")


def convert_to_lists(result):
    """Return the numbers in `result` as nested lists, without the types of its containers."""
    if isinstance(result, BaseEstimator):
        return convert_to_lists(result.cluster_centers_)
    if dataclasses.is_dataclass(result):
        result = [getattr(result, field.name) for field in dataclasses.fields(result)]
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [convert_to_lists(item) for item in result]
    return np.asarray(result).tolist() if hasattr(result, "__array__") else result


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_global_settings_do_not_change_the_result(name):
    def compute_results():
        inputs = [X, pd.DataFrame(X, columns=["a", "b"])] if name in ESTIMATORS else [X]
        return convert_to_lists([call_public_name(name, rows, time_limit=None) for rows in inputs])

    expected = compute_results()
    for config_name, config in CONFIGS.items():
        with sklearn.config_context(**config):
            np.testing.assert_equal(compute_results(), expected, config_name)


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["KMeans", "KMedians", "KMedoids", "SphericalKMeans"])
def test_segmenter_ignores_the_output_container_of_its_inner_model(name, container):
    def compute_distances():
        model = pykmeans.Segmenter(getattr(pykmeans, name)(3, random_state=0)).fit(X)
        return model.distances(X, model.labels_)

    expected = compute_distances()
    with sklearn.config_context(transform_output=container):
        np.testing.assert_array_equal(compute_distances(), expected, strict=True)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_assume_finite_does_not_admit_nan(name):
    rows = X.copy()
    rows[3, 1] = np.nan
    with sklearn.config_context(assume_finite=True), pytest.raises(ValueError, match="row 3"):
        fit_estimator(name, rows)


def test_skip_parameter_validation_does_not_admit_an_invalid_parameter():
    config = sklearn.config_context(skip_parameter_validation=True)
    with config, pytest.raises(ValueError, match="n_clusters"):
        pykmeans.KMeans(0).fit(X)


@pytest.mark.parametrize("method", ["fit_predict", "fit_transform"])
def test_pipeline_routes_sample_weight(method):
    with sklearn.config_context(enable_metadata_routing=True):
        model = pykmeans.KMeans(1).set_fit_request(sample_weight=True)
        getattr(make_pipeline(model), method)([[0], [4]], sample_weight=[1, 3])
    assert model.cluster_centers_.tolist() == [[3]]

"""Model files and pickles of every release load, and give that release's outputs in every bit."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas
import pytest
from fixtures.model_outputs import (
    compute_numpy_fingerprint,
    compute_outputs,
    compute_refit_outputs,
    list_cpu_dependent_outputs,
    make_dataset,
    predict_with_command_line,
    serialize_value,
)
from sklearn.base import BaseEstimator

import pykmeans

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
# No release has these. Each has a file of its own, from its first version.
LATER_CLASSES = {"BFR", "BalancedKMeans", "KFlats", "ProductQuantizer", "SelfOrganizingMap"}
RELEASES = {
    path.parent: json.loads(path.read_text())
    for path in sorted(FIXTURE_DIRECTORY.glob("release-*/expected.json"))
}


def list_cases(section, suffixes, required_key=None):
    """Return a (path, expected entry) parameter for each file of `section` in every release."""
    return [
        pytest.param(directory / f"{name}{suffix}", entry, id=f"{directory.name}/{name}{suffix}")
        for directory, expected in RELEASES.items()
        for name, entry in expected[section].items()
        for suffix in suffixes
        if required_key is None or required_key in entry
    ]


NUMPY_FINGERPRINT = compute_numpy_fingerprint()
FITTED_MODELS = list_cases("models", [".model", ".pickle"], "outputs")


def compute_loaded_outputs(model, path, entry):
    """Return the outputs of a loaded `model`, in the form that its release gave them."""
    if path.stem != "command-line-modes":
        return compute_outputs(model, entry["dataset"])
    # Version 0.1.0 took and gave codes, which stand for these categories.
    categories = [["blue", "green", "red"], ["false", "true"]]
    _, codes = make_dataset(entry["dataset"])
    X = [list(map(list.__getitem__, categories, row, strict=True)) for row in codes]
    centers = [
        list(map(list.index, categories, center, strict=True)) for center in model.cluster_centers_
    ]
    outputs = compute_outputs(model, entry["dataset"], X)
    return outputs | {"cluster_centers_": serialize_value(np.array(centers, float))}


def load_fixture(path):
    return pykmeans.load(path) if path.suffix == ".model" else pickle.loads(path.read_bytes())


def assert_contains(actual, expected, location="outputs"):
    """Compare the entries of `expected` only, since a later version may add attributes."""
    if not isinstance(expected, dict):
        assert actual == expected, location
        return
    for name, value in expected.items():
        assert name in actual, f"{location}.{name} is missing"
        assert_contains(actual[name], value, f"{location}.{name}")


def assert_released_outputs(actual, expected, model, path):
    """Omit the CPU-dependent outputs only if NumPy rounds differently than it did for `path`."""
    if RELEASES[path.parent]["numpy_fingerprint"] != NUMPY_FINGERPRINT:
        omitted = list_cpu_dependent_outputs(model)
        expected = {name: value for name, value in expected.items() if name not in omitted}
    assert_contains(actual, expected)


def test_every_public_estimator_has_a_fitted_fixture():
    members = {name: getattr(pykmeans, name) for name in pykmeans.__all__}
    estimators = {
        name
        for name, member in members.items()
        if isinstance(member, type) and issubclass(member, BaseEstimator)
    }
    assert {case.values[1]["class"] for case in FITTED_MODELS} | LATER_CLASSES == estimators


def test_the_first_files_of_size_limits_load():
    model = pykmeans.load(FIXTURE_DIRECTORY / "balanced.model")
    assert model.cluster_centers_.tolist() == [[-1], [9]]
    assert model.assign_rows([[0], [1], [2], [3]]).tolist() == [0, 0, 0, 1]

    zones = pykmeans.load(FIXTURE_DIRECTORY / "zones.model")
    rows = pandas.DataFrame({"lon": [9, 20], "lat": [0, 0]})
    assert zones.cluster_centers_[0].tolist() == [0, 10]
    assert (zones.predict(rows).tolist(), zones.assign_rows(rows).tolist()) == ([0, 0], [0, 1])


def test_the_first_files_of_streams_flats_and_maps_load():
    stream, flats, grid = (
        pykmeans.load(FIXTURE_DIRECTORY / f"{name}.model") for name in ("bfr", "flats", "map")
    )
    assert sorted(stream.partial_fit([[12]]).cluster_centers_.tolist()) == [[1.5], [10]]
    assert sorted(flats.transform([[30, 4]])[0].round(9)) == [4, 30]
    assert grid.predict_positions([[0], [10], [20]]).tolist() == [[0, 0], [0, 1], [0, 2]]


def test_the_first_file_of_a_product_quantizer_loads():
    model = pykmeans.load(FIXTURE_DIRECTORY / "product-quantizer.model")
    assert model.codebooks_.tolist() == [[[51], [1]], [[9], [5]]]
    assert model.inverse_transform(model.transform([[3, 8]])).tolist() == [[1, 9]]


@pytest.mark.parametrize(("path", "entry"), FITTED_MODELS)
def test_loaded_model_gives_the_released_outputs(path, entry):
    model = load_fixture(path)
    assert type(model) is getattr(pykmeans, entry["class"])
    outputs = compute_loaded_outputs(model, path, entry)
    assert_released_outputs(outputs, entry["outputs"], model, path)


@pytest.mark.parametrize(("path", "entry"), FITTED_MODELS)
def test_loaded_model_can_be_saved_and_pickled_again(path, entry):
    model = load_fixture(path)
    pykmeans.save(model, file := io.BytesIO())
    for restored in (pykmeans.load(file), pickle.loads(pickle.dumps(model))):
        outputs = compute_loaded_outputs(restored, path, entry)
        assert_released_outputs(outputs, entry["outputs"], model, path)


@pytest.mark.parametrize(("path", "entry"), list_cases("models", [".model", ".pickle"]))
def test_loaded_model_refits_to_the_released_outputs(path, entry):
    outputs = compute_refit_outputs(model := load_fixture(path), entry["dataset"])
    expected = entry["refit_outputs"]
    if entry["class"] in ("XMeans", "GMeans"):
        # Their search has been replaced, and numbers the same clusters in another order.
        expected = {name: expected[name] for name in ("n_clusters_", "inertia_")}
    assert_released_outputs(outputs, expected, model, path)


@pytest.mark.parametrize(("path", "entry"), list_cases("models", [".model"], "command_line"))
def test_command_line_predicts_with_its_released_model(path, entry):
    expected = entry["command_line"]
    assert predict_with_command_line(path, expected["dataset"]) == expected["labels"]


@pytest.mark.parametrize(("path", "expected"), list_cases("records", [".pickle"]))
def test_pickled_record_keeps_its_fields(path, expected):
    assert_contains(serialize_value(load_fixture(path)), expected)

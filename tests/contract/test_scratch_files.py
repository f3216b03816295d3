"""No result and no model state is in a scratch file, which a forked child would share."""

import dataclasses
import io
import mmap

import numpy as np
import pytest
from public_calls import ESTIMATORS, FUNCTIONS, call_public_name, fit_estimator, list_method_calls
from sklearn.base import BaseEstimator

import pykmeans
from pykmeans.arrays import scratch

# Integers have to be converted, so that the rows themselves go to a scratch file.
ROWS = np.random.default_rng(0).integers(1, 200, (12, 3))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def exhausted_memory(monkeypatch):
    monkeypatch.setattr(scratch, "has_memory_for", lambda size: False)


def is_mapped(value):
    """Whether `value` or anything that it holds is backed by a file mapping."""
    if isinstance(value, np.ndarray):
        return is_mapped(value.base)
    if isinstance(value, memoryview):
        return is_mapped(value.obj)
    if isinstance(value, BaseEstimator) or dataclasses.is_dataclass(value):
        return is_mapped(vars(value))
    if isinstance(value, dict):
        return is_mapped(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_mapped, value))
    return isinstance(value, mmap.mmap)


def test_scratch_array_is_mapped_until_it_is_moved_to_memory():
    view = scratch.copy_as_contiguous(ROWS, np.float64)[2:]
    assert is_mapped(view)
    assert not is_mapped(moved := scratch.move_to_memory(view))
    assert moved.tolist() == ROWS[2:].tolist()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_model_state_and_outputs_are_in_memory(name):
    model = fit_estimator(name, ROWS)
    pykmeans.save(model, file := io.BytesIO())
    assert not is_mapped([use() for use in list_method_calls(model, ROWS)])
    assert not is_mapped(model)
    assert not is_mapped(pykmeans.load(file))


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("k", [2, 3])
def test_function_results_are_in_memory(name, k):
    assert not is_mapped(call_public_name(name, ROWS, k))


def test_model_that_choose_k_starts_from_a_row_is_in_memory():
    assert not is_mapped(pykmeans.choose_k(ROWS, [1]))


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_scaled_rows_and_distances_of_a_segmenter_are_in_memory(scale):
    model = fit_estimator("Segmenter", ROWS, scale=scale)
    assert not is_mapped([model.scaled(ROWS), model.distances(ROWS, model.labels_)])


def test_segmenter_renumbers_its_labels_on_first_use():
    model = pykmeans.Segmenter(pykmeans.KMeans(2, init="first"))
    for rows, expected in ([[9], [1], [1]], [1, 0, 0]), ([[1], [9], [1], [1]], [0, 1, 0, 0]):
        assert "labels_" not in vars(model.fit(rows))
        pykmeans.save(model, file := io.BytesIO())
        assert model.labels_.tolist() == pykmeans.load(file).labels_.tolist() == expected

"""For any arguments, a public call returns a result or raises an ordinary exception."""

import copy
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from public_calls import (
    ESTIMATORS,
    PUBLIC_NAMES,
    call_public_name,
    fit_estimator,
    list_method_calls,
    list_parameters,
)
from scipy import sparse
from strategies import ROW_GENERATORS, WEIGHT_GENERATORS

from pykmeans.algorithms.draws import MULTI_RUN_SEEDINGS, SINGLE_RUN_SEEDINGS
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

pytestmark = [pytest.mark.extremes, pytest.mark.filterwarnings("ignore")]
MORE_EXAMPLES = settings(max_examples=2 * settings().max_examples)

INT64_VALUES = [0, 1, 2, -1, 7, 2**31, 2**32 + 1, 2**63 - 1]
FLOATS = [0.0, 5e-324, 1e-300, 1 + 2**-52, 10.0, 20.0, 1e200, sys.float_info.max, np.inf, np.nan]
NON_NUMBERS = [None, True, "", [], [0], [[np.nan]], np.zeros((0, 2))]
EXTREME_VALUES = [*INT64_VALUES, 2**64, 10**400, *FLOATS, *NON_NUMBERS]
OPTION_CHOICES = {
    "algorithm": ["macqueen", "hartigan-wong", "hartigan-wong-best"],
    "init": [*SINGLE_RUN_SEEDINGS, *MULTI_RUN_SEEDINGS, "build"],
    "method": ["incremental", "swap", "vns", "genetic", "branch-and-bound", "semidefinite"],
    "metric": ["cosine", "manhattan", "chebyshev", "sqeuclidean", "precomputed"],
    "covariance_type": ["tied", "diag", "spherical"],
    "init_params": ["k-means++", "random", "random_from_data"],
    "encoding": ["one-hot", "distance", "rbf"],
    "categorical": ["all"],
    "scale": ["log", "none"],
}
# A large value of these parameters is a valid request for a long run, so they get small ones.
RUN_LENGTH_PARAMETERS = ("max_iter", "effort", "time_limit")
SMALL_VALUES = [0, 1, -1, np.nan, 5e-324]


def sample_item(rng, items):
    """Return a random element of `items`, which `rng.choice` would convert to an array."""
    return items[rng.integers(len(items))]


def generate_extreme_rows(rng):
    """Return a few rows, at times with values that are non-finite or at the limits of the dtype."""
    n, d = rng.choice([1, 2, 3, 5, 17, 33]), rng.choice([1, 2, 3, 7, 33])
    X = sample_item(rng, ROW_GENERATORS)(rng, n, d, sample_item(rng, [np.float64, np.float32]))
    if X.dtype.kind == "f" and rng.random() < 0.2:
        limits = np.finfo(X.dtype)
        values = [0, limits.max, limits.min, limits.smallest_subnormal, np.nan, np.inf]
        X[rng.random(X.shape) < rng.choice([0.1, 0.5, 1])] = rng.choice(values)
    return X


@MORE_EXAMPLES
@given(st.integers(0, 2**32))
def test_extreme_rows_and_parameters_raise_only_ordinary_exceptions(seed):
    rng = np.random.default_rng(seed)
    name, X = sample_item(rng, PUBLIC_NAMES), generate_extreme_rows(rng)
    options = {
        parameter: sample_item(rng, choices)
        for parameter, choices in OPTION_CHOICES.items()
        if rng.random() < 0.5
    }
    options |= {
        "k": sample_item(rng, [1, 2, 3, len(X)]),
        "sample_weight": sample_item(rng, WEIGHT_GENERATORS)(rng, len(X)),
    }
    if rng.random() < 0.5:
        parameter = sample_item(rng, list_parameters(name))
        values = SMALL_VALUES if parameter in RUN_LENGTH_PARAMETERS else EXTREME_VALUES
        options[parameter] = sample_item(rng, values)
    X = sparse.csr_array(X) if name in ESTIMATORS and rng.random() < 0.1 else X
    with suppress(ValueError, TypeError, OverflowError, MemoryError):
        call_public_name(name, X, **options)


def corrupt_value(rng, value):
    """Return a replacement for `value` with other elements, or another shape or type."""
    if isinstance(value, tuple | list) and value and rng.random() < 0.8:
        items, index = list(value), rng.integers(len(value))
        items[index] = corrupt_value(rng, items[index])
        return getattr(type(value), "_make", type(value))(items)
    if not isinstance(value, np.ndarray) or not value.ndim or rng.random() < 0.2:
        return sample_item(rng, EXTREME_VALUES)
    mask = rng.random(value.shape) < 0.4
    overwritten = np.where(mask, np.array(sample_item(rng, INT64_VALUES + FLOATS)), value)
    rearranged = [value[1:], value[..., 1:], value.T, value[None], value[::-1], np.r_[value, value]]
    return sample_item(rng, [*[overwritten] * 3, *rearranged, value.astype(str)])


@MORE_EXAMPLES
@given(st.integers(0, 2**32))
@example(3148)
@example(10509)
def test_corrupt_fitted_attributes_raise_only_ordinary_exceptions(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, sample_item(rng, [1, 3, 9])))
    name = sample_item(rng, ESTIMATORS)
    covariance_type = sample_item(rng, ["full", "tied", "diag"])
    model = fit_estimator(name, X, covariance_type=covariance_type, n_dims=X.shape[1] // 3)
    attribute = sample_item(rng, sorted(vars(model).keys() - model.get_params().keys()))
    setattr(model, attribute, corrupt_value(rng, copy.copy(getattr(model, attribute))))
    for call_method in list_method_calls(model, X):
        with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            call_method()


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_concurrent_writes_to_the_rows_cause_no_panic(name, capfd):
    rng = np.random.default_rng(0)
    valid_rows = rng.random((1000, 3 if len(name) % 2 else 9))
    invalid_rows = rng.choice([np.nan, np.inf, 1e300, 0, -5], valid_rows.shape)
    X = valid_rows.copy()

    def overwrite_rows():
        # The writes must end, because a fit may never converge while its rows change.
        for rows in [invalid_rows, valid_rows] * 20:
            X[:] = rows
            time.sleep(1e-5)

    for _ in range(4):
        (writer := threading.Thread(target=overwrite_rows)).start()
        # PyO3's PanicException is not a subclass of Exception.
        with suppress(Exception):
            call_public_name(name, X)
        writer.join()
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize("value", [np.nan, 1e300, 7.0])
@pytest.mark.parametrize("algorithm", ["lloyd", *OPTION_CHOICES["algorithm"]])
def test_a_fit_terminates_if_its_rows_are_overwritten_between_steps(algorithm, value, capfd):
    X = np.random.default_rng(0).normal(size=(40, 2))
    job = FitJob(3, [X[:3].copy()], observer=lambda *_: X.fill(value), algorithm=algorithm)
    with suppress(ValueError, RuntimeError):
        RustBackend(strategy="brute_force").fit(X, None, job)
    assert not capfd.readouterr().err


def test_a_failed_internal_check_is_a_runtime_error_that_names_the_likely_cause(capfd):
    X = SparseRows(np.random.default_rng(0).normal(size=(40, 2)))
    job = FitJob(3, [X[:3].toarray()], observer=lambda *_: X.indices.fill(10**6))
    with pytest.raises(RuntimeError, match="wrote to an input"):
        RustBackend().fit(X, None, job)
    assert not capfd.readouterr().err

"""A fit that fails or is interrupted leaves the estimator as it was."""

import inspect
import pickle
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from public_calls import ESTIMATORS, create_labels, fit_estimator
from sklearn.base import clone

import pykmeans
from pykmeans.estimators.base import BaseModel

GENERATOR = np.random.default_rng(0)
FRAME = pd.DataFrame(GENERATOR.normal(size=(12, 3)), columns=["a", "b", "c"])
# A different shape and no names, so that a fit to it changes every fitted attribute.
OTHER_ROWS = GENERATOR.normal(size=(10, 2))
PACKAGE_DIRECTORY = str(Path(pykmeans.__file__).parent)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def run_with_interrupt(function, call_index):
    """Run `function`, raising KeyboardInterrupt at its `call_index`-th call from pykmeans code.

    `function` is a partial of a bound method. Returns the number of calls up to the commit.
    """
    call_count = 0

    def count_call(frame, event, _):
        nonlocal call_count
        if event in ("call", "c_call") and frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            # An exception in a generator that is being finalized would be ignored.
            if frame.f_code.co_flags & inspect.CO_GENERATOR:
                return
            call_count += 1
            if call_count == call_index:
                raise KeyboardInterrupt
        has_committed = event == "return" and frame.f_code is BaseModel._commit.__code__
        if has_committed and frame.f_locals["self"] is function.func.__self__:
            sys.setprofile(None)

    sys.setprofile(count_call)
    try:
        function()
    finally:
        sys.setprofile(None)
    return call_count


def assert_interrupts_change_nothing(model, method, *arguments):
    """Interrupt `method` at 40 evenly spaced calls, and at each of the last 20."""
    before = pickle.dumps(model)
    call_count = run_with_interrupt(partial(getattr(pickle.loads(before), method), *arguments), 0)
    assert call_count > 20
    indices = {*np.linspace(1, call_count, 40, dtype=int), *range(call_count - 20, call_count)}
    for call_index in sorted(indices):
        with pytest.raises(KeyboardInterrupt):
            run_with_interrupt(partial(getattr(model, method), *arguments), call_index)
        assert pickle.dumps(model) == before, f"call {call_index} of {call_count}"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_interrupted_fit_changes_nothing(name):
    model = fit_estimator(name, FRAME, time_limit=None)
    # The first fit of these rows fills caches, which would change the number of calls.
    clone(model).fit(OTHER_ROWS, create_labels(OTHER_ROWS))
    assert_interrupts_change_nothing(model, "fit", OTHER_ROWS, create_labels(OTHER_ROWS))


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("create_seed", [int, np.random.RandomState, np.random.default_rng])
def test_interrupted_partial_fit_changes_nothing(backend, create_seed):
    # The last center loses every tie, so the second batch reassigns it, which takes a random draw.
    batch = np.tile([[-11.0], [-9.0], [9.0], [11.0]], (5, 1))
    options = {"init": [[-10], [10], [10]], "reassignment_ratio": 0.9, "backend": backend}
    model = pykmeans.MiniBatchKMeans(3, random_state=create_seed(0), **options).partial_fit(batch)
    assert_interrupts_change_nothing(model, "partial_fit", batch)
    generator_state = pickle.dumps(model._generator)
    assert model.partial_fit(batch).n_steps_ == 2
    assert pickle.dumps(model._generator) != generator_state


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_on_invalid_input_changes_nothing(name):
    invalid_rows = OTHER_ROWS.copy()
    invalid_rows[-1, -1] = np.nan
    fitted_model = fit_estimator(name, FRAME)
    for model in (fitted_model, clone(fitted_model)):
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match="NaN"):
            model.fit(invalid_rows, create_labels(invalid_rows))
        assert pickle.dumps(model) == before


# The fits of these estimators have no warning.
@pytest.mark.parametrize(
    "name", sorted(set(ESTIMATORS) - {"ProductQuantizer", "SelfOrganizingMap"})
)
def test_warning_raised_as_an_error_changes_nothing(name):
    model = fit_estimator(name, FRAME)
    # By default, the warning is that the rows have fewer distinct values than there are clusters.
    rows = np.ones((10, 2))
    targets = create_labels(rows)
    if name == "NearestCentroid":
        targets = targets[:, None]
    elif name == "BalancedKMeans":
        model.set_params(size_min=0)
    elif name == "GaussianMixture":
        rows, _ = OTHER_ROWS, model.set_params(max_iter=1, tol=0)
    elif name in ("XMeans", "GMeans"):
        rows = np.repeat([[0.0], [100.0], [200.0]], 50, axis=0) + GENERATOR.normal(size=(150, 1))
        model.set_params(max_clusters=2)
    before = pickle.dumps(model)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        model.fit(rows, targets)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ESTIMATORS)
def test_refit_keeps_nothing_of_the_earlier_fit(name):
    model = fit_estimator(name, FRAME, time_limit=None, encoding="rbf")
    changes = {"encoding": "triangle", "compute_labels": False}
    model.set_params(**{key: changes[key] for key in changes.keys() & model.get_params().keys()})
    arguments = OTHER_ROWS, create_labels(OTHER_ROWS)
    assert vars(model.fit(*arguments)).keys() == vars(clone(model).fit(*arguments)).keys()
    assert not hasattr(model, "feature_names_in_")

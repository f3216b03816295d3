"""Size limits: Rust reaches the reference's exact cost, with the same labels on any CPU."""

from fractions import Fraction

import numpy as np
import pytest
from assertions import serialize_fields, serialize_fit_result
from hypothesis import given, reject
from hypothesis import strategies as st
from strategies import draw_problem, reduce_examples

from pykmeans import BalancedKMeans, KMeans, verify
from pykmeans._native import detect_instruction_sets
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.reference.balanced import convert_limits
from pykmeans.backends.reference.conversion import convert_to_exact_points
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.reference import convert_to_exact_rows, round_to_float
from pykmeans.reference.balanced import LabelingNotFoundError, Relaxation, compute_distance_table
from pykmeans.reference.lloyd import compute_inertia
from pykmeans.validation.size_limits import SizeLimits, convert_to_loads

pytestmark = [pytest.mark.parity, pytest.mark.filterwarnings("ignore:Number of distinct clusters")]
REFERENCE = ReferenceBackend().get_balanced_backend()
FEWER_EXAMPLES = reduce_examples(3)


def draw_limits(rng, n, k, weights=None):
    """Return limits that are equal, or else near the sizes of a random labeling."""
    labels = rng.integers(k, size=n) if rng.random() < 0.5 else np.arange(n) % k
    sizes = np.bincount(labels, weights, k).astype(float)
    if weights is not None:
        return SizeLimits(sizes * rng.choice([0, 0.9], k), sizes * rng.choice([1.1, 2], k))
    return SizeLimits((sizes - rng.choice([0, 1, n])).clip(0), sizes + rng.choice([0, 1, 3], k))


def draw_centers(rng, X, k):
    """Return rows of `X`, which may repeat."""
    return X[rng.integers(len(X), size=k)].astype(get_center_dtype(X))


def iterate_solvers(**options):
    """Yield the Rust solver for each instruction set, on one thread and on three."""
    for isa in detect_instruction_sets():
        for thread_count in (1, 3):
            yield RustBackend(thread_count, isa=isa, **options).get_balanced_backend()


def compute_exact_cost(X, centers, labels):
    rows, exact_centers = (convert_to_exact_rows(array.tolist()) for array in (X, centers))
    return compute_inertia(rows, [1] * len(X), exact_centers, labels.tolist())


@FEWER_EXAMPLES
@given(draw_problem(max_work=400))
def test_assignment_has_the_exact_cost_of_the_reference(problem):
    X, _, k, rng = problem
    limits, centers = draw_limits(rng, len(X), k), draw_centers(rng, X, k)
    arguments = X, None, convert_to_loads(limits, len(X), None), centers
    expected = compute_exact_cost(X, centers, REFERENCE.assign_rows(*arguments))
    for options in ({}, {"small_blocks": True}):
        labels, *others = (solver.assign_rows(*arguments) for solver in iterate_solvers(**options))
        sizes = np.bincount(labels, minlength=k)
        assert (limits.size_min <= sizes).all()
        assert (sizes <= limits.size_max).all()
        assert compute_exact_cost(X, centers, labels) == expected
        assert all(other.tolist() == labels.tolist() for other in others)


@FEWER_EXAMPLES
@given(draw_problem(max_work=300).filter(lambda problem: problem[1] is not None))
def test_weighted_relaxation_has_the_bits_of_the_reference(problem):
    X, weights, k, rng = problem
    # The amount of a much smaller weight would be rounded.
    weights = weights / weights.max()
    weights[weights < 2.0**-45] = 0
    loads = convert_to_loads(draw_limits(rng, len(X), k, weights), len(X), weights)
    centers = draw_centers(rng, X, k)
    distances = compute_distance_table(*map(convert_to_exact_points, (X, centers)))
    cost = Relaxation(distances, convert_limits(X, loads)).compute_cost()
    expected = round_to_float(cost * Fraction(2) ** loads.exponent)
    for backend in (RustBackend(), RustBackend(small_blocks=True)):
        try:
            result = backend.get_balanced_backend().fit(
                X, weights, loads, False, FitJob(k, [centers], 0)
            )
        except LabelingNotFoundError:
            reject()
        assert result.lower_bound == expected


@FEWER_EXAMPLES
@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_fit_of_rows_without_ties_has_the_bits_of_the_reference(seed, has_weights, has_fixed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(8, 20)), int(rng.integers(2, 5))
    X, weights = rng.normal(size=(n, 3)), rng.uniform(1, 2, n) if has_weights else None
    limits = draw_limits(rng, n, k, weights)
    options = {
        "fixed_centers": rng.normal(size=(1, 3)) if has_fixed else None,
        "init": rng.normal(size=(k, 3)) * rng.choice([1, 10]),
        **limits._asdict(),
    }
    actual, expected = (
        BalancedKMeans(k, tol=0, backend=backend, **options).fit(X, sample_weight=weights)
        for backend in ("rust", "reference")
    )
    assert serialize_fit_result(actual) == serialize_fit_result(expected)
    assert actual.lower_bound_ == expected.lower_bound_


@FEWER_EXAMPLES
@given(draw_problem(max_work=6000))
def test_fit_is_optimal_and_independent_of_the_cpu_and_the_threads(problem):
    # Small blocks make each step sample rows, and skip rows by their bounds from earlier steps.
    X, _, k, rng = problem
    limits, centers = draw_limits(rng, len(X), k), draw_centers(rng, X, k)
    arguments = X, None, convert_to_loads(limits, len(X), None), False, FitJob(k, [centers], 6)
    result, *others = (solver.fit(*arguments).fit for solver in iterate_solvers(small_blocks=True))
    assert all(serialize_fields(other) == serialize_fields(result) for other in others)
    model = BalancedKMeans(k)
    model.cluster_centers_, model.labels_, model.inertia_ = result[:3]
    model.size_min_, model.size_max_ = limits
    assert verify(X, model, rows="all").ok


@FEWER_EXAMPLES
@given(draw_problem(max_work=20_000))
def test_limits_that_never_bind_give_the_bits_of_kmeans(problem):
    X, weights, k, rng = problem
    weights = None if weights is None else weights / weights.max()
    options = {"random_state": int(rng.integers(99)), "max_iter": 10}
    actual = BalancedKMeans(k, size_min=0, **options).fit(X, sample_weight=weights)
    expected = KMeans(k, **options).fit(X, sample_weight=weights)
    assert serialize_fit_result(actual) == serialize_fit_result(expected)


def test_no_data_marks_need_few_exact_distances():
    X = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
    X[[5, 70, 900], [0, 1, 2]] = 3e38
    backend, k = RustBackend(), 10
    centers = np.stack([rows.mean(axis=0, dtype=float) for rows in np.split(X, k)]).astype(X.dtype)
    loads = convert_to_loads(SizeLimits(np.full(k, 100.0), np.full(k, 100.0)), len(X), None)
    backend.get_balanced_backend().assign_rows(X, None, loads, centers)
    assert backend.get_counters()["exact"] < len(X)
    assert verify(X, BalancedKMeans(k, random_state=0).fit(X), rows="all").ok

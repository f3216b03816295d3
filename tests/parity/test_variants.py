"""The Rust variants agree with their references, and are independent of the thread count.

K-medians, k-modes and k-medoids agree in every bit. The others agree within 1e-9 over one step
from the same state.
"""

from operator import methodcaller

import numpy as np
import pytest
from assertions import assert_same_fit, serialize_fields
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from strategies import (
    COLUMN_COUNTS,
    draw_problem,
    generate_blobs,
    generate_duplicates,
    generate_grid,
    generate_large_offset,
    generate_normal,
    generate_pixels,
    reduce_examples,
)

from pykmeans._native import detect_instruction_sets
from pykmeans.algorithms.draws import draw_starts
from pykmeans.arrays.sphere import convert_to_unit_vectors
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import FitJob, Variant
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

REFERENCE = ReferenceBackend()
FEWER_EXAMPLES = reduce_examples(3)
METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine"]
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
# Their values are far from overflow and underflow.
IN_RANGE_GENERATORS = (
    generate_normal,
    generate_blobs,
    generate_grid,
    generate_duplicates,
    generate_large_offset,
    generate_pixels,
)


def iterate_rust_results(run_backend):
    """Yield the tuple `run_backend(backend)` on each instruction set, for normal and small blocks.

    Also assert that with small blocks, one thread and three threads give the same bits.
    """
    for isa in detect_instruction_sets():
        yield run_backend(RustBackend(isa=isa))
        serial, parallel = (run_backend(RustBackend(n, isa=isa, small_blocks=True)) for n in (1, 3))
        assert serialize_fields(serial) == serialize_fields(parallel)
        yield parallel


@st.composite
def draw_in_range_problem(draw, max_work, row_generators=IN_RANGE_GENERATORS):
    """As `draw_problem`, but without extreme values or weights, and with at most 9 clusters."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    d = draw(st.sampled_from([d for d in COLUMN_COUNTS if 20 * d <= max_work and d < 40]))
    k = draw(st.sampled_from([k for k in (3, 2, 1, 4, 5, 9) if 20 * d * k <= max_work]))
    row_counts = [n for n in (225, 113, 112, 111, 49, 17, 9) if n * d * k <= max_work]
    n, dtype = draw(st.sampled_from(row_counts)), draw(st.sampled_from([np.float64, np.float32]))
    X = draw(st.sampled_from(row_generators))(rng, n, d, dtype)
    weights = np.append(1, rng.random(n - 1) * (rng.random(n - 1) < 0.8))
    return X, weights if draw(st.booleans()) else None, k, rng


def sample_rows(X, k, rng):
    """Return `k` rows of `X` as float64, possibly repeated. Adding 0.0 turns -0.0 into 0.0."""
    return X[rng.choice(len(X), k, replace=bool(rng.integers(2)))].astype(np.float64) + 0.0


def compute_magnitude(X):
    """Return the largest absolute value in `X`, or 1 if all are zero."""
    return float(np.abs(X).max()) or 1.0


def assert_steps_equal_reference(X, weights, variant, state):
    """Assert that up to four steps from `state`, and the scores at `state`, agree in every bit."""

    def run_steps(backend):
        result = backend.minimize_objective(X, weights, variant, state, 4, 0.0)
        return *result, backend.compute_scores(X, variant, state)

    expected = serialize_fields(run_steps(REFERENCE))
    for actual in iterate_rust_results(run_steps):
        assert serialize_fields(actual) == expected


def assert_step_is_close_to_reference(X, weights, variant, state, scale):
    """Assert that one step from `state`, and the objective at `state`, agree within 1e-9.

    `scale` is the magnitude of each column of the state, to which its absolute error is relative.
    """

    def run_step(backend):
        result = backend.minimize_objective(X, weights, variant, state, 1, 0.0)
        evaluation = backend.evaluate_objective(X, weights, variant, state)
        assert backend.assign_by_objective(X, variant, state).tolist() == evaluation.labels.tolist()
        return result.state, result.history, backend.compute_scores(X, variant, state), *evaluation

    expected_state, expected_history, expected_scores, *evaluation = run_step(REFERENCE)
    expected_labels, expected_row_costs, expected_cost = evaluation
    for next_state, history, scores, labels, row_costs, cost in iterate_rust_results(run_step):
        assert_allclose(next_state / scale, expected_state / scale, rtol=1e-9, atol=1e-9)
        assert_allclose(history, expected_history, rtol=1e-9)
        assert_allclose(scores, expected_scores, rtol=1e-9, atol=1e-30)
        # The labels may differ only where their scores nearly tie.
        indices = np.arange(len(X))
        assert_allclose(scores[indices, labels], scores[indices, expected_labels], rtol=1e-9)
        assert_allclose(row_costs, expected_row_costs, rtol=1e-9)
        assert cost == pytest.approx(expected_cost, rel=1e-9)


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(1200))
def test_medians_equal_the_reference(problem):
    X, weights, k, rng = problem
    assume(compute_magnitude(X) < 1e100)
    assert_steps_equal_reference(X, weights, Variant("medians"), sample_rows(X, k, rng))


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(1200), st.sampled_from([1.0, 0.1, 1e-20, 7.0]))
def test_modes_and_prototypes_equal_the_reference(problem, gamma):
    X, weights, k, rng = problem
    assume(compute_magnitude(X) < 1e100)
    numeric_count = int(rng.choice([0, rng.integers(X.shape[1] + 1)]))
    X[:, numeric_count:] = rng.integers(min(3, len(X)), size=X[:, numeric_count:].shape)
    variant = Variant("modes", (numeric_count, gamma))
    assert_steps_equal_reference(X, weights, variant, sample_rows(X, k, rng))


@pytest.mark.close
@FEWER_EXAMPLES
@given(
    draw_in_range_problem(5000),
    st.sampled_from(
        [Variant("fuzzy", (m,)) for m in (2, 1.5, 1.01, 1.37, 3, 20)]
        + [Variant("harmonic", (p,)) for p in (2, 3.5, 2.9, 10)]
    ),
)
def test_a_fuzzy_or_harmonic_step_is_close_to_the_reference(problem, variant):
    X, weights, k, rng = problem
    state = sample_rows(X, k, rng)
    assert_step_is_close_to_reference(X, weights, variant, state, compute_magnitude(X))


@pytest.mark.close
@FEWER_EXAMPLES
@given(
    draw_in_range_problem(2500, [generate_normal, generate_blobs]),
    st.sampled_from([2, 1.5, 1.1, 3, 4.7]),
)
def test_a_minkowski_step_is_close_to_the_reference(problem, p):
    X, weights, k, rng = problem
    X = X.astype(np.float64)
    state = np.hstack([sample_rows(X, k, rng), rng.dirichlet(np.ones(X.shape[1]), k)])
    assert_step_is_close_to_reference(X, weights, Variant("minkowski", (p, 0.01)), state, 1)


@pytest.mark.close
@FEWER_EXAMPLES
@given(draw_in_range_problem(300, [generate_normal, generate_blobs]), st.integers(0, 4))
def test_a_flats_step_is_close_to_the_reference(problem, dimension):
    X, weights, k, rng = problem
    d, scale = X.shape[1], compute_magnitude(X)
    dimension = min(dimension, d - 1)
    bases = np.linalg.qr(rng.normal(size=(k, d, d))).Q[:, :dimension]
    state = np.hstack([sample_rows(X, k, rng), bases.reshape(k, dimension * d)])
    variant = Variant("flats", (dimension,))

    def run_step(backend):
        result = backend.minimize_objective(X, weights, variant, state, 1, 0.0)
        flats = result.state.reshape(k, -1, d)
        # A projection matrix does not depend on the signs of the basis vectors.
        projections = flats[:, 1:].mT @ flats[:, 1:]
        distances = np.sqrt(backend.compute_scores(X, variant, state))
        costs = np.array([*result.history, result.cost])
        return flats[:, 0] / scale, projections, distances / scale, costs / scale**2

    expected = run_step(REFERENCE)
    for actual in iterate_rust_results(run_step):
        for actual_values, expected_values in zip(actual, expected, strict=True):
            assert_allclose(actual_values, expected_values, rtol=1e-9, atol=1e-9)


@pytest.mark.close
@FEWER_EXAMPLES
@given(draw_in_range_problem(3000), st.sampled_from(COVARIANCE_TYPES))
def test_a_mixture_step_is_close_to_the_reference(problem, covariance_type):
    X, weights, k, rng = problem
    d, variance_scale = X.shape[1], (float(np.ptp(X, axis=0).max()) or 1.0) ** 2
    covariances = rng.uniform(0.01, 1, (k, d if covariance_type == "diag" else 1)) * np.ones(d)
    if covariance_type in ("full", "tied"):
        factors = rng.normal(size=(k if covariance_type == "full" else 1, d, d)) / 4
        covariances = np.resize(factors @ factors.swapaxes(1, 2) + np.eye(d) / 50, (k, d * d))
    proportions = rng.dirichlet(np.ones(k))[:, None]
    state = np.hstack([proportions, sample_rows(X, k, rng), covariances * variance_scale])
    scale = np.repeat([1, compute_magnitude(X), variance_scale], [1, d, covariances.shape[1]])
    variant = Variant(covariance_type, (1e-4 * variance_scale,))
    assert_step_is_close_to_reference(X, weights, variant, state, scale)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_covariances_are_accurate_when_means_move_far_or_lie_far_apart(covariance_type):
    rng = np.random.default_rng(0)
    labels = np.arange(300, dtype=np.int32) % 2
    X = rng.normal(size=(300, 2)) + 1e7 * labels[:, None]
    state = np.ones((2, 7 if covariance_type in ("full", "tied") else 5)) / 2
    arguments = X, None, Variant(covariance_type, (0.0,)), state, labels
    expected = REFERENCE.estimate_mixture(*arguments)
    for (actual,) in iterate_rust_results(lambda backend: [backend.estimate_mixture(*arguments)]):
        assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.close
@FEWER_EXAMPLES
@given(
    draw_in_range_problem(2000, [generate_normal]),
    st.sampled_from(["k-means++", "random", "uniform"]),
)
def test_a_spherical_fit_is_close_to_the_reference(problem, init):
    X, weights, k, rng = problem
    assume(X.shape[1] > 1 and (weights is None or np.count_nonzero(weights) >= k))
    tolerance = 1e-9 if X.dtype == np.float64 else 1e-6
    unit_rows, _ = REFERENCE.normalize_rows(X)
    job = FitJob(k, draw_starts(unit_rows, weights, k, init, 1, rng), max_iter=3, tol=0.1)
    expected = REFERENCE.fit_spherical(unit_rows, weights, job)

    def normalize_and_fit(backend):
        return backend.normalize_rows(X)[0], *backend.fit_spherical(unit_rows, weights, job)

    for rows, centers, labels, inertia, *status in iterate_rust_results(normalize_and_fit):
        assert_allclose(rows, unit_rows, rtol=tolerance)
        assert_allclose(centers, expected.centers, atol=tolerance)
        assert labels.tolist() == expected.labels.tolist()
        assert inertia == pytest.approx(expected.inertia, rel=tolerance, abs=tolerance)
        # If every row equals a center, the rounding of a square root decides when the fit stops.
        assert tuple(status) == expected[3:] or expected.inertia < tolerance


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(20_000))
def test_a_spherical_fit_is_independent_of_the_assignment_strategy(problem):
    X, weights, k, rng = problem
    unit_rows, zero_row_indices = RustBackend().normalize_rows(X)
    assume(not zero_row_indices)
    assert_allclose(np.linalg.norm(unit_rows, axis=1), 1, rtol=1e-5)
    job = FitJob(k, [sample_rows(unit_rows, k, rng).astype(get_center_dtype(X))], max_iter=20)
    expected = RustBackend(strategy="brute_force").fit_spherical(unit_rows, weights, job)
    for strategy in ("kdtree", "hamerly", "yinyang"):
        actual = RustBackend(strategy=strategy).fit_spherical(unit_rows, weights, job)
        assert_same_fit(actual, expected, strategy)


@pytest.mark.close
@given(
    draw_in_range_problem(4000),
    st.sampled_from([*METRICS, "hamming", "jaccard", "precomputed"]),
    st.sampled_from([1, 0.7, 0.1]),
    st.data(),
)
def test_distances_and_silhouettes_are_close_to_the_reference(problem, metric, density, data):
    X, _, _, rng = problem
    X = X * (rng.random(X.shape) < density)
    labels = rng.integers(data.draw(st.sampled_from([2, 3, 20, 200])), size=len(X))
    labels = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    assume(labels.any())
    distance_metric = "manhattan" if metric == "precomputed" else metric
    expected_distances = REFERENCE.compute_distances(X, X, distance_metric)
    expected_silhouettes = REFERENCE.compute_silhouettes(expected_distances, labels, "precomputed")
    layouts = st.sampled_from([np.asarray, csr_array])
    rows, points = (REFERENCE.convert_rows(data.draw(layouts)(x)) for x in (X, X[1:]))
    silhouette_input = expected_distances if metric == "precomputed" else rows

    def compute_metrics(backend):
        distances = backend.compute_distances(rows, points, distance_metric)
        nearest, min_distances = backend.find_nearest_points(rows, points, distance_metric)
        assert nearest.tolist() == distances.argmin(axis=1).tolist()
        assert min_distances.tolist() == distances.min(axis=1).tolist()
        return distances, backend.compute_silhouettes(silhouette_input, labels, metric)

    for distances, silhouettes in iterate_rust_results(compute_metrics):
        assert_allclose(distances, expected_distances[:, 1:], rtol=1e-9)
        assert_allclose(silhouettes, expected_silhouettes, atol=1e-9)


@pytest.mark.close
@FEWER_EXAMPLES
@given(st.integers(0, 2**32), st.integers(3, 130), st.sampled_from([0, 1e-12, 1e-7, 1e-3, 1]))
def test_haversine_distances_and_silhouettes_are_close_to_the_reference(seed, row_count, spread):
    rng = np.random.default_rng(seed)
    vectors = convert_to_unit_vectors(
        rng.uniform(-3, 3, 2) + spread * rng.normal(size=(row_count, 2))
    )
    vectors *= rng.choice([-1, 1], (row_count, 1))
    labels = rng.permutation(row_count).astype(np.int32) % 3
    expected_distances = REFERENCE.compute_distances(vectors, vectors, "haversine")
    expected_silhouettes = REFERENCE.compute_silhouettes(expected_distances, labels, "precomputed")

    def compute_metrics(backend):
        return (
            backend.compute_distances(vectors, vectors[1:], "haversine"),
            backend.compute_silhouettes(vectors, labels, "haversine"),
        )

    for distances, silhouettes in iterate_rust_results(compute_metrics):
        assert_allclose(distances, expected_distances[:, 1:], rtol=4e-15)
        assert_allclose(silhouettes, expected_silhouettes, atol=1e-9)


@pytest.mark.parity
@FEWER_EXAMPLES
@given(
    draw_in_range_problem(700),
    st.sampled_from(METRICS[:4]),
    st.sampled_from([1, 100]),
    st.booleans(),
)
def test_medoids_equal_the_reference(problem, metric, max_iter, has_fixed_medoids):
    X, weights, k, rng = problem
    assume(len(X) < 200 and (weights is None or np.count_nonzero(weights) >= k))
    distances = REFERENCE.compute_distances(X, X, metric)
    initial_medoids = rng.permutation(len(X))[:k].tolist()
    fixed_count = int(rng.integers(k + 1)) if has_fixed_medoids else 0

    def build_and_swap(backend):
        built_medoids = backend.build_medoids(distances, weights, k, initial_medoids[:fixed_count])
        arguments = distances, weights, initial_medoids, max_iter, fixed_count
        return built_medoids, *backend.swap_medoids(*arguments)

    expected = build_and_swap(REFERENCE)
    for actual in iterate_rust_results(build_and_swap):
        assert actual == expected


def test_medoid_swaps_detect_gains_far_smaller_than_the_cost_of_removing_a_medoid():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3, 4)).repeat(4, axis=0) + rng.normal(size=(12, 4)) * 1e-9
        distances = REFERENCE.compute_distances(X, X, "sqeuclidean")
        swap_medoids = methodcaller("swap_medoids", distances, None, [0, 4, 8], 100, 0)
        expected = swap_medoids(REFERENCE)
        for actual in iterate_rust_results(swap_medoids):
            assert actual == expected

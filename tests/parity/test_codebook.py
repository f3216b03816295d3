"""The operations for codebooks equal the reference in every bit, on every Rust code path."""

from functools import partial

import numpy as np
import pytest
from assertions import serialize_array, serialize_fields
from hypothesis import given
from hypothesis import strategies as st
from rust_backends import iterate_backends
from scipy.sparse import csr_array
from strategies import draw_problem, perturb_by_ulps, reduce_examples

from pykmeans import ProductQuantizer, train_codebook
from pykmeans.algorithms.codebook import levels, plan
from pykmeans.algorithms.draws import draw_plusplus_uniforms
from pykmeans.arrays.distinct_rows import count_distinct_rows
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import BatchJob, NeighborJob
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

REFERENCE = ReferenceBackend().get_codebook_backend()
BRUTE_FORCE = RustBackend(strategy="brute_force", isa="baseline").get_codebook_backend()
FEWER_EXAMPLES = reduce_examples(3)


def sample_centers(X, k, rng):
    """Return `k` rows of `X`, possibly repeated, and at times perturbed by an ulp."""
    rows = X[rng.choice(len(X), k)].astype(get_center_dtype(X))
    return perturb_by_ulps(rng, rows) if rng.random() < 0.5 else rows


def assert_backends_return(expected, method_name, *arguments):
    for description, backend in iterate_backends([3]):
        actual = getattr(backend.get_codebook_backend(), method_name)(*arguments)
        assert serialize_fields(actual) == serialize_fields(expected), description


@pytest.mark.parity
@pytest.mark.parametrize(
    ("oracle", "max_work"),
    [(REFERENCE, 2_500), (BRUTE_FORCE, 60_000)],
    ids=["reference", "brute-force"],
)
@FEWER_EXAMPLES
@given(data=st.data())
def test_nearest_centers_are_in_exact_order(oracle, max_work, data):
    X, _, k, rng = data.draw(draw_problem(max_work))
    centers, m = sample_centers(X, k, rng), min(k, rng.choice([1, 2, 3, 9, 40]))
    X = X[: rng.choice([1, 7, len(X), len(X)])]
    expected_distances, expected_indices = oracle.find_nearest_centers(X, centers, m)
    sparse_backend = RustBackend()
    cases = [(description, backend, X) for description, backend in iterate_backends([3])]
    for description, backend, rows in [
        *cases,
        ("sparse", sparse_backend, sparse_backend.convert_rows(csr_array(X))),
    ]:
        distances, indices = backend.get_codebook_backend().find_nearest_centers(rows, centers, m)
        assert indices.tolist() == expected_indices.tolist(), description
        limits = np.finfo(distances.dtype)
        np.testing.assert_allclose(
            distances, expected_distances, max(1e-10, 2 * limits.eps), 2 * limits.smallest_subnormal
        )
        assert (distances[:, 1:] >= distances[:, :-1]).all()


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(2_500), st.integers(1, 3))
def test_neighbor_steps(problem, step_count):
    X, weights, k, rng = problem
    neighbors = rng.permuted(np.tile(np.arange(k, dtype=np.int32), (k, 1)), axis=1)
    neighbors = neighbors[:, : rng.integers(1, k + 1)].copy()
    labels = rng.integers(k, size=len(X), dtype=np.int32)
    arguments = X, weights, NeighborJob(sample_centers(X, k, rng), labels, neighbors, step_count)
    assert_backends_return(
        REFERENCE.run_neighbor_steps(*arguments), "run_neighbor_steps", *arguments
    )


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(600), st.sampled_from(["lloyd", "hartigan-wong"]))
def test_batch_of_unequal_problems(problem, algorithm):
    X, weights, k, rng = problem
    candidates = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    row_counts = rng.integers(1, len(X) + 1, rng.choice([1, 2, 13]))
    sizes = np.column_stack([row_counts, rng.integers(1, np.minimum(row_counts, min(k, 4)) + 1)])
    starts = [[draw_plusplus_uniforms(count, 2, rng)] for count in sizes[:, 1]]
    row_indices = rng.choice(candidates, row_counts.sum()).astype(np.int32)
    job = BatchJob(row_indices, sizes.astype(np.uint32), starts, 2, 0.0, algorithm)
    assert_backends_return(REFERENCE.fit_batch(X, weights, job), "fit_batch", X, weights, job)


@pytest.mark.parity
@given(draw_problem(1_000))
def test_optimal_levels(problem):
    X, weights, _, rng = problem
    column = np.resize(X, (min(X.size, 40), 1))
    weights = None if weights is None else np.r_[1, np.resize(weights, len(column) - 1)]
    sizes = np.array([[len(column), rng.integers(1, min(len(column), 9) + 1)]], np.uint32)
    arguments = column, weights, BatchJob(None, sizes, [[]], algorithm="optimal")
    assert_backends_return(REFERENCE.fit_batch(*arguments), "fit_batch", *arguments)


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(400), st.floats(0, 1))
def test_the_penalized_program_equals_the_search_by_ranges(problem, fraction):
    X, weights, _, _ = problem
    column = np.sort(X.ravel().astype(float))[:, None]
    weights = None if weights is None else np.resize(weights[weights > 0], len(column))
    k = max(1, round(min(len(column), 30) ** fraction))
    # Small blocks turn the penalized program off.
    expected = RustBackend(small_blocks=True).solve_1d_partition(column, weights, k)
    assert RustBackend().solve_1d_partition(column, weights, k) == expected


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(1_500), st.sampled_from([0.01, 1, 20]))
def test_train_codebook(problem, effort):
    X, weights, k, _ = problem
    k = min(k, count_distinct_rows(X, weights, k))
    train = partial(train_codebook, X, k, effort=effort, sample_weight=weights, random_state=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "MIN_TWO_LEVEL_CLUSTERS", 4)
        patch.setattr(plan, "MAX_STEPS", 2)
        patch.setattr(plan, "MIN_SAMPLE_ROWS", 8)
        patch.setattr(levels, "VALUES_PER_BATCH", 100)
        expected, model = train(backend="reference"), train()
    assert serialize_array(model.cluster_centers_) == serialize_array(expected.cluster_centers_)
    assert len(set(model.predict(X if weights is None else X[weights > 0]).tolist())) == k


@pytest.mark.parity
@FEWER_EXAMPLES
@given(draw_problem(800))
def test_product_quantizer(problem):
    X, weights, k, rng = problem
    k = min(k, len(X) if weights is None else np.count_nonzero(weights))
    subspace_count = rng.choice([count for count in (1, 2, 3, 4) if not X.shape[1] % count])
    create = partial(ProductQuantizer, subspace_count, k, effort=0.1, random_state=0)
    expected, model = (
        create(backend=name).fit(X, sample_weight=weights) for name in ("reference", "rust")
    )
    assert serialize_array(model.codebooks_) == serialize_array(expected.codebooks_)
    assert serialize_array(model.transform(X)) == serialize_array(expected.transform(X))

"""BFR's summary agrees with the reference, and its results do not depend on the backend."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import (
    generate_blobs,
    generate_duplicates,
    generate_grid,
    generate_large_offset,
    reduce_examples,
)

from pykmeans import BFR
from pykmeans.algorithms.bfr import Summary, absorb_block, draw_seeds
from pykmeans.algorithms.minibatch import create_batch_sampler
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.reference import bfr, convert_to_exact_rows

pytestmark = pytest.mark.parity


@reduce_examples(6)
@given(
    seed=st.integers(0, 2**32),
    generate_rows=st.sampled_from(
        [generate_blobs, generate_grid, generate_duplicates, generate_large_offset]
    ),
    squared_radius=st.sampled_from([np.pi, 0.01 * np.pi, 10 * np.pi]),
    has_weights=st.booleans(),
)
def test_summary_equals_the_reference(seed, generate_rows, squared_radius, has_weights):
    rng, generator, reference_generator = (np.random.default_rng([seed, i]) for i in (0, 1, 1))
    d, capacity = rng.integers(1, 4), int(rng.choice([4, 8, 13, 41]))

    def seed_centers(points, weights, count):
        arrays = np.array(points, float), np.array(weights, float)
        seeds = draw_seeds(ReferenceBackend(), *arrays, count, 1, reference_generator)
        return convert_to_exact_rows(seeds.tolist())

    def draw_sample(weights, count):
        array = np.array(weights, float) if has_weights else None
        return create_batch_sampler(len(weights), array, reference_generator)(count).tolist()

    actual, expected = Summary(np.empty((0, d)), np.empty(0)), bfr.Summary([], [])
    for n in rng.permutation([1, capacity, capacity + 1, 50]):
        rows = generate_rows(rng, n, d, np.float64)
        weights = rng.integers(0, 9, n) / 4 if has_weights else None
        actual = absorb_block(
            RustBackend(), actual, rows, weights, capacity, 1, squared_radius, generator
        )
        expected = bfr.absorb_block(
            expected,
            convert_to_exact_rows(rows.tolist()),
            list(map(Fraction, weights)) if has_weights else [1] * n,
            capacity,
            1,
            Fraction(squared_radius),
            seed_centers,
            draw_sample,
        )
        assert actual.weights.tolist() == expected.weights
        assert actual.means.tolist() == expected.means
        assert actual.inertia == pytest.approx(float(expected.inertia), rel=1e-9)


@pytest.mark.parametrize(
    ("row_count", "capacity", "options"),
    [(60, 8, {"backend": "reference"}), (40_000, None, {"n_threads": 3})],
)
def test_stream_has_the_same_bits_for_any_backend_and_threads(row_count, capacity, options):
    X = np.random.default_rng(0).normal(size=(row_count, 3))
    models = [
        BFR(2, max_subclusters=capacity, random_state=0, **changes).fit(X).partial_fit(X[:9] + 1)
        for changes in ({"n_threads": 1}, options)
    ]
    for name in ("cluster_centers_", "subcluster_centers_", "stream_inertia_", "labels_"):
        np.testing.assert_array_equal(*(getattr(model, name) for model in models))

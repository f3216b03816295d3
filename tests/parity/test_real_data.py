"""On inputs too large for the reference, the default strategy prunes and equals brute force."""

from functools import cache

import numpy as np
import pytest
from assertions import assert_same_fit
from sklearn.datasets import load_digits, load_sample_image

from pykmeans._native import detect_instruction_sets
from pykmeans.algorithms.draws import draw_plusplus_uniforms
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

BRUTE_FORCE = RustBackend(strategy="brute_force")


def extract_patches(size, stride):
    """Return a row for each `size` × `size` patch of one channel of a photograph."""
    channel = load_sample_image("china.jpg")[..., 1]
    windows = np.lib.stride_tricks.sliding_window_view(channel, (size, size))[::stride, ::stride]
    return windows.reshape(-1, size * size)


# A function that loads the rows, and the number of clusters.
WORKLOADS = {
    "pixels": (lambda: load_sample_image("flower.jpg").reshape(-1, 3), 40),
    "pixel pairs": (lambda: extract_patches(2, 2)[:, :2] / 255, 300),
    "digits": (lambda: load_digits().data, 10),
    "small patches": (lambda: (extract_patches(4, 2) / 255).astype(np.float32), 12),
    "patches": (lambda: extract_patches(8, 3), 200),
    "large patches": (lambda: np.log1p(extract_patches(20, 6), dtype=np.float32), 300),
}


@cache
def fit_by_brute_force(workload, is_weighted):
    """Return the rows, weights and job of `workload`, and their brute-force result."""
    load_rows, k = WORKLOADS[workload]
    X, rng = np.ascontiguousarray(load_rows()), np.random.default_rng(0)
    weights = rng.random(len(X)) if is_weighted else None
    job = FitJob(k, [draw_plusplus_uniforms(k, 3, rng)], max_iter=12)
    return X, weights, job, BRUTE_FORCE.fit(X, weights, job)


@pytest.mark.parametrize("isa", detect_instruction_sets())
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_default_strategy_prunes_and_equals_brute_force(workload, is_weighted, isa):
    X, weights, job, expected = fit_by_brute_force(workload, is_weighted)
    backend = RustBackend(3, isa=isa)
    assert_same_fit(backend.fit(X, weights, job), expected)
    pair_count, counters = len(X) * job.k * (3 + expected.n_iter), backend.get_counters()
    assert counters["float64"] < 0.15 * pair_count
    assert counters["filtered"] < 0.9 * pair_count
    assert counters["exact"] < 0.002 * pair_count
    assert np.array_equal(backend.predict(X, expected.centers), expected.labels)


@pytest.mark.parametrize("isa", detect_instruction_sets())
def test_elkan_bounds_prune_rows_of_many_columns_better_than_yinyang(isa):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 501)) + 3 * rng.normal(size=(2000, 501))
    job, backend = FitJob(70, [X[:70].copy()]), RustBackend(isa=isa)
    result = backend.fit(X, None, job)
    assert_same_fit(result, BRUTE_FORCE.fit(X, None, job))
    yinyang = RustBackend(isa=isa, strategy="yinyang")
    yinyang.fit(X, None, job)
    assert backend.get_counters()["filtered"] < 0.6 * yinyang.get_counters()["filtered"]


def test_one_out_of_range_row_does_not_disable_the_quantized_filter():
    X = load_digits().data.astype(np.float32)
    X[5] = np.finfo(np.float32).min
    job, backend = FitJob(10, [X[:10].copy()]), RustBackend()
    assert_same_fit(backend.fit(X, None, job), BRUTE_FORCE.fit(X, None, job))
    assert backend.get_counters()["float64"] < len(X)

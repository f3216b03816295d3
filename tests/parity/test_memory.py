"""Neither the memory budget nor a memory-mapped input changes any bit of a result."""

import numpy as np
import pytest
from assertions import assert_same_fit, serialize_array, serialize_fit_result
from hypothesis import given
from hypothesis import strategies as st
from strategies import draw_problem, reduce_examples

from pykmeans import KMeans
from pykmeans.arrays import scratch
from pykmeans.backends.jobs import FitJob, PlusPlusDraws
from pykmeans.backends.rust.backend import RustBackend


@pytest.mark.parity
@reduce_examples(1.5)
@given(
    problem=draw_problem(300_000),
    budget_per_row=st.sampled_from([0, 4, 8, 20, 50, 200, 2000]),
    strategy=st.sampled_from([None, "elkan", "hamerly", "yinyang"]),
    quantization_width=st.sampled_from(["int8", "int16"]),
    small_blocks=st.booleans(),
    algorithm=st.sampled_from(["lloyd", "lloyd", "macqueen", "hartigan-wong"]),
)
def test_a_fit_under_any_memory_budget_equals_brute_force(
    problem, budget_per_row, strategy, quantization_width, small_blocks, algorithm
):
    X, weights, k, rng = problem
    job = FitJob(k, [PlusPlusDraws(rng.random(2 * k - 1), 2)], 8, algorithm=algorithm)
    backend = RustBackend(
        2,
        budget_per_row=budget_per_row,
        strategy=strategy,
        quantization_width=quantization_width,
        small_blocks=small_blocks,
    )
    expected = RustBackend(strategy="brute_force").fit(X, weights, job)
    assert_same_fit(backend.fit(X, weights, job), expected)


@pytest.mark.parametrize(("d", "k"), [(3, 20), (20, 400)], ids=["kd-tree", "bounds"])
def test_a_zero_memory_budget_reduces_pruning(d, k):
    X = np.random.default_rng(0).normal(size=(4000, d))
    unlimited, limited = RustBackend(), RustBackend(budget_per_row=0)
    for backend in unlimited, limited:
        backend.fit(X, None, FitJob(k, [X[:k]]))
    assert limited.get_counters()["filtered"] > 1.2 * unlimited.get_counters()["filtered"]


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@reduce_examples(2)
@given(
    problem=draw_problem(100_000),
    order=st.sampled_from("CF"),
    byte_order=st.sampled_from("<>"),
    dtype=st.sampled_from([None, None, "f2", "i2", "i8", "?"]),
)
def test_a_fit_of_a_mapped_file_equals_a_fit_in_memory(
    tmp_path_factory, problem, order, byte_order, dtype
):
    X, weights, k, _ = problem
    X = X.clip(-99, 99).astype(dtype) if dtype and X.dtype.kind == "f" else X
    expected = KMeans(k, random_state=0).fit(X, sample_weight=weights)
    path = tmp_path_factory.mktemp("mapped") / "X.npy"
    np.save(path, X.astype(X.dtype.newbyteorder(byte_order), order))
    mapped_rows = np.load(path, mmap_mode="r")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "has_memory_for", lambda size: False)
        actual = KMeans(k, random_state=0).fit(mapped_rows, sample_weight=weights)
        assert serialize_array(actual.predict(mapped_rows)) == serialize_array(expected.labels_)
    assert serialize_fit_result(actual) == serialize_fit_result(expected)

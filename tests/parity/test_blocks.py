"""A distributed fit equals a local one in every bit.

That holds for any split of the rows into blocks, any assignment of blocks to workers, and any
loss of workers.
"""

from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
from assertions import assert_same_fit, serialize_array, serialize_fit_result
from hypothesis import given, settings
from hypothesis import strategies as st
from rust_backends import iterate_backends
from scipy import sparse
from strategies import draw_problem, reduce_examples

from pykmeans import KMeans, _native
from pykmeans.algorithms.draws import MULTI_RUN_SEEDINGS, SINGLE_RUN_SEEDINGS, draw_starts
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.dask.block_server import BlockServer, JobSpec
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.backends.rust.results import convert_fit_result

SEEDINGS = ["k-means++"] * 3 + ["k-means||"] * 2 + [*SINGLE_RUN_SEEDINGS, *MULTI_RUN_SEEDINGS]
SEEDINGS.remove("lbg")  # It refuses distributed rows.
BACKENDS = [backend for _, backend in iterate_backends()]


def sample_block_offsets(rng, row_count):
    """Return ascending offsets from 0 to `row_count`. Equal neighbors delimit an empty block."""
    return np.array([0, *np.sort(rng.integers(0, row_count + 1, rng.integers(7))), row_count])


def sample_chunk_sizes(rng, row_count):
    return tuple(np.diff(sample_block_offsets(rng, row_count)).tolist())


class UnreliableTransport:
    """Up to three block servers in this process.

    All of them are lost, with their replies, at each request whose number is in `failed_requests`.
    """

    def __init__(self, spec, blocks, rng, failed_requests):
        self.spec, self.blocks, self.rng = spec, blocks, rng
        self.failed_requests, self.request_count = failed_requests, 0
        self.start_servers()

    def start_servers(self):
        """Assign the blocks at random to new servers."""
        assignment = [[], [], []]
        for index in self.rng.permutation(len(self.blocks)):
            assignment[self.rng.integers(3)].append(self.blocks[index])
        self.servers = [BlockServer(self.spec, blocks, 1) for blocks in assignment if blocks]

    def send_request(self, request):
        """Return the reply of each server, or None if the servers were restarted."""
        replies = [server.submit_request(request).result() for server in self.servers]
        self.request_count += 1
        if self.request_count in self.failed_requests:
            self.start_servers()
            return None
        return replies


def fit_in_blocks(
    backend, X, weights, job, offsets, rng, failed_requests=(), transport_class=UnreliableTransport
):
    """Return the result of a distributed fit of `X`, split into blocks at `offsets`."""
    blocks = [
        (index, start, X[start:end], None if weights is None else weights[start:end])
        for index, (start, end) in enumerate(pairwise(np.unique(offsets).tolist()))
    ]
    layout = *X.shape, X.dtype == np.float32
    spec = JobSpec(layout, job.k, backend.n_threads, backend.engine_options)
    transport = transport_class(spec, blocks, rng, failed_requests)
    result = convert_fit_result(
        _native.fit_distributed(_native.Engine(None), layout, transport.send_request, *job[:5]), X
    )
    return result._replace(labels=backend.predict(X, result.centers))


@pytest.mark.parity
@settings(max_examples=3 * settings.default.max_examples)
@given(
    draw_problem(20_000),
    st.sampled_from(SEEDINGS),
    st.sampled_from(BACKENDS),
    st.sampled_from([(None, 0.0), (3, 0.0), (None, 1e-2)]),
    st.sampled_from([False, False, False, True]),
    st.sets(st.integers(1, 40), max_size=3),
)
def test_a_fit_in_blocks_equals_a_local_fit_despite_lost_workers(
    problem, init, backend, stopping_rule, is_sparse, failed_requests
):
    X, weights, k, rng = problem
    k = min(k, len(X) if weights is None else np.count_nonzero(weights))
    k = min(k, 8) if init in ("bradley-fayyad", "lbg") else k
    if is_sparse:
        X = backend.convert_rows(sparse.csr_array(X * (rng.random(X.shape) < 0.3)))
    if weights is not None and k == 1:
        weights[np.flatnonzero(weights)[0] + 1 :] = 0
    job = FitJob(k, draw_starts(X, weights, k, init, int(rng.integers(1, 3)), rng), *stopping_rule)
    offsets = sample_block_offsets(rng, len(X))
    actual = fit_in_blocks(backend, X, weights, job, offsets, rng, failed_requests)
    assert_same_fit(actual, RustBackend().fit(X, weights, job))


@pytest.mark.parity
@given(draw_problem(5_000), st.sampled_from(BACKENDS), st.sets(st.integers(1, 9), max_size=2))
def test_empty_clusters_receive_the_same_rows_as_in_a_local_fit(problem, backend, failed_requests):
    X, weights, k, rng = problem
    job = FitJob(k, [X[rng.integers(min(len(X), 3), size=k)].astype(get_center_dtype(X))])
    offsets = sample_block_offsets(rng, len(X))
    actual = fit_in_blocks(backend, X, weights, job, offsets, rng, failed_requests)
    assert_same_fit(actual, RustBackend().fit(X, weights, job))


@pytest.mark.parity
@given(draw_problem(5_000), st.sampled_from([1, 3, 17, 40]))
def test_draws_on_a_block_boundary_select_the_same_rows_as_in_a_local_fit(problem, trials):
    X, weights, k, rng = problem
    k = min(k, 6)
    uniforms = rng.choice([0, 0.25, 0.5, 0.75, 1 - 2**-53], 1 + (k - 1) * trials)
    job = FitJob(k, [(uniforms, trials)], 1)
    actual = fit_in_blocks(RustBackend(), X, weights, job, np.arange(5) * len(X) // 4, rng)
    assert_same_fit(actual, RustBackend().fit(X, weights, job))


def test_a_block_recomputed_with_different_values_is_an_error():
    class NondeterministicTransport(UnreliableTransport):
        def start_servers(self):
            self.blocks = [(index, start, rows + 1, None) for index, start, rows, _ in self.blocks]
            super().start_servers()

    X, rng = np.arange(20.0).reshape(10, 2), np.random.default_rng(0)
    job = FitJob(2, [X[:2]])
    with pytest.raises(ValueError, match="other values when it was computed again"):
        fit_in_blocks(RustBackend(), X, None, job, [0, 5, 10], rng, {2}, NondeterministicTransport)


def fit_and_serialize(model, X, weights):
    """Return the fitted attributes and the outputs of `model`, or the message of its error."""
    try:
        model.fit(X, sample_weight=weights)
    except ValueError as error:
        return str(error)
    return (
        serialize_fit_result(model),
        model.converged_,
        serialize_array(np.asarray(model.predict(X))),
        model.transform(X).dtype,
        model.score(X, sample_weight=weights),
    )


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct")
@reduce_examples(2)
@given(draw_problem(5_000), st.sampled_from(SEEDINGS), st.booleans())
def test_any_dask_chunking_equals_numpy(problem, init, has_lazy_weights):
    X, weights, k, rng = problem
    model = KMeans(min(k, 16), init=init, n_init=1, random_state=0)
    chunks = sample_chunk_sizes(rng, len(X)), int(rng.integers(1, X.shape[1] + 1)) + 3
    input_weights = weights
    if weights is not None and has_lazy_weights:
        input_weights = da.from_array(weights, (sample_chunk_sizes(rng, len(X)),))
    with dask.config.set(scheduler="sync"):
        actual = fit_and_serialize(model, da.from_array(X, chunks), input_weights)
        assert actual == fit_and_serialize(model, X, weights)

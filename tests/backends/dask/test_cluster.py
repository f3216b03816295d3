"""Fits on a local Dask cluster of two worker processes."""

import os
import pickle
import signal
import threading
import time
from contextlib import nullcontext

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from assertions import serialize_array, serialize_fit_result
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import pykmeans
from pykmeans import KMeans
from pykmeans.backends.dask.cluster_transport import ClusterTransport, assign_blocks

X = np.random.default_rng(0).normal(size=(20_000, 12)).astype(np.float32)
CHUNKS = ((7000, 0, 1, 2999, 6000, 4000), (5, 7))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        # Otherwise the cluster removes a killed worker that is slow to restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def record_messages(monkeypatch, before_request=lambda index: None):
    """Return a list that receives each (request, replies) of later fits.

    `before_request` is called with the index of each request before it is sent.
    """
    send_request, messages = ClusterTransport.send_request, []

    def send_and_record(self, request):
        before_request(len(messages))
        replies = send_request(self, request)
        messages.append((request, replies))
        return replies

    monkeypatch.setattr(ClusterTransport, "send_request", send_and_record)
    return messages


def assert_servers_stop(client):
    """Assert that the block server threads of all workers end within about ten seconds."""

    # Nested, so that it is pickled by value: the workers cannot import this module.
    def count_servers():
        return sum(thread.name == "pykmeans-server" for thread in threading.enumerate())

    for _ in range(100):
        if not (server_count := sum(client.run(count_servers).values())):
            break
        time.sleep(0.1)
    assert server_count == 0


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_a_distributed_fit_equals_a_local_fit(client, init):
    model, weights = KMeans(9, init=init, n_init=2, max_iter=20, random_state=0), np.abs(X[:, 0])
    expected = serialize_fit_result(model.fit(X, sample_weight=weights))
    expected_labels = serialize_array(model.labels_)
    rows = da.from_array(X, CHUNKS)
    assert serialize_fit_result(model.fit(rows, sample_weight=abs(rows[:, 0]))) == expected
    assert isinstance(model.labels_, da.Array)
    assert serialize_array(model.predict(rows).compute()) == expected_labels
    assert_servers_stop(client)


def test_a_client_with_only_the_scheduler_address_gives_the_same_fit(client):
    model = KMeans(3, max_iter=5, random_state=0)
    expected = serialize_fit_result(model.fit(X))
    with Client(client.scheduler.address):
        assert serialize_fit_result(model.fit(da.from_array(X, CHUNKS))) == expected


def test_an_iteration_is_one_request_with_messages_proportional_to_the_centers(client, monkeypatch):
    messages = record_messages(monkeypatch)
    model = KMeans(4, init=X[:4], tol=0).fit(da.from_array(X, CHUNKS))
    assert len(messages) == 1 + model.n_iter_
    for request, replies in messages:
        assert len(replies) == 2
        assert max(map(len, [request, *replies])) < 40 * model.cluster_centers_.size


@pytest.mark.parametrize("request_index", [6, 40], ids=["seeding", "iterating"])
def test_a_killed_worker_does_not_change_the_result(client, monkeypatch, request_index):
    model = KMeans(8, random_state=0, max_iter=40)
    expected = serialize_fit_result(model.fit(X))
    client.wait_for_workers(2, timeout=120)
    worker_pid = max(client.run(os.getpid).values())

    def kill_worker(index):
        if index == request_index:
            os.kill(worker_pid, signal.SIGKILL)

    messages = record_messages(monkeypatch, kill_worker)
    assert serialize_fit_result(model.fit(da.from_array(X, CHUNKS))) == expected
    assert [replies for _, replies in messages].count(None) == 1


def test_sigint_stops_the_fit_and_its_block_servers(client, monkeypatch, request):
    # A shell's background jobs start with the signal ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def raise_sigint(index):
        if index == 5:
            signal.raise_signal(signal.SIGINT)

    messages = record_messages(monkeypatch, raise_sigint)
    model = KMeans(200, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(da.from_array(X, CHUNKS))
    assert not hasattr(model, "labels_")
    assert len(messages) < 3 * 200, "the seeding ran to completion"
    assert_servers_stop(client)


def test_concurrent_fits_inside_tasks_finish_and_return_their_models(client):
    rows = X[:600]

    def fit_model(k):
        return KMeans(k, max_iter=3, random_state=0).fit(da.from_array(rows, (200, -1)))

    # There are more tasks than worker threads.
    for k, future in zip([2, 3, 4], client.map(fit_model, [2, 3, 4]), strict=True):
        expected = KMeans(k, max_iter=3, random_state=0).fit(rows)
        assert_array_equal(future.result(timeout=120).labels_, expected.labels_)
    assert_servers_stop(client)


def test_the_scheduler_sees_a_task_on_each_worker_only_during_a_fit(client, monkeypatch):
    def wait_for_task_counts(expected_counts):
        for _ in range(200):
            if (counts := list(map(len, client.processing().values()))) == expected_counts:
                break
            time.sleep(0.05)
        assert counts == expected_counts

    def check_scheduler(index):
        if index == 2:
            wait_for_task_counts([1, 1])
            assert client.cluster.scheduler.workers_to_close() == []

    client.wait_for_workers(2, timeout=120)
    messages = record_messages(monkeypatch, check_scheduler)
    KMeans(4, init=X[:4], max_iter=3).fit(da.from_array(X, CHUNKS))
    assert len(messages) > 2
    wait_for_task_counts([0, 0])


@pytest.mark.parametrize("row_count", [1_000_000, 1_000_001])
def test_a_model_is_saved_and_used_after_its_client_closes(client, tmp_path, row_count):
    with Client(client.scheduler.address):
        rows = (da.arange(row_count, chunks=400_000) % 2)[:, None]
        model = KMeans(2, init=[[0], [3]]).fit(rows)
        assert model.labels_[-2:].sum().compute() == 1
        pykmeans.save(model, tmp_path / "model")
        for loaded in (pickle.loads(pickle.dumps(model)), pykmeans.load(tmp_path / "model")):
            assert_array_equal(loaded.labels_, np.arange(row_count) % 2)
    is_on_workers = row_count > 1_000_000
    with pytest.warns(match="labels_ is left out") if is_on_workers else nullcontext():
        pykmeans.save(model, tmp_path / "model")
        pickled_model = pickle.dumps(model)
    for loaded in (pickle.loads(pickled_model), pykmeans.load(tmp_path / "model")):
        assert loaded.predict([[0.4], [0.6]]).tolist() == [0, 1]
        if is_on_workers:
            assert not hasattr(loaded, "labels_")
        else:
            assert_array_equal(loaded.labels_, np.arange(row_count) % 2)


def test_the_error_for_a_nan_names_its_global_row_index(client):
    invalid_rows = X.copy()
    invalid_rows[[12_345, 19_000], 3] = np.nan
    frame = dd.from_pandas(pd.DataFrame(invalid_rows), npartitions=5)
    for rows in (da.from_array(invalid_rows, CHUNKS), frame):
        with pytest.raises(ValueError, match="X contains NaN at row 12345, column 3"):
            KMeans(3).fit(rows)


def test_a_block_stays_on_its_worker_until_the_quota_of_that_worker_is_reached():
    sizes, thread_counts = [5] * 4, {"a": 1, "b": 1}
    holders = [["b"], ["a"], ["b"], ["a"]]
    assert assign_blocks(sizes, holders, thread_counts) == {"a": [1, 3], "b": [0, 2]}
    assert assign_blocks(sizes, [["a"]] * 4, thread_counts) == {"a": [0, 1], "b": [2, 3]}
    assert assign_blocks(sizes, [["lost"]] * 4, {"a": 3, "b": 1}) == {"a": [0, 1, 2], "b": [3]}

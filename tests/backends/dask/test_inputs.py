"""Dask arrays and data frames as input, without a cluster."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import pykmeans
from pykmeans import KMeans

X = np.array([[0.0, 0], [0, 2], [9, 0], [9, 4], [9, 2]])
FRAME = pd.DataFrame(X, columns=["a", "b"]).astype({"a": int})
CENTERS, LABELS = [[0, 1], [9, 2]], [0, 0, 1, 1, 1]


def create_model(**options):
    return KMeans(2, init=[[0, 0], [9, 0]], **options)


def test_a_frame_has_its_feature_names_checked_and_accepts_its_labels_as_a_column():
    frame = dd.from_pandas(FRAME, npartitions=3)
    frame = frame[(frame.a > 0) | (frame.b > 5)]
    model = KMeans(1).fit(frame, sample_weight=frame.b)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.cluster_centers_.tolist() == [[9, 20 / 6]]
    model = create_model().fit(FRAME)
    assert frame.assign(cluster=model.predict(frame)).compute().cluster.tolist() == [1, 1, 1]
    assert model.transform(frame).compute()[:, 1].tolist() == [2, 2, 0]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["b", "a"]])


def test_chunks_of_unknown_length_and_sparse_chunks_are_accepted():
    padded = da.from_array(np.vstack([X, [[-1, 0]]]), (2, 2))
    for rows in (padded[padded[:, 0] >= 0], da.from_array(X, (2, 2)).map_blocks(sparse.csr_array)):
        model = create_model().fit(rows)
        assert (model.cluster_centers_.tolist(), model.score(rows)) == (CENTERS, -10)
        assert model.labels_.compute().tolist() == LABELS
        assert model.predict(rows).compute().tolist() == LABELS


def test_each_partition_is_computed_once_and_predict_computes_none():
    computed_sizes = []

    def record_size(block):
        computed_sizes.append(len(block))
        return block

    rows = da.from_array(X, (2, 2)).map_blocks(record_size, meta=X[:0])
    model = KMeans(2, init="random", random_state=0).fit(rows)
    model.predict(rows)
    model.labels_.compute()
    assert sorted(computed_sizes) == [1, 2, 2]


def test_partitions_of_mixed_precision_fit_as_their_concatenation():
    blocks = [X[:2].astype(np.float32), X[2:] / 3]
    rows = da.concatenate(
        [da.from_delayed(dask.delayed(block), block.shape, float) for block in blocks]
    )
    expected = create_model().fit(np.vstack(blocks)).cluster_centers_
    assert create_model().fit(rows).cluster_centers_.tobytes() == expected.tobytes()


def test_a_callable_init_may_return_rows_of_the_dask_array():
    rows = da.from_array(X, 2)
    model = KMeans(2, init=lambda rows, k, random_state: rows[[0, 2]], n_init=1).fit(rows)
    assert model.cluster_centers_.tolist() == CENTERS


def test_the_reference_backend_fits_a_dask_array_in_memory():
    assert create_model(backend="reference").fit(da.from_array(X, 2)).labels_.tolist() == LABELS


def test_a_saved_model_contains_its_computed_labels(tmp_path):
    model = create_model().fit(rows := da.from_array(X, 2))
    pykmeans.save(model, tmp_path / "model")
    for loaded in (pickle.loads(pickle.dumps(model)), pykmeans.load(tmp_path / "model")):
        assert loaded.labels_.tolist() == LABELS
    assert isinstance(model.labels_, da.Array)
    assert pykmeans.verify(rows, model).ok


def test_too_few_distinct_rows_warn_once():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct") as warnings:
        KMeans(3).fit(da.from_array(np.tile(X[:2], (4, 1)), 3))
    assert [warning.filename for warning in warnings] == [__file__]


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (da.zeros(5), None, "Expected 2D array"),
        (dd.from_pandas(FRAME, npartitions=2).a, None, "Expected 2D array"),
        (da.zeros((0, 2)), None, "no rows"),
        (da.zeros((5, 0)), None, "0 columns"),
        (da.zeros((1, 2)), None, "n_samples=1 should be >= n_clusters=2"),
        (da.zeros((5, 2), dtype=complex), None, "Complex data"),
        (dd.from_pandas(FRAME.assign(b="text"), npartitions=2), None, "'text'"),
        (da.from_array(np.where(X == 4, np.inf, X), 2), None, "infinity at row 3, column 1"),
        (da.from_array(X, 2), da.ones(4), r"shape \(4,\), but X has 5 rows"),
        (da.from_array(X, 2), da.ones((5, 1)), "must have 1 dimension, but has 2"),
        (da.ma.masked_equal(da.from_array(X, 2), 4), None, "^Partition 1 of X: .*masked.*row 1"),
        (
            da.from_array(X, 2),
            da.ma.masked_equal(da.arange(5, chunks=2), 3),
            "^Partition 1 of sample_weight: .*masked.*row 1",
        ),
        (dd.from_pandas(FRAME.replace(4, np.nan), 2), None, "NaN at row 3, column 'b'"),
        (da.from_array(X, 2), da.zeros(5), "Every sample_weight is zero"),
        (da.from_array(X, 2), 3 - da.arange(5, chunks=1), "is -1.0 at row 4"),
    ],
)
def test_the_error_for_invalid_input_names_the_cause(rows, weights, message):
    with pytest.raises(ValueError, match=message):
        create_model().fit(rows, sample_weight=weights)


def test_the_error_for_invalid_input_to_a_lazy_prediction_names_the_cause():
    model, invalid_rows = create_model().fit(X), np.where(X == 4, np.nan, X)
    with pytest.raises(ValueError, match=r"^X contains NaN at row 3, column 1"):
        model.predict(da.from_array(invalid_rows, 2)).compute()
    with pytest.raises(ValueError, match=r"^Partition 1 of X contains NaN at row 0, column 1"):
        model.predict(dd.from_pandas(pd.DataFrame(invalid_rows), npartitions=2)).compute()
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(da.ones((4, 3)))


def create_uncomputable_array(row_count):
    """A Dask array of `row_count` rows and 2 columns, whose chunks raise AssertionError."""

    def fail_on_compute(chunk):
        raise AssertionError("a chunk was computed")

    return da.zeros((row_count, 2), chunks=2**28).map_blocks(fail_on_compute, meta=X[:0])


@pytest.mark.parametrize(
    ("model", "row_count", "message"),
    [
        (KMeans(2, algorithm="macqueen"), 5, r"algorithm='macqueen'.*X\.compute"),
        (KMeans(2), 2**31, "at most 2,147,483,647 rows"),
        (KMeans(2, backend="reference"), 500_001, "more than 1,000,000 values"),
        (pykmeans.MiniBatchKMeans(2), 500_001, "more than 1,000,000 values"),
        (pykmeans.KModes(2), 500_001, "more than 1,000,000 values"),
    ],
)
def test_a_limit_is_checked_before_a_chunk_is_computed(model, row_count, message):
    with pytest.raises(ValueError, match=message):
        model.fit(create_uncomputable_array(row_count))


@pytest.mark.parametrize(
    "model", [create_model(algorithm="macqueen"), pykmeans.MiniBatchKMeans(2, init=CENTERS)]
)
def test_a_model_that_was_fitted_in_memory_predicts_lazily(model):
    model.fit(X)
    assert model.predict(create_uncomputable_array(10**7)).shape == (10**7,)
    assert model.predict(da.from_array(X, 2)).compute().tolist() == LABELS


def test_results_keep_the_empty_chunks_of_their_array():
    rows = da.from_array(X, ((0, 2, 0, 3), 2))
    model = create_model().fit(rows)
    for result in (model.labels_, model.predict(rows), model.transform(rows)):
        assert result.chunks[0] == (0, 2, 0, 3)
    assert model.labels_.compute().tolist() == LABELS

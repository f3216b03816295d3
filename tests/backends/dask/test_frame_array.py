"""Labels, distances and weights correspond to the rows of a Dask frame, whatever its plan."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from pykmeans import KMeans, KMedians

FEATURES = ["x", "y"]
CENTERS = pd.DataFrame([[0.0, 1], [1, 0], [-1, -1]], columns=FEATURES)
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 6)), columns=list("xyabcd"))
TABLE = TABLE.assign(key=np.arange(120) % 17, time=np.arange(120))
PLANS = {
    "dropna": lambda frame: frame[FEATURES].dropna(),
    "empty partitions": lambda frame: frame[frame.time > 70],
    "groupby": lambda frame: frame.groupby("key").mean(split_out=3),
    "set_index with ties": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key", ignore_index=True),
    "merge": lambda frame: frame.merge(frame[["time"]], on="time"),
    "loc": lambda frame: frame.set_index("time", sorted=True).loc[10:110],
}


@pytest.fixture(scope="module")
def parquet_directory(tmp_path_factory):
    """Four Parquet files of `TABLE`. They have no index, so each is read with 0, 1, 2, ..."""
    directory = tmp_path_factory.mktemp("table")
    dd.from_pandas(TABLE, npartitions=4).to_parquet(directory, write_index=False)
    return directory


@pytest.fixture
def frame(parquet_directory):
    return dd.read_parquet(parquet_directory)


def assert_labels_are_nearest(table, centers=CENTERS):
    """Assert that the column "cluster" of `table` is the index of each row's nearest center."""
    assert_array_equal(table.cluster, cdist(table[FEATURES], centers).argmin(axis=1))


@pytest.mark.parametrize("plan", PLANS)
def test_results_become_columns_of_their_frame(frame, plan):
    frame, model = PLANS[plan](frame), KMeans(3, init=CENTERS)
    labels = model.fit_predict(frame[FEATURES])
    predicted, distances = model.predict(frame[FEATURES]), model.transform(frame[FEATURES])
    assert_array_equal(labels.compute(), predicted.compute())
    labeled = frame.assign(cluster=labels, predicted=predicted, distance=distances[:, 1])
    table = labeled[[*FEATURES, "cluster", "predicted", "distance"]].compute()
    assert_labels_are_nearest(table, model.cluster_centers_)
    assert_array_equal(table.predicted, table.cluster)
    assert_allclose(table.distance, cdist(table[FEATURES], model.cluster_centers_)[:, 1])


@pytest.mark.parametrize("plan", ["empty partitions", "set_index with ties", "shuffle"])
def test_a_weight_column_corresponds_to_the_rows(frame, plan):
    frame = PLANS[plan](frame)
    table = frame.compute()
    model = KMeans(1).fit(frame[FEATURES], sample_weight=frame.x**2)
    assert_allclose(model.cluster_centers_[0], np.average(table[FEATURES], 0, table.x**2))
    # KMedians gathers both collections.
    model = KMedians(1).fit(frame[FEATURES], sample_weight=frame.time == 100)
    assert_array_equal(model.cluster_centers_[0], TABLE.loc[100, FEATURES])


def test_labels_are_assigned_by_position_if_the_index_was_replaced():
    frame = dd.from_pandas(TABLE.iloc[::-1].set_axis(TABLE.index[::-1].to_numpy()), 1, sort=False)
    labels = KMeans.from_centers(CENTERS).predict(frame[FEATURES].reset_index(drop=True))
    assert_labels_are_nearest(frame.assign(cluster=labels).compute())


def test_labels_are_assigned_by_index_if_the_rows_were_reordered():
    frame = dd.from_pandas(TABLE.set_index("a"), npartitions=3)
    reordered = frame[FEATURES].map_partitions(lambda partition: partition.iloc[::-1])
    frame["cluster"] = KMeans.from_centers(CENTERS).predict(reordered)
    assert_labels_are_nearest(frame.compute())


def test_labels_become_a_column_of_a_separate_read_and_of_a_pandas_frame(frame, parquet_directory):
    features = dd.read_parquet(parquet_directory, columns=FEATURES)
    labels = KMeans.from_centers(CENTERS).predict(features)
    assert_labels_are_nearest(frame.assign(cluster=labels).compute())
    assert_labels_are_nearest(TABLE.assign(cluster=labels))


def test_labels_do_not_change_with_their_source_frame():
    frame = dd.from_pandas(TABLE[FEATURES], npartitions=3)
    labels = KMeans.from_centers(CENTERS).predict(frame)
    frame["extra"] = 1.0
    assert_labels_are_nearest(frame.assign(cluster=labels).compute())


def test_modified_labels_are_assigned_with_their_modification():
    frame = dd.from_pandas(TABLE[FEATURES], npartitions=3)
    labels = KMeans(1).fit_predict(frame)
    labels[:2] = 7
    assert frame.assign(cluster=labels).compute().cluster.tolist() == [7, 7] + [0] * 118


def test_a_result_that_cannot_be_a_column_is_refused(frame):
    model = KMeans.from_centers(CENTERS)
    with pytest.raises(ValueError, match=r"one dimension.*\[:, 0\]"):
        frame.assign(distance=model.transform(frame[FEATURES]))
    with pytest.raises(ValueError, match="frame has 2 partitions, but X had 4"):
        frame.repartition(npartitions=2).assign(cluster=model.predict(frame[FEATURES]))

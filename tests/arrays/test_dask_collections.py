"""A small Dask collection is computed, and a large one is refused."""

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pykmeans.arrays.dask_collections import gather_if_dask

LIMIT_MESSAGE = r"^X is a Dask collection of more than 1,000,000 values.*\.compute\(\).*KMeans"


def fail_on_compute(chunk):
    raise AssertionError("a chunk was computed")


def create_uncomputable_array(shape, chunks="auto"):
    """A Dask array of `shape` whose chunks raise AssertionError."""
    return da.zeros(shape, chunks=chunks).map_blocks(fail_on_compute, meta=np.empty(0))


def test_a_value_that_is_not_lazy_is_returned_unchanged():
    for value in (None, 2.0, "random", [[1]], np.ones(3), pd.DataFrame({"a": [1]})):
        assert gather_if_dask(value, "X") is value


def test_a_small_array_keeps_its_mask_and_dtype():
    values = da.ma.masked_equal(da.from_array(np.array([1, 2, 9, 4], np.int16), 2), 9)
    gathered = gather_if_dask(values, "X")
    assert (gathered.tolist(), gathered.dtype) == ([1, 2, None, 4], np.int16)


def test_a_small_frame_keeps_its_column_names_and_dtypes():
    table = pd.DataFrame({"plan": pd.Categorical(list("abab")), "age": np.arange(4, dtype="u1")})
    frame = dd.from_pandas(table, npartitions=4)
    pd.testing.assert_frame_equal(gather_if_dask(frame, "X"), table)
    pd.testing.assert_series_equal(gather_if_dask(frame.age, "X"), table.age)


@pytest.mark.parametrize("has_known_length", [True, False])
def test_the_limit_is_inclusive(has_known_length):
    def create_array(length):
        values = da.ones(length, dtype=bool, chunks=150_000)
        return values if has_known_length else values[values]

    assert_array_equal(gather_if_dask(create_array(1_000_000), "X"), np.ones(1_000_000))
    with pytest.raises(ValueError, match=LIMIT_MESSAGE):
        gather_if_dask(create_array(1_000_001), "X")


def test_an_array_of_known_size_is_refused_before_a_chunk_is_computed():
    with pytest.raises(ValueError, match=LIMIT_MESSAGE):
        gather_if_dask(create_uncomputable_array((500_001, 2)), "X")


def test_counting_a_frame_stops_at_the_limit():
    computed_indices = []

    def load_partition(index):
        computed_indices.append(index)
        return pd.DataFrame(np.zeros((200_000, 2), np.uint8))

    frame = dd.from_map(load_partition, range(100), meta=load_partition(0)[:0])
    with pytest.raises(ValueError, match=LIMIT_MESSAGE):
        gather_if_dask(frame, "X")
    assert set(computed_indices) == {0, 1, 2}


@pytest.mark.parametrize("collection", [dask.delayed(np.ones)(3), db.from_sequence([1, 2])])
def test_a_collection_without_a_shape_is_refused(collection):
    with pytest.raises(ValueError, match=r"^X is a Dask (Delayed|Bag), not an array or a frame"):
        gather_if_dask(collection, "X")

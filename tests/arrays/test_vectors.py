"""Tensors and columns of vectors are read as rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pykmeans import KMeans
from pykmeans.arrays.convert import convert_to_dense

X = np.arange(12, dtype=np.float32).reshape(4, 3)
LIST_TYPE = pa.list_(pa.float32())
COLUMNS = {
    "arrow": lambda rows: pa.array([[9], *rows], LIST_TYPE)[1:],
    "chunked arrow": lambda rows: pa.chunked_array([rows[:1], rows[1:]], LIST_TYPE),
    "polars": lambda rows: pl.Series(rows, dtype=pl.List(pl.Float32)),
    "pandas": lambda rows: pd.Series([row and np.float32(row) for row in rows]),
    "pandas on arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(LIST_TYPE)),
}


class Tensor:
    """Offers `array` through DLPack alone."""

    def __init__(self, array, device_type=1):
        self.array, self.device_type, self.device = array, device_type, "cuda:0"

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device_type, 0


@pytest.mark.parametrize("create_column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_of_vectors_keeps_its_type(create_column):
    rows = convert_to_dense(create_column(X.tolist()))
    assert (rows.dtype, rows.tolist()) == (np.float32, X.tolist())


@pytest.mark.parametrize("create_column", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize(
    ("row", "vector", "message"),
    [
        (0, None, "no vector at row 0"),
        (2, None, "no vector at row 2"),
        (3, [1.0], "at row 3 .* has 1 values, and the first has 3"),
    ],
)
def test_a_null_or_ragged_vector_is_refused_with_its_row(create_column, row, vector, message):
    rows = X.tolist()
    rows[row] = vector
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(create_column(rows))


def test_a_null_vector_of_fixed_size_is_refused():
    for column in (
        pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)),
        pa.array([[1, 2], None], pa.list_(pa.int8(), 2)),
    ):
        with pytest.raises(ValueError, match="no vector at row 1"):
            KMeans(1).fit(column)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_tensor_is_read_without_a_copy(dtype):
    array = X.astype(dtype)
    assert np.shares_memory(convert_to_dense(Tensor(array)), array)
    assert KMeans(2, init="first").fit(Tensor(array)).predict(Tensor(array)).tolist() == [
        0,
        0,
        1,
        1,
    ]


def test_a_tensor_on_an_accelerator_is_refused():
    with pytest.raises(ValueError, match="X is on cuda:0"):
        KMeans(2).fit(Tensor(X, device_type=2))

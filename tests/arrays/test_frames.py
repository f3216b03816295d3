"""Frames of each library are read as their values, or refused by column name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from public_calls import ESTIMATORS, fit_estimator, label_rows

import pykmeans
from pykmeans import KMeans, KMedians
from pykmeans.arrays.convert import convert_to_dense, convert_to_rows
from pykmeans.arrays.sparse_rows import SparseRows

# Each function builds a frame from an Arrow table.
FRAME_BUILDERS = {
    "arrow table": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}
NUMERIC_COLUMNS = {
    "integer": pa.array([1, 0, 1]),
    "boolean": pa.array([True, False, True]),
    "decimal": pa.array([Decimal("1.0"), Decimal("0.0"), Decimal("1.0")]),
    "dictionary": pa.array([1, 0, 1]).dictionary_encode(),
    "float32": pa.array([1, 0, 1], pa.float32()),
}
OTHER_COLUMNS = {
    "timestamp": pa.array([0, 1, 2], pa.timestamp("ns")),
    "zoned timestamp": pa.array([0, 1, 2], pa.timestamp("us", "UTC")),
    "date": pa.array([dt.date(2024, 1, day) for day in (1, 2, 3)]),
    "time": pa.array([dt.time(hour) for hour in (1, 2, 3)]),
    "duration": pa.array([0, 1, 2], pa.duration("ns")),
    "text": pa.array(["1", "b", "c"]),
    "category of digits": pa.array(["02139", "10001", "02139"]).dictionary_encode(),
    "list": pa.array([[1.0], [2.0], [3.0]]),
    "vector": pa.array([[1.0, 2.0]] * 3, pa.list_(pa.float32(), 2)),
    "struct": pa.array([{"a": 1}] * 3),
}


@pytest.fixture(params=FRAME_BUILDERS)
def build_frame(request):
    """A function from an Arrow array to a frame with the columns "count" and "extra"."""
    return lambda extra: FRAME_BUILDERS[request.param](
        pa.table({"count": [5, 6, 7], "extra": extra})
    )


@pytest.mark.parametrize("kind", NUMERIC_COLUMNS)
def test_numeric_columns_give_their_values_and_names(build_frame, kind):
    model = KMeans(3, init="first").fit(build_frame(NUMERIC_COLUMNS[kind]))
    assert model.cluster_centers_.tolist() == [[5, 1], [6, 0], [7, 1]]
    assert model.feature_names_in_.tolist() == ["count", "extra"]


@pytest.mark.parametrize("library", FRAME_BUILDERS)
def test_float32_columns_give_float32_centers(library):
    frame = FRAME_BUILDERS[library](pa.table(dict.fromkeys("ab", NUMERIC_COLUMNS["float32"])))
    expected = np.full((1, 2), 2 / 3, np.float32)
    assert_array_equal(KMeans(1).fit(frame).cluster_centers_, expected, strict=True)


@pytest.mark.parametrize("kind", NUMERIC_COLUMNS)
def test_a_null_is_reported_by_row_and_column_name(build_frame, kind):
    with pytest.raises(ValueError, match="NaN at row 1, column 'extra'"):
        KMeans(1).fit(build_frame(NUMERIC_COLUMNS[kind].take([0, None, 1])))


@pytest.mark.parametrize("kind", OTHER_COLUMNS)
def test_other_columns_are_refused_by_name(build_frame, kind):
    with pytest.raises(ValueError, match="olumn 'extra'"):
        KMeans(1).fit(build_frame(OTHER_COLUMNS[kind]))


@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - {"KModes"}))
def test_every_estimator_names_the_column_of_an_infinity(name):
    frame = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["visits", "revenue"])
    model = fit_estimator(name, frame, k=2)
    frame.loc[4, "revenue"] = np.inf
    for call in (lambda: fit_estimator(name, frame), lambda: label_rows(model, frame)):
        with pytest.raises(ValueError, match="infinity at row 4, column 'revenue'"):
            call()


def test_nullable_and_wide_integer_columns_are_numbers():
    nullable = pd.DataFrame({"a": [1, 0], "b": [0, 1]}).astype({"a": "Int64", "b": "boolean"})
    for frame in (nullable, pl.DataFrame({"a": [1, 0], "b": [0, 1]}).cast(pl.Int128)):
        assert convert_to_dense(frame).tolist() == [[1, 0], [0, 1]]
    nullable.loc[1, "b"] = pd.NA
    with pytest.raises(ValueError, match="NaN at row 1, column 'b'"):
        KMeans(1).fit(nullable)


def test_a_structured_array_is_a_frame():
    records = np.array([(1, 2.5), (3, 4.5)], [("count", "i4"), ("price", "f8")])
    model = KMeans(1).fit(records)
    assert model.cluster_centers_.tolist() == [[2, 3.5]]
    assert model.feature_names_in_.tolist() == ["count", "price"]
    with pytest.raises(ValueError, match=r"Column 'price' of X has masked cells.* row 1"):
        model.fit(np.ma.masked_array(records, [(0, 0), (0, 1)]))


def test_a_series_of_vectors_gives_one_row_for_each(build_frame):
    frame = build_frame(OTHER_COLUMNS["vector"])
    with pytest.raises(ValueError, match=r"pass X\['extra'\]"):
        convert_to_dense(frame)
    assert convert_to_dense(frame["extra"]).tolist() == [[1, 2]] * 3


def test_a_stored_pandas_index_is_refused():
    table = pa.Table.from_pandas(pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=[0, 1, 5]))
    with pytest.raises(ValueError, match="'__index_level_0__' of X is the row index"):
        KMeans(1).fit(table)


@pytest.mark.parametrize("name", ["KMeans", "KModes", "GaussianMixture", "Segmenter"])
def test_the_error_for_a_lazy_frame_names_collect(name):
    with pytest.raises(ValueError, match=r"LazyFrame.*X\.collect\(\)"):
        getattr(pykmeans, name)().fit(pl.LazyFrame({"x": [1.0]}))


def test_a_sparse_frame_stays_sparse_whatever_the_fill_value_of_a_column():
    frame = pd.get_dummies(["a", "b", "c", "a"], sparse=True)
    frame["price"] = pd.arrays.SparseArray([5.0, 0.0, 5.0, 2.0], fill_value=5.0)
    frame["count"] = [0, 3, 0, 0]
    expected = [[1, 0, 0, 5, 0], [0, 1, 0, 0, 3], [0, 0, 1, 5, 0], [1, 0, 0, 2, 0]]
    rows = convert_to_rows(frame)
    assert (type(rows), rows.nnz, rows.toarray().tolist()) == (SparseRows, 8, expected)
    # An estimator for dense rows takes the same frame.
    assert KMedians(1).fit(frame).cluster_centers_.tolist() == [np.median(expected, 0).tolist()]

    frame["price"] = pd.arrays.SparseArray([5.0, 0.0, np.nan, 2.0])
    with pytest.raises(ValueError, match="NaN at row 2, column 'price'"):
        KMeans(1).fit(frame)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_low_precision_floats_are_widened_to_float32(dtype):
    values = np.array([[0.5, -2], [1.5, 6]], np.float32)
    rows = convert_to_dense(values.astype(getattr(pytest.importorskip("ml_dtypes"), dtype)))
    assert_array_equal(rows, values, strict=True)

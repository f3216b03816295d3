"""Inference on rows that are converted block by block equals inference on a whole copy."""

import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
from assertions import serialize_array

from pykmeans import KMeans
from pykmeans.arrays import blocks
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.engine import NativeCaller

X = np.random.default_rng(0).integers(0, 100, (2001, 9)).astype(np.float32)
NAMES = list("abcdefghi")
REPRESENTATIONS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float16": lambda X: X.astype(np.float16),
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "pandas": lambda X: pd.DataFrame(X, np.arange(len(X))[::-1] / 2, NAMES),
    "polars": lambda X: pl.DataFrame(X, NAMES),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MIN_BLOCK_VALUES", 900)


@pytest.mark.parametrize("represent", REPRESENTATIONS.values(), ids=REPRESENTATIONS)
def test_blocks_give_the_results_of_row_major_rows(represent):
    rows = represent(X)
    assert blocks.is_read_by_blocks(rows)
    model, expected = KMeans.from_centers(rows[:5]), KMeans.from_centers(X[:5])
    assert serialize_array(model.predict(rows)) == serialize_array(expected.predict(X))
    assert model.transform(rows).dtype == np.float32
    np.testing.assert_allclose(model.transform(rows), expected.transform(X), rtol=2e-7)


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_nan_is_reported_at_its_position_among_all_rows(name):
    invalid_rows = X.copy()
    invalid_rows[1234, 2] = np.nan
    rows = REPRESENTATIONS[name](invalid_rows)
    column = "'c'" if name in ("pandas", "polars") else "2"
    with pytest.raises(ValueError, match=f"NaN at row 1234, column {column} .* missing='keep'"):
        KMeans.from_centers(rows[:5]).predict(rows)


def test_the_columns_must_be_those_of_the_fit():
    frame = pd.DataFrame(X, columns=NAMES)
    with pytest.raises(ValueError, match="feature names should match"):
        KMeans.from_centers(frame[:5]).predict(frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="X has 9 features, but KMeans is expecting 8"):
        KMeans.from_centers(X[:5, :8]).predict(np.asfortranarray(X))


def test_fortran_rows_are_not_copied_whole():
    rows, model = np.asfortranarray(np.tile(X, (10, 1))), KMeans.from_centers(X[:5])
    tracemalloc.start()
    model.predict(rows)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < rows.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_precision_value_is_widened_exactly(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 16)
    with np.errstate(invalid="ignore"):
        expected = values.astype(np.float32)
    np.testing.assert_array_equal(convert_to_dense(values, caller=NativeCaller()), expected)

"""Every container, dtype and memory layout of the same values gives the same fit."""

import numpy as np
import pandas as pd
import pytest
from assertions import serialize_array, serialize_fit_result

from pykmeans import KMeans
from pykmeans.arrays.convert import convert_to_dense

X = np.random.default_rng(0).integers(0, 100, (60, 5)).astype(float)
# Each representation of X, with the dtype of the centers that it gives.
REPRESENTATIONS = {
    "read-only": (np.frombuffer(X.tobytes()).reshape(X.shape), np.float64),
    "fortran": (np.asfortranarray(X), np.float64),
    "fortran float32": (np.asfortranarray(X, np.float32), np.float32),
    "strided": (np.repeat(X, 2, axis=1)[:, ::2], np.float64),
    "reversed": (X[::-1].copy()[::-1], np.float64),
    "unaligned": (np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape), np.float64),
    "lists": (X.tolist(), np.float64),
    "nullable frame": (pd.DataFrame(X).astype("Int64"), np.float64),
    "float32 frame": (pd.DataFrame(X, dtype=np.float32), np.float32),
    **{name: (X.astype(name), np.float32) for name in ("float16", ">f4")},
    **{name: (X.astype(name), np.float64) for name in (">f8", "uint8", "int8", "int64", "object")},
}


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_a_fit_is_independent_of_the_representation_of_the_rows(representation):
    rows, dtype = REPRESENTATIONS[representation]
    model = KMeans(4, random_state=0).fit(rows)
    expected = KMeans(4, random_state=0).fit(X.astype(dtype))
    assert serialize_fit_result(model) == serialize_fit_result(expected)
    assert serialize_array(model.predict(rows)) == serialize_array(model.labels_)
    assert model.transform(rows).dtype == dtype


def test_a_fit_does_not_modify_its_inputs():
    inputs = rows, init, weights = X.copy(), X[:3].copy(), np.linspace(0, 2, len(X))
    expected = [serialize_array(array) for array in inputs]
    KMeans(3, init=init, copy_x=False).fit(rows, sample_weight=weights)
    assert [serialize_array(array) for array in inputs] == expected


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_mapped_rows_are_not_copied(tmp_path, dtype):
    np.save(tmp_path / "X.npy", np.ones((9, 4), dtype))
    rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    for view in rows, rows[2:7], rows.view(np.recarray), np.asarray(rows):
        assert np.shares_memory(convert_to_dense(view), rows)

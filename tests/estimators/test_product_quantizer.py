"""`ProductQuantizer`: its codes, its layout and its errors."""

import dask.array as da
import numpy as np
import pytest
from assertions import serialize_array
from scipy.spatial.distance import cdist

from pykmeans import KMeans, ProductQuantizer

X = np.random.default_rng(0).normal(size=(3000, 12)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return ProductQuantizer(3, 16, random_state=0).fit(X)


def test_a_code_is_the_nearest_center_in_its_range_of_columns(model):
    codes = model.transform(X)
    assert (model.codebooks_.shape, model.codebooks_.dtype) == ((3, 16, 4), np.float32)
    for subspace, columns in enumerate(np.hsplit(X, 3)):
        codebook = model.codebooks_[subspace]
        assert codes[:, subspace].tolist() == cdist(columns, codebook).argmin(axis=1).tolist()
        assert (
            np.hsplit(model.inverse_transform(codes), 3)[subspace].tolist()
            == codebook[codes[:, subspace]].tolist()
        )


def test_the_error_is_near_that_of_full_fits(model):
    full_error = sum(KMeans(16, random_state=0).fit(part).inertia_ for part in np.hsplit(X, 3))
    assert np.square(model.inverse_transform(model.transform(X)) - X).sum() < 1.03 * full_error


@pytest.mark.parametrize(("k", "dtype"), [(1, np.uint8), (256, np.uint8), (257, np.uint16)])
def test_codes_have_the_smallest_unsigned_type(k, dtype):
    codes = ProductQuantizer(2, k, effort=0.1).fit_transform(X)
    assert (codes.dtype, codes.max()) == (dtype, k - 1)


def test_dask_input_gives_the_same_codebooks_and_lazy_codes(model):
    rows = da.from_array(X, (700, 12))
    dask_model = ProductQuantizer(3, 16, random_state=0).fit(rows)
    assert serialize_array(dask_model.codebooks_) == serialize_array(model.codebooks_)
    assert serialize_array(model.transform(rows).compute()) == serialize_array(model.transform(X))


def test_a_constant_subspace_is_encoded_exactly():
    rows = np.c_[X[:, :2], np.full((len(X), 2), 7)]
    model = ProductQuantizer(2, 8).fit(rows)
    assert (model.inverse_transform(model.transform(rows))[:, 2:] == 7).all()


def test_columns_that_do_not_divide_are_refused_with_the_counts_that_do():
    with pytest.raises(ValueError, match=r"n_subspaces=5 .* 12 columns .* do: 1, 2, 3, 4, 6, 12\."):
        ProductQuantizer(5).fit(X)


def test_nan_is_reported_at_its_column_of_x(model):
    rows = X.copy()
    rows[9, 10] = np.nan
    with pytest.raises(ValueError, match="NaN at row 9, column 10"):
        model.transform(rows)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ([[0, 16, 0]], "code 16 at row 0, column 1"),
        ([[0, 0, -1]], "code -1"),
        ([[0, 0]], "in 3 columns"),
        ([[0.5] * 3], "integer codes"),
    ],
)
def test_invalid_codes_are_refused(model, codes, message):
    with pytest.raises(ValueError, match=message):
        model.inverse_transform(codes)

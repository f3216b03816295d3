"""The encodings of `KMeansFeatures`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from pykmeans import KMeansFeatures


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"encoding": "one-hot"}, [1, 0, 0]),
        ({"encoding": "distance"}, [1, 3, 8]),
        ({"encoding": "triangle"}, [3, 1, 0]),
        ({"encoding": "rbf", "gamma": 0.5}, np.exp([-0.5, -4.5, -32])),
        # The squared distances to the nearest other center are 16, 16 and 25, with mean s² = 19.
        ({"encoding": "rbf"}, np.exp(np.array([1, 9, 64]) / -38)),
    ],
)
def test_each_encoding_follows_its_formula(options, expected, backend):
    model = KMeansFeatures(3, init="first", backend=backend, **options).fit([[0], [4], [9]])
    assert_allclose(model.transform([[1]]), [expected])


def test_pandas_output_has_one_named_column_per_center():
    frame = pd.DataFrame(load_iris().data, columns=list("abcd"))
    features = KMeansFeatures(2).set_output(transform="pandas").fit_transform(frame)
    assert list(features.columns) == ["kmeansfeatures0", "kmeansfeatures1"]


def test_a_distant_center_does_not_flatten_the_rbf_features():
    rows = np.float32([[0], [1], [2], [1e5]])
    model = KMeansFeatures(4, encoding="rbf", init="first").fit(rows)
    # The squared distances to the nearest centers count as 1, 1, 1 and 4².
    assert model.gamma_ == pytest.approx(0.5 / (19 / 4))
    assert model.transform(rows)[0] == pytest.approx(np.exp(-2 / 19 * np.array([0, 1, 4, 1e10])))

"""The rows and weights that `prototypes` selects."""

from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from pykmeans import KMeans, prototypes


def test_each_prototype_is_the_member_nearest_to_its_center():
    X = load_iris().data
    result, model = prototypes(X, 9, random_state=0), KMeans(9, random_state=0).fit(X)
    assert_array_equal(result.rows, X[result.indices])
    distances = model.transform(X)
    for row_index, weight in zip(result.indices, result.weights, strict=True):
        label = model.labels_[row_index]
        is_member = model.labels_ == label
        assert_allclose(distances[row_index, label], distances[is_member, label].min())
        assert weight == is_member.sum()
    assert result.weights.sum() == 150


def test_zero_weight_row_is_not_selected():
    result = prototypes([[0], [1], [3]], 1, sample_weight=[4, 0, 2])
    assert (result.indices.tolist(), result.weights.tolist()) == ([0], [6])

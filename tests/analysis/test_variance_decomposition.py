"""`variance_decomposition` against sums of squares worked out by hand."""

import numpy as np
import pytest

from pykmeans import variance_decomposition


def test_the_sums_of_squares_are_split_by_cluster_and_by_column():
    result = variance_decomposition([[0, 1], [4, 1], [8, 7]], ["b", "b", "a"], [1, 1, 2])
    assert result.clusters.tolist() == ["a", "b"]
    assert (result.within, result.between, result.total, result.explained) == (8, 72, 80, 0.9)
    assert result.within_by_cluster.tolist() == [0, 8]
    assert result.between_by_cluster.tolist() == [36, 36]
    assert result.within_by_column.tolist() == [8, 0]
    assert result.total_by_column.tolist() == [44, 36]


@pytest.mark.parametrize(("labels", "message"), [([0], "shape"), ([0, np.nan], "row 1")])
def test_invalid_labels_are_rejected(labels, message):
    with pytest.raises(ValueError, match=message):
        variance_decomposition([[0], [1]], labels)

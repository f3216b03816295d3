import numpy as np
import pandas as pd
import pytest

from pykmeans import find_head_tail_breaks

MAX_FLOAT = np.finfo(float).max


@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_the_harmonic_sequence_is_divided_at_its_nested_means(backend):
    # By hand: 1, 1/2, ..., 1/10 sum to 7381/2520, and the three above that mean sum to 11/6.
    edges = find_head_tail_breaks(1 / np.arange(1, 11), backend=backend)
    assert edges.tolist() == pytest.approx([0.1, 7381 / 25200, 11 / 18, 1], rel=1e-15)


@pytest.mark.parametrize("container", [list, np.uint8, np.float32, pd.Series, pd.DataFrame])
@pytest.mark.parametrize(
    ("values", "mapclassify_bins"),
    [
        ([7], [7]),
        ([7, 7, 7], [7]),
        ([2, 1], [1.5, 2]),
        ([1, 2, 3], [2, 3]),
        ([0, 0, 0, 8, 8, 8, 8, 8], [5, 8]),
        ([1, 2, 3, 4, 5, 6, 7, 8], [4.5, 6.5, 7.5, 8]),
    ],
)
def test_the_upper_edges_are_the_bins_of_mapclassify(values, mapclassify_bins, container):
    edges = find_head_tail_breaks(container(values))
    assert (edges.tolist(), edges.dtype) == ([min(values), *mapclassify_bins], np.float64)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.1] * 3, [0.1, 0.1]),
        ([0.1, 0.2, 0.3], [0.1, 0.2, 0.3]),
        ([-MAX_FLOAT, MAX_FLOAT, MAX_FLOAT], [-MAX_FLOAT, MAX_FLOAT / 3, MAX_FLOAT]),
        # The mean of two adjacent floats rounds to the even one.
        ([1, 1 + 2**-52], [1, 1, 1 + 2**-52]),
        ([1 - 2**-53, 1], [1 - 2**-53, 1]),
    ],
)
def test_each_mean_is_rounded_once(values, expected):
    assert find_head_tail_breaks(values).tolist() == expected


@pytest.mark.parametrize(
    ("max_head_fraction", "expected"),
    [(0, [1, 5, 20]), (0.24, [1, 5, 20]), (0.25, [1, 5, 15, 20])],
)
def test_a_head_above_max_head_fraction_is_the_last_class(max_head_fraction, expected):
    edges = find_head_tail_breaks([1, 1, 1, 2, 2, 3, 10, 20], max_head_fraction=max_head_fraction)
    assert edges.tolist() == expected


def test_weights_repeat_values_and_masked_values_are_ignored():
    values = np.ma.masked_invalid([-9, 1, 2, 3, np.nan, 10, 20, 99])
    weights = [0, 3, 2, 1, 5, 1, 1, 0]
    edges = find_head_tail_breaks(values, max_head_fraction=0.25, sample_weight=weights)
    assert edges.tolist() == [1, 5, 15, 20]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([], {}, "values is empty"),
        ([1, np.nan], {}, r"values\[1\] is nan"),
        ([[1, 2], [3, 4]], {}, "one column"),
        ([1, 2], {"max_head_fraction": 40}, "max_head_fraction.* from 0 to 1"),
    ],
)
def test_invalid_arguments_are_rejected(values, options, message):
    with pytest.raises(ValueError, match=message):
        find_head_tail_breaks(values, **options)

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_sample_image

from pykmeans import natural_breaks, otsu


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("container", [list, np.uint8, np.float32, pd.Series, pd.DataFrame])
def test_edges_are_the_minimum_and_the_maximum_of_each_class(container, backend):
    edges = natural_breaks(container([21, 1, 50, 4, 2, 20, 2]), 3, backend=backend)
    assert (edges.tolist(), edges.dtype) == ([1, 4, 21, 50], np.float64)


def test_k_may_be_one_or_the_distinct_value_count():
    assert natural_breaks([3, 1, 2], 1).tolist() == [1, 3]
    assert natural_breaks([3, 1, 2, 1], 3).tolist() == [1, 1, 2, 3]


def test_integer_weights_equal_repeated_values():
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=3000), rng.integers(0, 4, 3000)
    weighted = natural_breaks(values, 6, sample_weight=counts)
    assert weighted.tolist() == natural_breaks(np.repeat(values, counts), 6).tolist()


@pytest.mark.parametrize("offset", [1e9, -1e9])
def test_edges_are_translation_equivariant(offset):
    values = np.random.default_rng(0).normal(size=100_000) + offset - offset
    assert (natural_breaks(values + offset, 9) - offset == natural_breaks(values, 9)).all()


@pytest.mark.parametrize("outlier", [1e6, 1e15, 1e37, 1e300])
def test_outlier_gets_its_own_class_and_other_edges_are_unchanged(outlier):
    values = np.random.default_rng(0).normal(size=20_000)
    expected = [*natural_breaks(values, 5), outlier]
    assert natural_breaks(np.r_[values, outlier], 6).tolist() == expected


@pytest.mark.parametrize(
    ("values", "k", "message"),
    [
        ([1, np.nan, 2], 2, r"values\[1\] is nan"),
        ([1, 2, -np.inf], 2, r"values\[2\] is -inf"),
        ([], 2, "values is empty"),
        (5, 1, "one column"),
        ([[1, 2], [3, 4]], 2, r"one column of numbers, but has shape \(2, 2\)"),
        (["a", "b"], 2, "numeric"),
        (np.ma.masked_all(3), 2, "Every cell of values is masked"),
        (pd.DataFrame({"sales": [1, np.nan]}), 2, r"values\[1, 'sales'\] is nan"),
        (pd.Series(pd.to_datetime(["2024-01-01"])), 1, "Convert timestamps"),
        (range(2**31), 2, "at most 2,147,483,647 rows"),
        ([1, 1, 2, 2], 3, "only 2 distinct values"),
        ([1, 2], 10**12, "only 2 distinct values"),
        ([1, 2], 0, "'k' parameter"),
        ([1, 2], 1.5, "'k' parameter"),
        (np.arange(10**5), 5000, "5000 classes are too many"),
    ],
)
def test_natural_breaks_rejects_invalid_arguments(values, k, message):
    with pytest.raises(ValueError, match=message):
        natural_breaks(values, k)


def compute_within_class_cost(image, thresholds):
    classes = np.searchsorted(thresholds, image)
    return sum(np.var(image[classes == j]) * np.sum(classes == j) for j in np.unique(classes))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int64])
def test_otsu_equals_exhaustive_search(dtype):
    image = np.random.default_rng(0).binomial(24, [[0.2], [0.5], [0.8]], (3, 60)).astype(dtype)
    levels = np.unique(image).tolist()
    for candidates in [[a] for a in levels], [[a, b] for a in levels for b in levels if a < b]:
        expected = min(
            candidates, key=lambda thresholds: compute_within_class_cost(image, thresholds)
        )
        result = otsu(image, len(expected) + 1)
        assert (result.tolist(), result.dtype) == (expected, dtype)


def test_otsu_bins_floats_unless_nbins_is_none():
    image = [[0.0, 0.1], [0.9, 1.0]]
    assert otsu(image, nbins=4).tolist() == [0.125]
    assert otsu(image).tolist() == [25.5 / 256]
    assert otsu(image, nbins=None).tolist() == [0.1]


def test_otsu_breaks_ties_toward_the_lowest_threshold():
    assert otsu([0, 1, 2]).tolist() == [0]


@pytest.mark.parametrize(
    "image", [[7, 7], [0.5], [False, True], [1.0, np.nextafter(1, 2)], [-1.5e308, 1.5e308]]
)
def test_otsu_returns_the_lowest_level_of_one_or_two(image):
    assert otsu(image).tolist() == image[:1]


@pytest.mark.parametrize(
    ("image", "classes", "message"),
    [
        ([[0, 1], [np.nan, 2]], 2, r"image\[1, 0\] is nan"),
        (np.empty((0, 3), np.uint8), 2, "image is empty"),
        ([0, 1, 1], 3, "only 2 distinct"),
        ([0, 1], 1, "'classes' parameter"),
    ],
)
def test_otsu_rejects_invalid_arguments(image, classes, message):
    with pytest.raises(ValueError, match=message):
        otsu(image, classes)


@pytest.mark.parametrize("hot_value", [5, 50, 500, 1e30])
def test_otsu_separates_two_modes_beside_a_hot_pixel(hot_value):
    expected_classes = np.repeat([0, 1, 2], [200, 200, 1])
    image = np.random.default_rng(0).normal(np.take([0.1, 0.3, hot_value], expected_classes), 0.01)
    assert np.searchsorted(otsu(image, 3), image).tolist() == expected_classes.tolist()


def test_otsu_names_nbins_if_too_few_of_the_requested_bins_have_pixels():
    with pytest.raises(ValueError, match="only 2 of nbins=256 bins"):
        otsu([0.1, 0.2, 0.3, 500], 3, nbins=256)


@pytest.mark.parametrize("no_data", [255, -9999.0, np.nan])
def test_masked_values_are_ignored(no_data):
    values = np.ma.masked_array([10, no_data, 12, 60, 62], [0, 1, 0, 0, 0])
    assert otsu(values, nbins=None).tolist() == [12]
    assert natural_breaks(values, 2).tolist() == [10, 12, 62]
    weights = np.ma.masked_array([0, -1, 1, 1, 1], values.mask)
    assert natural_breaks(values, 2, sample_weight=weights).tolist() == [12, 12, 62]
    with pytest.raises(ValueError, match=r"sample_weight has masked cells.* row 3"):
        natural_breaks(values, 2, sample_weight=weights[::-1])


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_otsu_uses_256_bins_on_a_photograph(classes):
    gray = load_sample_image("china.jpg")[::4, ::4].mean(axis=2) / 255
    assert otsu(gray, classes).tolist() == otsu(gray, classes, nbins=256).tolist()

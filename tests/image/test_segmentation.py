"""The regions of `image.segment`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pykmeans.image import segment


def test_position_separates_two_regions_of_the_same_color():
    image = np.zeros((10, 60), np.uint8)
    image[:, :20] = image[:, 40:] = 255
    labels = segment(image, 3).indices
    assert [len(np.unique(stripe)) for stripe in np.hsplit(labels, 3)] == [1, 1, 1]
    assert len(np.unique(labels)) == 3
    assert_array_equal(segment(image, 3, compactness=0).to_array(), image)


@pytest.mark.parametrize("has_hot_pixel", [False, True])
@pytest.mark.parametrize(
    ("dtype", "background", "foreground", "hot_value"),
    [
        (np.uint16, 640, 3200, 65535),
        (np.uint16, 30_000, 30_200, 65535),
        (np.int16, -1000, 40, 32767),
        (np.float32, 1e-9, 3e-9, 1),
        (np.float64, 1e12, 1e12 + 1, 1e30),
        (np.float64, -1e308, 1e308, 1.7e308),
    ],
)
def test_regions_follow_an_edge_in_any_range(
    dtype, background, foreground, hot_value, has_hot_pixel
):
    rows, columns = np.mgrid[:48, :48]
    is_foreground = (rows - 26) ** 2 + (columns - 20) ** 2 < 180
    image = np.where(is_foreground, foreground, background).astype(dtype)
    if has_hot_pixel:
        image[26, 20] = hot_value
    regions = segment(image, 9)
    assert not set(regions.indices[is_foreground]) & set(regions.indices[~is_foreground])
    assert np.isclose(regions.to_array()[0, 0], background, rtol=1e-6, atol=0)


def test_the_usual_encodings_of_a_photograph_give_the_same_regions(thumbnail):
    expected = segment(thumbnail, 12).indices
    for image in (thumbnail / 255, thumbnail.astype(float), thumbnail * np.uint16(257)):
        assert_array_equal(segment(image, 12).indices, expected)

"""The conversion of results to arrays and to Pillow images."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pykmeans.image import quantize, segment


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, ">u2", np.int64, np.float32, float, bool])
@pytest.mark.parametrize("channel_shape", [(), (1,), (2,), (3,), (4,)])
def test_image_of_at_most_k_colors_is_reproduced_exactly(dtype, channel_shape):
    image = np.random.default_rng(0).integers(0, 2, (9, 7, *channel_shape)).astype(dtype)
    if channel_shape in [(2,), (4,)]:
        # A transparent pixel loses its color.
        image[image[..., -1] == 0] = 0
    assert_array_equal(quantize(image, 16).to_array(), image)
    regions = segment(image, 3)
    assert regions.to_array().shape == image.shape
    assert regions.to_image().size == (7, 9)


def test_palette_of_more_than_256_colors_gives_an_rgb_image(thumbnail):
    assert segment(thumbnail, 300).to_image().mode == "RGB"


@pytest.mark.parametrize(
    ("values", "expected_levels"),
    [
        (np.uint16([819, 4095]), [51, 255]),
        (np.float32([0.2, 0.6]), [51, 153]),
        (np.float32([51, 153]), [51, 153]),
        (np.float32([1e-9, 2e-9, 6e-9]), [0, 51, 255]),
        (np.uint16([30_000, 30_020, 30_100]), [0, 51, 255]),
        (np.int16([-1000, -800, 0]), [0, 51, 255]),
        (np.float32([0.2]), [51]),
    ],
)
def test_to_image_maps_the_range_of_the_values_to_8_bits(values, expected_levels):
    image = quantize(values[None], 3).to_image()
    assert np.asarray(image.convert("L")).tolist() == [expected_levels]

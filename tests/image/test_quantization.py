"""The palettes of `image.quantize`."""

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image

from pykmeans.image import quantize


def test_error_is_below_pillows_and_each_pixel_gets_its_nearest_color(photo, thumbnail):
    result = quantize(photo, 16)
    median_cut = Image.fromarray(photo).quantize(16, Image.Quantize.MEDIANCUT).convert("RGB")
    error, median_cut_error = (
        np.square(np.asarray(image, float) - photo).mean()
        for image in (result.to_array(), median_cut)
    )
    assert error < 0.9 * median_cut_error
    distances = np.square(thumbnail[:, :, None].astype(int) - result.palette).sum(axis=3)
    assert_array_equal(result.indices[::12, ::12], distances.argmin(axis=2))


def test_transparent_pixels_share_one_palette_entry(thumbnail):
    image = np.dstack([thumbnail, np.zeros(thumbnail.shape[:2], np.uint8)])
    image[0, :2] = [255, 0, 0, 255], [0, 0, 255, 128]
    result = quantize(image, 3).to_array()
    assert_array_equal(result[0, :2], image[0, :2])
    assert not result[1:].any()
    assert quantize(image[1:], 3).palette.tolist() == [[0, 0, 0, 0]]

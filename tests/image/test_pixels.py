"""The input images that are accepted, and the errors for those that are not."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from pykmeans.image import quantize, segment


def test_16_bit_values_are_not_clipped():
    gray = np.array([[1000, 1002, 60000, 60004]], np.uint16)
    result = quantize(Image.fromarray(gray), 2)
    assert result.to_array().tolist() == [[1001, 1001, 60002, 60002]]
    assert np.asarray(result.to_image().convert("L")).tolist() == [[4, 4, 233, 233]]


def test_exif_orientation_is_applied():
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.array([[0, 50, 100]], np.uint8)).save(file, "PNG", exif=exif)
    assert quantize(Image.open(file), 3).to_array().tolist() == [[0], [50], [100]]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "YCbCr", "I", "F"])
def test_each_pillow_mode_is_quantized_with_a_low_error(thumbnail, mode):
    image = Image.fromarray(thumbnail).convert(mode)
    result = quantize(image, 64).to_image()
    assert result.mode == "P"
    errors = np.asarray(result.convert("RGB"), float) - np.asarray(image.convert("RGB"))
    assert np.square(errors).mean() < 60


@pytest.mark.parametrize("function", [quantize, segment])
@pytest.mark.parametrize(
    ("image", "k", "message"),
    [
        ("photo.jpg", 2, "not str"),
        (np.zeros((3, 8, 8)), 2, r"shape \(3, 8, 8\)"),
        (np.zeros((0, 4)), 2, "shape"),
        ([[0, np.nan]], 2, "row 0, column 1"),
        (np.full((2, 2, 4), 255.0), 2, "Alpha.* from 0 to 1 .* to 255"),
        (np.ma.masked_all((2, 2)), 2, "Every pixel of the image is masked"),
        (np.broadcast_to(0.0, (2**16, 2**15)), 2, "at most 2,147,483,647 pixels"),
        (np.zeros((4, 4, 3), np.uint8), 0, "'k' parameter"),
    ],
)
def test_invalid_input_is_rejected(function, image, k, message):
    with pytest.raises(ValueError, match=message):
        function(image, k)


@pytest.mark.parametrize("function", [quantize, segment])
@pytest.mark.parametrize("no_data", [-9999, np.nan])
@pytest.mark.parametrize("container", [np.ma.asarray, list])
def test_masked_pixels_take_no_color_and_stay_masked(function, no_data, container):
    values = [[10, 12, no_data], [240, 242, no_data]]
    result = function(container(np.ma.masked_array(values, [[0, 0, 1]] * 2)), 2)
    assert sorted(result.palette) == [11, 241]
    assert result.to_array().tolist() == [[11, 11, None], [241, 241, None]]
    assert np.asarray(result.to_image().convert("RGBA"))[:, 1:, 2:].tolist() == [
        [[11, 255], [0, 0]],
        [[241, 255], [0, 0]],
    ]


@pytest.mark.parametrize("function", [quantize, segment])
def test_a_pixel_with_one_masked_channel_is_masked_beside_transparent_pixels(function):
    image = np.ma.masked_equal([[[10, 255], [99, 255], [50, 0], [20, 255]]], 99)
    assert function(image, 2).to_array().tolist() == [[[15, 255], [None] * 2, [0, 0], [15, 255]]]


def test_alpha_has_the_bit_depth_of_a_12_bit_image():
    image = np.array([[[4095, 4095], [819, 819]]], np.uint16)
    pixels = np.asarray(quantize(image, 2).to_image().convert("RGBA"))
    assert pixels[0, :, 2:].tolist() == [[255, 255], [51, 51]]

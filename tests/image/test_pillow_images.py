"""The color space, the resolution and the orientation of a Pillow image."""

import io
import pickle
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import IFDRational

from pykmeans.image import quantize, segment

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def save_and_open(image, image_format="PNG", **options):
    """Return `image` as read back from a file that was saved with `options`."""
    image.save(file := io.BytesIO(), image_format, **options)
    return Image.open(file)


@pytest.mark.parametrize("function", [quantize, segment])
def test_the_saved_result_has_the_color_space_and_the_resolution_of_the_source(function):
    chunks = PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 55_556))
    chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000))
    options = {"pnginfo": chunks, "icc_profile": SRGB_PROFILE, "dpi": (254, 127)}
    source = save_and_open(Image.fromarray(PIXELS), **options)
    result = pickle.loads(pickle.dumps(function(source, 2)))
    _, palette = result
    image = result._replace(palette=palette // 2).to_image()
    assert save_and_open(image).info == source.info
    assert save_and_open(image, dpi=(508, 508)).info["dpi"] == (508, 508)


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_a_gray_profile_stays_on_a_gray_image(mode):
    profile = SRGB_PROFILE[:16] + b"GRAY" + SRGB_PROFILE[20:]
    source = save_and_open(Image.fromarray(PIXELS).convert(mode), icc_profile=profile)
    result = save_and_open(quantize(source, 6).to_image())
    assert (result.mode, result.info["icc_profile"]) == (mode, profile)
    assert_array_equal(result, source)


def test_the_profile_of_a_cmyk_image_is_not_attached_to_rgb():
    source = Image.new("CMYK", (2, 2), (255, 0, 0, 0))
    source.info["icc_profile"] = b"unreadable"
    result = quantize(source, 2)
    assert (result.palette.tolist(), result.info) == ([[0, 255, 255]], {})


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_each_orientation_is_applied_as_pillow_does(image_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    source, copy = (save_and_open(Image.fromarray(PIXELS), image_format, exif=exif) for _ in "ab")
    assert_array_equal(quantize(source, 6).to_array(), ImageOps.exif_transpose(copy))


def test_a_quarter_turn_swaps_the_resolutions_despite_a_mistyped_exif_entry():
    entries = struct.pack("<HHI4sHHI4s", 274, 3, 1, b"\6", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    result = quantize(save_and_open(Image.fromarray(PIXELS), "JPEG", exif=exif, dpi=(72, 96)), 2)
    assert (result.indices.shape, result.info["dpi"]) == ((3, 2), (96, 72))


@pytest.mark.parametrize("exif", [b"Exif\0\0not TIFF", b"Exif\0\0II*\0\x08"])
def test_unreadable_exif_is_ignored(exif):
    source = save_and_open(Image.fromarray(PIXELS), exif=exif)
    assert_array_equal(quantize(source, 6).to_array(), PIXELS)


@pytest.mark.parametrize("dpi", [(IFDRational(0, 0),) * 2, (0, 0), (-1, 72), (4e9, 72), 72])
def test_a_resolution_that_png_cannot_store_is_dropped(dpi):
    source = Image.fromarray(PIXELS)
    source.info["dpi"] = dpi
    assert "dpi" not in save_and_open(quantize(source, 2).to_image()).info


def test_a_profile_of_another_color_space_is_applied_and_dropped():
    source = Image.new("RGB", (1, 1), (200, 40, 90)).convert("LAB")
    source.info["icc_profile"] = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    result = quantize(source, 2)
    assert result.palette.tolist() == [pytest.approx([200, 40, 90], abs=3)]
    assert "icc_profile" not in result.info

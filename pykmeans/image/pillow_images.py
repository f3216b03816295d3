"""Reads and builds Pillow images, with the metadata that says how to display their values."""

import io
import struct
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.checks import require_row_limit

if TYPE_CHECKING:
    from PIL.Image import Image

EXIF_ORIENTATION_TAG = 0x0112
# The member of `Image.Transpose` that makes an image upright, for each EXIF orientation.
TRANSPOSE_BY_ORIENTATION = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
COLOR_SPACE_KEYS = ("icc_profile", "gamma", "chromaticity", "srgb")
# PNG stores a resolution as 31 bits of pixels per meter.
MAX_DPI = 0.0254 * (2**31 - 1)
# PNG stores gamma and chromaticities as multiples of the inverse of this.
PNG_FIXED_POINT_SCALE = 100_000


def read_pillow_image(image: Image) -> tuple[NDArray[Any], dict[str, Any]]:
    """The upright pixels of `image`, and the entries of `image.info` that describe them."""
    from PIL.Image import Transpose

    require_row_limit(image.width * image.height, "image", "pixels")
    # Loading a TIFF file applies its orientation, and removes the tag.
    image.load()
    info = {key: image.info[key] for key in COLOR_SPACE_KEYS if image.info.get(key) is not None}
    if is_valid_dpi(dpi := image.info.get("dpi", ())):
        info["dpi"] = tuple(map(float, dpi))
    # `ImageOps.exif_transpose` also rewrites the EXIF block, which fails on a mistyped entry.
    if transpose := TRANSPOSE_BY_ORIENTATION.get(orientation := read_orientation(image)):
        image = image.transpose(Transpose[transpose])
        if orientation >= 5 and "dpi" in info:
            info["dpi"] = info["dpi"][::-1]
    # These modes become RGB, which their profile does not describe.
    if image.mode in ("CMYK", "LAB") and (profile := info.pop("icc_profile", None)):
        image = convert_to_srgb(image, profile)
    return convert_to_channels(image), info


def is_valid_dpi(dpi: Any) -> bool:
    """Whether `dpi` is two resolutions that a PNG file can store. TIFF's 0/0 is read as NaN."""
    return np.shape(dpi) == (2,) and all(
        isinstance(value, Real) and 0 < float(value) < MAX_DPI for value in dpi
    )


def read_orientation(image: Image) -> Any:
    """The EXIF orientation of `image`. As in a viewer, an unreadable EXIF block means upright."""
    with suppress(SyntaxError, ValueError, OSError, struct.error):
        return image.getexif().get(EXIF_ORIENTATION_TAG)
    return None


def convert_to_srgb(image: Image, profile: bytes) -> Image:
    """`image` converted from the ICC `profile` to sRGB. As in a viewer, a bad one is ignored."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        srgb = ImageCms.createProfile("sRGB")
        return (
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        )
    return image


def convert_to_channels(image: Image) -> NDArray[Any]:
    """`image` as a gray or RGB array, with alpha if it has transparency."""
    # `Image.convert` would clip the integer and float modes to 8 bits.
    if image.mode.startswith(("I", "F")):
        array = np.asarray(image)
        if image.mode == "I" and 0 <= array.min() <= array.max() < 2**16:
            array = array.astype(np.uint16)
        if array.itemsize == 2 and "transparency" in image.info:
            alpha = np.where(array == image.info["transparency"], 0, 2**16 - 1)
            return np.dstack([array, alpha]).astype(np.uint16)
        return array
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if image.has_transparency_data else ""
    return np.asarray(image if image.mode == mode else image.convert(mode))


def build_pillow_image(
    indices: NDArray[Any], colors: NDArray[np.uint8], info: Mapping[str, Any]
) -> Image:
    """The image of the RGB or RGBA `colors[indices]`, whose `save` writes the metadata `info`."""
    from PIL import Image

    # The header of an ICC profile names its color space. A gray one is invalid on a palette.
    if info.get("icc_profile", b"")[16:20] == b"GRAY":
        image = Image.fromarray(colors[:, 2 if colors.shape[1] == 3 else slice(2, 4)][indices])
    elif len(colors) > 256:
        image = Image.fromarray(colors[indices])
    else:
        image = Image.fromarray(indices.astype(np.uint8, copy=False))
        image.putpalette(colors.tobytes(), "RGBA"[: colors.shape[1]])
    if info:
        image.info.update(info.items())
        # Pillow's writers ignore most of `info`, and `encoderinfo` would override the caller.
        image.save = partial(image.save, **build_save_options(info))  # type: ignore[method-assign]
    return image


def build_save_options(info: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments with which `Image.save` writes `info`."""
    from PIL.PngImagePlugin import PngInfo

    chunks = PngInfo()
    for chunk_type, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            values = np.rint(np.multiply(info[key], PNG_FIXED_POINT_SCALE))
            chunks.add(chunk_type, np.array(values, ">u4").tobytes())
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    return {key: info[key] for key in ("icc_profile", "dpi") if key in info} | {"pnginfo": chunks}

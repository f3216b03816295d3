"""Conversions between color representations.

Each array has one row per color, and 1 to 4 channels: gray, gray and alpha, RGB or RGBA.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# From linear sRGB to CIE XYZ, relative to the D65 white point.
RGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)
RGB_TO_XYZ /= RGB_TO_XYZ.sum(axis=1, keepdims=True)
# From the cube roots of X, Y and Z to L* + 16, a* and b*.
XYZ_ROOTS_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
# White at the bit depths of image sensors and files.
INTEGER_WHITE_LEVELS = tuple(2**bit_count - 1 for bit_count in (8, 10, 12, 14, 16))
# One in this many values at each end, such as hot and dead pixels, is outside the channel range.
VALUES_PER_OUTLIER = 1000


def has_alpha(colors: NDArray[Any]) -> bool:
    """Whether `colors`, with one pixel per row, has an alpha channel: 2 or 4 columns."""
    return colors.shape[1] in (2, 4)


def find_white_level(max_value: float, dtype: np.dtype[Any]) -> int | None:
    """The least usual value of white that is at least `max_value`, or None if there is none."""
    levels = (1, *INTEGER_WHITE_LEVELS) if dtype.kind in "bf" else INTEGER_WHITE_LEVELS
    return next((level for level in levels if level >= max_value), None)


def find_opaque_alpha(colors: NDArray[Any]) -> int:
    """The alpha of an opaque pixel: 1 for floats, the white level for uint16, and otherwise 255.

    Other integer types count as 8-bit, because NumPy converts a list to int64.
    """
    if colors.dtype == np.uint16 and has_alpha(colors):
        return find_white_level(colors.max(), colors.dtype) or 2**16 - 1
    return 1 if colors.dtype.kind in "bf" else 255


def premultiply_alpha(colors: NDArray[Any], opaque_alpha: int) -> NDArray[Any]:
    """`colors` with each color channel multiplied by alpha / `opaque_alpha`."""
    if not has_alpha(colors):
        return colors
    premultiplied = colors.astype(np.promote_types(colors.dtype, np.float32))
    premultiplied[:, :-1] *= premultiplied[:, -1:] / opaque_alpha
    return premultiplied


def unpremultiply_alpha(
    premultiplied: NDArray[Any], opaque_alpha: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Invert `premultiply_alpha`, and round the colors to the image's `dtype`."""
    colors = premultiplied.astype(np.float64)
    if has_alpha(colors):
        opacity = colors[:, -1:] / opaque_alpha
        colors[:, :-1] /= np.where(opacity > 0, opacity, 1)
    if dtype.kind in "iu":
        # The maximum of a 64-bit integer type rounds up to a float that the type cannot hold.
        colors = colors.clip(max=np.nextafter(float(np.iinfo(dtype).max), 0))
    return (colors if dtype.kind == "f" else np.rint(colors)).astype(dtype)


def compute_channel_range(colors: NDArray[Any], min_contrast: float) -> tuple[float, float]:
    """The values of black and white. Beyond 8 bits, the dtype does not determine them.

    They are 0 and a usual white level if `colors` span the fraction `min_contrast` of that range.
    Otherwise they are the extremes of `colors`. Outliers and transparent colors do not count.
    """
    if colors.dtype == np.uint8:
        return 0, 255
    if has_alpha(colors):
        colors = colors[colors[:, -1] > 0, :-1] if colors[:, -1].any() else colors
    ranks = [outlier_count := colors.size // VALUES_PER_OUTLIER, colors.size - 1 - outlier_count]
    low, high = map(float, np.partition(colors, ranks, axis=None)[ranks])
    if low == high:
        low, high = float(colors.min()), float(colors.max())
    white = find_white_level(high, colors.dtype)
    if white and low >= 0 and (low == high or high - low >= min_contrast * white):
        return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def normalize_channels(
    colors: NDArray[Any], channel_range: tuple[float, float], opaque_alpha: int
) -> NDArray[Any]:
    """`colors` as float32 from 0 to 1, clipped to `channel_range`, which is black and white."""
    black, white = channel_range
    values = colors.astype(np.promote_types(colors.dtype, np.float32)).clip(black, white)
    # Scaling by a power of two is exact, and keeps the differences from overflowing.
    scale = 0.5 if white - black > float(np.finfo(values.dtype).max) else 1
    values = (values * scale - black * scale) / (white * scale - black * scale)
    normalized: NDArray[Any] = values.astype(np.float32, copy=False)
    if has_alpha(colors):
        normalized[:, -1] = colors[:, -1] / opaque_alpha
    return normalized


def convert_to_lab(normalized: NDArray[Any]) -> NDArray[Any]:
    """The CIELAB coordinates of the sRGB colors `normalized`, whose channels are from 0 to 1.

    Gray gives only the lightness L*, and alpha is scaled to its range of 100. The constant −16 of
    L* is omitted, because it changes no distance.
    """
    srgb = normalized[:, :-1] if has_alpha(normalized) else normalized
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    if is_rgb := srgb.shape[1] == 3:
        linear = linear @ RGB_TO_XYZ.T.astype(np.float32)
    roots = np.where(linear > (6 / 29) ** 3, np.cbrt(linear), linear * (841 / 108) + 4 / 29)
    lab = roots @ XYZ_ROOTS_TO_LAB.T.astype(np.float32) if is_rgb else 116 * roots
    return np.hstack([lab, 100 * normalized[:, -1:]]) if has_alpha(normalized) else lab

"""Converts an input image to validated rows of pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.checks import require_row_limit
from pykmeans.arrays.convert import convert_keeping_mask, convert_to_numbers, resolve_input
from pykmeans.arrays.frames import is_frame
from pykmeans.arrays.masks import split_mask
from pykmeans.image.color import find_opaque_alpha, has_alpha
from pykmeans.image.paletted import Paletted
from pykmeans.image.pillow_images import read_pillow_image


class VisiblePixels(NamedTuple):
    """The pixels of an image to cluster, and what is needed to turn their labels into an image."""

    colors: NDArray[Any]
    """One row for each pixel that is neither masked nor transparent, in native byte order."""
    image_shape: tuple[int, ...]
    is_visible: NDArray[np.bool_] | None
    """For each pixel in row-major order, whether it is in `colors`. None if all are."""
    mask: NDArray[np.bool_] | None
    """For each pixel, whether any of its channels is masked. None if none is."""
    has_transparent_entry: bool
    """Whether fully transparent pixels were left out. They take one palette entry."""
    opaque_alpha: int
    info: dict[str, Any]
    """As in `Paletted`."""

    def build_paletted(self, labels: NDArray[Any], palette: NDArray[Any]) -> Paletted:
        """The image in which the visible pixels have the colors `palette[labels]`."""
        if self.has_transparent_entry:
            palette = np.vstack([palette, np.zeros_like(palette[:1])])
        index_dtype = np.min_scalar_type(len(palette) - 1)
        if self.is_visible is None:
            indices = labels.astype(index_dtype)
        else:
            indices = np.full(len(self.is_visible), len(palette) - 1, index_dtype)
            indices[self.is_visible] = labels
        if self.mask is not None:
            indices = np.ma.masked_array(indices, self.mask)
        shape = self.image_shape
        result = Paletted(indices.reshape(shape[:2]), palette.reshape(-1, *shape[2:]))
        result.info = self.info
        return result


def read_visible_pixels(image: Any, palette_size: int) -> VisiblePixels:
    """Validate the user's `image`, and select the pixels to cluster.

    Masked pixels are left out. So are fully transparent ones, if `palette_size` leaves an entry for
    them and some pixel is visible.
    """
    image, info = read_pillow_image(image) if hasattr(image, "getexif") else (image, {})
    array, mask = validate_image(image)
    colors = array.reshape(array.shape[0] * array.shape[1], -1)
    is_visible = None
    if mask is not None:
        mask = mask.reshape(colors.shape).any(axis=1)
        if mask.all():
            raise ValueError("Every pixel of the image is masked in at least one channel.")
        is_visible = ~mask
        colors = colors.compress(is_visible, axis=0)

    opaque_alpha, has_transparent_entry = find_opaque_alpha(colors), False
    if has_alpha(colors):
        require_alpha_range(colors[:, -1], opaque_alpha)
        has_opacity = colors[:, -1] > 0
        if not has_opacity.any():
            colors = np.zeros_like(colors)
        elif has_transparent_entry := palette_size > 1 and not has_opacity.all():
            colors = colors.compress(has_opacity, axis=0)
            if is_visible is None:
                is_visible = has_opacity
            else:
                is_visible[is_visible.nonzero()] = has_opacity
    return VisiblePixels(
        colors, array.shape, is_visible, mask, has_transparent_entry, opaque_alpha, info
    )


def validate_image(image: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """`image` as a finite array of shape (height, width[, channels]), and its mask or None."""
    source = resolve_input(image, "image")
    source = source if is_frame(source) else convert_keeping_mask(source, "image")
    shape = source.shape
    if len(shape) not in (2, 3) or 0 in shape or (len(shape) == 3 and shape[2] > 4):
        raise ValueError(
            "The image must be a Pillow image, or an array of shape (height, width) or "
            f"(height, width, 1 to 4 channels), not {type(image).__name__} of shape {shape}."
        )
    require_row_limit(shape[0] * shape[1], "image", "pixels")
    array, mask = split_mask(convert_to_numbers(source, "image"))
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0][:2]
        raise ValueError(
            f"The image has NaN or infinity at row {row}, column {column}. To leave such pixels "
            "out, pass np.ma.masked_invalid(image)."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False), mask


def require_alpha_range(alpha: NDArray[Any], opaque_alpha: int) -> None:
    """Raise ValueError unless each value of the channel `alpha` is from 0 to `opaque_alpha`."""
    if not 0 <= alpha.min() <= alpha.max() <= opaque_alpha:
        raise ValueError(
            f"Alpha, the last channel, must be from 0 to {opaque_alpha} in an image of dtype "
            f"{alpha.dtype}, but it is from {alpha.min()} to {alpha.max()}."
        )

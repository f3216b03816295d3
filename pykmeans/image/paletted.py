"""The result of quantization and segmentation."""

from collections import namedtuple
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.masks import split_mask
from pykmeans.image.color import (
    compute_channel_range,
    find_opaque_alpha,
    has_alpha,
    normalize_channels,
)
from pykmeans.image.pillow_images import build_pillow_image

if TYPE_CHECKING:
    from PIL.Image import Image

# A palette that would get fewer than 16 of the 256 levels is stretched.
MIN_DISPLAY_CONTRAST = 1 / 16


class Paletted(namedtuple("Paletted", ["indices", "palette"])):
    """An image as a palette of colors, and an index into the palette for each pixel.

    It unpacks as ``indices, palette``.
    """

    indices: NDArray[Any]
    """Of shape (height, width). A masked array if the image has masked pixels."""
    palette: NDArray[Any]
    """Of shape (colors, channels), or (colors,) for an image without a channel axis."""
    info: Mapping[str, Any] = MappingProxyType({})
    """The color space and the resolution of a Pillow image, under the keys of `Image.info`."""

    def _replace(self, **fields: Any) -> Self:
        """A copy with the given `indices` or `palette`, and the same `info`."""
        result = super()._replace(**fields)
        result.info = dict(self.info)
        return result

    __replace__ = _replace

    def to_array(self) -> NDArray[Any]:
        """The image as an array, with the dtype, the channels and the mask of the original."""
        indices, mask = split_mask(self.indices)
        pixels: NDArray[Any] = self.palette.take(indices, axis=0)
        if mask is None:
            return pixels
        masked_pixels = np.ma.masked_array(pixels)
        masked_pixels[mask] = np.ma.masked
        return masked_pixels

    def to_image(self) -> Image:
        """A Pillow image with 8 bits per channel, of mode "P" if it has at most 256 colors.

        Its `save` writes `info`. Masked pixels are transparent. A gray ICC profile needs mode "L".
        """
        palette = self.palette.reshape(len(self.palette), -1)
        channel_range = compute_channel_range(palette, MIN_DISPLAY_CONTRAST)
        normalized = normalize_channels(palette, channel_range, find_opaque_alpha(palette))
        if normalized.shape[1] < 3:
            gray = normalized[:, :1]
            normalized = np.hstack([gray, gray, normalized])
        colors = np.rint(255 * normalized).astype(np.uint8)
        indices, mask = split_mask(self.indices)
        if mask is not None:
            if not has_alpha(colors):
                colors = np.insert(colors, 3, 255, axis=1)
            indices = np.where(mask, np.int32(len(colors)), indices)
            colors = np.insert(colors, len(colors), 0, axis=0)
        return build_pillow_image(indices, colors, self.info)

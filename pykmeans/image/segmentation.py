"""Image segmentation: k-means on the CIELAB color and the position of each pixel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.algorithms.generators import resolve_generator
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.scratch import iterate_blocks
from pykmeans.float_mode import use_default_float_mode
from pykmeans.image.color import (
    compute_channel_range,
    convert_to_lab,
    normalize_channels,
    premultiply_alpha,
    unpremultiply_alpha,
)
from pykmeans.image.jobs import create_plusplus_job
from pykmeans.image.paletted import Paletted
from pykmeans.image.pixels import VisiblePixels, read_visible_pixels
from pykmeans.validation.parameters import validate_backend, validate_count, validate_non_negative

# The centers are fitted on at most this many pixels, or on 8 per cluster if that is more.
SAMPLE_SIZE = 250_000
# After a fit on a sample, the pixels are labeled in blocks of this size, to limit the memory.
BLOCK_PIXELS = 1 << 18
# An image of more than 8 bits that spans less of its nominal range is stretched.
MIN_CONTRAST = 1 / 2


@use_default_float_mode
def segment(
    image: Any,
    k: int,
    *,
    compactness: float = 20.0,
    random_state: Any = 0,
    n_threads: int | None = None,
) -> Paletted:
    """Partition `image` into at most `k` regions of pixels that are close in color and position.
    The palette holds the mean color of each region. A region need not be connected.

    `image` is as for `quantize`. A distance of one region's typical side length counts as
    `compactness` units of CIELAB, in which black and white are 100 apart. With `compactness=0`,
    only color counts. Unless the dtype is uint8, black and white are inferred from the values, so
    12-bit samples and floats of any range need no scaling.

    >>> segment(np.array([[0, 0, 255, 255]], np.uint8), 2).to_array().tolist()
    [[0, 0, 255, 255]]
    """
    k, backend = validate_count("k", k), validate_backend("rust", n_threads)
    compactness = validate_non_negative("compactness", compactness)
    pixels = read_visible_pixels(image, k)
    pixel_count, is_visible = len(pixels.colors), pixels.is_visible
    k = min(k - pixels.has_transparent_entry, pixel_count)
    flat_indices = np.arange(pixel_count) if is_visible is None else np.flatnonzero(is_visible)
    position_scale = compactness / math.sqrt(pixel_count / k)
    channel_range = compute_channel_range(pixels.colors, MIN_CONTRAST)

    def compute_features(selection: slice | NDArray[np.intp]) -> NDArray[Any]:
        """For each pixel in `selection`, its CIELAB color and its scaled row and column."""
        positions = np.column_stack(np.divmod(flat_indices[selection], pixels.image_shape[1]))
        colors = pixels.colors[selection]
        lab = convert_to_lab(normalize_channels(colors, channel_range, pixels.opaque_alpha))
        return convert_to_dense(np.hstack([lab, positions * position_scale], dtype=np.float32))

    generator, sample_size = resolve_generator(random_state), max(SAMPLE_SIZE, 8 * k)
    if is_sampled := pixel_count > sample_size:
        sample_indices = (generator.random(sample_size) * pixel_count).astype(np.intp)
        features = compute_features(np.sort(sample_indices))
    else:
        features = compute_features(slice(None))
    if not compactness:
        k = min(k, len(np.unique(features, axis=0)))
    result = backend.fit(features, None, create_plusplus_job(k, 1, generator))
    labels = result.labels
    if is_sampled:
        blocks = iterate_blocks((pixel_count,), BLOCK_PIXELS)
        labels = np.concatenate(
            [backend.predict(compute_features(block), result.centers) for block in blocks]
        )
    palette, palette_indices = compute_mean_colors(pixels, labels, k)
    return pixels.build_paletted(palette_indices, palette)


def compute_mean_colors(
    pixels: VisiblePixels, labels: NDArray[Any], k: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean color of each non-empty cluster, and `labels` renumbered to index those colors."""
    sizes = np.bincount(labels, minlength=k)
    is_nonempty = sizes > 0
    channels = premultiply_alpha(pixels.colors, pixels.opaque_alpha).T
    # Scaling by a power of two is exact, and keeps the sum of 2³¹ floats from overflowing.
    scale = 2.0**-32 if float(np.abs(channels).max()) > 2.0**990 else 1.0
    sums = np.column_stack(
        [np.bincount(labels, np.multiply(channel, scale, dtype=float), k) for channel in channels]
    )
    means = sums[is_nonempty] / sizes[is_nonempty, None] / scale
    means = unpremultiply_alpha(means, pixels.opaque_alpha, pixels.colors.dtype)
    return means, (np.cumsum(is_nonempty) - 1)[labels]

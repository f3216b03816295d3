"""Color quantization: k-means on the distinct colors of an image, weighted by pixel count."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.algorithms.generators import RandomGenerator, resolve_generator
from pykmeans.algorithms.sampling import draw_coreset
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.distinct_rows import find_run_starts
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.float_mode import use_default_float_mode
from pykmeans.image.color import premultiply_alpha, unpremultiply_alpha
from pykmeans.image.jobs import TOLERANCE, create_plusplus_job
from pykmeans.image.paletted import Paletted
from pykmeans.image.pixels import read_visible_pixels
from pykmeans.validation.parameters import validate_backend, validate_count

# Restarts are compared on a sample of this many colors, or of 8 per cluster if that is more.
SAMPLE_SIZE = 16_000


@use_default_float_mode
def quantize(
    image: Any, k: int, *, random_state: Any = 0, n_threads: int | None = None
) -> Paletted:
    """Reduce `image` to at most `k` colors with a low squared error. Each pixel gets the nearest.

    `image` is a Pillow image, or an array of shape (height, width) or (height, width, channels):
    gray, gray and alpha, RGB or RGBA. Colors are premultiplied by alpha, and fully transparent
    pixels stay transparent. Masked pixels are left out, and stay masked. An image that has at most
    `k` colors is reproduced exactly.

    >>> quantize(np.array([[0, 2], [200, 210]], np.uint8), 2).to_array().tolist()
    [[1, 1], [205, 205]]
    """
    k, backend = validate_count("k", k), validate_backend("rust", n_threads)
    pixels = read_visible_pixels(image, k)
    k -= pixels.has_transparent_entry

    def convert_colors(colors: NDArray[Any]) -> NDArray[Any]:
        """`colors` as the rows that are clustered."""
        return convert_to_dense(premultiply_alpha(colors, pixels.opaque_alpha))

    palette, pixel_counts = count_distinct_colors(pixels.colors)
    if len(palette) > k:
        generator = resolve_generator(random_state)
        centers = fit_centers(backend, convert_colors(palette), pixel_counts, k, generator)
        palette = unpremultiply_alpha(centers, pixels.opaque_alpha, palette.dtype)
    centers = convert_colors(palette)
    labels = backend.predict(
        convert_colors(pixels.colors), centers.astype(get_center_dtype(centers))
    )
    return pixels.build_paletted(labels, palette)


def count_distinct_colors(pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct rows of `pixels`, and the number of pixels that have each."""
    channel_count = pixels.shape[1]
    bytes_per_pixel = channel_count * pixels.itemsize
    if bytes_per_pixel > 8:
        sorted_pixels = pixels[np.lexsort(pixels.T)]
        run_starts = find_run_starts(sorted_pixels)
        return sorted_pixels[run_starts], np.diff(run_starts, append=len(pixels))
    # Pixels that are packed into one integer each sort many times faster than rows.
    keys = np.zeros(len(pixels), "<u4" if bytes_per_pixel <= 4 else "<u8")
    key_channels = keys.view(pixels.dtype).reshape(len(keys), -1)
    for channel in range(channel_count):
        key_channels[:, channel] = pixels[:, channel]
    keys, pixel_counts = np.unique(keys, return_counts=True)
    return keys.view(pixels.dtype).reshape(len(keys), -1)[:, :channel_count].copy(), pixel_counts


def fit_centers(
    backend: LocalBackend,
    rows: NDArray[Any],
    pixel_counts: NDArray[np.intp],
    k: int,
    generator: RandomGenerator,
) -> NDArray[Any]:
    """The `k` centers of the distinct colors `rows`, weighted by `pixel_counts`.

    With many colors, the restarts run on a sample, and only the best continues on all colors.
    """
    weights = pixel_counts.astype(np.float64)
    sample_size = max(SAMPLE_SIZE, 8 * k)
    # Together, the restarts process no more rows than the image has pixels.
    max_run_count = int(pixel_counts.sum()) // min(len(rows), sample_size)
    run_count = max(min(256 // k, 16, max_run_count), 1)
    if len(rows) > 2 * sample_size:
        indices, sample_weights = draw_coreset(weights, np.ones(len(rows)), sample_size, generator)
        sample_job = create_plusplus_job(k, run_count, generator)
        initial_centers = backend.fit(rows[indices], sample_weights, sample_job).centers
        job = FitJob(k, [initial_centers], tol=TOLERANCE)
    else:
        job = create_plusplus_job(k, run_count, generator)
    return backend.fit(rows, weights, job).centers

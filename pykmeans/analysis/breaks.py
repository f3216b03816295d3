"""Classes of one-dimensional data: natural breaks, head/tail breaks and Otsu's thresholds."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.algorithms.means import compute_means
from pykmeans.arrays.checks import require_row_limit
from pykmeans.arrays.convert import convert_to_dense, convert_to_numbers, resolve_input
from pykmeans.arrays.distinct_rows import sort_rows
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.masks import split_mask
from pykmeans.arrays.types import DenseRows, Weights, get_center_dtype
from pykmeans.arrays.weights import require_weight_shape
from pykmeans.backends.protocol import LocalBackend
from pykmeans.optimal.limits import MAX_CLASSES, is_1d_partition_feasible
from pykmeans.tables.statistics import count_cluster_rows
from pykmeans.validation.inputs import UNNAMED_INPUT, validate_input
from pykmeans.validation.parameters import validate_backend, validate_count, validate_number

# scikit-image's default.
DEFAULT_BIN_COUNT = 256
# Bins resolve the classes if the within-class standard deviation spans at least this many.
MIN_DEVIATION_IN_BINS = 4


def natural_breaks(
    values: ArrayLike,
    k: int,
    *,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> NDArray[np.float64]:
    """The k + 1 edges of the k classes that minimize the within-class sum of squares.

    The first edge is the minimum value, and each later one is the maximum of a class. So
    ``np.searchsorted(edges[1:-1], values)`` gives each value's class. The optimum is exact, and a
    tie goes to the highest edges. Masked values, and values of zero weight, are ignored.

    The first two edges are equal if the first class has one value. For ``pandas.cut``, use the bins
    ``[-np.inf, *edges[1:-1], np.inf]``. For matplotlib, use
    ``BoundaryNorm([edges[0], *np.nextafter(edges[1:], np.inf)], len(edges) - 1, clip=True)``.

    >>> natural_breaks([1, 2, 4, 20, 21, 50], 3).tolist()
    [1.0, 4.0, 21.0, 50.0]
    """
    k, local_backend = validate_count("k", k), validate_backend(backend, n_threads)
    column, weights = sort_rows(*read_column(values, sample_weight, local_backend))
    ends = find_class_ends(local_backend, column, weights, k, "values")
    return column[[0, *(end - 1 for end in ends)], 0].astype(np.float64)


def find_head_tail_breaks(
    values: ArrayLike,
    *,
    max_head_fraction: float = 1.0,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> NDArray[np.float64]:
    """The edges of Jiang's head/tail classes, which suit values with a heavy upper tail.

    The mean divides the values into a tail, which is a class, and the head above the mean, which is
    divided in turn. A head is the last class if it is constant, or if it has more than
    `max_head_fraction` of the weight that was divided. Masked values, and values of zero weight,
    are ignored.

    The edges are the minimum, each correctly rounded mean, and the maximum. As with
    `natural_breaks`, each edge after the first is the inclusive upper bound of a class, so
    ``np.searchsorted(edges[1:-1], values)`` gives each value's class.

    >>> find_head_tail_breaks([1, 1, 1, 2, 2, 3, 10, 20]).tolist()
    [1.0, 5.0, 15.0, 20.0]
    """
    max_fraction = validate_number("max_head_fraction", max_head_fraction, 0, 1)
    local_backend = validate_backend(backend, n_threads)
    column, weights = read_column(values, sample_weight, local_backend)
    head = column[:, 0]
    if weights is not None:
        head, weights = head[weights > 0], weights[weights > 0]
    edges, maximum = [float(head.min())], float(head.max())
    while (mean := compute_mean(local_backend, head, weights)) < maximum:
        edges.append(mean)
        is_head = head > np.float64(mean)
        if max_fraction < 1 and (
            compute_mean(local_backend, is_head.view(np.uint8), weights) > max_fraction
        ):
            break
        head, weights = head.compress(is_head), None if weights is None else weights[is_head]
    return np.array([*edges, maximum])


def otsu(
    image: ArrayLike,
    classes: int = 2,
    *,
    nbins: int | Literal["auto"] | None = "auto",
    n_threads: int | None = None,
    backend: str = "rust",
) -> NDArray[Any]:
    """The `classes` − 1 thresholds that minimize the within-class variance of the gray levels.

    ``image > threshold`` selects the classes above a threshold. A tie goes to the lowest
    thresholds. Masked pixels are ignored. The image is flattened, so convert a color image to
    grayscale first. For two classes, a constant image has its one level as the threshold.

    As in scikit-image, each integer is a level, and floats are replaced by the centers of `nbins`
    equal bins. With ``nbins=None`` each float is a level too. "auto" is 256 bins, but None if those
    are too wide to resolve the classes, as when one hot pixel stretches the range.

    >>> otsu([[0, 1, 1], [7, 8, 9]]).tolist()
    [1]
    """
    k, local_backend = validate_count("classes", classes, 2), validate_backend(backend, n_threads)
    is_auto = isinstance(nbins, str) and nbins == "auto"
    if is_auto:
        nbins = DEFAULT_BIN_COUNT
    bin_count = None if nbins is None else validate_count("nbins", nbins, 2, 2**24)
    pixels = read_pixels(image)
    if bin_count and (histogram := compute_bins(pixels, bin_count)):
        centers, counts = histogram
        bin_indices = np.flatnonzero(counts)
        if len(bin_indices) >= k:
            thresholds = find_thresholds(
                local_backend, centers[bin_indices], counts[bin_indices], k
            )
            bin_classes = np.searchsorted(thresholds, centers)
            if not is_auto or compute_class_deviation(counts, bin_classes) >= MIN_DEVIATION_IN_BINS:
                return thresholds
        elif not is_auto:
            raise ValueError(
                f"The pixels of image fall in only {len(bin_indices)} of nbins={bin_count} bins, "
                f"too few for {k} classes. Pass nbins=None to use each distinct value."
            )
    return find_thresholds(local_backend, *count_levels(pixels), k)


def compute_mean(backend: LocalBackend, values: NDArray[Any], weights: Weights) -> float:
    """The weighted mean of the flat `values`, rounded once to the precision of their centers."""
    labels, origin = np.zeros(len(values), np.int32), np.zeros((1, 1), get_center_dtype(values))
    return float(compute_means(backend, values[:, None], weights, labels, origin)[0, 0])


def read_column(
    values: ArrayLike, sample_weight: ArrayLike | None, backend: LocalBackend
) -> tuple[DenseRows, Weights]:
    """`values` as finite rows of one column, and their weights, which are 0 where masked."""
    array, mask = read_values(values, "values")
    if array.ndim == 0 or array.size != max(array.shape):
        raise ValueError(f"values must be one column of numbers, but has shape {array.shape}.")
    require_row_limit(array.size, "values")
    require_finite_values(array, "values", get_column_names(values))
    if mask is not None:
        sample_weight = exclude_masked_weights(sample_weight, mask.ravel())
    data = validate_input(array.reshape(-1, 1), sample_weight, UNNAMED_INPUT, backend)
    return data.rows, data.weights


def read_values(values: ArrayLike, name: str) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """`values` as real numbers, which are 0 where masked, and the mask or None.

    Raises ValueError, which calls the argument `name`, if it has no unmasked value.
    """
    array, mask = split_mask(convert_to_numbers(resolve_input(values, name), name))
    if not array.size:
        raise ValueError(f"{name} is empty.")
    if mask is not None and mask.all():
        raise ValueError(f"Every cell of {name} is masked.")
    return array, mask


def require_finite_values(array: NDArray[Any], name: str, column_names: list[Any] | None) -> None:
    """Raise ValueError at the first NaN or infinity of `array`, which may have any shape."""
    if array.dtype.kind != "f" or (is_finite := np.isfinite(array)).all():
        return
    index = np.unravel_index(is_finite.argmin(), array.shape)
    subscript = [*index] if column_names is None else [index[0], repr(column_names[index[1]])]
    raise ValueError(
        f"{name}[{', '.join(map(str, subscript))}] is {array[index]}, but all values must be "
        "finite. Remove such values, or mask them with np.ma.masked_invalid."
    )


def exclude_masked_weights(sample_weight: ArrayLike | None, mask: NDArray[np.bool_]) -> ArrayLike:
    """`sample_weight`, which is 1 by default, with 0 for each value in the flat `mask`."""
    weights = convert_to_numbers(1 if sample_weight is None else sample_weight, "sample_weight")
    if weights.ndim:
        require_weight_shape(weights.shape, len(mask))
    return np.ma.where(mask, 0, weights)


def read_pixels(image: ArrayLike) -> NDArray[Any]:
    """The unmasked values of `image` as a flat, finite array."""
    array, mask = read_values(image, "image")
    if not has_few_levels(array):
        require_row_limit(array.size, "image", "pixels")
    require_finite_values(array, "image", get_column_names(image))
    pixels = array.ravel("K") if mask is None else array[~mask]
    return convert_to_dense(pixels[:, None])[:, 0] if pixels.dtype.kind == "f" else pixels


def has_few_levels(pixels: NDArray[Any]) -> bool:
    """Whether the dtype of `pixels` is Boolean, or unsigned with at most 16 bits."""
    return pixels.dtype.kind in "bu" and pixels.itemsize <= 2


def count_levels(pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values of the flat `pixels` in ascending order, and the count of each."""
    if not has_few_levels(pixels):
        return np.unique(pixels, return_counts=True)
    counts = count_cluster_rows(pixels, 256**pixels.itemsize)
    return np.flatnonzero(counts).astype(pixels.dtype), counts[counts > 0]


def compute_bins(
    pixels: NDArray[Any], bin_count: int
) -> tuple[NDArray[Any], NDArray[np.intp]] | None:
    """The centers and the pixel counts of `bin_count` equal bins, or None unless they apply.

    They apply to floats, if each bin spans more than 4 ulps and the range does not overflow.
    """
    if pixels.dtype.kind != "f":
        return None
    minimum, maximum = pixels.min(), pixels.max()
    with np.errstate(over="ignore"):
        if not 4 * np.spacing(max(-minimum, maximum)) < (maximum - minimum) / bin_count < np.inf:
            return None
    counts, edges = np.histogram(pixels, bin_count, (minimum, maximum))
    return edges[:-1] / 2 + edges[1:] / 2, counts


def compute_class_deviation(counts: NDArray[np.intp], bin_classes: NDArray[np.intp]) -> float:
    """The within-class standard deviation of a histogram, in units of the bin width."""
    positions = np.arange(len(counts))
    class_sizes = np.bincount(bin_classes, counts)
    residuals = (
        positions - (np.bincount(bin_classes, counts * positions) / class_sizes)[bin_classes]
    )
    return float(np.sqrt(np.average(residuals**2, weights=counts)))


def find_thresholds(
    backend: LocalBackend, levels: NDArray[Any], counts: NDArray[np.intp], k: int
) -> NDArray[Any]:
    """The highest level of each of the k optimal classes of ascending `levels`, but the last."""
    if len(levels) == 1 and k == 2:
        return levels
    # The solver breaks ties toward the highest edges, so negated levels give the lowest.
    column, weights = -levels[::-1, None].astype(np.float64), counts[::-1].astype(np.float64)
    ends = find_class_ends(backend, column, weights, k, "image")
    return levels[::-1][ends[-2::-1]]


def find_class_ends(
    backend: LocalBackend, column: DenseRows, weights: Weights, k: int, name: str
) -> list[int]:
    """The exclusive end index of each of the k optimal classes of the sorted `column`.

    Errors refer to `column` as `name`.
    """
    if not is_1d_partition_feasible(column, k):
        raise ValueError(
            f"{k} classes are too many for the {len(column)} entries of {name}. "
            f"Use at most {MAX_CLASSES} classes."
        )
    ends = backend.solve_1d_partition(column, weights, min(k, len(column)))
    if len(ends) < k:
        raise ValueError(
            f"{name} has only {len(ends)} distinct values, too few for {k} classes. "
            f"Use at most {len(ends)}."
        )
    return ends

"""Selects the greatest fuzziness at which the centers of a soft variant stay separate.

Coinciding centers are a stable fixed point of fuzzy c-means once m exceeds a bound that depends on
the data, and that approaches 1 as the columns grow in number. Yu, Cheng and Huang (2004) derive it
for all centers at the global mean. A subset of the centers can merge below that bound, so the
search examines fitted centers.
"""

import math
from collections.abc import Callable
from itertools import chain

from pykmeans.algorithms.means import compute_means
from pykmeans.arrays.scratch import iterate_blocks
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights, get_center_dtype
from pykmeans.backends.jobs import Variant, VariantResult
from pykmeans.backends.protocol import LocalBackend

# The bound on m − 1 is at least 2 / (column count), so the last suffices for 8,192 columns.
SHARPER_VARIANTS = tuple(Variant("fuzzy", (1 + 2.0**-exponent,)) for exponent in range(1, 13))
# The separation that "auto" requires, and that below which centers count as merged.
MIN_SEPARATION, MERGED_SEPARATION = 0.75, 0.05


def compute_separation(
    backend: LocalBackend, rows: DenseRows, weights: Weights, centers: Centers, labels: Labels
) -> float:
    """The least ratio of the distance between two `centers` to that between their rows' means.

    It is near 1 for distinct clusters, and near 0 if two centers have merged.
    """
    defaults = centers.astype(get_center_dtype(rows))
    means = compute_means(backend, rows, weights, labels, defaults)
    k, separation = len(centers), math.inf
    for block in iterate_blocks((k, k)):
        center_distances = backend.compute_distances(centers[block], centers, "euclidean")
        mean_distances = backend.compute_distances(means[block], means, "euclidean")
        is_distinct = mean_distances > 0
        ratios = center_distances[is_distinct] / mean_distances[is_distinct]
        separation = min(separation, ratios.min(initial=math.inf))
    return float(separation)


def select_fuzziness(
    backend: LocalBackend,
    rows: DenseRows,
    weights: Weights,
    first_variant: Variant,
    minimize: Callable[[Variant], VariantResult],
) -> tuple[Variant, VariantResult]:
    """The first of `first_variant` and `SHARPER_VARIANTS` with separate centers, and its run.

    `minimize` returns the best run on a variant. The last variant is nearly k-means. If its centers
    are not separate either, the cause is not the fuzziness, and the result is `first_variant`'s.
    """
    fits = ((variant, minimize(variant)) for variant in (first_variant, *SHARPER_VARIANTS))
    first_fit = next(fits)
    for variant, run in chain([first_fit], fits):
        if compute_separation(backend, rows, weights, run.state, run.labels) >= MIN_SEPARATION:
            return variant, run
    return first_fit

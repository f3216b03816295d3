"""Checks `size_min` and `size_max` against the rows, and converts them to integer loads."""

import heapq
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pykmeans.arrays.types import FloatArray, Weights
from pykmeans.backends.jobs import LoadLimits

# The table of the cheapest moves has an entry for each pair of clusters.
MAX_CLUSTERS = 10_000
# The search among weighted labelings has a table of 16 k rows by k clusters.
MAX_WEIGHTED_CLUSTERS = 2_000
# The amounts sum to about 2 to this power, so that sums of limits fit in 128 bits.
TOTAL_LOAD_EXPONENT = 110
# With weights and no limits, the totals may differ from equal ones by this fraction of the mean.
EQUAL_WEIGHT_TOLERANCE = 0.01
INFEASIBLE = "No labeling can keep the size limits"


class HeavyRowError(ValueError):
    """The `weight` of the row `row_index` is above `capacity`, the largest `size_max`."""

    def __init__(self, row_index: int, weight: float, capacity: float) -> None:
        super().__init__(row_index, weight, capacity)
        self.row_index, self.weight, self.capacity = row_index, weight, capacity

    def __str__(self) -> str:
        return (
            f"{INFEASIBLE}: row {self.row_index} (counting from 0) has weight "
            f"{format_size(self.weight)} > size_max={format_size(self.capacity)}."
        )


class SizeLimits(NamedTuple):
    """For each cluster, the limits on its number of rows or, with weights, on their total."""

    size_min: FloatArray
    size_max: FloatArray


def format_size(size: float) -> str:
    """`size` with all its digits, and without a decimal point if it is an integer."""
    return repr(float(size)).removesuffix(".0")


def convert_to_limit(name: str, limit: Any, k: int, default: float) -> FloatArray:
    """The parameter `name` as one value for each of k clusters. None means `default`."""
    values = np.asarray(default if limit is None else limit)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (k,)):
        raise ValueError(
            f"{name} must be None, a number, or one number for each of n_clusters={k} clusters, "
            f"but is {limit!r}."
        )
    values = np.full(k, values, np.float64)
    if not (is_valid := (values >= 0) & ((values < math.inf) | (default == math.inf))).all():
        raise ValueError(f"{name} must be a number of at least 0, but has {values[~is_valid][0]}.")
    return values


def compute_equal_limits(row_count: int, weights: Weights, total: float, k: int) -> SizeLimits:
    """The limits that make the clusters as equal as the rows allow.

    With weights, a greedy partition shows that some labeling keeps them: it gives each row, from
    the heaviest down, to the cluster with the least total.
    """
    if weights is None:
        return SizeLimits(np.full(k, float(row_count // k)), np.full(k, -float(-row_count // k)))
    tolerance = min(EQUAL_WEIGHT_TOLERANCE * total / k, weights.max())
    totals = [0.0] * k
    for weight in np.sort(weights[weights > tolerance])[::-1].tolist():
        heapq.heapreplace(totals, totals[0] + weight)
    # The other rows raise the lowest totals to within `tolerance` of one level.
    sums = np.sort(totals).cumsum() + weights.sum(where=weights <= tolerance)
    level = (sums / np.arange(1, k + 1)).min()
    size_min, size_max = max(level - tolerance, 0), max(level, *totals) + tolerance
    return SizeLimits(np.full(k, size_min), np.full(k, size_max))


def describe_sum(name: str, limit: FloatArray) -> str:
    """The sum of the per-cluster `limit`, as arithmetic for an error message."""
    if (limit == limit[0]).all():
        return f"{len(limit)} clusters × {name}={format_size(limit[0])}"
    return f"sum({name})={format_size(limit.sum())}"


def validate_size_limits(
    size_min: Any, size_max: Any, row_count: int, weights: Weights, k: int
) -> SizeLimits:
    """The limits for each of k clusters. Raises ValueError if arithmetic shows them infeasible."""
    if k > (MAX_CLUSTERS if weights is None else MAX_WEIGHTED_CLUSTERS):
        raise ValueError(
            f"Size limits take at most {MAX_CLUSTERS:,} clusters, or {MAX_WEIGHTED_CLUSTERS:,} "
            f"with sample_weight, but n_clusters={k}."
        )
    with np.errstate(over="ignore"):
        total = row_count if weights is None else float(weights.sum())
    if total == math.inf:
        raise ValueError("The sum of sample_weight overflows. Rescale it, and the size limits.")
    if size_min is None and size_max is None:
        return compute_equal_limits(row_count, weights, total, k)
    minima = convert_to_limit("size_min", size_min, k, 0)
    maxima = convert_to_limit("size_max", size_max, k, math.inf)
    if weights is None:
        minima, maxima = np.ceil(minima), np.floor(maxima)
        total_text, rounding = f"{row_count} rows", 0.0
    else:
        total_text, rounding = f"a total weight of {format_size(total)}", total * 2**-46
    if (is_crossed := minima > maxima).any():
        j = is_crossed.argmax()
        raise ValueError(
            f"{INFEASIBLE}: size_min={format_size(minima[j])} > size_max={format_size(maxima[j])} "
            f"for cluster {j}."
        )
    with np.errstate(over="ignore"):
        if maxima.sum() < total - rounding:
            raise ValueError(f"{INFEASIBLE}: {describe_sum('size_max', maxima)} < {total_text}.")
        if minima.sum() > total + rounding:
            raise ValueError(f"{INFEASIBLE}: {describe_sum('size_min', minima)} > {total_text}.")
    if weights is not None:
        if weights.max() > maxima.max():
            raise HeavyRowError(int(weights.argmax()), float(weights.max()), float(maxima.max()))
        if (required := np.count_nonzero(minima)) > (available := np.count_nonzero(weights)):
            raise ValueError(
                f"{INFEASIBLE}: {required} clusters with a positive size_min > {available} rows "
                "of positive weight."
            )
    return SizeLimits(minima, maxima)


def convert_to_loads(limits: SizeLimits, row_count: int, weights: Weights) -> LoadLimits:
    """`limits` in integers.

    If a load keeps the result, then the exact total weight, rounded to float64, keeps `limits`.
    """
    if weights is None:
        min_loads, max_loads = np.minimum(limits, row_count).astype(int).tolist()
        return LoadLimits(None, 0, min_loads, max_loads)
    exponent = math.frexp(weights.sum())[1] - TOTAL_LOAD_EXPONENT
    with np.errstate(under="ignore"):
        amounts = np.maximum(np.ceil(np.ldexp(weights, -exponent)), weights > 0)

    def find_midpoint(size: float, neighbor: float) -> Fraction:
        return (Fraction(size) + Fraction(neighbor)) / 2 / Fraction(2) ** exponent

    # Rounding up has added less than 1 to the amount of each row.
    min_loads = [
        math.floor(find_midpoint(size, math.nextafter(size, 0))) + 1 + row_count if size else 0
        for size in limits.size_min.tolist()
    ]
    max_load = 2 ** (TOTAL_LOAD_EXPONENT + 1)
    max_loads = [
        min(math.ceil(find_midpoint(size, neighbor)) - 1, max_load)
        if (neighbor := math.nextafter(size, math.inf)) < math.inf
        else max_load
        for size in limits.size_max.tolist()
    ]
    return LoadLimits(amounts, exponent, min_loads, max_loads)

"""Converts between arrays and the lists of exact numbers that the reference takes."""

from fractions import Fraction
from itertools import groupby

import numpy as np

from pykmeans import reference
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.types import (
    Centers,
    DenseRows,
    LocalRows,
    Weights,
    densify_rows,
    get_center_dtype,
)
from pykmeans.backends.jobs import FitResult, Observer
from pykmeans.reference.arithmetic import Exact, Point
from pykmeans.reference.lloyd import Observer as ExactObserver


def convert_to_exact_points(rows: LocalRows) -> list[Point]:
    """`rows` as a list of exact points of `Fraction`s. Raises ValueError at NaN or infinity."""
    require_finite(rows)
    return reference.convert_to_exact_rows(densify_rows(rows).tolist())


def convert_to_exact_weights(rows: LocalRows, weights: Weights) -> list[Exact]:
    """`weights` as a list of `Fraction`s, or a 1 for each of `rows` if it is None."""
    return [1] * len(rows) if weights is None else list(map(Fraction, weights.tolist()))


def convert_to_float_lists(rows: DenseRows) -> list[list[float]]:
    """`rows` as nested lists of Python floats."""
    vectors: list[list[float]] = rows.astype(float).tolist()
    return vectors


def convert_to_float_weights(rows: DenseRows, weights: Weights) -> list[float]:
    """`weights` as a list of Python floats, or a 1.0 for each of `rows` if it is None."""
    return [1.0] * len(rows) if weights is None else weights.tolist()


def convert_to_centers(points: list[Point], rows: LocalRows) -> Centers:
    """The exact `points` as a NumPy array of centers, in the precision of `rows`."""
    return np.array([list(map(float, point)) for point in points], get_center_dtype(rows))


def get_precision(rows: LocalRows) -> reference.Precision:
    """The reference's floating-point format for centers: FLOAT32 if `rows` are, else FLOAT64."""
    return reference.FLOAT32 if rows.dtype == np.float32 else reference.FLOAT64


def convert_observer(observer: Observer | None) -> ExactObserver:
    """A callback for the reference that passes each step to `observer`, with a rounded inertia."""

    def report_step(step: int, inertia: Exact, stop_reason: str | None) -> None:
        if observer:
            observer(step, reference.round_to_float(inertia), stop_reason)

    return report_step


def convert_clustering(
    clustering: reference.Clustering,
    rows: LocalRows,
    weights: list[Exact],
    fixed_centers: Centers | None = None,
) -> FitResult:
    """The reference's exact `clustering` as a `FitResult` of NumPy arrays and floats.

    The centers have the precision of `fixed_centers` if the job has any, and else that of `rows`.
    """
    pairs = zip(clustering.labels, weights, strict=True)
    used_clusters = {label for label, weight in pairs if weight > 0}
    free_clusters = range(
        0 if fixed_centers is None else len(fixed_centers), len(clustering.centers)
    )
    template = rows if fixed_centers is None else fixed_centers
    return FitResult(
        centers=convert_to_centers(clustering.centers, template),
        labels=np.array(clustering.labels, np.int32),
        inertia=reference.round_to_float(clustering.inertia),
        n_iter=clustering.n_iter,
        converged=clustering.converged,
        empty_clusters=len(set(free_clusters) - used_clusters),
    )


def merge_equal_rows(
    rows: DenseRows, weights: Weights
) -> tuple[list[Point], list[Exact], list[int]]:
    """For sorted `rows`: each distinct row, its total weight, and its number of copies."""
    pairs = zip(convert_to_exact_points(rows), convert_to_exact_weights(rows, weights), strict=True)
    points, total_weights, counts = [], [], []
    for point, group in groupby(pairs, lambda pair: pair[0]):
        group_weights = [weight for _, weight in group]
        points.append(point)
        total_weights.append(sum(group_weights))
        counts.append(len(group_weights))
    return points, total_weights, counts

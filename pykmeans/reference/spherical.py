"""Spherical k-means: Dhillon and Modha (2001), doi:10.1023/A:1007612920971.

Between unit vectors the squared distance is 2 − 2 cos. So this is Lloyd's algorithm on rows of
unit length, with a center rule that scales each mean to unit length.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from pykmeans.reference.arithmetic import FLOAT64, Exact, Point, Precision, round_point
from pykmeans.reference.lloyd import (
    NEAREST_CENTER_RULE,
    AssignmentRule,
    Clustering,
    Observer,
    find_positive_weight_rows,
    run_lloyd,
)
from pykmeans.reference.metrics import normalize_vector


def normalize_center(center: Point, precision: Precision) -> Point | None:
    """Return `center` scaled to unit length and rounded to `precision`, or None if it is zero."""
    unit_vector = normalize_vector([float(value) for value in center])
    rounded = round_point([Fraction(value) for value in unit_vector], precision)
    return rounded if any(rounded) else None


def run_spherical_kmeans(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    initial_centers: Sequence[Point],
    precision: Precision = FLOAT64,
    tol: Exact = 0,
    max_iter: int | None = None,
    observer: Observer | None = None,
    fixed_count: int = 0,
    rule: AssignmentRule = NEAREST_CENTER_RULE,
) -> Clustering:
    """Run Lloyd's algorithm on `rows` of unit length, keeping the centers at unit length.

    A cluster whose mean is zero keeps its center. An initial center of zero is replaced by the
    first row of positive weight. The first `fixed_count` centers have unit length, and never move.
    """
    center_rule = partial(normalize_center, precision=precision)
    first_row = rows[find_positive_weight_rows(weights)[0]]
    centers = [center_rule(center) or first_row for center in initial_centers]
    centers[:fixed_count] = initial_centers[:fixed_count]
    return run_lloyd(
        rows, weights, centers, precision, tol, max_iter, observer, center_rule, fixed_count, rule
    )

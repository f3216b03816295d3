"""The distance metrics of k-medoids and the silhouette, and scaling to unit length."""

import math
from collections.abc import Callable
from operator import add, ne, sub

from pykmeans.reference.arithmetic import Vector


def compute_cosine_distance(a: Vector, b: Vector) -> float:
    """Return 1 − cos for the unit vectors `a` and `b`, in a form that does not cancel."""
    return math.dist(a, b) ** 2 / 2


def compute_angle(a: Vector, b: Vector) -> float:
    """Return the angle between the unit vectors `a` and `b`, which is their great-circle distance.

    The lengths of a − b and a + b are twice the sine and the cosine of half the angle. Unlike an
    arcsine or an arccosine, their arctangent is accurate both near 0 and near π.
    """
    return 2 * math.atan2(math.dist(a, b), math.hypot(*map(add, a, b, strict=True)))


def compute_jaccard_distance(a: Vector, b: Vector) -> float:
    """Of the columns in which `a` or `b` is nonzero, return the fraction in which only one is.

    The distance between two zero vectors is 0.
    """
    a_columns, b_columns = ({j for j, value in enumerate(row) if value} for row in (a, b))
    return len(a_columns ^ b_columns) / (len(a_columns | b_columns) or 1)


METRICS: dict[str, Callable[[Vector, Vector], float]] = {
    "euclidean": math.dist,
    "sqeuclidean": lambda a, b: math.dist(a, b) ** 2,
    "cosine": compute_cosine_distance,
    # The caller has centered the rows.
    "correlation": compute_cosine_distance,
    "manhattan": lambda a, b: math.fsum(map(abs, map(sub, a, b, strict=True))),
    "chebyshev": lambda a, b: max(map(abs, map(sub, a, b, strict=True))),
    "hamming": lambda a, b: sum(map(ne, a, b, strict=True)) / len(a),
    "jaccard": compute_jaccard_distance,
    # The caller has converted (latitude, longitude) to unit vectors.
    "haversine": compute_angle,
}


def normalize_vector(vector: Vector) -> list[float]:
    """Return `vector` scaled to unit Euclidean length. The zero vector is returned unchanged."""
    # Dividing by the largest magnitude first keeps the length from overflowing or underflowing.
    max_magnitude = max(map(abs, vector))
    scaled = [value / (max_magnitude or 1) for value in vector]
    length = math.hypot(*scaled) or 1
    return [value / length for value in scaled]

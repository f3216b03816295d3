"""Points in exact and in floating-point arithmetic, and the rounding from one to the other."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

type Exact = Fraction | int
type Point = Sequence[Exact]
# The objectives that need roots or logarithms cannot be exact, and compute in floats.
type Vector = Sequence[float]


class Precision(NamedTuple):
    """A binary floating-point format, whose smallest positive number is 2 ** `least_exponent`."""

    significant_bits: int
    least_exponent: int


FLOAT32 = Precision(24, -149)
FLOAT64 = Precision(53, -1074)


def convert_to_exact_rows(rows: Iterable[Iterable[float]]) -> list[Point]:
    """Return `rows` as fractions. Every finite float is a fraction, so this is lossless."""
    return [[Fraction(value) for value in row] for row in rows]


def compute_squared_distance(a: Point, b: Point) -> Exact:
    """Return the exact squared Euclidean distance between `a` and `b`."""
    return sum((x - y) ** 2 for x, y in zip(a, b, strict=True))


def compute_dot_product(a: Vector, b: Vector) -> float:
    """Return Σ aᵢ·bᵢ in float64. Each product is rounded, and their sum is rounded once."""
    return math.fsum(x * y for x, y in zip(a, b, strict=True))


def normalize_sum(values: Vector) -> list[float]:
    """Return `values` scaled to sum to 1."""
    total = math.fsum(values)
    return [value / total for value in values]


def compute_inverse_powers(values: Vector, exponent: float) -> list[float]:
    """Return value ** −`exponent` for each of `values`, scaled so that the largest result is 1.

    If some values are zero, return the limit: 1 for those, and 0 for the others.
    """
    minimum = min(values)
    return [1.0 if value == minimum else (minimum / value) ** exponent for value in values]


def round_to_precision(value: Exact, precision: Precision) -> Fraction:
    """Return the number of format `precision` that is nearest to `value`, with ties to even."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(Fraction(value)) >= Fraction(2) ** exponent:
        exponent += 1
    ulp = Fraction(2) ** max(exponent - precision.significant_bits, precision.least_exponent)
    return round(value / ulp) * ulp


def round_point(point: Point, precision: Precision) -> Point:
    """Round each coordinate of `point` to `precision`."""
    return [round_to_precision(value, precision) for value in point]


def round_to_float(cost: Exact) -> float:
    """Return the float64 that is nearest to the non-negative `cost`, or infinity on overflow."""
    return float(cost) if round_to_precision(cost, FLOAT64) < 2**1024 else math.inf

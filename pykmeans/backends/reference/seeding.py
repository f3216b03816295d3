"""Turns a `Start` into exact initial centers."""

from collections.abc import Sequence

import numpy as np

from pykmeans import reference
from pykmeans.arrays.types import LocalRows, Weights
from pykmeans.backends.jobs import FixedStart, KeyedSeeding, PlusPlusDraws, Start
from pykmeans.backends.reference.conversion import (
    convert_to_exact_points,
    convert_to_exact_weights,
    get_precision,
)
from pykmeans.reference.arithmetic import Point
from pykmeans.reference.bisecting import draw_two_indices
from pykmeans.reference.draws import draw_uniform
from pykmeans.reference.lbg import seed_lbg
from pykmeans.reference.lloyd import find_positive_weight_rows
from pykmeans.reference.seeding import replace_nearest_centers


def select_seed_rows(
    rows: LocalRows, weights: Weights, draws: PlusPlusDraws, fixed: Sequence[Point] = ()
) -> list[int]:
    """The indices of the rows that greedy k-means++ selects after `fixed`, with these draws."""
    data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
    return reference.draw_plusplus_indices(*data, draws.uniforms.tolist(), draws.trials, fixed)


def seed_centers(
    rows: LocalRows, weights: Weights, k: int, start: Start | None, fixed: Sequence[Point] = ()
) -> list[Point]:
    """The k initial centers as exact points: `fixed`, then those of `start` or of its seeding."""
    if start is None:
        return [*fixed]
    if isinstance(start, FixedStart):
        return seed_centers(rows, weights, k, start.free, convert_to_exact_points(start.fixed))
    if isinstance(start, PlusPlusDraws):
        indices = select_seed_rows(rows, weights, start, fixed)
        return [*fixed, *convert_to_exact_points(rows[indices])]
    if not isinstance(start, KeyedSeeding):
        return [*fixed, *convert_to_exact_points(start)]
    points, exact_weights = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
    if start.name == "lbg":
        centers = seed_lbg(points, exact_weights, k, get_precision(rows))
        return replace_nearest_centers(centers, fixed)
    problem = points, exact_weights, k, start.key
    if start.name == "k-means||":
        indices = reference.draw_scalable_plusplus_indices(*problem, start.trials, fixed)
        return [*fixed, *reference.seed_forgy(points, indices)]
    if start.name == "maximin":
        return reference.seed_maximin(*problem, fixed)
    seedings = {
        "random-partition": reference.seed_random_partition,
        "uniform": reference.seed_uniform,
        "bradley-fayyad": reference.seed_bradley_fayyad,
    }
    return replace_nearest_centers(seedings[start.name](*problem, get_precision(rows)), fixed)


def draw_bisection_start(rows: LocalRows, weights: Weights, name: str, key: int) -> Start:
    """The two initial centers, or their random draws, to bisect `rows` by the seeding `name`."""
    exact_weights = convert_to_exact_weights(rows, weights)
    match name:
        case "k-means++":
            return PlusPlusDraws(np.array([draw_uniform(key, 0, index) for index in range(3)]), 2)
        case "first":
            return rows[find_positive_weight_rows(exact_weights)[:2]]
        case "random":
            return rows[draw_two_indices(exact_weights, key)]
    return KeyedSeeding(name, key, 2)

"""The jobs that a backend accepts, and the results that it returns.

The extension reads the jobs as plain tuples, so the order of their fields matters.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.types import Centers, FloatArray, Labels

# Called after each step with its number, its inertia, and the stop reason if it was the last.
type Observer = Callable[[int, float, str | None], None]
# One C-contiguous row for each cluster: its center, and any other parameters of the objective.
type VariantState = FloatArray
# The height and the width of a self-organizing map.
type GridShape = tuple[int, int]


class PlusPlusDraws(NamedTuple):
    """The random draws of one greedy k-means++ seeding, with `trials` candidates for each seed."""

    uniforms: FloatArray
    trials: int


class KeyedSeeding(NamedTuple):
    """A seeding method that derives its own random draws from `key`."""

    name: str
    key: int
    trials: int


class FixedStart(NamedTuple):
    """Centers that never move, and the start of the others, which is None if there are none.

    Explicit centers in `free` are only the others. In k-means++, `fixed` replaces the first seed.
    """

    fixed: Centers
    free: Start | None


# How one run gets its initial centers.
type Start = Centers | PlusPlusDraws | KeyedSeeding | FixedStart


def concatenate_centers(start: Start) -> Centers:
    """The fixed and then the other centers of a `start` that holds them as coordinates."""
    if not isinstance(start, FixedStart):
        return np.asarray(start)
    return start.fixed if start.free is None else np.vstack([start.fixed, np.asarray(start.free)])


class FitJob(NamedTuple):
    """One k-means run from each of `starts`. The run with the lowest inertia wins."""

    k: int
    starts: Sequence[Start]
    max_iter: int | None = None
    tol: float = 0.0
    observer: Observer | None = None
    algorithm: str = "lloyd"

    @property
    def fixed_centers(self) -> Centers | None:
        """The fixed centers, which all starts share. The resulting centers have their dtype."""
        return next((s.fixed for s in self.starts[:1] if isinstance(s, FixedStart)), None)

    @property
    def fixed_count(self) -> int:
        """The number of leading centers that never move."""
        return 0 if self.fixed_centers is None else len(self.fixed_centers)


class LoadLimits(NamedTuple):
    """Limits on each cluster's load, which is the sum of the amounts of its rows."""

    amounts: FloatArray | None
    """Each row's weight in units of 2 ** `exponent`, rounded up. None means 1 for every row."""
    exponent: int
    min_loads: list[int]
    max_loads: list[int]


class BatchJob(NamedTuple):
    """Independent k-means problems, each on its own rows."""

    row_indices: NDArray[np.int32] | None
    """The rows of all problems, one problem after another. None means all rows in their order."""
    sizes: NDArray[np.uint32]
    """A row for each problem: its number of rows, and its number of clusters."""
    starts: Sequence[Sequence[Start]]
    """The starts of each problem, or one list for all of them."""
    max_iter: int | None = None
    tol: float = 0.0
    algorithm: str = "lloyd"
    """That of a `FitJob`, "spherical", or for one column "optimal"."""

    @classmethod
    def from_equal_sizes(
        cls,
        problem_count: int,
        row_count: int,
        k: int,
        starts: Sequence[Sequence[Start]],
        max_iter: int | None = None,
        tol: float = 0.0,
        algorithm: str = "lloyd",
    ) -> Self:
        """A job of consecutive problems that each have `row_count` rows and k clusters."""
        sizes = np.tile(np.array([row_count, k], np.uint32), (problem_count, 1))
        return cls(None, sizes, starts, max_iter, tol, algorithm)


class BatchResult(NamedTuple):
    """The results of all problems, concatenated. A label refers to its own problem's centers."""

    centers: Centers
    labels: Labels
    inertias: FloatArray


class NeighborJob(NamedTuple):
    """Steps of Lloyd's algorithm in which row i chooses a center of `neighbors[labels[i]]`."""

    centers: Centers
    labels: Labels
    neighbors: Labels
    step_count: int
    is_spherical: bool = False


class MapJob(NamedTuple):
    """The training of a self-organizing map from `centers`, as `reference/som.py` specifies it."""

    centers: Centers
    shape: GridShape
    ordering_radii: list[float]
    """The radius of each of the first steps. All later ones have `final_radius`."""
    final_radius: float
    has_transfers: bool
    max_iter: int
    tol: float


class RandomSwapJob(NamedTuple):
    """Chains of perturb-and-repair trials. Each chain has a start and a random key."""

    k: int
    chains: Sequence[tuple[Start, int]]
    perturbation: str
    """One of "swap", "vns" and "incremental"."""
    trials: int
    max_passes: int
    """The limit on the passes over the rows in one repair."""
    timeout_seconds: float = math.inf


class FitResult(NamedTuple):
    centers: Centers
    labels: Labels
    inertia: float
    n_iter: int
    converged: bool
    empty_clusters: int
    """The number of clusters without a row of positive weight, except those of fixed centers."""


class BalancedResult(NamedTuple):
    fit: FitResult
    lower_bound: float
    """The least cost for the final centers if a row may be split between clusters, rounded once."""
    has_final_search: bool
    """Whether the last step has made the search of `BalancedBackend.assign_rows`."""


class BisectionJob(NamedTuple):
    k: int
    by_size: bool
    """Whether to split the leaf with the most rows, and not that with the highest inertia."""
    init: str | Callable[[Labels], Centers]
    """The name of a seeding method, or a function from a leaf's row indices to two centers."""
    start_count: int
    max_iter: int | None
    tol: float
    key: int


class BisectionResult(NamedTuple):
    """A tree in which split s divides node `parents[s]` into nodes 2s + 1 and 2s + 2."""

    parents: list[int]
    centers: Centers
    sizes: list[int]
    inertias: list[float]
    leaves: Labels
    """The leaf node of each row."""


class Variant(NamedTuple):
    """An objective other than the sum of squares, by the name that both backends know."""

    name: str
    parameters: tuple[float, ...] = ()


class VariantResult(NamedTuple):
    """The outcome of one run on a variant's objective."""

    state: VariantState
    labels: Labels
    cost: float
    history: list[float]
    """The cost before each step."""
    n_iter: int
    converged: bool


class Evaluation(NamedTuple):
    """A variant's objective on some rows, for a fixed state."""

    labels: Labels
    row_costs: FloatArray
    cost: float

"""The searches of GlobalKMeans. They select starts and trial counts, which the backend runs.

A trial perturbs a clustering, repairs it by Hartigan-Wong, and keeps it if the inertia is lower.
A chain is a sequence of trials from one start.

Fritzke, "Breathing k-means" (2020).
Gribel and Vidal, "HG-means: a scalable hybrid genetic algorithm for minimum sum-of-squares
clustering" (2019).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from time import monotonic

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pykmeans.algorithms.draws import draw_start
from pykmeans.algorithms.generators import draw_key
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Weights
from pykmeans.backends.jobs import FitJob, FitResult, RandomSwapJob, Start
from pykmeans.backends.protocol import LocalBackend

CHAIN_COUNT = 2
# The approximate number of values that a chain may read at effort=1.
WORK_BUDGET = 50_000_000
MIN_TRIALS, MAX_TRIALS = 20, 10**15
# The limit on the passes in one repair. Large data needs hundreds to converge, for little gain.
MAX_PASSES, MAX_PASSES_ON_LARGE_DATA = 100, 20
POPULATION_SIZE = 10
# The `tol` of Lloyd's algorithm, and the fraction of the inertia that a breathing cycle must save.
TOLERANCE = 1e-4
# The number of breathing cycles without that saving after which the cycles add fewer centers.
MAX_STALLED_CYCLES = 2
# An added center starts this fraction of the way from an existing center to one of its rows.
SEED_ROW_FRACTION = 1 / 16
MIN_STEP_SECONDS = 1e-6


@dataclass
class GlobalSearch:
    """The inputs and the budget of one search. `deadline` is a value of `time.monotonic`."""

    backend: LocalBackend
    rows: DenseRows
    weights: Weights
    k: int
    effort: float
    deadline: float
    generator: np.random.Generator
    # An upper estimate of the time of one Lloyd step, from the latest call.
    step_seconds: float = math.inf

    @property
    def target_trials(self) -> float:
        """The number of swap trials after which benchmark data sets rarely improved."""
        return MIN_TRIALS + 0.8 * self.k**2 + min(self.trial_budget / 200, 30 * self.k)

    @property
    def trial_budget(self) -> float:
        """The number of swap trials that fit in `WORK_BUDGET`, at √(n / k) passes for each."""
        n, d = map(int, self.rows.shape)
        return WORK_BUDGET / (n * (d + 4) * math.sqrt(n / self.k))

    def has_time_left(self) -> bool:
        """Whether the `deadline` that the user's `time_limit` sets is still in the future."""
        return monotonic() < self.deadline

    def scale_by_effort(self, count: float) -> int:
        """`count` times the user's parameter `effort`, rounded up, and at most `MAX_TRIALS`."""
        return math.ceil(min(self.effort * count, MAX_TRIALS))

    def draw_plusplus_start(self) -> Start:
        """The random numbers from which the backend selects k seeds by greedy k-means++."""
        return draw_start("k-means++", self.rows, self.weights, self.k, self.generator)

    def run_chains(
        self, starts: Sequence[Start], perturbation: str, trials: int, k: int | None = None
    ) -> FitResult:
        """Run `trials` random swap trials from each of `starts`, and return the best clustering.

        `k`, if given, replaces `self.k`.
        """
        chains = [(start, draw_key(self.generator)) for start in starts]
        max_passes = MAX_PASSES if self.trial_budget >= MIN_TRIALS else MAX_PASSES_ON_LARGE_DATA
        timeout = self.deadline - monotonic()
        job = RandomSwapJob(k or self.k, chains, perturbation, trials, max_passes, timeout)
        return self.backend.run_random_swap(self.rows, self.weights, job)

    def run_lloyd(self, start: Start, k: int) -> FitResult:
        """Run Lloyd's algorithm for `k` clusters from `start`, until it converges or time is up.

        Each call makes the steps that fit in half the remaining time. The centers determine the
        next step, so the result does not depend on how the steps are divided.
        """
        while True:
            start_time, max_iter = monotonic(), None
            if self.deadline < math.inf:
                step_count = (self.deadline - start_time) / self.step_seconds / 2
                max_iter = int(min(max(step_count, 1), MAX_TRIALS))
            job = FitJob(k, [start], max_iter, TOLERANCE)
            result = self.backend.fit(self.rows, self.weights, job)
            self.step_seconds = max((monotonic() - start_time) / result.n_iter, MIN_STEP_SECONDS)
            if result.converged or not self.has_time_left():
                return result
            start = result.centers


def run_global_search(search: GlobalSearch, method: str) -> FitResult:
    """Search by `method`, and run Lloyd's algorithm from the result if time remains.

    A repair can stop at `max_passes`, with centers that are not the means of their rows.
    """
    result = METHODS[method](search)
    return search.run_lloyd(result.centers, search.k) if search.has_time_left() else result


def run_auto_search(search: GlobalSearch) -> FitResult:
    """Return the clustering of the default method, variable neighborhood search.

    Breathing k-means runs first if the trial budget is small.

    Trials reach lower optima, but each takes several passes over all rows to move one or two
    centers. A breathing cycle moves many at once.
    """
    if search.trial_budget >= search.target_trials / 2:
        return run_swap_search(search, "vns")
    result = run_breathing(search)
    if not search.has_time_left():
        return result
    start, trials = result.centers, search.scale_by_effort(search.trial_budget)
    if search.trial_budget < MIN_TRIALS:
        return search.run_chains([start], "vns", trials - 1)
    return search.run_chains([start] * CHAIN_COUNT, "vns", trials)


def run_swap_search(search: GlobalSearch, perturbation: str) -> FitResult:
    """Return the best of `CHAIN_COUNT` independent random swap searches from k-means++ seeds.

    `perturbation` is "swap", or "vns" for variable neighborhood search.
    """
    trials = search.scale_by_effort(max(min(search.target_trials, search.trial_budget), MIN_TRIALS))
    starts = [search.draw_plusplus_start() for _ in range(CHAIN_COUNT)]
    return search.run_chains(starts, perturbation, trials)


def run_incremental_search(search: GlobalSearch) -> FitResult:
    """Global k-means: add one cluster at a time, at the best of a sample of rows."""
    trials = search.scale_by_effort(min(2 * MIN_TRIALS, search.trial_budget))
    result = search.run_chains([np.zeros_like(search.rows[:1])], "incremental", 0, k=1)
    for k in range(2, search.k + 1):
        if not search.has_time_left():
            # One seeding is faster than adding the remaining clusters one at a time.
            return search.run_lloyd(search.draw_plusplus_start(), search.k)
        # The duplicate center loses every tie, so its cluster is relocated to the farthest row.
        start = np.vstack([result.centers, result.centers[-1]])
        result = search.run_chains([start], "incremental", trials, k)
    return result


def run_genetic_search(search: GlobalSearch) -> FitResult:
    """HG-means: cross the centers of two clusterings, and improve the child by two swap trials."""
    # Keyed by inertia, so that duplicate clusterings take one entry.
    population: dict[float, FitResult] = {}
    trials = min(search.target_trials, search.trial_budget)
    for child_index in range(search.scale_by_effort(max(trials / 4, 2 * POPULATION_SIZE))):
        if child_index < POPULATION_SIZE:
            start = search.draw_plusplus_start()
        else:
            # Each parent is the winner of a binary tournament.
            ranks = search.generator.integers(len(population), size=(2, 2)).min(axis=1)
            first, second = (population[sorted(population)[rank]].centers for rank in ranks)
            start = cross_centers(first, second, search.generator)
        child = search.run_chains([start], "swap", 2)
        population.setdefault(child.inertia, child)
        if len(population) == 2 * POPULATION_SIZE:
            population = dict(sorted(population.items())[:POPULATION_SIZE])
        if not search.has_time_left():
            break
    return population[min(population)]


def cross_centers(first: Centers, second: Centers, generator: np.random.Generator) -> Centers:
    """One random center from each pair of the minimum-distance matching of `first` and `second`."""
    _, matches = linear_sum_assignment(cdist(*np.split(stack_scaled_centers([first, second]), 2)))
    return np.where(generator.random((len(first), 1)) < 0.5, first, second[matches])


def run_breathing(search: GlobalSearch) -> FitResult:
    """Breathing k-means: each cycle adds `depth` centers, refits, merges as many pairs, and refits.

    `depth` decreases after cycles that do not lower the inertia, and the search ends at 0.
    """
    k = search.k
    best = result = search.run_lloyd(search.draw_plusplus_start(), k)
    depth = min(max(5, k // 16), k // 2, len(search.rows) - k)
    stalled_cycles, max_stalled_cycles = 0, search.scale_by_effort(MAX_STALLED_CYCLES)
    while depth and search.has_time_left():
        expanded = search.run_lloyd(split_costliest_clusters(search, result, depth), k + depth)
        if (start := merge_cheapest_pairs(search, expanded)) is None:
            break
        result = search.run_lloyd(start, k)
        if not result.inertia < best.inertia * (1 - TOLERANCE):
            stalled_cycles += 1
        if stalled_cycles == max_stalled_cycles:
            depth, stalled_cycles = depth * 3 // 4, 0
        best = min(best, result, key=attrgetter("inertia"))
    return best


def split_costliest_clusters(search: GlobalSearch, result: FitResult, count: int) -> Centers:
    """The centers of `result`, then a new one in each of the `count` clusters of most inertia."""
    rows, centers, k = search.rows, result.centers, len(result.centers)
    with np.errstate(over="ignore"):
        squares = search.backend.decompose_variance(rows, search.weights, result.labels, k)
        inertias = squares[..., 0].sum(axis=1)
    # The random factors keep a failed cycle from being repeated exactly.
    inertias *= search.generator.uniform(0.6, 1, k)
    costliest = np.argsort(-inertias, kind="stable")[:count]
    # One random row of each cluster, or row 0 for a cluster that is not in the sample.
    sample, row_by_cluster = (
        search.generator.permutation(len(rows))[: 200 * k],
        np.zeros(k, np.intp),
    )
    clusters, first_indices = np.unique(result.labels[sample], return_index=True)
    row_by_cluster[clusters] = sample[first_indices]
    seed_rows = rows[row_by_cluster[costliest]]
    new_centers = centers[costliest] * (1 - SEED_ROW_FRACTION) + seed_rows * SEED_ROW_FRACTION
    return np.vstack([centers, new_centers.astype(centers.dtype)])


def merge_cheapest_pairs(search: GlobalSearch, result: FitResult) -> Centers | None:
    """The k centers that remain after merging the disjoint pairs that add the least inertia.

    Only the first k clusters of `result` are merged. Most of the added ones would otherwise be
    merged with the cluster that they were split from. The result is None if time is up.
    """
    k, weights = search.k, search.weights
    centers, points = result.centers.copy(), stack_scaled_centers([result.centers])
    count = len(centers)
    sizes = np.bincount(result.labels, None if weights is None else weights / weights.max(), count)
    sizes = np.maximum(sizes, np.finfo(float).tiny)
    partners, min_costs = np.zeros(count, np.intp), np.zeros(count)
    is_mergeable, is_kept = np.arange(count) < k, np.ones(count, bool)

    def update_partner(cluster: int) -> None:
        """Store the mergeable cluster that is cheapest to merge with `cluster`, and that cost."""
        factors = sizes[cluster] * (sizes / (sizes[cluster] + sizes))
        costs = cdist(points[[cluster]], points, "sqeuclidean")[0] * factors
        costs[cluster] = costs[~is_mergeable] = np.inf
        partners[cluster], min_costs[cluster] = costs.argmin(), costs.min()

    for cluster in range(k):
        if not search.has_time_left():
            return None
        update_partner(cluster)
    while is_kept.sum() > k:
        cluster = int(np.where(is_mergeable, min_costs, np.inf).argmin())
        if is_mergeable[partner := partners[cluster]]:
            fraction = sizes[partner] / (sizes[cluster] + sizes[partner])
            pair = centers[[cluster, int(partner)]]
            mean = pair[0] * (1 - fraction) + pair[1] * fraction
            centers[cluster] = np.clip(mean, pair.min(0), pair.max(0))
            is_mergeable[cluster] = is_mergeable[partner] = is_kept[partner] = False
        else:
            update_partner(cluster)
    return centers[is_kept]


def stack_scaled_centers(center_sets: list[Centers]) -> FloatArray:
    """All `center_sets` in one float64 array, scaled by a power of two so no square overflows."""
    points = np.vstack(center_sets, dtype=np.float64)
    scaled: FloatArray = np.ldexp(points, -math.frexp(np.abs(points).max())[1])
    return scaled


METHODS: dict[str, Callable[[GlobalSearch], FitResult]] = {
    "auto": run_auto_search,
    "incremental": run_incremental_search,
    "swap": partial(run_swap_search, perturbation="swap"),
    "vns": partial(run_swap_search, perturbation="vns"),
    "genetic": run_genetic_search,
}

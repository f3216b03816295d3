"""Branching on whether two points share a cluster: Piccialli, Sudoso and Wiegele, "SOS-SDP: an
exact solver for minimum sum-of-squares clustering" (2022), doi:10.1287/ijoc.2022.1166."""

import math

import numpy as np

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms
from pykmeans.arrays.types import Labels
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.incumbent import Incumbent
from pykmeans.optimal.points import MIN_WEIGHT, Float64Array
from pykmeans.optimal.sdp import Relaxation, estimate_step_operations

# A clustering counts as optimal if 1 − bound / cost is below this.
GAP_TOLERANCE = 1e-4
# The bound / cost at which a node is pruned: 1 − GAP_TOLERANCE, plus a margin for rounding errors.
TARGET_BOUND_RATIO = 1 - 0.99 * GAP_TOLERANCE
# When the open nodes take more memory, the search becomes depth-first, which opens few more.
MAX_OPEN_NODE_BYTES = 2**30
ROUNDING_START_COUNT = 4


def run_branch_and_cut(backend: LocalBackend, incumbent: Incumbent, budget: SolverBudget) -> float:
    """Return a lower bound on the scaled points' optimal inertia, by branch and cut.

    The search also improves `incumbent`, the best known clustering.
    """
    point_indices = np.flatnonzero(incumbent.points.weights >= MIN_WEIGHT)
    if len(point_indices) <= incumbent.k:
        return 0.0
    points, generator = incumbent.points.select_subset(point_indices), np.random.default_rng(0)
    open_nodes = [
        Relaxation(points.compute_pair_costs(), points.weights, incumbent.k, incumbent.cost)
    ]
    min_closed_bound = math.inf
    while open_nodes and budget.has_time_for(estimate_step_operations(len(point_indices))):
        is_depth_first = 2 * len(open_nodes) * open_nodes[0].state.nbytes > MAX_OPEN_NODE_BYTES
        node_index = -1 if is_depth_first else int(np.argmin([node.bound for node in open_nodes]))
        node = open_nodes.pop(node_index)
        is_leaf = len(node.weights) == incumbent.k
        if is_leaf:
            node.bound = float((node.pair_costs.diagonal() / node.weights).sum())
            incumbent.run_local_search(point_indices, node.group_indices.astype(np.int32))
        elif node.bound < (target_bound := TARGET_BOUND_RATIO * incumbent.cost):
            budget.counters.nodes += 1
            node.improve_bound(backend.get_relaxation_kernels(), target_bound, budget)
            if node.bound < target_bound:
                incumbent.run_local_search(point_indices, round_solution(backend, node, generator))
        if is_leaf or node.bound >= TARGET_BOUND_RATIO * incumbent.cost:
            min_closed_bound = min(min_closed_bound, node.bound)
        elif pair := select_branching_pair(node):
            open_nodes += [node.create_cannot_link_child(*pair), node.create_must_link_child(*pair)]
    return min([min_closed_bound, *(node.bound for node in open_nodes)])


def compute_embedding(node: Relaxation) -> Float64Array:
    """A matrix with a vector for each must-link group of points, from the relaxation `node`.

    The vectors of a cluster are equal if the relaxation's solution is a partition.
    """
    embedding: Float64Array = node.solution_factor / np.sqrt(node.weights)[:, None]
    return embedding


def round_solution(
    backend: LocalBackend, node: Relaxation, generator: np.random.Generator
) -> Labels:
    """Round the fractional solution of the relaxation `node` to a label per point, by k-means."""
    embedding = np.ascontiguousarray(compute_embedding(node))
    starts = [
        draw_plusplus_uniforms(node.k, compute_default_trials(node.k), generator)
        for _ in range(ROUNDING_START_COUNT)
    ]
    return backend.fit(embedding, node.weights, FitJob(node.k, starts)).labels[node.group_indices]


def select_branching_pair(node: Relaxation) -> tuple[int, int] | None:
    """The indices of the two point groups of `node` to branch on: same cluster or not.

    It is the pair whose relation in the relaxation is most fractional, weighted by its cost.

    The result is None if no two groups can share a cluster. The node then has no partition, as it
    has more than k groups.
    """
    embedding = compute_embedding(node)
    gram, is_cannot_link = embedding @ embedding.T, np.isinf(node.pair_costs)
    # In a partition, gram[i, j] is either 0 or equal to gram[i, i] and gram[j, j]: the score is 0.
    scores = np.minimum(gram, np.add.outer(gram.diagonal(), gram.diagonal()) / 2 - gram)
    # Distant pairs of high weight change the cost most.
    scores *= np.sqrt(np.where(is_cannot_link, 0, node.pair_costs))
    scores[is_cannot_link | np.tri(len(gram), dtype=bool)] = -math.inf
    first, second = divmod(int(scores.argmax()), len(gram))
    return (first, second) if scores[first, second] > -math.inf else None

import numpy as np
import pytest
from optimal_problems import create_unlimited_budget

from pykmeans import OptimalKMeans
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.optimal.points import Points
from pykmeans.optimal.sdp import Relaxation
from pykmeans.reference.optimal import enumerate_partitions


@pytest.mark.parametrize("seed", range(4))
def test_child_node_bounds_the_partitions_that_satisfy_its_constraints(seed):
    rng, kernels = np.random.default_rng(seed), RustBackend().get_relaxation_kernels()
    points = Points.from_rows(rng.normal(size=(7, 2)), rng.uniform(0.1, 3, 7), np.arange(7))
    optimum = min(
        points.compute_cost(np.array(labels))
        for labels in enumerate_partitions(7, 3)
        if labels[1] == labels[4] and labels[0] != labels[2] and labels[1] != labels[6]
    )
    root = Relaxation(points.compute_pair_costs(), points.weights, 3, optimum)
    root.improve_bound(kernels, 2 * optimum, create_unlimited_budget())
    node = root.create_cannot_link_child(0, 2).create_cannot_link_child(4, 6)
    node = node.create_must_link_child(1, 4)
    node.improve_bound(kernels, optimum, create_unlimited_budget())
    assert 0.9 * optimum < node.bound <= optimum


def test_separation_finds_violated_cuts_and_none_in_a_partition():
    def separate_cuts(unweighted_solution):
        sqrt_weights = np.sqrt([1.0, 2.0, 3.0])
        solution = np.array(unweighted_solution) * np.outer(sqrt_weights, sqrt_weights)
        kernels = RustBackend().get_relaxation_kernels()
        return kernels.separate_cuts(solution, sqrt_weights, 0.01, 9).tolist()

    assert separate_cuts([[1 / 3, 1 / 3, 0], [1 / 3, 1 / 3, 0], [0, 0, 1 / 3]]) == []
    assert separate_cuts([[0.2, 0.15, 0.15], [0.15, 0.2, 0], [0.15, 0, 0.2]]) == [0, 1, 2]
    assert separate_cuts([[0.2, 0, 0], [0, 0.4, 0.3], [0, 0.3, 0.2]]) == [2, 1, 1]


@pytest.mark.parametrize(("n", "k", "weight_sigma"), [(60, 50, 1), (110, 25, 0), (110, 40, 2)])
def test_admm_converges_with_many_clusters_and_unequal_weights(n, k, weight_sigma):
    rng = np.random.default_rng(0)
    X, weights = rng.lognormal(size=(n, 2)), rng.lognormal(0, weight_sigma, n)
    model = OptimalKMeans(k, method="semidefinite", time_limit=None).fit(X, sample_weight=weights)
    assert model.optimal_
    assert model.work_["steps"] < 1500

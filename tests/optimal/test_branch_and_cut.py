import numpy as np
import pytest
from optimal_problems import create_naive_incumbent, create_unlimited_budget

from pykmeans import OptimalKMeans
from pykmeans.arrays.distinct_rows import sort_rows
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.optimal import branch_and_cut, sdp


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("max_open_node_bytes", [0, 2**30])
def test_branching_without_cuts_finds_and_proves_the_optimum(
    seed, max_open_node_bytes, monkeypatch
):
    # No cuts, few steps per node and a naive incumbent force the search to branch.
    monkeypatch.setattr(sdp, "NEW_CUTS_PER_POINT", 0)
    monkeypatch.setattr(sdp, "STEPS_PER_ROUND", 2)
    monkeypatch.setattr(branch_and_cut, "MAX_OPEN_NODE_BYTES", max_open_node_bytes)
    rng, k = np.random.default_rng(seed), 2 + seed % 3
    X, weights = sort_rows(rng.normal(size=(11, 6)), rng.uniform(0.5, 2, 11))
    optimum = OptimalKMeans(k).fit(X, sample_weight=weights).inertia_
    incumbent, budget = create_naive_incumbent(X, weights, k), create_unlimited_budget()
    scaled_bound = branch_and_cut.run_branch_and_cut(RustBackend(), incumbent, budget)
    assert budget.counters.nodes > 2
    assert optimum * (1 - 1e-4) < incumbent.points.unscale_bound(scaled_bound) <= optimum
    assert incumbent.points.unscale_bound(incumbent.cost) == pytest.approx(optimum, rel=1e-4)

"""The restart loop of the variants. That of k-means itself is in the backends."""

from collections.abc import Iterable
from operator import attrgetter

from pykmeans.arrays.types import DenseRows, Weights
from pykmeans.backends.jobs import Variant, VariantResult, VariantState
from pykmeans.backends.protocol import LocalBackend


def minimize_with_restarts(
    backend: LocalBackend,
    rows: DenseRows,
    weights: Weights,
    variant: Variant,
    initial_states: Iterable[VariantState],
    max_iter: int,
    tol: float,
) -> VariantResult:
    """Minimize the objective `variant` from each of `initial_states`; return the best run.

    The earliest run wins a tie. `initial_states` is consumed one run at a time.
    """
    runs = (
        backend.minimize_objective(rows, weights, variant, state, max_iter, tol)
        for state in initial_states
    )
    return min(runs, key=attrgetter("cost"))

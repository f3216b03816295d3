"""What a model's stopping rule implies about its centers. `docs/auditing.md` has the derivation."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from pykmeans.estimators.base import BaseModel

# The `tol` of the last run of Lloyd's algorithm in the searches that have no such parameter.
SEARCH_TOLERANCE = 1e-4


class StoppingRule(NamedTuple):
    """The condition under which a fit by the sum of squares ended."""

    kind: Literal[
        "fixed point", "within variance", "total variance", "partition", "sample", "stream"
    ]
    """"fixed point": in exact arithmetic, no center moved.
    "within variance", "total variance": the squared shift was at most `tol` times that variance.
    "partition": the centers are the means of some partition of X.
    "sample": each is a mean of some rows of X. "stream": they need not be rows of X.
    """
    tol: float = math.inf
    reason: str = ""
    """For the last three kinds, why the model makes no claim of convergence."""


def read_stopping_rule(model: Any, row_count: int) -> StoppingRule:
    """The rule by which `model`, from pykmeans or another library, states that it stopped."""
    if hasattr(model, "n_steps_"):
        # `fit` sets `n_iter_` to this value, and `partial_fit` leaves it unchanged.
        passes = math.ceil(model.n_steps_ * min(model.batch_size, row_count) / row_count)
        if model.n_steps_ > 1 and getattr(model, "n_iter_", None) != passes:
            return StoppingRule("stream", reason="partial_fit also used rows that are not in X")
        return StoppingRule("sample", reason="a mini-batch fit does not converge")
    if hasattr(model, "stream_inertia_"):
        if model.n_samples_seen_ != row_count:
            return StoppingRule("stream", reason="partial_fit also used rows that are not in X")
        return StoppingRule("sample", reason="a one-pass fit does not converge")
    if hasattr(model, "optimal_"):
        if model.gap_ == 0:
            return StoppingRule("within variance", 0)
        return StoppingRule("partition", reason="the search ended with a gap")
    if not isinstance(model, BaseModel) and not hasattr(model, "tol"):
        return StoppingRule("sample", reason="the model has no tol")
    if not has_converged(model):
        return StoppingRule("partition", reason="the model does not state that it converged")
    if not isinstance(model, BaseModel):
        return StoppingRule("total variance", model.tol)
    if getattr(model, "algorithm", "lloyd") not in ("lloyd", "elkan"):
        # These decide by unrounded means, so the final labeling can differ at near-ties.
        return StoppingRule("within variance", 0)
    tol = getattr(model, "tol", SEARCH_TOLERANCE)
    return StoppingRule("within variance" if tol else "fixed point", tol)


def has_converged(model: Any) -> bool:
    """Whether `model` states that no limit on its iterations or its time stopped it."""
    if hasattr(model, "converged_"):
        return bool(model.converged_)
    max_iter = getattr(model, "max_iter", None)
    if max_iter is None:
        return isinstance(model, BaseModel)
    return bool(getattr(model, "n_iter_", max_iter) < max_iter)


def bound_squared_shift(rule: StoppingRule, within_variance: float, points: Any) -> float:
    """The maximum of Σ‖new center − old center‖² in the last step of a fit that met `rule`.

    `within_variance` is the final inertia / (total weight × d), in the units of the rows `points`.
    """
    if rule.kind == "total variance":
        variances = (points * points).mean(axis=0) - np.square(points.mean(axis=0))
        return float(rule.tol * abs(variances.mean())) if rule.tol < math.inf else math.inf
    # The rule uses the inertia before the last labeling, which is higher by at most this factor.
    ratio = math.sqrt(rule.tol / points.shape[1])
    return rule.tol * within_variance / (1 - ratio) ** 2 if ratio < 1 else math.inf

"""Draws the start of every run from one generator, before any backend call."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pykmeans.algorithms.generators import RandomGenerator, draw_key, resolve_generator
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.convert import resolve_input
from pykmeans.arrays.scratch import has_memory_for
from pykmeans.arrays.types import (
    AnyRows,
    Centers,
    FloatArray,
    Indices,
    Weights,
    densify_rows,
    get_center_dtype,
    is_sparse,
)
from pykmeans.backends.jobs import FixedStart, KeyedSeeding, PlusPlusDraws, Start
from pykmeans.validation.inputs import validate_initial_centers
from pykmeans.validation.parameters import validate_count, validate_string_option, warn_at_call_site

# The seeding methods, grouped by the number of runs that n_init="auto" gives them.
SINGLE_RUN_SEEDINGS = ("k-means++", "k-means||", "maximin", "bradley-fayyad", "lbg", "first")
MULTI_RUN_SEEDINGS = ("random", "random-partition", "uniform")
SEEDINGS = (*SINGLE_RUN_SEEDINGS, *MULTI_RUN_SEEDINGS)
# These draw no random numbers, so further runs would repeat the first.
DETERMINISTIC_SEEDINGS = ("lbg", "first")
MAX_STARTS = 1_000_000


def compute_default_trials(k: int) -> int:
    """The number of candidates for each seed of greedy k-means++."""
    return 2 + int(math.log(k))


def draw_plusplus_uniforms(k: int, trials: int, generator: RandomGenerator) -> PlusPlusDraws:
    """The uniform numbers of one k-means++ seeding: 1 for the first seed, `trials` per other."""
    return PlusPlusDraws(generator.random(1 + (k - 1) * trials), trials)


def find_first_weighted_rows(rows: AnyRows, weights: Weights, k: int, init: str) -> Indices:
    """The indices of the first k rows of positive weight. If too few, the error names `init`."""
    indices = np.arange(min(len(rows), k)) if weights is None else np.flatnonzero(weights)[:k]
    if len(indices) < k:
        raise ValueError(
            f"init={init!r} needs n_clusters={k} rows of positive weight, "
            f"but there are {len(indices)}."
        )
    return indices


def convert_to_probabilities(weights: FloatArray) -> FloatArray:
    """`weights` scaled to sum to 1. A positive weight never underflows to zero."""
    # Scaling by a power of two changes no ratio, and keeps the sum finite.
    probabilities: FloatArray = np.ldexp(weights, -math.frexp(weights.max())[1])
    probabilities /= probabilities.sum()
    probabilities[(probabilities == 0) & (weights > 0)] = np.finfo(float).tiny
    return probabilities


def require_finite_rows(rows: AnyRows) -> None:
    """Reject NaN and infinity in local `rows`. Distributed blocks are checked when computed."""
    if isinstance(rows, np.ndarray) or is_sparse(rows):
        require_finite(rows)


def draw_start(
    name: str, rows: AnyRows, weights: Weights, k: int, generator: RandomGenerator
) -> Start:
    """The start of one run: initial centers, or the random numbers for the seeding `name`."""
    if name == "k-means++":
        return draw_plusplus_uniforms(k, compute_default_trials(k), generator)
    if name == "lbg" and not (isinstance(rows, np.ndarray) or is_sparse(rows)):
        raise ValueError(
            "init='lbg' does not support Dask input. Use init='k-means||', or pass X.compute()."
        )
    if name not in ("first", "random"):
        return KeyedSeeding(name, draw_key(generator), compute_default_trials(k))
    weights = None if weights is None else np.asarray(weights)
    indices = find_first_weighted_rows(rows, weights, k, name)
    if name == "random":
        n = len(rows)
        probabilities = np.full(n, 1 / n) if weights is None else convert_to_probabilities(weights)
        indices = generator.choice(n, k, replace=False, p=probabilities)
    if not np.isfinite(centers := densify_rows(rows[indices])).all():
        require_finite_rows(rows)
    return centers


def draw_fixed_start(
    name: str,
    rows: AnyRows,
    weights: Weights,
    k: int,
    generator: RandomGenerator,
    fixed: Centers | None,
) -> Start:
    """`draw_start` for k centers that begin with `fixed`, which is None or has fewer rows."""
    if fixed is None:
        return draw_start(name, rows, weights, k, generator)
    free_count = k - len(fixed)
    if name == "k-means++":
        trials = compute_default_trials(k)
        return FixedStart(fixed, draw_plusplus_uniforms(1 + free_count, trials, generator))
    count = free_count if name in ("first", "random") else k
    return FixedStart(fixed, draw_start(name, rows, weights, count, generator))


def attach_fixed_centers(centers: Centers, k: int, fixed: Centers | None) -> Start:
    """The start of k centers that begins with `fixed`, and ends with the last of `centers`."""
    if fixed is None:
        return centers
    return FixedStart(fixed, centers[len(fixed) - k :])


def validate_free_centers(init: Any, rows: AnyRows, k: int, fixed_count: int) -> Centers:
    """The user's initial centers `init`: all k, or only those after the first `fixed_count`."""
    count = k
    if fixed_count:
        init = resolve_input(init, "init")
        count = len(init) if isinstance(init, list | tuple) else (np.shape(init) or (k,))[0]
        if count not in (k, k - fixed_count):
            raise ValueError(
                f"init has {count} rows. With n_clusters={k} and {fixed_count} fixed_centers, it "
                f"must have {k - fixed_count}, or {k} whose first {fixed_count} are replaced."
            )
    return validate_initial_centers(init, rows, count)


def call_custom_init(
    init: Any, rows: AnyRows, k: int, generator: RandomGenerator, fixed_count: int = 0
) -> Centers:
    """The validated initial centers from the user's function `init`, which cannot modify `rows`.

    It is asked for the k − `fixed_count` centers that are not fixed.
    """
    if is_sparse(rows):
        from scipy.sparse import csr_array

        X = csr_array(rows, copy=True)
    elif isinstance(rows, np.ndarray):
        X = rows.astype(get_center_dtype(rows), copy=False).view()
        X.flags.writeable = False
    else:
        X = rows.source
    centers = init(X, k - fixed_count, random_state=generator)
    return validate_free_centers(centers, rows, k, fixed_count)


def is_array_init(init: Any) -> bool:
    """Whether the parameter `init` holds the initial centers, and not a name or a function."""
    return not (callable(init) or init is None or np.isscalar(init))


def validate_start_count(n_init: object) -> int | None:
    """The parameter `n_init` as a count, or None if it is "auto"."""
    if isinstance(n_init, str):
        validate_string_option("n_init", n_init, ["auto"])
        return None
    return validate_count("n_init", n_init, maximum=MAX_STARTS)


def draw_repeatedly(draw: Callable[[], Start], count: int) -> list[Start]:
    """`count` results of `draw`. Raises MemoryError after the first if they cannot all be held."""
    first = draw()
    free = first.free if isinstance(first, FixedStart) else first
    array = free.uniforms if isinstance(free, PlusPlusDraws) else free
    if count > 1 and not has_memory_for(byte_count := count * getattr(array, "nbytes", 0)):
        raise MemoryError(
            f"The starts of n_init={count} runs take {byte_count:,} bytes, which is too much for "
            "the available memory. Lower n_init."
        )
    return [first, *(draw() for _ in range(count - 1))]


def draw_starts(
    rows: AnyRows,
    weights: Weights,
    k: int,
    init: Any,
    n_init: Any,
    random_state: Any,
    auto_count: int = 10,
    *,
    fixed: Centers | None = None,
) -> list[Start]:
    """For each of the `n_init` runs, its initial centers or the random numbers to seed it.

    `auto_count` is what n_init="auto" means for a function and for `MULTI_RUN_SEEDINGS`. Each start
    begins with the centers `fixed`, from `validate_fixed_centers`.
    """
    count = validate_start_count(n_init)
    generator = resolve_generator(random_state, is_temporary=not callable(init))
    fixed_count = 0 if fixed is None else len(fixed)
    if fixed is not None and fixed_count == k:
        if not (callable(init) or is_array_init(init)):
            validate_string_option("init", init, SEEDINGS)
        return [FixedStart(fixed, None)]
    if callable(init):
        require_finite_rows(rows)
        call_init = partial(call_custom_init, init, rows, k, generator, fixed_count)
        return draw_repeatedly(
            lambda: attach_fixed_centers(call_init(), k, fixed), count or auto_count
        )
    if not is_array_init(init):
        name = validate_string_option("init", init, SEEDINGS)
        count = count or (auto_count if name in MULTI_RUN_SEEDINGS else 1)
        if name in DETERMINISTIC_SEEDINGS:
            count = 1
        return draw_repeatedly(
            lambda: draw_fixed_start(name, rows, weights, k, generator, fixed), count
        )

    centers = validate_free_centers(init, rows, k, fixed_count)
    if count not in (None, 1):
        message = "Explicit initial center position passed: performing only one init"
        warn_at_call_site(RuntimeWarning(f"{message}, not n_init={count}."))
    return [attach_fixed_centers(centers, k, fixed)]

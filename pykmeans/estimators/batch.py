"""The function `fit_kmeans_batch`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.algorithms.draws import draw_starts, is_array_init
from pykmeans.algorithms.generators import draw_seed
from pykmeans.arrays.checks import format_position, require_row_limit
from pykmeans.arrays.convert import convert_to_numbers, resolve_input
from pykmeans.arrays.masks import require_unmasked
from pykmeans.arrays.types import DenseRows, FloatArray, Labels, Weights
from pykmeans.backends.jobs import BatchJob, Start
from pykmeans.estimators.kmeans import ALGORITHMS, KMeans
from pykmeans.optimal.limits import is_1d_partition_feasible
from pykmeans.validation.inputs import require_enough_rows
from pykmeans.validation.parameters import validate_backend, validate_string_option


def fit_kmeans_batch(
    X: Any, n_clusters: int, *, sample_weight: ArrayLike | None = None, **options: Any
) -> tuple[NDArray[Any], Labels, FloatArray]:
    """Cluster each of the b problems in X, of shape (b, n, d), with the problems side by side.

    Returns the centers (b, k, d), the labels (b, n) and the inertias (b,). Problem i has the bits
    of ``k_means(X[i], n_clusters, **options)`` with the same integer `random_state`. An array
    `init` and `sample_weight` are for all problems, or have a leading axis of length b.

    With one column, ``algorithm="optimal"`` gives each problem's true optimum, with its centers in
    ascending order. If a problem has fewer than k distinct values, its last center is repeated.

    >>> X = [[[0], [1], [9]], [[5], [1], [7]]]
    >>> centers, labels, inertia = fit_kmeans_batch(X, 2, algorithm="optimal")
    >>> centers[..., 0].tolist(), labels.tolist(), inertia.tolist()
    ([[0.5, 9.0], [1.0, 6.0]], [[0, 0, 1], [1, 0, 1]], [0.5, 2.0])
    """
    model = KMeans(n_clusters).set_params(**options)
    algorithm = validate_string_option("algorithm", model.algorithm, (*ALGORITHMS, "optimal"))
    if model._keeps_missing_values():
        raise ValueError("fit_kmeans_batch does not take missing='keep'. Call k_means in a loop.")
    if model.fixed_centers is not None:
        raise ValueError("fit_kmeans_batch does not take fixed_centers. Call k_means in a loop.")
    job, backend = model._validate_job(), validate_backend(model.backend, model.n_threads)
    array = require_unmasked(convert_to_numbers(resolve_input(X, "X"), "X"), "X")
    if array.ndim != 3 or not array.size:
        raise ValueError(
            f"X must have the shape (problems, rows, columns), not {array.shape}. For problems of "
            "one column each, pass X[:, :, None]."
        )
    problem_count, n, d = array.shape
    require_row_limit(problem_count * n, "X", "rows in all problems")
    rows = backend.convert_rows(array.reshape(-1, d), False)
    problems, weights = rows.reshape(array.shape), convert_batch_weights(sample_weight, array.shape)
    require_enough_rows(problems[0], job.k)
    if algorithm == "optimal":
        require_solvable(problems, job.k)
    try:
        starts = (
            [[]] if algorithm == "optimal" else draw_batch_starts(model, problems, weights, job.k)
        )
        centers, labels, inertias = backend.get_codebook_backend().fit_batch(
            rows,
            None if weights is None else weights.ravel(),
            BatchJob.from_equal_sizes(
                problem_count, n, job.k, starts, job.max_iter, job.tol, job.algorithm
            ),
        )
    except ValueError:
        require_finite_problems(problems)
        raise
    return centers.reshape(problem_count, -1, d), labels.reshape(problem_count, n), inertias


def convert_batch_weights(sample_weight: ArrayLike | None, shape: tuple[int, ...]) -> Weights:
    """A float64 weight for each row of each problem in an X of `shape`, or None without weights."""
    if sample_weight is None:
        return None
    values = require_unmasked(convert_to_numbers(sample_weight, "sample_weight"), "sample_weight")
    if values.shape not in ((), shape[1:2], shape[:2]):
        raise ValueError(
            f"sample_weight has shape {values.shape}, but X of shape {shape} needs {shape[:2]} "
            f"or {shape[1:2]}."
        )
    weights = np.require(np.broadcast_to(values, shape[:2]), np.float64, ["C", "ALIGNED"])
    if not (is_valid := (weights >= 0) & (weights < np.inf)).all():
        problem, row = divmod(int(is_valid.argmin()), shape[1])
        raise ValueError(
            f"sample_weight is {weights[problem, row]} in problem {problem}, at "
            f"{format_position([row])}. Weights must be finite and not negative."
        )
    if not (has_weight := weights.any(axis=1)).all():
        raise ValueError(
            f"Every sample_weight of problem {has_weight.argmin()} (counting from 0) is zero."
        )
    return weights


def require_finite_problems(problems: NDArray[Any]) -> None:
    """Raise ValueError at the first NaN or infinity in the 3-D array `problems`."""
    if not (is_finite := np.isfinite(problems)).all():
        index = np.unravel_index(is_finite.argmin(), problems.shape)
        raise ValueError(
            f"X contains {'NaN' if np.isnan(problems[index]) else 'infinity'} in problem "
            f"{index[0]}, at {format_position(index[1:])}. k-means needs finite numbers."
        ) from None


def require_solvable(problems: NDArray[Any], k: int) -> None:
    """Raise ValueError unless the exact solver for one column takes `problems` with k clusters."""
    _, n, d = problems.shape
    if d != 1:
        raise ValueError(f"algorithm='optimal' needs problems of one column, but X has {d}.")
    if not is_1d_partition_feasible(np.arange(n), k):
        raise ValueError(
            f"algorithm='optimal' cannot divide {n:,} rows into {k:,} clusters. Use fewer."
        )


def draw_batch_starts(
    model: KMeans, problems: DenseRows, weights: Weights, k: int
) -> list[list[Start]]:
    """The starts of each of `problems` under the parameters of `model`, or one list for all."""
    inits, seed = [model.init] * len(problems), draw_seed(model.random_state)
    if is_array_init(model.init) and np.ndim(model.init) == 3:
        if len(inits := list(model.init)) != len(problems):
            raise ValueError(
                f"init has centers for {len(inits)} problems, but X has {len(problems)}."
            )
    elif not (
        callable(model.init) or (isinstance(model.init, str) and model.init in ("random", "first"))
    ):
        # The other starts do not depend on the rows.
        inits = inits[:1]
    return [
        draw_starts(
            problems[i], None if weights is None else weights[i], k, init, model.n_init, seed
        )
        for i, init in enumerate(inits)
    ]

"""The decomposition of the total sum of squares into within- and between-cluster parts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.validation.categories import encode_labels, validate_labels
from pykmeans.validation.inputs import UNNAMED_INPUT, validate_input
from pykmeans.validation.parameters import validate_backend

# The backend returns three sums for each pair of a cluster and a column.
MAX_CELLS = 100_000_000


class Decomposition(NamedTuple):
    """Weighted sums of squares. Within + between = total: overall, by cluster and by column."""

    within: float
    """The sum of squared distances from each row to its cluster's mean."""
    between: float
    """The sum of squared distances from each row's cluster mean to the overall mean."""
    total: float
    """The sum of squared distances from each row to the overall mean."""
    within_by_cluster: NDArray[np.float64]
    between_by_cluster: NDArray[np.float64]
    total_by_cluster: NDArray[np.float64]
    within_by_column: NDArray[np.float64]
    between_by_column: NDArray[np.float64]
    total_by_column: NDArray[np.float64]
    clusters: NDArray[Any]
    """The distinct labels, in the order of the `*_by_cluster` arrays."""

    @property
    def explained(self) -> float:
        """`between / total`, or 0 if all rows are equal."""
        return self.between / self.total if self.total else 0.0


def variance_decomposition(
    X: Any,
    labels: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    n_threads: int | None = None,
    backend: str = "rust",
) -> Decomposition:
    """The sums of squares within and between the clusters that `labels` defines.

    The sums for each pair of a cluster and a column are correctly rounded. They are then added in
    float64. The number of those pairs must be at most 10⁸. Each sum is about a mean, so `within` is
    not the `inertia_` of a model with another objective, such as `KMedians`.

    >>> parts = variance_decomposition([[0], [2], [10], [12]], ["a", "a", "b", "b"])
    >>> parts.within, parts.between, parts.total, parts.within_by_cluster.tolist()
    (4.0, 100.0, 104.0, [2.0, 2.0])
    """
    local_backend = validate_backend(backend, n_threads)
    rows, weights, *_ = validate_input(X, sample_weight, UNNAMED_INPUT, local_backend)
    clusters, encoded_labels = encode_labels(validate_labels(labels, len(rows)))
    if len(clusters) * rows.shape[1] > MAX_CELLS:
        raise ValueError(
            f"labels has {len(clusters):,} clusters and X has {rows.shape[1]:,} columns, "
            f"but their product must be at most {MAX_CELLS:,}."
        )
    cells = local_backend.decompose_variance(rows, weights, encoded_labels, len(clusters))
    with np.errstate(over="ignore"):
        by_cluster, by_column = cells.sum(axis=1).T, cells.sum(axis=0).T
        fields: list[Any] = [*by_cluster.sum(axis=1).tolist(), *by_cluster, *by_column, clusters]
    return Decomposition(*fields)

"""The base class of the clusterers that have `cluster_centers_`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.types import Centers, DenseRows, Labels, LocalRows, Weights
from pykmeans.backends.factory import select_backend_for_input
from pykmeans.backends.jobs import FitResult
from pykmeans.backends.protocol import Backend, LocalBackend, RowQuery, Solver
from pykmeans.estimators.base import BaseModel
from pykmeans.validation.inputs import (
    ANY_INPUT,
    DENSE_INPUT,
    AcceptedInput,
    ValidatedInput,
)


def get_fit_attributes(result: FitResult) -> dict[str, Any]:
    """The fields of `result` as a dictionary of fitted attributes, such as `cluster_centers_`."""
    return {
        "cluster_centers_": result.centers,
        "labels_": result.labels,
        "inertia_": result.inertia,
        "n_iter_": result.n_iter,
        "converged_": result.converged,
    }


def compute_total_weight(data: ValidatedInput[Any]) -> float:
    """The sum of the weights of the rows, which is infinite if it overflows."""
    with np.errstate(over="ignore"):
        return len(data.rows) if data.weights is None else float(np.asarray(data.weights).sum())


def count_empty_clusters(labels: Labels, weights: Weights, k: int) -> int:
    """The number of clusters without a row of positive weight."""
    return k - int(
        np.count_nonzero(np.bincount(labels if weights is None else labels[weights > 0]))
    )


def diagnose_empty_clusters[Rows](
    backend: Backend[Rows], rows: Rows, weights: Weights, k: int, empty_count: int
) -> list[Warning]:
    """A list with one warning if `empty_count` clusters are empty for lack of distinct rows.

    Otherwise the list is empty.
    """
    if not empty_count or (distinct_count := backend.count_distinct_rows(rows, weights, k)) >= k:
        return []
    message = (
        f"Number of distinct clusters ({k - empty_count}) found smaller than n_clusters ({k}). "
        f"Possibly due to duplicate points in X: it has only {distinct_count} distinct rows of "
        "positive weight."
    )
    return [ConvergenceWarning(message)]


def diagnose_labels(
    backend: LocalBackend, rows: LocalRows, weights: Weights, k: int, labels: Labels
) -> list[Warning]:
    """A list with one warning if `labels` leaves clusters empty for lack of distinct rows.

    Otherwise the list is empty.
    """
    empty_count = count_empty_clusters(labels, weights, k)
    return diagnose_empty_clusters(backend, rows, weights, k, empty_count)


def label_rows(solver: Solver[Any], rows: Any, centers: Centers) -> Labels:
    """The `RowQuery` of `predict`."""
    return solver.predict(rows, centers)


def compute_distances(solver: Solver[Any], rows: Any, centers: Centers) -> DenseRows:
    """The `RowQuery` of `transform`."""
    return solver.transform(rows, centers)


class CentroidModel(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseModel,
):
    """Implements inference by the Euclidean distance to `cluster_centers_`."""

    cluster_centers_: Centers
    _accepts_sparse = False

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. If this fails, the model is unchanged."""
        self._fit(X, sample_weight)
        return self

    def predict(self, X: Any) -> Labels:
        """The index of each row's nearest center; the lowest index wins a tie."""
        labels: Labels = self._query_rows(X, label_rows)
        return labels

    def transform(self, X: Any) -> DenseRows:
        """The Euclidean distance from each row to each center."""
        distances: DenseRows = self._query_rows(X, compute_distances)
        return distances

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centers."""
        backend = select_backend_for_input(X, self._select_backend())
        data, centers = self._validate_query(backend, X, sample_weight)
        return -backend.compute_inertia(data.rows, data.weights, centers)

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return `labels_`."""
        labels: Labels = self.fit(X, sample_weight=sample_weight).labels_
        return labels

    def fit_transform(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> DenseRows:
        """Fit, and return the distance from each row to each center."""
        distances: DenseRows = self.fit(X, sample_weight=sample_weight).transform(X)
        return distances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` returns, which is the number of centers."""
        return len(self.cluster_centers_)

    def _get_accepted_input(self) -> AcceptedInput:
        return ANY_INPUT if self._accepts_sparse else DENSE_INPUT

    def _query_rows(self, X: Any, query: RowQuery) -> Any:
        """The result of `query`, which has an entry for each row, on the new rows `X`."""
        return self._query_centers(X, query, self._get_centers())

    def _query_centers(self, X: Any, query: RowQuery, centers: Centers) -> Any:
        """The result of `query` on `centers` and the new rows `X`, which must be complete."""
        accepted = ANY_INPUT if self._accepts_sparse else DENSE_INPUT
        # Each block pays for preparing the centers.
        return self._map_rows(X, query, centers, centers.shape[1], accepted, 16 * len(centers))

    def _get_centers(self) -> Centers:
        """`cluster_centers_` as the backends read them. Raises NotFittedError before a fit."""
        self._require_fitted("cluster_centers_")
        return convert_to_dense(self.cluster_centers_, "cluster_centers_")

    def _validate_query[Rows](
        self,
        backend: Backend[Rows],
        X: Any,
        sample_weight: ArrayLike | None = None,
        accepted: AcceptedInput | None = None,
    ) -> tuple[ValidatedInput[Rows], Centers]:
        """Validate new rows against the fit. Returns them, and the centers for the backend."""
        centers = self._get_centers()
        accepted = accepted or (ANY_INPUT if self._accepts_sparse else DENSE_INPUT)
        data = self._validate_new_input(X, sample_weight, accepted, backend, centers.shape[1])
        return data, centers

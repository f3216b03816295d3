"""Inference for the models that can measure by cosine distance."""

from typing import Any

from numpy.typing import ArrayLike

from pykmeans.algorithms.cosine import (
    compute_cosine_cost,
    compute_cosine_distances,
    find_nearest_by_cosine,
    label_by_cosine,
    normalize_input,
)
from pykmeans.arrays.types import DenseRows, Labels
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.nearest_centers import NearestCentersModel


class CosineInferenceModel(NearestCentersModel):
    """A model whose distance is 1 − cos if `_is_cosine` returns True, and otherwise Euclidean."""

    def predict(self, X: Any) -> Labels:
        """The index of each row's nearest center, whatever the sizes of the clusters."""
        return self._query_rows(X, label_by_cosine) if self._is_cosine() else super().predict(X)

    def transform(self, X: Any) -> DenseRows:
        """The distance from each row to each center. The cosine distance is 1 − cos."""
        if not self._is_cosine():
            return super().transform(X)
        distances: DenseRows = self._query_rows(X, compute_cosine_distances)
        return distances

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted cost of the nearest centers, in the units of `inertia_`."""
        if not self._is_cosine():
            return super().score(X, y, sample_weight)
        backend: LocalBackend = self._select_backend()
        data, centers = self._validate_query(backend, X, sample_weight)
        return -compute_cosine_cost(backend, normalize_input(backend, data), centers)

    def _get_search(self) -> Any:
        return find_nearest_by_cosine if self._is_cosine() else super()._get_search()

    def _is_cosine(self) -> bool:
        """Whether the model measures by cosine distance."""
        return True

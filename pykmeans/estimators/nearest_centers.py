"""The method `find_nearest_centers`, for the models that label by their nearest center."""

from functools import partial
from typing import Any, Self

from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.types import Centers, DenseRows, Labels, LocalRows, get_center_dtype
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import get_feature_attributes
from pykmeans.estimators.centroid import CentroidModel
from pykmeans.validation.feature_names import read_feature_names
from pykmeans.validation.parameters import validate_count


class NearestCentersModel(CentroidModel):
    """A model whose `predict` gives the nearest center, by default in Euclidean distance."""

    @classmethod
    def _create_from_centers(cls, centers: Any, options: dict[str, Any]) -> Self:
        """A model with these `options` that is fitted to `centers`, and has them as its `init`."""
        rows = convert_to_dense(centers, "centers")
        require_finite(rows, "centers", column_names=get_column_names(centers))
        model = cls(len(rows), init=rows.astype(get_center_dtype(rows)), **options)
        features = get_feature_attributes(rows.shape[1], read_feature_names(centers))
        model._commit({"cluster_centers_": model.init.copy(), **features})
        return model

    def find_nearest_centers(self, X: Any, m: int = 1) -> tuple[DenseRows, Labels]:
        """The distances to each row's m nearest centers, and their indices, nearest first.

        Both have the shape (n_samples, m). The order is that of the exact distances, and the lowest
        index wins a tie. No array of the distances to all centers is made.
        """
        centers = self._get_centers()
        query = partial(self._get_search(), m=validate_count("m", m, maximum=len(centers)))
        neighbors: tuple[DenseRows, Labels] = self._query_centers(X, query, centers)
        return neighbors

    def _get_search(self) -> Any:
        """The function from a backend, rows, centers and m to the distances and the indices."""
        return find_nearest_euclidean


def find_nearest_euclidean(
    backend: LocalBackend, rows: LocalRows, centers: Centers, m: int
) -> tuple[DenseRows, Labels]:
    """The Euclidean distances to each row's m nearest `centers`, and their indices."""
    return backend.get_codebook_backend().find_nearest_centers(rows, centers, m)

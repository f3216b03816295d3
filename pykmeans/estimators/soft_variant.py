"""The base class of FuzzyCMeans and KHarmonicMeans."""

from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from pykmeans.algorithms.fuzziness import MERGED_SEPARATION, compute_separation, select_fuzziness
from pykmeans.arrays.types import DenseRows, FloatArray
from pykmeans.backends.jobs import Variant, VariantResult
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import CentroidModel
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.estimators.variant import VariantModel, VariantSearch
from pykmeans.validation.inputs import ValidatedInput


class SoftVariantModel(VariantModel, NearestCentersModel):
    """A variant in which each row has a fractional membership of every cluster."""

    _exponent_name: str

    def predict_proba(self, X: Any) -> FloatArray:
        """Each row's membership of each cluster. A row's memberships sum to 1."""
        return self._compute_scores(X)

    def transform(self, X: Any) -> DenseRows:
        """The Euclidean distance from each row to each center."""
        return CentroidModel.transform(self, X)

    def _has_auto_exponent(self) -> bool:
        """Whether the fit selects the objective's exponent."""
        exponent = getattr(self, self._exponent_name)
        return isinstance(exponent, str) and exponent == "auto"

    def _solve(self, backend: LocalBackend, data: ValidatedInput[DenseRows]) -> Solution:
        """Fit, and add a warning if centers have merged at an explicit exponent."""
        solution = super()._solve(backend, data)
        if self._has_auto_exponent() or solution.warnings or not solution.attributes["converged_"]:
            return solution
        centers, labels = solution.attributes["cluster_centers_"], solution.attributes["labels_"]
        separation = compute_separation(backend, data.rows, data.weights, centers, labels)
        if separation >= MERGED_SEPARATION:
            return solution
        name = self._exponent_name
        message = f"Some centers coincide at {name}={getattr(self, name)}. Use {name}='auto'."
        return solution._replace(warnings=[ConvergenceWarning(message)])

    def _run_search(self, search: VariantSearch, variant: Variant) -> tuple[Variant, VariantResult]:
        """The fitted objective and its best run. With "auto", it may be sharper than `variant`."""
        minimize = partial(self._minimize_from_centers, search)
        if not self._has_auto_exponent():
            return variant, minimize(variant)
        return select_fuzziness(search.backend, search.rows, search.weights, variant, minimize)

    @property
    def m_(self) -> float:
        """The fuzziness of the fitted objective. A harmonic mean is the case m = 2."""
        return self._variant.parameters[0] if self._variant.name == "fuzzy" else 2.0

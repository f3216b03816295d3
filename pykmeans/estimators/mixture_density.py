"""The base class of GaussianMixture: all that follows from fitted or assigned parameters."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin

from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.mixture_state import (
    COVARIANCE_TYPES,
    get_covariance_shape,
    has_covariance_matrices,
    pack_mixture,
)
from pykmeans.arrays.types import FloatArray, Indices, Labels
from pykmeans.backends.jobs import Variant, VariantState
from pykmeans.estimators.mixture_parameters import (
    convert_to_covariances,
    validate_finite_array,
    validate_means,
)
from pykmeans.estimators.variant import ObjectiveModel
from pykmeans.validation.parameters import validate_count, validate_string_option

PRECISION_ATTRIBUTES = ("precisions_", "precisions_cholesky_")
COVARIANCE_ATTRIBUTES = ("covariances_", *PRECISION_ATTRIBUTES)
# A fit removes these, as they describe the previous parameters.
DERIVED_ATTRIBUTES = (*PRECISION_ATTRIBUTES, "_covariance_source")


class MixtureDensity(DensityMixin, ObjectiveModel):  # type: ignore[misc]
    """Evaluates and samples the mixture that `weights_`, `means_` and the covariances define."""

    covariance_type: str
    random_state: Any
    weights_: FloatArray
    means_: FloatArray
    covariances_: FloatArray
    # The attribute that defines the covariances, once the user has assigned any parameter.
    _covariance_source: str | None = None

    def predict(self, X: Any) -> Labels:
        """Each row's most probable component."""
        return self._assign_labels(X)

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each component, given each row."""
        return self._compute_scores(X)

    def score_samples(self, X: Any) -> FloatArray:
        """The logarithm of the density at each row."""
        return -self._evaluate_objective(X).row_costs

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of the rows."""
        return -self._evaluate_objective(X, sample_weight).cost

    def bic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion; lower is better. A weight is a count of its row."""
        deviance, row_count = self._compute_deviance(X, sample_weight)
        return deviance + self._n_parameters() * math.log(row_count)

    def aic(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion; lower is better. A weight is a count of its row."""
        return self._compute_deviance(X, sample_weight)[0] + 2 * self._n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, Indices]:
        """Rows drawn from the mixture, and their components, in the order of the components."""
        d, state = self._get_feature_count(), self._pack_state()
        if isinstance(n_samples, int) and n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. It must be at least 1.")
        generator = resolve_generator(self.random_state)
        counts = generator.multinomial(validate_count("n_samples", n_samples), state[:, 0])
        means, covariances, samples = state[:, 1 : 1 + d], state[:, 1 + d :], []
        for mean, covariance, count in zip(means, covariances, counts, strict=True):
            noise = generator.standard_normal((count, d))
            if has_covariance_matrices(self._get_variant().name):
                samples.append(mean + noise @ np.linalg.cholesky(covariance.reshape(d, d)).T)
            else:
                samples.append(mean + noise * np.sqrt(covariance))
        return np.vstack(samples), np.repeat(np.arange(len(state)), counts)

    @cached_property
    def precisions_(self) -> NDArray[Any]:
        """The inverses of `covariances_`, in the same shape."""
        if not has_covariance_matrices(self._get_variant().name):
            return 1 / np.asarray(self.covariances_)
        return np.linalg.inv(self.covariances_)

    @cached_property
    def precisions_cholesky_(self) -> NDArray[Any]:
        """The upper triangular U with U·Uᵀ equal to each precision, or a scalar's square root."""
        if not has_covariance_matrices(self._get_variant().name):
            return 1 / np.sqrt(self.covariances_)
        return np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances_)).swapaxes(-1, -2))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weights_", "means_", *COVARIANCE_ATTRIBUTES):
            if self._covariance_source is None and hasattr(self, "covariances_"):
                # As in scikit-learn, assigning one attribute changes no other. Otherwise code that
                # reorders the components in each attribute would reorder the precisions twice.
                self._commit({each: getattr(self, each) for each in PRECISION_ATTRIBUTES})
            previous_source = self._covariance_source or "covariances_"
            self._covariance_source = name if name in COVARIANCE_ATTRIBUTES else previous_source
        super().__setattr__(name, value)

    def _compute_deviance(self, X: Any, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """−2 × the weighted log-likelihood of the rows, and their total weight."""
        backend = self._select_backend()
        rows, weights = self._validate_new_rows(backend, X, sample_weight)
        result = backend.evaluate_objective(rows, weights, self._get_variant(), self._pack_state())
        if weights is None:
            return 2 * float(result.row_costs.sum()), len(rows)
        return 2 * result.cost * float(weights.sum()), float(weights.sum())

    def _n_parameters(self) -> int:
        """The number of free parameters. Code for scikit-learn often calls it by this name."""
        (k, d), covariance_type = np.shape(self.means_), self._get_variant().name
        covariance_count = math.prod(get_covariance_shape(covariance_type, k, d))
        if has_covariance_matrices(covariance_type):
            covariance_count = covariance_count // d * (d + 1) // 2
        return int(k * d + k - 1 + covariance_count)

    def _get_variant(self) -> Variant:
        """The objective of the fit or, for assigned parameters, that of `covariance_type`."""
        if self._covariance_source is None:
            return self._variant
        name = validate_string_option("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        return Variant(name, (0.0,))

    def _get_feature_count(self) -> int:
        """The number of columns of `means_`. Raises NotFittedError if a parameter is missing."""
        for name in ("weights_", "means_", self._covariance_source or "covariances_"):
            self._require_fitted(name)
        if len(shape := np.shape(self.means_)) != 2:
            raise ValueError(f"means_ must have the shape (n_components, n_features), not {shape}.")
        return int(shape[1])

    def _pack_state(self) -> VariantState:
        """An array with a row per component: its weight, mean and covariance."""
        covariance_type, source = self._get_variant().name, self._covariance_source
        if source is None:
            return pack_mixture(covariance_type, self.weights_, self.means_, self.covariances_)
        d, k = self._get_feature_count(), len(self.means_)
        return pack_mixture(
            covariance_type,
            validate_finite_array("weights_", "weights", self.weights_, (k,)),
            validate_means("means_", self.means_, k, d),
            convert_to_covariances(source, getattr(self, source), covariance_type, k, d),
        )

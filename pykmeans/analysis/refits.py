"""Fits copies of any clusterer to bootstrap samples, independently of how it was started."""

import copy
import inspect
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pykmeans.arrays.frames import get_frame_library
from pykmeans.arrays.types import FloatArray, Indices, Weights
from pykmeans.estimators.clusterers import (
    MODELS_WITHOUT_INITIAL_CENTERS,
    accepts_nan,
    list_class_names,
)
from pykmeans.estimators.medoids import KMedoids
from pykmeans.estimators.variant import VariantModel
from pykmeans.tables.schema import CodedTable
from pykmeans.validation.inputs import INCOMPLETE_INPUT, validate_input

MIN_START_COUNT = 5
# A refit has the defaults of these. Most can fix the start of a fit.
RESET_PARAMETERS = {
    "init",
    "means_init",
    "weights_init",
    "precisions_init",
    "compute_labels",
    "verbose",
}
# The relative decrease of the objective from which the new starts count as a poor local optimum.
# Without it, the model's centers would win near-ties, and noise would look more stable.
MIN_WARM_START_GAIN = 0.01
MODELS_WITHOUT_WARM_START = (
    *MODELS_WITHOUT_INITIAL_CENTERS,
    # Its `init` takes only values of the sample.
    "KModes",
    # Their objective favors a warm start even on noise.
    "MiniBatchKMeans",
    "MinkowskiWeightedKMeans",
)


class Refitter:
    """Fits copies of the fitted `model` to bootstrap samples of `X`."""

    def __init__(self, X: Any, model: Any, weights: Weights, cluster_count: int) -> None:
        self.keeps_missing = accepts_nan(model)
        if self.keeps_missing:
            X = validate_input(X, None, INCOMPLETE_INPUT._replace(is_training=False)).rows
        self.X, self.weights, self.cluster_count = convert_to_indexable(X), weights, cluster_count
        self.cold_model, self.warm_model = create_cold_model(model), create_warm_model(model)
        self.fixed_rows = find_fixed_rows(model, self.X)
        self.accepts_weights = has_fit_parameter(model, "sample_weight")
        if weights is not None and not self.accepts_weights:
            raise ValueError(f"sample_weight is given, but {type(model).__name__}.fit takes none.")
        self.is_pairwise = get_tags(model).input_tags.pairwise
        if self.is_pairwise and len(set(shape := np.shape(self.X))) > 1:
            raise ValueError(
                f"X has shape {shape}, but a model of precomputed distances needs the square "
                "matrix of its training rows."
            )

    def label_sample(self, indices: Indices, repeat_counts: Indices, seed: int) -> NDArray[Any]:
        """The labels of the rows `indices`, in a fit to `repeat_counts` copies of each."""
        # A model rejects fewer rows than clusters, whatever their weights.
        uses_weights = self.accepts_weights and len(indices) > self.cluster_count
        copy_counts = np.ones_like(repeat_counts) if uses_weights else repeat_counts
        weights = np.ones(len(indices)) if self.weights is None else self.weights[indices]
        weights = weights * repeat_counts if uses_weights else weights.repeat(copy_counts)
        # Fixed medoids are in every sample, as its first rows, and have no weight there.
        fixed_count = len(self.fixed_rows)
        indices = np.concatenate([self.fixed_rows, indices.repeat(copy_counts)])
        weights = np.concatenate([np.zeros(fixed_count), weights])
        rows = select_rows(self.X, indices)
        if self.keeps_missing:
            # A fit rejects a column without an observed cell. A constant adds to no distance.
            rows[:, np.isnan(rows).all(axis=0)] = 0
        if self.is_pairwise:
            rows = rows[:, indices] if issparse(rows) else np.asarray(rows)[:, indices]

        model, labels = self.fit_copy(self.cold_model, rows, weights, seed)
        if self.warm_model is not None:
            warm_model, warm_labels = self.fit_copy(self.warm_model, rows, weights, seed)
            if has_clearly_lower_objective(warm_model, model):
                labels = warm_labels
        first_copies = fixed_count + copy_counts.cumsum() - copy_counts
        first_copy_labels: NDArray[Any] = np.asarray(labels)[first_copies]
        return first_copy_labels

    def fit_copy(self, model: Any, rows: Any, weights: FloatArray, seed: int) -> tuple[Any, Any]:
        """Fit a copy of `model` that has the `random_state` `seed`. Return it and its labels."""
        model = copy.deepcopy(model)
        for estimator in list_estimators(model):
            if "random_state" in vars(estimator):
                estimator.random_state = seed
        options = {"sample_weight": weights} if self.accepts_weights else {}
        # A sample may have fewer distinct rows than clusters, which the user cannot change.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model, model.fit_predict(rows, **options)


def list_estimators(model: Any) -> list[Any]:
    """`model` and the estimators nested in its parameters."""
    return [model, *(value for value in model.get_params().values() if hasattr(value, "fit"))]


def find_fixed_rows(model: Any, X: Any) -> Indices:
    """The indices in `X` of the fixed medoids of the fitted `model` or its nested estimator."""
    for estimator in list_estimators(model):
        if isinstance(estimator, KMedoids) and (count := count_fixed_medoids(estimator)):
            row_count = len(X) if isinstance(X, list | tuple) else X.shape[0]
            if row_count != len(estimator.labels_):
                raise ValueError(
                    f"X has {row_count} rows, but fixed_centers of KMedoids holds row indices, so "
                    f"X must be its {len(estimator.labels_)} training rows."
                )
            return estimator.medoid_indices_[:count]
    return np.empty(0, np.intp)


def count_fixed_medoids(model: KMedoids) -> int:
    """The number of row indices in the parameter `fixed_centers` of `model`."""
    return 0 if model.fixed_centers is None else int(np.size(model.fixed_centers))


def create_cold_model(model: Any) -> Any:
    """An unfitted copy of `model` that has its default seeding, and several starts."""
    model = clone(model)
    for estimator in list_estimators(model):
        parameters = inspect.signature(type(estimator)).parameters
        changes = {name: parameters[name].default for name in parameters.keys() & RESET_PARAMETERS}
        if isinstance(start_count := getattr(estimator, "n_init", None), int | np.integer):
            changes["n_init"] = max(start_count, MIN_START_COUNT)
        # The "auto" of a variant already compares several seedings.
        elif start_count == "auto" and not isinstance(estimator, VariantModel):
            changes["n_init"] = MIN_START_COUNT
        if isinstance(estimator, KMedoids):
            # `Refitter.label_sample` puts the fixed medoids first.
            changes["fixed_centers"] = np.arange(count_fixed_medoids(estimator))
        estimator.set_params(**changes)
    return model


def create_warm_model(model: Any) -> Any:
    """A copy of the fitted `model` whose `fit` starts from its solution, or None if it cannot."""
    if hasattr(model, "means_init"):
        return copy.copy(model).set_params(warm_start=True, verbose=0)
    has_warm_start = all(hasattr(model, name) for name in ("init", "n_init", "cluster_centers_"))
    if not has_warm_start or list_class_names(model).intersection(MODELS_WITHOUT_WARM_START):
        return None
    return create_cold_model(model).set_params(init=model.cluster_centers_, n_init=1)


def has_clearly_lower_objective(model: Any, other: Any) -> bool:
    """Whether the objective of `model` is below that of `other` by over `MIN_WARM_START_GAIN`."""
    if not hasattr(model, "inertia_"):
        # Scaling all variances by c changes a mean log-likelihood by −d ln(c) / 2.
        log_ratio = 2 * (other.lower_bound_ - model.lower_bound_) / model.n_features_in_
        return bool(log_ratio < math.log1p(-MIN_WARM_START_GAIN))
    return bool(model.inertia_ < (1 - MIN_WARM_START_GAIN) * other.inertia_)


def convert_to_indexable(X: Any) -> Any:
    """`X` as a type that `select_rows` takes. Frames and lists keep the types of their cells."""
    if issparse(X):
        return X.tocsr()
    return X if isinstance(X, list | tuple) or get_frame_library(X) else np.asarray(X)


def select_rows(X: Any, indices: Indices) -> Any:
    """The rows `indices` of the array, CSR matrix, frame, list or coded table `X`."""
    if isinstance(X, CodedTable):
        return X.select_rows(indices)
    if isinstance(X, list | tuple):
        return [X[index] for index in indices]
    return X.take(indices) if get_frame_library(X) in ("pandas", "arrow") else X[indices]

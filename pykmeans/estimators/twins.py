"""Builds an estimator's twin: the fitted instance of scikit-learn's class with the same name.

All that pykmeans assumes about scikit-learn's private modules and attributes is in this module.
"""

from contextlib import suppress
from copy import deepcopy
from importlib import import_module
from inspect import getattr_static
from typing import Any

import numpy as np
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from pykmeans.algorithms.minibatch import MiniBatchState
from pykmeans.arrays.types import Centers, FloatArray, Indices, Labels, get_center_dtype
from pykmeans.estimators.base import BaseModel
from pykmeans.estimators.centroid import CentroidModel

# For each drop-in name, the module that defines scikit-learn's. `patch_sklearn` leaves it there.
DEFINING_MODULES = {
    "KMeans": "sklearn.cluster._kmeans",
    "MiniBatchKMeans": "sklearn.cluster._kmeans",
    "k_means": "sklearn.cluster._kmeans",
    "kmeans_plusplus": "sklearn.cluster._kmeans",
    "BisectingKMeans": "sklearn.cluster._bisect_k_means",
    "GaussianMixture": "sklearn.mixture._gaussian_mixture",
    "NearestCentroid": "sklearn.neighbors._nearest_centroid",
    "silhouette_samples": "sklearn.metrics.cluster._unsupervised",
    "silhouette_score": "sklearn.metrics.cluster._unsupervised",
}
INFERENCE_METHODS = (
    "predict",
    "transform",
    "score",
    "score_samples",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
)
# The last one holds the choice of `set_output`.
COMMON_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")


def import_original(name: str) -> Any:
    """Import scikit-learn's own class or function `name`, whether or not it is patched."""
    return getattr(import_module(DEFINING_MODULES[name]), name)


def create_twin(model: BaseModel, drop_in_class: type, *attribute_names: str) -> Any:
    """scikit-learn's `drop_in_class`, with copies of the parameters of `model`.

    It also gets copies of those of `COMMON_ATTRIBUTES` and `attribute_names` that `model` has. A
    parameter whose value scikit-learn rejects, such as `max_iter=None`, has its default instead.
    """
    require_inherited_inference(type(model), drop_in_class)
    twin = import_original(drop_in_class.__name__)()
    for name in twin.get_params():
        # The constructor of a subclass need not set every parameter.
        with suppress(InvalidParameterError, AttributeError):
            parameter = {name: getattr(model, name)}
            validate_parameter_constraints(twin._parameter_constraints, parameter, "to_sklearn")
            twin.set_params(**deepcopy(parameter))
    for name in (*COMMON_ATTRIBUTES, *attribute_names):
        if hasattr(model, name):
            setattr(twin, name, deepcopy(getattr(model, name)))
    return twin


def require_inherited_inference(model_class: type, drop_in_class: type) -> None:
    """Raise ValueError if `model_class` overrides an inference method of `drop_in_class`."""
    for name in INFERENCE_METHODS:
        if getattr_static(model_class, name, None) is not getattr_static(drop_in_class, name, None):
            raise ValueError(
                f"{model_class.__name__} has no scikit-learn equivalent: its method {name} differs "
                f"from that of {drop_in_class.__name__}."
            )


def create_centroid_twin(model: CentroidModel, drop_in_class: type, *attribute_names: str) -> Any:
    """`create_twin` for a k-means estimator, with its centers, labels and inertia."""
    centers = model._get_centers()
    twin = create_twin(model, drop_in_class, "inertia_", "n_iter_", *attribute_names)
    twin.cluster_centers_ = centers.astype(get_center_dtype(centers), order="C")
    twin.n_clusters, twin.n_features_in_ = centers.shape
    if hasattr(model, "labels_"):
        # This also computes the labels of a Dask fit.
        twin.labels_ = np.asarray(model.labels_).copy()
    twin._n_features_out, twin._n_threads = len(centers), _openmp_effective_n_threads()
    return twin


def set_minibatch_state(twin: Any, state: MiniBatchState) -> None:
    """Give the `MiniBatchKMeans` `twin` the cluster weights that its `partial_fit` continues."""
    twin._counts = np.array(state.running_sums.get_weights(), twin.cluster_centers_.dtype)
    twin._batch_size, twin._n_since_last_reassign = twin.batch_size, state.rows_since_reassignment


def set_bisecting_tree(twin: Any, children: Indices, clusters: Labels, centers: Centers) -> None:
    """Give the `BisectingKMeans` `twin` the tree that has these arrays by node, as in `Tree`."""
    node_class = import_module(DEFINING_MODULES["BisectingKMeans"])._BisectingTree
    nodes = [node_class(center, None, 0) for center in centers.astype(twin.cluster_centers_.dtype)]
    for node, (left, right), cluster in zip(nodes, children, clusters.tolist(), strict=True):
        if cluster < 0:
            node.left, node.right = nodes[left], nodes[right]
        else:
            node.label = cluster
    twin._bisecting_tree = nodes[0]


def set_mixture_components(
    twin: Any, covariance_type: str, weights: FloatArray, means: FloatArray, covariances: FloatArray
) -> None:
    """Give the `GaussianMixture` `twin` copies of these components, and their precisions."""
    module = import_module(DEFINING_MODULES["GaussianMixture"])
    twin.covariance_type, (twin.n_components, twin.n_features_in_) = covariance_type, means.shape
    factors = module._compute_precision_cholesky(covariances, covariance_type)
    twin._set_parameters((weights.copy(), means.copy(), covariances.copy(), factors))

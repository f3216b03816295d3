"""A call of every public name, for the tests that must hold for all of them."""

import inspect

import numpy as np

import pykmeans
from pykmeans import image

ESTIMATORS = [name for name in pykmeans.__all__ if name[0].isupper() and name != "Report"]
METHODS = (
    "predict",
    "transform",
    "score",
    "predict_proba",
    "bic",
    "find_nearest_centers",
    "partial_fit",
)
# Keeps each call short: some searches otherwise run until their default time limit.
FAST_OPTIONS = {
    "time_limit": 0.02,
    "effort": 0.01,
    "max_iter": 3,
    "max_clusters": 4,
    "n_resamples": 2,
    "n_subspaces": 1,
    "random_state": 0,
}


def create_labels(X):
    """Return labels for the rows of `X` that alternate between 0 and 1."""
    return np.arange(X.shape[0]) % 2


def create_image(X):
    """Return an RGB image, 8 pixels wide, filled with the values of `X`."""
    return np.resize(X, (1 + len(X) // 8, 8, 3))


# Each public function, with a function from X to its positional arguments.
FUNCTIONS = {
    "k_means": (pykmeans.k_means, lambda X: [X]),
    "kmeans_plusplus": (pykmeans.kmeans_plusplus, lambda X: [X]),
    "train_codebook": (pykmeans.train_codebook, lambda X: [X]),
    "fit_kmeans_batch": (pykmeans.fit_kmeans_batch, lambda X: [np.asarray(X)[None]]),
    "lower_bound": (pykmeans.lower_bound, lambda X: [X]),
    "prototypes": (pykmeans.prototypes, lambda X: [X]),
    "choose_k": (pykmeans.choose_k, lambda X: [X]),
    "natural_breaks": (pykmeans.natural_breaks, lambda X: [X[:, 0]]),
    "find_head_tail_breaks": (pykmeans.find_head_tail_breaks, lambda X: [X[:, 0]]),
    "otsu": (pykmeans.otsu, lambda X: [X]),
    "variance_decomposition": (pykmeans.variance_decomposition, lambda X: [X, create_labels(X)]),
    "silhouette_samples": (pykmeans.silhouette_samples, lambda X: [X, create_labels(X)]),
    "silhouette_score": (pykmeans.silhouette_score, lambda X: [X, create_labels(X)]),
    "verify": (pykmeans.verify, lambda X: [X, pykmeans.KMeans(1).fit(X)]),
    "compute_stability": (pykmeans.compute_stability, lambda X: [X, pykmeans.KMeans(1).fit(X)]),
    "quantize": (image.quantize, lambda X: [create_image(X)]),
    "segment": (image.segment, lambda X: [create_image(X)]),
}
PUBLIC_NAMES = [*ESTIMATORS, *FUNCTIONS]


def list_parameters(name):
    """Return the names of the parameters of the public name `name`, other than its data."""
    target = FUNCTIONS[name][0] if name in FUNCTIONS else getattr(pykmeans, name)
    declared = inspect.signature(target).parameters
    forwarded = ["max_iter", "random_state", "n_threads", "n_init"] if "options" in declared else []
    excluded = ("X", "values", "image", "labels", "model", "options")
    return [parameter for parameter in declared if parameter not in excluded] + forwarded


def select_options(name, k, options):
    """Return the entries of `FAST_OPTIONS` and `options` that `name` accepts, for `k` clusters."""
    counts = dict.fromkeys(["k", "n_clusters", "n_components", "classes"], k) | {"ks": [1, k]}
    candidates, accepted = FAST_OPTIONS | counts | options, list_parameters(name)
    return {key: value for key, value in candidates.items() if key in accepted}


def create_default_estimator(name):
    """Return the estimator `name` with its defaults, where those suit a small table."""
    arguments = (1, 8) if name == "ProductQuantizer" else ()
    return getattr(pykmeans, name)(*arguments)


def label_rows(model, X):
    """Return the labels of `X`, or from a model without `predict` their codes."""
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


def fit_estimator(name, X, k=3, sample_weight=None, **options):
    """Return the estimator `name` fitted to `X`. Options that it does not accept are dropped."""
    model = getattr(pykmeans, name)(**select_options(name, k, options))
    if name == "Segmenter":
        model.set_params(model=pykmeans.KMeans(**select_options("KMeans", k, options)))
    has_weights = "sample_weight" in inspect.signature(model.fit).parameters
    fit_options = {"sample_weight": sample_weight} if has_weights else {}
    return model.fit(X, create_labels(X), **fit_options)


def list_method_calls(model, X):
    """Yield, for each of `METHODS` that the fitted `model` has, a function that calls it on `X`."""
    for name in METHODS:
        arguments = (X, create_labels(X)) if name == "score" else (X,)
        if hasattr(model, name):
            yield lambda name=name, arguments=arguments: getattr(model, name)(*arguments)


def call_public_name(name, X, k=3, **options):
    """Return the result of the function `name`, or those of the fitted estimator's methods."""
    if name in FUNCTIONS:
        function, create_arguments = FUNCTIONS[name]
        return function(*create_arguments(X), **select_options(name, k, options))
    return [call() for call in list_method_calls(fit_estimator(name, X, k, **options), X)]

"""Rocchio's classifier: a row belongs to the class with the nearest mean.

Shrinkage is from Tibshirani, Hastie, Narasimhan and Chu (2002), doi:10.1073/pnas.082099299.
"""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pykmeans.algorithms.class_statistics import (
    compute_class_medians,
    compute_column_means,
    sum_squared_residuals,
)
from pykmeans.algorithms.means import compute_means
from pykmeans.arrays import scratch
from pykmeans.arrays.checks import require_finite, require_in_range
from pykmeans.arrays.convert import convert_to_array, convert_to_dense
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import Centers, FloatArray, Indices, Labels, LocalRows, get_center_dtype
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import BaseModel, Solution
from pykmeans.estimators.twins import create_twin
from pykmeans.float_mode import use_default_float_mode
from pykmeans.public_names import export_class
from pykmeans.validation.categories import encode_labels
from pykmeans.validation.inputs import ANY_INPUT, AcceptedInput, ValidatedInput
from pykmeans.validation.parameters import (
    raise_parameter_error,
    validate_non_negative,
    validate_string_option,
)

# scikit-learn's tolerance, within which `predict` takes the priors for equal.
UNIFORM_PRIOR_TOLERANCE = 1e-5
# The number of distances and scaled values that `predict` has in memory at a time.
BLOCK_ELEMENTS = 1 << 19


def is_euclidean(model: NearestCentroid) -> bool:
    """Whether the parameter `metric` of `model` is "euclidean"."""
    return model.metric == "euclidean"


@export_class
class NearestCentroid(ClassifierMixin, BaseModel):  # type: ignore[misc]
    """scikit-learn's classifier of this name, with exact means and exact comparisons.

    X may be dense or sparse.

    Parameters
    ----------
    metric : {"euclidean", "manhattan"}, default="euclidean"
        With "manhattan" a class's centroid is its median.
    shrink_threshold : float or None, default=None
        Moves each centroid toward the overall mean, by this many standard errors in each column.
    priors : "uniform", "empirical" or array, default="uniform"
        Unless they are equal, `predict` follows `decision_function`.
    n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
    centroids_ : ndarray of shape (n_classes, n_features)
    deviations_ : ndarray of shape (n_classes, n_features)
        Each centroid minus the overall mean, in standard errors.
    within_class_std_dev_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> NearestCentroid().fit([[0], [2], [9]], ["low", "low", "high"]).predict([[4], [6]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        shrink_threshold: float | None = None,
        priors: Any = "uniform",
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.metric = metric
        self.shrink_threshold = shrink_threshold
        self.priors = priors
        self.n_threads = n_threads
        self.backend = backend

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Find each class's centroid. If this fails, the model is unchanged."""
        self._fit(X, solve=partial(self._solve_for_targets, y))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row's nearest centroid; the first in `classes_` wins a tie.

        If `class_prior_` is not uniform, it is the class of the highest discriminant score.
        """
        backend, rows = self._validate_query(X)
        centroids = convert_to_dense(self.centroids_, "centroids_")
        prior_ratios = self.class_prior_ * len(centroids)
        is_uniform = np.abs(prior_ratios - 1).max() <= UNIFORM_PRIOR_TOLERANCE
        if is_uniform and is_euclidean(self):
            labels = backend.predict(rows, centroids)
        else:
            require_finite(rows)
            labels = np.empty(len(rows), np.int32)
            shape = len(rows), len(centroids) + rows.size // len(rows)
            # Each block copies the centroids, so a block smaller than them would save nothing.
            for block in scratch.iterate_blocks(shape, max(BLOCK_ELEMENTS, centroids.size)):
                if is_uniform:
                    labels[block] = self._compute_distances(backend, rows[block], centroids).argmin(
                        axis=1
                    )
                else:
                    labels[block] = self._compute_scores(backend, rows[block]).argmax(axis=1)
        classes: NDArray[Any] = self.classes_[labels]
        return classes

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The weighted fraction of the rows for which `predict` returns the class in `y`."""
        # The inherited method would ignore the masks of `y` and `sample_weight`.
        classes = self.predict(X)
        weights = convert_to_weights(sample_weight, classes)
        return float(accuracy_score(convert_to_array(y, "y"), classes, sample_weight=weights))

    @available_if(is_euclidean)  # type: ignore[untyped-decorator]
    @use_default_float_mode
    def decision_function(self, X: Any) -> FloatArray:
        """2 ln(prior) minus the squared distance in units of `within_class_std_dev_`, for each
        class. With two classes, the second's minus the first's."""
        scores = self._compute_scores(*self._validate_query(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(is_euclidean)  # type: ignore[untyped-decorator]
    @use_default_float_mode
    @np.errstate(under="ignore")
    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of the softmax of the classes' scores."""
        scores = self._compute_scores(*self._validate_query(X))
        scores -= scores.max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        return scores

    @available_if(is_euclidean)  # type: ignore[untyped-decorator]
    @use_default_float_mode
    @np.errstate(under="ignore")
    def predict_proba(self, X: Any) -> FloatArray:
        """The softmax of the classes' scores."""
        probabilities: FloatArray = np.exp(self.predict_log_proba(X))
        return probabilities

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.neighbors.NearestCentroid` with copies of this model's attributes."""
        self._require_fitted("centroids_")
        names = "classes_", "class_prior_", "centroids_", "deviations_", "within_class_std_dev_"
        return create_twin(self, NearestCentroid, *names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_accepted_input(self) -> AcceptedInput:
        return ANY_INPUT

    def _solve_for_targets(
        self, y: ArrayLike, backend: LocalBackend, data: ValidatedInput[LocalRows]
    ) -> Solution:
        """Compute the centroid of each class in `y`, and return the fitted attributes."""
        validate_string_option("metric", self.metric, ("euclidean", "manhattan"))
        threshold = self.shrink_threshold
        threshold = (
            0.0 if threshold is None else validate_non_negative("shrink_threshold", threshold)
        )
        rows = data.rows
        if threshold:
            require_in_range(rows)
        classes, labels = validate_targets(y, len(rows))
        (n, d), k, sizes = rows.shape, len(classes), np.bincount(labels)
        priors = self._validate_priors(sizes)

        if is_euclidean(self):
            defaults = np.zeros((k, d), get_center_dtype(rows))
            centroids = compute_means(backend, rows, None, labels, defaults)
        else:
            require_finite(rows)
            centroids = compute_class_medians(rows, labels)
        if (centroids == centroids[0]).all() and backend.count_distinct_rows(rows, None, 2) < 2:
            raise ValueError("All features have zero variance: the rows of X are all equal.")

        with np.errstate(all="ignore"):
            std_dev = np.sqrt(sum_squared_residuals(rows, centroids, labels) / max(n - k, 1))
            mean = sizes / n @ centroids if is_euclidean(self) else compute_column_means(rows)
            errors = np.sqrt(1 / sizes - 1 / n)[:, None] * (std_dev + np.median(std_dev))
            deviations = np.where(errors > 0, (centroids - mean) / errors, 0)
            if threshold:
                deviations = np.sign(deviations) * np.maximum(np.abs(deviations) - threshold, 0)
                shrunk_centroids = np.where(errors > 0, mean + errors * deviations, centroids)
                centroids = shrunk_centroids.astype(centroids.dtype)
        attributes = {
            "classes_": classes,
            "class_prior_": priors,
            "centroids_": centroids,
            "deviations_": deviations,
            "within_class_std_dev_": std_dev,
        }
        return Solution(attributes)

    def _validate_priors(self, class_sizes: Indices) -> FloatArray:
        """The parameter `priors` as one probability for each class."""
        if isinstance(self.priors, str):
            name = validate_string_option("priors", self.priors, ("uniform", "empirical"))
            priors = np.ones(len(class_sizes)) if name == "uniform" else class_sizes.astype(float)
        else:
            priors = convert_to_array(self.priors, "priors", float)
        if (priors < 0).any():
            raise ValueError(f"priors must be non-negative. Got {self.priors!r} instead.")
        if priors.shape != class_sizes.shape or not 0 < priors.sum() < np.inf:
            expected = f"{len(class_sizes)} numbers, one for each class, with a positive sum"
            raise_parameter_error("priors", self.priors, expected)
        probabilities: FloatArray = priors / priors.sum()
        return probabilities

    def _validate_query(self, X: Any) -> tuple[LocalBackend, LocalRows]:
        """Validate the new rows `X` against the fit; return the backend and the rows."""
        self._require_fitted("centroids_")
        backend: LocalBackend = self._select_backend()
        data = self._validate_new_input(X, None, ANY_INPUT, backend, self.n_features_in_)
        return backend, data.rows

    def _compute_distances(
        self, backend: LocalBackend, rows: LocalRows, centroids: Centers
    ) -> FloatArray:
        """The distance under `metric` from each of `rows` to each of `centroids`."""
        if is_euclidean(self):
            return backend.transform(rows, centroids)
        return backend.compute_distances(rows, centroids, "manhattan")

    def _compute_scores(self, backend: LocalBackend, rows: LocalRows) -> FloatArray:
        """2 ln(prior) minus the squared standardized distance, for each row and class."""
        # Out of this range, the sums of squares of the fit overflow or underflow.
        require_in_range(self.centroids_, name="centroids_")
        scales = np.where(self.within_class_std_dev_ > 0, self.within_class_std_dev_, 1)
        distances = self._compute_distances(
            backend, divide_columns(rows, scales), self.centroids_ / scales
        )
        with np.errstate(divide="ignore"):
            scores: FloatArray = 2 * np.log(self.class_prior_) - distances**2
        return scores


def divide_columns(rows: LocalRows, divisors: FloatArray) -> LocalRows:
    """A float64 copy of `rows`, with each column divided by its entry of `divisors`."""
    if not isinstance(rows, SparseRows):
        return rows / divisors
    return SparseRows((rows.data / divisors[rows.indices], rows.indices, rows.indptr), rows.shape)


def validate_targets(y: ArrayLike | None, row_count: int) -> tuple[NDArray[Any], Labels]:
    """The sorted classes in `y`, and each row's index among them."""
    if y is None:
        raise ValueError("NearestCentroid requires y to be passed, but the target y is None.")
    targets = column_or_1d(convert_to_array(y, "y"), warn=True)
    if len(targets) != row_count:
        raise ValueError(f"X has {row_count} rows, but y has {len(targets)}.")
    if targets.dtype.kind == "f":
        require_finite(targets[:, None], "y")
    check_classification_targets(targets)
    classes, labels = encode_labels(targets)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}, but a classifier needs at least 2.")
    return classes, labels

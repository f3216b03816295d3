"""What `Segmenter` needs of the clusterer inside it, which may be from any library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from pykmeans.algorithms.draws import is_array_init
from pykmeans.algorithms.mixture_state import has_covariance_matrices
from pykmeans.arrays.types import DenseRows, Indices, Labels, Weights
from pykmeans.estimators.modes import KModes
from pykmeans.tables.encoding import Encoding
from pykmeans.tables.frames import read_query_table
from pykmeans.tables.schema import ColumnFormat
from pykmeans.tables.statistics import compute_cluster_means

# By name, so that a Segmenter does not import these estimators.
NON_EUCLIDEAN_MODELS = (
    "KFlats",
    "KMedians",
    "KMedoids",
    "KModes",
    "MinkowskiWeightedKMeans",
)
SPHERE_METRICS = {"BalancedKMeans": "cosine", "KMedoids": "haversine"}
# Their `init` takes no centers.
MODELS_WITHOUT_INITIAL_CENTERS = ("BisectingKMeans", "KMedoids")


def list_class_names(model: Any) -> set[str]:
    """The names of the class of `model` and of its base classes."""
    return {cls.__name__ for cls in type(model).__mro__}


def accepts_nan(model: Any) -> bool:
    """Whether `model` clusters a row by its observed cells."""
    return getattr(model, "missing", None) == "keep"


def has_own_distance(model: Any) -> bool:
    """Whether `model.transform` gives a distance other than the Euclidean one of complete rows."""
    is_euclidean = list_class_names(model).isdisjoint(NON_EUCLIDEAN_MODELS)
    return accepts_nan(model) or has_unit_centers(model) or not is_euclidean


def has_size_limits(model: Any) -> bool:
    """Whether `model` limits the sizes of its clusters, so that `labels_` differ from `predict`."""
    return "BalancedKMeans" in list_class_names(model)


def has_grid(model: Any) -> bool:
    """Whether each label of `model` is a position on a grid."""
    return "SelfOrganizingMap" in list_class_names(model)


def get_flat_axes(model: Any, k: int) -> NDArray[Any]:
    """The basis vectors of each of the k clusters of `model`. Only those of `KFlats` have any."""
    return model.components_ if "KFlats" in list_class_names(model) else np.empty((k, 0, 0))


def has_unit_centers(model: Any) -> bool:
    """Whether the centers of `model` are only directions, which do not describe its clusters."""
    is_balanced_by_cosine = has_size_limits(model) and model.metric == "cosine"
    return is_balanced_by_cosine or "SphericalKMeans" in list_class_names(model)


def set_sphere_metric(model: Any) -> None:
    """Make `model` measure distances on the sphere. Raise ValueError if it cannot."""
    if "SphericalKMeans" in (class_names := list_class_names(model)):
        return
    metric = next((SPHERE_METRICS[name] for name in SPHERE_METRICS.keys() & class_names), None)
    if metric is None:
        raise ValueError(
            f"{type(model).__name__} cannot cluster on the sphere. With coordinates, model must be "
            "SphericalKMeans, BalancedKMeans or KMedoids."
        )
    if model.metric not in ("euclidean", metric):
        raise ValueError(f"With coordinates, metric must be {metric!r}, not {model.metric!r}.")
    model.set_params(metric=metric)


def find_centers(model: Any) -> NDArray[Any] | None:
    """The centers of the fitted `model`, or None if it has none."""
    names = (name for name in ("cluster_centers_", "means_") if hasattr(model, name))
    return next((np.asarray(getattr(model, name)) for name in names), None)


def find_init_parameter(model: Any) -> str | None:
    """The name of the parameter of `model` that can hold initial centers, if it has one."""
    if not list_class_names(model).isdisjoint(MODELS_WITHOUT_INITIAL_CENTERS):
        return None
    return next((name for name in ("means_init", "init") if name in model.get_params()), None)


def encode_initial_centers(model: Any, encoding: Encoding) -> None:
    """Convert the initial centers of `model`, if it has any, from original units by `encoding`."""
    if (name := find_init_parameter(model)) and is_array_init(init := getattr(model, name)):
        try:
            centers = read_query_table(init, encoding.columns, by_name=False).values
        except ValueError as error:
            raise ValueError(f"{name} must hold rows like those of X. As X: {error}") from None
        model.set_params(**{name: np.array(encoding.encode_rows(centers))})


def set_warm_start(
    model: Any,
    rows: DenseRows,
    encoding: Encoding,
    centers: NDArray[Any],
    source: Encoding,
    old_model: Any,
    order: Indices,
) -> bool:
    """Make `model` start on `rows` from `centers`, which `source` encoded. Return if it can.

    `centers` are those of the clusters `order` of the fitted `old_model`.
    """
    has_codes = encoding.indicator_values is None
    if not (name := find_init_parameter(model)) or has_codes != (source.indicator_values is None):
        return False
    if "KFlats" in list_class_names(model):
        # Its `init` takes no directions, and the centers of crossing flats do not separate them.
        return False
    # With only the means, a mixture would take its covariances from unrelated k-means clusters.
    is_mixture = name == "means_init"
    if is_mixture and not set_initial_covariances(model, encoding, old_model, source, order):
        return False
    centers = encoding.import_centers(centers, source)
    # KModes rejects an initial center with a category that no row has.
    code_indices = np.flatnonzero(has_codes & ~encoding.is_number_feature)
    if not all(np.isin(centers[:, index], rows[:, index]).all() for index in code_indices):
        return False
    if (fixed_centers := getattr(model, "fixed_centers", None)) is not None:
        centers = insert_fixed_centers(centers, fixed_centers)
    # The wide radii of the ordering steps would erase the details of a map.
    options = {"ordering_steps": 0} if has_grid(model) else {"n_init": 1}
    model.set_params(**{name: centers}, **options)
    return True


def set_initial_covariances(
    model: Any, encoding: Encoding, old_model: Any, source: Encoding, order: Indices
) -> bool:
    """Start the mixture `model` with the weights and precisions of `old_model`, in this `order`.

    Return if it can: they need one covariance type, and `encoding` may only rescale `source`.
    """
    covariance_type = model.covariance_type
    if (
        covariance_type != getattr(old_model, "covariance_type", None)
        or encoding.features != source.features
        or encoding.scaling.kind != source.scaling.kind
    ):
        return False
    zeros_and_ones = np.outer([0.0, 1.0], np.ones(len(source.features)))
    slopes = np.diff(encoding.import_centers(zeros_and_ones, source), axis=0)[0]
    factors = np.outer(slopes, slopes) if has_covariance_matrices(covariance_type) else slopes**2
    precisions = old_model.precisions_
    precisions = precisions / (factors.mean() if covariance_type == "spherical" else factors)
    model.set_params(
        weights_init=old_model.weights_[order],
        precisions_init=precisions if covariance_type == "tied" else precisions[order],
    )
    return True


def insert_fixed_centers(centers: NDArray[Any], fixed_centers: NDArray[Any]) -> NDArray[Any]:
    """`centers` without the ones that `fixed_centers` replace, which come first in the result.

    Each replaces a center near it. The others keep their index if it is still free.
    """
    # They are slow to import, and only this warm start needs them.
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if not 0 < (count := len(fixed_centers)) <= len(centers):
        return centers
    replaced = linear_sum_assignment(cdist(fixed_centers, centers, "sqeuclidean"))[1]
    result = centers.copy()
    result[replaced[replaced >= count]] = centers[np.setdiff1d(np.arange(count), replaced)]
    result[:count] = fixed_centers
    return result


def fit_clusterer(
    model: Any, rows: DenseRows, weights: Weights, encoding: Encoding
) -> tuple[Labels, NDArray[Any]]:
    """Fit `model` to the encoded `rows`. Return its labels, and its centers or else its means."""
    if isinstance(model, KModes):
        model.set_params(categorical=np.flatnonzero(~encoding.is_number_feature).tolist())
    if weights is not None and not has_fit_parameter(model, "sample_weight"):
        raise ValueError(f"sample_weight is given, but {type(model).__name__}.fit takes none.")
    labels = model.fit_predict(rows, **({} if weights is None else {"sample_weight": weights}))
    if (centers := find_centers(model)) is None:
        centers = compute_cluster_means(rows, labels, weights, max(labels.max() + 1, 1))
    if not len(centers) or np.isnan(centers).all():
        raise ValueError(f"{type(model).__name__} found no cluster in X.")
    return labels, centers


def convert_modes_to_codes(
    model: KModes, columns: Sequence[ColumnFormat]
) -> tuple[KModes, list[ColumnFormat]]:
    """Make the fitted `model` take codes for its categories. Return it, and its new `columns`."""
    columns = [
        column if categories is None else ColumnFormat(column.name, "category", categories)
        for column, categories in zip(columns, model.categories_, strict=True)
    ]
    codes = [values and list(map(float, range(len(values)))) for values in model.categories_]
    model._commit({"categories_": codes, "_column_kinds": ["numbers"] * len(codes)})
    return model, columns

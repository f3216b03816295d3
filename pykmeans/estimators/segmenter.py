"""A clusterer together with the encoding of a table's columns, as `pykmeans fit --model` saves."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone

from pykmeans.arrays import scratch
from pykmeans.arrays.convert import convert_to_array, convert_to_dense
from pykmeans.arrays.frames import is_frame
from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.arrays.scaling import SCALES, Scaling
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Labels, Weights
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.estimators import clusterers, constraints
from pykmeans.estimators.balanced import BalancedKMeans
from pykmeans.estimators.base import BaseModel, get_feature_attributes
from pykmeans.estimators.kmeans import KMeans
from pykmeans.estimators.modes import KModes
from pykmeans.estimators.segmenter_input import (
    compute_digest,
    fit_encoding,
    read_training_input,
    require_usable_cells,
)
from pykmeans.estimators.spherical import SphericalKMeans
from pykmeans.public_names import export_class
from pykmeans.segments.numbering import match_clusters, renumber_labels, sort_clusters_by_size
from pykmeans.segments.summary import Summary, summarize_segments
from pykmeans.tables.coordinates import (
    SphereEncoding,
    compute_kilometers,
    compute_pairwise_kilometers,
    require_coordinates,
)
from pykmeans.tables.encoding import Encoding, decode_rows, replace_first_rows
from pykmeans.tables.frames import (
    format_name,
    read_other_columns,
    read_query_table,
)
from pykmeans.tables.schema import CodedTable, ColumnFormat
from pykmeans.tables.statistics import compute_cluster_means, count_cluster_rows
from pykmeans.validation.feature_names import require_feature_count
from pykmeans.validation.parameters import validate_count, validate_flag, validate_string_option

# The maximum number of row-to-center distances that are in memory at a time.
MAX_BLOCK_DISTANCES = 1 << 22


@export_class
class Segmenter(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseModel,
):
    """Clusters a table of numbers, booleans and categories, and numbers the clusters by size.

    A frame's text, categorical and boolean columns take part, with as much weight as a column of
    numbers. Categories that differ only in letter case or surrounding spaces are the same.

    Parameters
    ----------
    model : estimator or None, default=None
        Any clusterer; a copy is fitted. None means ``KMeans()``, or with `coordinates`
        ``SphericalKMeans()``. Its `init` and `fixed_centers` are rows in the original units, and a
        size limit may be a multiple of the mean size, such as "1.25x". Fixed centers, and clusters
        that each have their own limit, keep their numbers.
    scale : {"standard", "log", "none"}, default="standard"
        "standard" gives each column mean 0 and standard deviation 1. "log" first takes
        sign(x) ln(1 + |x|), which suits amounts of money.
    coordinates : pair of names or indices, or None, default=None
        The columns of latitude and longitude, in degrees. Only they are clustered, on the sphere
        and without `scale`, and distances are in kilometers. `model` must be `SphericalKMeans`,
        `BalancedKMeans` or `KMedoids`, whose metric is set to suit.
    warm_start : bool, default=False
        Whether a later `fit` starts from the current centers, and keeps their numbers.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        In the original units. A category is the most frequent one, and a boolean is a fraction.
    labels_, sizes_ : ndarray
    model_ : estimator
        The fitted copy, which takes scaled rows and has its own numbering.
    order_ : ndarray of shape (n_clusters,)
        Each cluster's index in `model_`.
    scaling_ : Scaling
        Of the columns of numbers.

    Examples
    --------
    >>> model = Segmenter(KMeans(2, init="first")).fit([[9, 100], [1, 300], [1, 320]])
    >>> model.labels_.tolist(), model.cluster_centers_.round(6).tolist()
    ([1, 0, 0], [[1.0, 310.0], [9.0, 100.0]])
    """

    scaling_: Scaling
    order_: Indices
    _columns: Sequence[ColumnFormat]
    _indicator_values: FloatArray | None = None
    # The encoded centers, if the clusterer has none of its own.
    _means: FloatArray
    # The indices of the latitude and the longitude in the X of the fit.
    _coordinate_indices: list[int] | None = None
    # With size limits, it identifies the table whose labels are `labels_`.
    _table_digest: bytes | None = None
    # For pickles without these parameters.
    warm_start = False
    coordinates = None

    def __init__(
        self,
        model: Any = None,
        *,
        scale: str = "standard",
        coordinates: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.model = model
        self.scale = scale
        self.coordinates = coordinates
        self.warm_start = warm_start

    @classmethod
    def around(cls, fitted: Any) -> Self:
        """Wrap a model that is already fitted, without scaling and with its own numbering."""
        if (centers := clusterers.find_centers(fitted)) is None:
            name = type(fitted).__name__
            raise ValueError(f"This {name} has no centers. It must be a fitted clusterer.")
        names, inner_model = getattr(fitted, "feature_names_in_", None), copy.copy(fitted)
        # The inner model receives arrays, so it must not expect column names.
        vars(inner_model).pop("feature_names_in_", None)
        keys = range(centers.shape[1]) if names is None else names
        columns = [ColumnFormat(format_name(key)) for key in keys]
        if isinstance(fitted, KModes):
            inner_model, columns = clusterers.convert_modes_to_codes(inner_model, columns)
        number_count = sum(column.kind == "number" for column in columns)
        attributes = {
            "model_": inner_model,
            "scaling_": Scaling("none", np.zeros(number_count), np.ones(number_count)),
            "_columns": columns,
            "cluster_centers_": centers,
            "order_": np.arange(len(centers)),
        }
        segmenter = cls(scale="none")
        segmenter._commit(attributes | get_feature_attributes(len(columns), names))
        return segmenter

    @cached_property
    def labels_(self) -> Labels:
        """The labels of `model_`, renumbered. `fit` stores them, unless memory is short."""
        return renumber_labels(self.model_.labels_, self.order_)

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. With ``model=None``, `model__n_clusters` sets that of the default."""
        is_nested = any(name.startswith("model__") for name in parameters)
        if is_nested and parameters.get("model", self.model) is None:
            parameters["model"] = create_default_model(
                parameters.get("coordinates", self.coordinates)
            )
        super().set_params(**parameters)
        return self

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. If this fails, the model is unchanged."""
        scale = validate_string_option("scale", self.scale, SCALES)
        is_warm = validate_flag("warm_start", self.warm_start) and hasattr(self, "model_")
        model = create_default_model(self.coordinates) if self.model is None else clone(self.model)
        if not is_warm:
            table, layout = read_training_input(X, model, self.coordinates)
        elif (self.coordinates is not None) != self._is_geographic:
            raise ValueError(
                "warm_start keeps the columns of the fit, so coordinates cannot change."
            )
        else:
            table, layout = self._read_table(X), {}
        names = (layout or vars(self)).get("feature_names_in_")
        require_usable_cells(table, model, names)
        weights = convert_to_weights(sample_weight, table.values)
        encoding = fit_encoding(table, model, scale, weights, self.coordinates is not None)
        rows = encoding.encode_rows(table.values)
        clusterers.encode_initial_centers(model, encoding)
        fixed = constraints.encode_fixed_centers(model, table, encoding, by_name=names is not None)
        if has_limits := clusterers.has_size_limits(model):
            k = validate_count("n_clusters", model.n_clusters)
            limits = model.size_min, model.size_max
            model.set_params(**constraints.resolve_size_limits(*limits, len(rows), weights, k))
        has_old_start = is_warm and clusterers.set_warm_start(
            model, rows, encoding, self._get_centers(), self._encoding, self.model_, self.order_
        )
        labels, centers = clusterers.fit_clusterer(model, rows, weights, encoding)
        del rows

        k = len(centers)
        pinned_count = constraints.count_pinned_clusters(model, k)
        if not is_warm:
            order = sort_clusters_by_size(labels, weights, k, pinned_count)
        elif k != len(self.order_):
            raise ValueError(f"warm_start keeps {len(self.order_)} clusters, but model found {k}.")
        elif has_old_start:
            order = np.arange(k)
        else:
            order = match_clusters(self._predict_table(table), labels, weights, k, pinned_count)
        decoded_centers = encoding.decode_centers(centers[order])
        # Decoding changes the last bits, which would show in a position or in a fixed center.
        if hasattr(model, "medoid_indices_") and (pinned_count or self.coordinates is not None):
            decoded_centers = decode_rows(table.select_rows(model.medoid_indices_[order]))
        if fixed is not None:
            decoded_centers = replace_first_rows(decoded_centers, decode_rows(fixed))
        if encoding.indicator_values is None:
            # Any other category differs from every center, so the model need not reveal it.
            columns = map(ColumnFormat.keep_categories, encoding.columns, centers.T, strict=True)
            encoding = replace(encoding, columns=list(columns))
        is_deferred = hasattr(model, "labels_") and not scratch.has_memory_for(labels.nbytes)
        attributes = {
            "model_": model,
            "scaling_": encoding.scaling,
            "_columns": list(encoding.columns),
            "_indicator_values": encoding.indicator_values,
            "_means": centers if clusterers.find_centers(model) is None else None,
            "order_": order,
            "labels_": None if is_deferred else renumber_labels(labels, order),
            "sizes_": count_cluster_rows(labels, k)[order],
            "cluster_centers_": decoded_centers,
            "table_": None,
            "_table_digest": compute_digest(table.values) if has_limits else None,
        }
        self._commit(attributes | layout)
        return self

    def predict(self, X: Any) -> Labels:
        """Each row's cluster. The columns of a data frame are matched by name.

        A model from the command line treats missing cells as its `--missing` did, and gives −1 to a
        row that it would leave out. Size limits do not apply: see `assign_rows`.
        """
        return self._predict_table(self._read_table(X))

    def assign_rows(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        size_min: Any = None,
        size_max: Any = None,
    ) -> Labels:
        """Each row's cluster within size limits, as in `BalancedKMeans.assign_rows`.

        A limit may be a multiple of the mean size of these rows, such as "1.25x". Without either,
        those of `model` apply, or if it has none the sizes are equal.
        """
        rows = self._encode_query(X)
        if size_min is None and size_max is None:
            size_min, size_max = self._get_requested_limits() or (None, None)
        weights = convert_to_weights(sample_weight, rows)
        return self._assign_encoded_rows(rows, weights, size_min, size_max)

    def transform(self, X: Any) -> DenseRows:
        """The distance from each scaled row to each center, in the model's metric or in km."""
        if self._is_geographic:
            return compute_pairwise_kilometers(self._read_query(X).values, self.cluster_centers_)
        return self._compute_distances(self._encode_query(X))

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The `score` of `model_` on the scaled rows. For k-means, it is minus the inertia."""
        rows = self._encode_query(X)
        model = self.model_
        if not hasattr(model, "score"):
            model = KMeans.from_centers(self._get_centers())
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(model.score(rows, **options))

    def distances(self, X: Any, labels: Labels) -> NDArray[Any]:
        """The distance from each row to the center of its label, as in `transform`."""
        rows = self._read_query(X).values if self._is_geographic else self._encode_query(X)
        labels = convert_to_array(labels, "labels")
        if labels.shape != (len(rows),):
            raise ValueError(f"labels has shape {labels.shape}, but X has {len(rows)} rows.")
        k = len(self.order_)
        if labels.dtype.kind not in "iu" or not 0 <= labels.min() <= labels.max() < k:
            raise ValueError(f"labels must be integers from 0 to {k - 1}.")
        if self._is_geographic:
            return scratch.move_to_memory(compute_kilometers(rows, self.cluster_centers_, labels))
        if not clusterers.has_own_distance(self.model_):
            return scratch.move_to_memory(compute_residual_norms(rows, self._get_centers(), labels))
        distances = []
        for block in scratch.iterate_blocks((len(rows), k), MAX_BLOCK_DISTANCES):
            matrix = self._compute_distances(rows[block])
            distances.append(matrix[np.arange(len(matrix)), labels[block]])
        return np.concatenate(distances)

    def scaled(self, X: Any) -> DenseRows:
        """The scaled rows of X, which are the input of `model_`."""
        return scratch.move_to_memory(self._encode_query(X))

    def summarize(self, X: Any, sample_weight: ArrayLike | None = None) -> Summary:
        """Describe the clusters of the rows of X, as `pykmeans fit` does.

        The result prints as text, and renders as tables in a notebook. The columns of a frame that
        were not clustered are described too. Under size limits, the table of the fit has `labels_`.
        """
        table = self._read_table(X)
        other_table = CodedTable(table.values[:, :0], [])
        if is_frame(X) and hasattr(self, "feature_names_in_"):
            used_names = table.column_names
            weight_column = getattr(self, "table_", {}).get("weight")
            if weight_column and sample_weight is None:
                weight_table = read_query_table(X, [weight_column], by_name=True)
                sample_weight = np.nan_to_num(weight_table.values[:, 0])
                used_names += weight_table.column_names
            other_table = read_other_columns(X, used_names)
        weights = convert_to_weights(sample_weight, table.values)
        return self._summarize_table(table, other_table, self._label_table(table, weights), weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = clusterers.accepts_nan(self.model)
        return tags

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` returns, which is the number of centers."""
        return len(self.order_)

    @property
    def _encoding(self) -> Encoding:
        """The conversion from a table's rows to the input of `model_`."""
        fields = self._columns, self.scaling_, self._indicator_values
        if self._is_geographic:
            return SphereEncoding(*fields, not clusterers.has_unit_centers(self.model_))
        return Encoding(*fields)

    @property
    def _is_geographic(self) -> bool:
        """Whether the model was fitted to coordinates."""
        return self._coordinate_indices is not None

    @property
    def _fixed_count(self) -> int:
        """The number of fixed centers, which are the first."""
        return constraints.count_fixed_centers(self.model_)

    def _get_requested_limits(self) -> tuple[Any, ...]:
        """`size_min` and `size_max` as the user gave them, or () if the model has no limits."""
        if not clusterers.has_size_limits(self.model_):
            return ()
        source = self.model if clusterers.has_size_limits(self.model) else self.model_
        return source.size_min, source.size_max

    def _get_centers(self) -> NDArray[Any]:
        """The centers among the scaled rows, in the numbering of this model."""
        centers = clusterers.find_centers(self.model_)
        return np.take(self._means if centers is None else centers, self.order_, axis=0)

    def _read_table(self, X: Any) -> CodedTable:
        """The model's columns of `X`, with missing cells filled if `--missing median` did that."""
        self._require_fitted("model_")
        if isinstance(X, CodedTable):
            return X
        has_names = hasattr(self, "feature_names_in_")
        if self._coordinate_indices and not has_names:
            X = convert_to_dense(X)
            require_feature_count(X.shape[1], self.n_features_in_, "Segmenter")
            X = X[:, self._coordinate_indices]
        table = read_query_table(X, self._columns, by_name=has_names)
        if getattr(self, "table_", {}).get("missing") != "median":
            return table
        is_missing = np.isnan(table.values)
        is_filled = is_missing & ~is_missing.all(axis=1, keepdims=True)
        return table._replace(values=np.where(is_filled, self.table_["fillers"], table.values))

    def _read_query(self, X: Any) -> CodedTable:
        """The model's columns of the new rows `X`, validated."""
        table = self._read_table(X)
        require_usable_cells(table, self.model_, getattr(self, "feature_names_in_", None))
        if self._is_geographic:
            require_coordinates(table.values)
        return table

    def _encode_query(self, X: Any) -> DenseRows:
        """The new rows `X`, validated and scaled as in the fit, and memory-mapped if too large."""
        values = self._read_query(X).values
        return self._encoding.encode_rows(values)

    def _label_table(self, table: CodedTable, sample_weight: ArrayLike | None) -> Labels:
        """The predicted labels of `table`, or `labels_` if it was fitted under size limits."""
        if self._table_digest is None:
            if self._has_training_cost(table, sample_weight):
                return np.array(self.model_.labels_)
            return self._predict_table(table)
        is_complete = ~np.isnan(table.values).any(axis=1)
        if compute_digest(table.values[is_complete]) != self._table_digest:
            return self._predict_table(table)
        # The rows that `--missing drop` left out of the fit have no label.
        labels = np.full(len(is_complete), -1, np.int32)
        labels[is_complete] = self.labels_
        return labels

    def _has_training_cost(self, table: CodedTable, sample_weight: ArrayLike | None) -> bool:
        """Whether `model_` has size limits, and its `labels_` cost its `inertia_` on `table`.

        This identifies the table of a model that `around` has wrapped, which has no digest.
        """
        model = self.model_
        if not clusterers.has_size_limits(model) or len(model.labels_) != len(table.values):
            return False
        distances = self.distances(table, model.labels_).astype(np.float64)
        costs = distances if clusterers.has_unit_centers(model) else distances**2
        weights = convert_to_weights(sample_weight, costs)
        cost = costs.sum() if weights is None else weights @ costs
        return bool(np.isclose(cost, model.inertia_, rtol=1e-5, atol=0))

    def _assign_encoded_rows(
        self, rows: DenseRows, weights: Weights, size_min: Any, size_max: Any
    ) -> Labels:
        """The labels of the scaled `rows` within the limits."""
        is_cosine, k = clusterers.has_unit_centers(self.model_), len(self.order_)
        if clusterers.has_own_distance(self.model_) and not (
            is_cosine or clusterers.accepts_nan(self.model_)
        ):
            name = type(self.model_).__name__
            raise ValueError(f"Size limits need the distance of k-means, not that of {name}.")
        limits = constraints.resolve_size_limits(size_min, size_max, len(rows), weights, k)
        options = {
            "metric": "cosine" if is_cosine else "euclidean",
            "n_threads": getattr(self.model_, "n_threads", None),
        }
        model = BalancedKMeans._create_from_centers(self._get_centers(), options)
        return model.assign_rows(rows, weights, **limits)

    def _predict_table(self, table: CodedTable) -> Labels:
        """The cluster of each row of `table`, or −1 where the model's `--missing` leaves it out."""
        model = self.model_
        if not hasattr(model, "predict"):
            model = KMeans.from_centers(self._get_centers()[np.argsort(self.order_)])
        policy = getattr(self, "table_", {}).get("missing")
        if not policy or not (is_missing := np.isnan(table.values)).any():
            return renumber_labels(model.predict(self._encode_query(table)), self.order_)
        is_kept = ~(is_missing.all(axis=1) if policy == "keep" else is_missing.any(axis=1))
        labels = np.full(len(is_kept), -1, np.int32)
        if is_kept.any():
            rows = self._encode_query(table.select_rows(is_kept))
            labels[is_kept] = renumber_labels(model.predict(rows), self.order_)
        return labels

    def _compute_distances(self, rows: DenseRows) -> DenseRows:
        """The distance from each of the scaled `rows` to each center."""
        # scikit-learn's `transform_output` setting can make each result a frame.
        if clusterers.has_own_distance(self.model_):
            return np.asarray(self.model_.transform(rows))[:, self.order_]
        return np.asarray(KMeans.from_centers(self._get_centers()).transform(rows))

    def _summarize_table(
        self, table: CodedTable, other_table: CodedTable, labels: Labels, weights: Weights
    ) -> Summary:
        """The `Summary` of the clustered `table`, and of the columns of `other_table`."""
        encoding, centers = self._encoding, self._get_centers()
        if clusterers.has_unit_centers(self.model_) and not self._is_geographic:
            rows = encoding.encode_rows(table.values)
            centers = np.nan_to_num(compute_cluster_means(rows, labels, weights, len(centers)))
        summary = summarize_segments(
            table,
            other_table,
            labels,
            weights,
            encoding,
            centers,
            self.cluster_centers_,
            self._fixed_count,
            clusterers.get_flat_axes(self.model_, len(centers))[self.order_],
        )
        limits = constraints.get_size_limits(self.model_)
        return replace(
            summary,
            size_limits={name: values[self.order_] for name, values in limits.items()},
            names=getattr(self, "table_", {}).get("fixed_names", ()),
        )

    def _migrate_state(self) -> None:
        """Derive the formats of the columns, which version 0.1.0 did not store."""
        if "model_" not in vars(self) or "_columns" in vars(self):
            return
        keys = getattr(self, "feature_names_in_", range(self.n_features_in_))
        self._columns = [ColumnFormat(format_name(key)) for key in keys]
        if categories := getattr(self, "table_", {}).pop("categories", None):
            pairs = zip(self._columns, categories, strict=True)
            self._columns = [ColumnFormat(old.name, "category", values) for old, values in pairs]
            self.scaling_ = Scaling("none", np.zeros(0), np.ones(0))
            self.cluster_centers_ = self._encoding.decode_centers(self._get_centers())


def create_default_model(coordinates: Any) -> Any:
    """The clusterer that ``model=None`` stands for."""
    return KMeans() if coordinates is None else SphericalKMeans()

"""Checks a fitted model against the definition of its objective, without the Rust backend."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.analysis.audit.balanced import create_balanced_audit
from pykmeans.analysis.audit.base import RELATIVE_TOLERANCE, Audit, Clustering
from pykmeans.analysis.audit.kpod import KpodAudit
from pykmeans.analysis.audit.means import MeansAudit
from pykmeans.analysis.audit.medoids import MedoidsAudit
from pykmeans.analysis.audit.report import Report
from pykmeans.analysis.audit.spherical import SphericalAudit
from pykmeans.analysis.audit.tree import TreeAudit
from pykmeans.analysis.audit.variants import MediansAudit, MinkowskiAudit, ModesAudit
from pykmeans.arrays.checks import is_finite, require_finite
from pykmeans.arrays.convert import convert_to_array, convert_to_dense
from pykmeans.arrays.dask_collections import gather_if_dask
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.norms import normalize_rows
from pykmeans.arrays.types import Indices
from pykmeans.estimators.balanced import BalancedKMeans
from pykmeans.estimators.bisecting import BisectingKMeans
from pykmeans.estimators.clusterers import has_grid, has_unit_centers
from pykmeans.estimators.flats import KFlats
from pykmeans.estimators.kmeans import KMeans
from pykmeans.estimators.medians import KMedians
from pykmeans.estimators.medoids import KMedoids
from pykmeans.estimators.minkowski import MinkowskiWeightedKMeans
from pykmeans.estimators.modes import KModes
from pykmeans.estimators.segmenter import Segmenter
from pykmeans.estimators.spherical import SphericalKMeans
from pykmeans.tables.frames import read_query_table
from pykmeans.validation.inputs import UNNAMED_INPUT, AcceptedInput, validate_input
from pykmeans.validation.parameters import validate_count, validate_string_option

__all__ = ["Report", "require_hard_assignment", "verify"]

# With rows="auto", near-ties get about this many exact multiplications, which take seconds.
NEAR_TIE_MULTIPLICATIONS = 5_000_000
# Any other model is audited by the sum of squares.
AUDITS: dict[type, Callable[[Clustering, Any], Audit]] = {
    BalancedKMeans: create_balanced_audit,
    BisectingKMeans: TreeAudit,
    KMedians: MediansAudit,
    KMedoids: MedoidsAudit,
    KModes: ModesAudit,
    MinkowskiWeightedKMeans: MinkowskiAudit,
    SphericalKMeans: SphericalAudit,
}


def verify(
    X: Any,
    model: Any,
    sample_weight: ArrayLike | None = None,
    rows: int | Literal["auto", "all"] = "auto",
) -> Report:
    """Audit the labels, the inertia and the centers of a model that was fitted to X.

    `model` is any estimator that assigns each row to one cluster, a `Segmenter` around one, or
    another library's k-means model with `cluster_centers_`, `labels_` and `inertia_`. It is checked
    by its own objective and stopping rule. X may be sparse if the estimator accepts that.

    `rows` selects the labels to check. "auto" is all, except for near-ties beyond a few seconds of
    exact arithmetic. An integer is the size of a sample with a fixed seed.

    >>> from pykmeans import KMeans
    >>> X = [[0.0], [0.1], [5.0]]
    >>> verify(X, KMeans(2, random_state=0).fit(X)).ok
    True
    """
    if isinstance(rows, str):
        validate_string_option("rows", rows, ("auto", "all"))
    else:
        rows = validate_count("rows", rows)
    if isinstance(model, Segmenter):
        return verify_segmenter(X, model, sample_weight, rows)
    require_hard_assignment(model)
    clustering = read_clustering(X, model, sample_weight)
    create_audit = next((AUDITS[cls] for cls in type(model).__mro__ if cls in AUDITS), MeansAudit)
    if not is_finite(clustering.rows):
        create_audit = KpodAudit
    indices = select_checked_rows(rows, len(clustering.rows))
    # Overflow gives an infinite bound or cost, which the checks handle.
    with np.errstate(over="ignore", under="ignore"):
        audit = create_audit(clustering, model)
        labels = audit.check_labels(
            indices, NEAR_TIE_MULTIPLICATIONS if rows == "auto" else math.inf
        )
        inertia, inertia_tolerance = audit.compute_inertia()
        centers = audit.check_centers()
    return Report(
        n_rows=len(clustering.rows),
        checked_rows=len(indices) - len(labels.undecided),
        wrong_labels=sorted(labels.wrong),
        broken_limits=labels.broken_limits,
        stated_inertia=float(model.inertia_),
        exact_inertia=inertia,
        inertia_tolerance=inertia_tolerance,
        label_kind=audit.label_kind,
        center_kind=audit.center_kind,
        **centers._asdict(),
    )


def verify_segmenter(X: Any, model: Segmenter, sample_weight: Any, rows: Any) -> Report:
    """Audit the inner model on the scaled rows, and compare the Segmenter's attributes with it."""
    scaled_rows, inner_model, order = model.scaled(X), model.model_, model.order_
    report = verify(scaled_rows, inner_model, sample_weight, rows)
    new_labels = np.argsort(order)
    if np.shape(model.labels_) != (report.n_rows,):
        raise ValueError(f"X has {report.n_rows} rows, but labels_ has {np.size(model.labels_)}.")
    mismatched_rows = np.flatnonzero(model.labels_ != new_labels[inner_model.labels_])
    centers = model._encoding.decode_centers(inner_model.cluster_centers_[order])
    is_matching = centers == model.cluster_centers_
    if model.scaling_.kind == "log":
        # The last bits of `expm1` depend on the CPU.
        is_number = np.array([column.kind == "number" for column in model._columns])
        expected, stated = np.array([centers, model.cluster_centers_])[..., is_number].astype(float)
        is_matching[:, is_number] = np.isclose(expected, stated, RELATIVE_TOLERANCE, atol=0)
    is_close = compare_encoded_centers(model)
    is_matching[: len(is_close)] = is_close[:, None]
    mismatched_centers = np.flatnonzero(~is_matching.all(axis=1))
    wrong_centers = np.union1d(new_labels[list(report.wrong_centers)], mismatched_centers)
    return replace(
        report,
        wrong_labels=sorted({*report.wrong_labels, *mismatched_rows.tolist()}),
        off_centers=sorted(new_labels[report.off_centers].tolist()),
        wrong_centers=wrong_centers.tolist(),
        broken_limits=sorted(new_labels[list(report.broken_limits)].tolist()),
    )


def compare_encoded_centers(model: Segmenter) -> NDArray[np.bool_]:
    """Whether each of the first centers, once encoded, is that of the inner model.

    These are the fixed centers, or all positions on the sphere, which decoding does not reproduce.
    """
    if not (count := len(model.order_) if model._is_geographic else model._fixed_count):
        return np.empty(0, bool)
    table = read_query_table(model.cluster_centers_[:count], model._columns, by_name=False)
    stated = model._encoding.encode_rows(table.values)
    stated = normalize_rows(stated) if has_unit_centers(model.model_) else stated
    centers = model._get_centers()[:count]
    errors = np.abs(stated - centers).max(axis=1)
    return np.asarray(errors <= RELATIVE_TOLERANCE * np.abs(centers).max(axis=1))


def require_hard_assignment(model: Any) -> None:
    """Raise ValueError if `verify` cannot audit `model`, which need not be fitted."""
    name = type(model).__name__
    if hasattr(model, "predict_proba"):
        raise ValueError(
            f"verify audits clusterers that assign each row to one cluster, but {name} gives "
            "each row a probability or a membership for each."
        )
    if isinstance(model, KFlats):
        raise ValueError(f"verify cannot audit {name}: its clusters are flats, not centers.")
    if hasattr(model, "_bisect"):
        raise ValueError(
            f"verify cannot audit scikit-learn's {name}: its labels follow a private tree."
        )
    if has_grid(model):
        raise ValueError(f"verify cannot audit {name}: its centers are blurred over a grid.")


def read_clustering(X: Any, model: Any, sample_weight: ArrayLike | None) -> Clustering:
    """The validated rows of X, with the centers and labels of `model`. Raises if they mismatch."""
    for name in ("cluster_centers_", "labels_", "inertia_"):
        if not hasattr(model, name):
            raise ValueError(
                f"This {type(model).__name__} has no {name}. It must be a clusterer with centers. "
                "Fit it before you verify it."
            )
    names, columns = getattr(model, "feature_names_in_", None), get_column_names(X)
    if names is not None and columns is not None and list(names) != list(columns):
        raise ValueError(f"X has columns {list(columns)}, but the model has {list(names)}.")
    rows: Any
    if isinstance(model, KModes):
        rows, centers = model._encode_with_centers(X)
        weights = validate_input(rows, sample_weight, UNNAMED_INPUT).weights
    else:
        is_dense_only = isinstance(model, BalancedKMeans | KMedians | MinkowskiWeightedKMeans) or (
            isinstance(model, KMedoids) and model._metric in ("precomputed", "correlation")
        )
        allows_nan = isinstance(model, KMeans) and model.missing == "keep"
        layout: Any = "dense" if is_dense_only or allows_nan else "any"
        accepted = AcceptedInput(
            layout, checks_finite=True, reads_names=False, allows_nan=allows_nan
        )
        rows, weights, *_ = validate_input(X, sample_weight, accepted)
        centers = convert_to_dense(model.cluster_centers_, "cluster_centers_")
    require_finite(centers, "cluster_centers_")
    labels = convert_to_array(gather_if_dask(model.labels_, "labels_"), "labels_")
    if labels.shape != rows.shape[:1] or centers.shape[1] != rows.shape[1]:
        raise ValueError(
            f"X has shape {rows.shape}, but the model has {labels.size} labels and "
            f"{centers.shape[1]} features. Pass the data that it was fitted to."
        )
    requirement = f"labels_ must be integers from 0 to {len(centers) - 1}"
    if labels.dtype.kind not in "iu":
        raise ValueError(f"{requirement}, but has dtype {labels.dtype}.")
    if (is_invalid := (labels < 0) | (labels >= len(centers))).any():
        index = is_invalid.argmax()
        raise ValueError(f"{requirement}, but labels_[{index}] is {labels[index]}.")
    return Clustering(rows, weights, centers, labels.astype(np.intp))


def select_checked_rows(rows: int | str, row_count: int) -> Indices:
    """The sorted indices of the rows whose labels `verify` checks, given its parameter `rows`."""
    if isinstance(rows, str) or rows >= row_count:
        return np.arange(row_count)
    return np.sort(random.Random(0).sample(range(row_count), rows))

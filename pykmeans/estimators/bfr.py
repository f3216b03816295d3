"""The BFR estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from pykmeans.algorithms.bfr import BLOCK_RATIO, Summary, absorb_block, cluster_summary
from pykmeans.algorithms.generators import draw_key, resolve_generator
from pykmeans.arrays import scratch
from pykmeans.arrays.blocks import BlockRows
from pykmeans.arrays.types import Centers, FloatArray, Labels, Weights, get_center_dtype
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import diagnose_labels
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.public_names import export_class
from pykmeans.reference.bfr import COMPRESSION_RATIO
from pykmeans.validation.inputs import AcceptedInput, ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    validate_count,
    validate_flag,
    validate_number,
    validate_optional_count,
)

MIN_DEFAULT_SUBCLUSTERS, DEFAULT_SUBCLUSTERS_PER_CLUSTER = 2048, 160


@export_class
class BFR(NearestCentersModel):
    """k-means in one pass and bounded memory, after Bradley, Fayyad and Reina (1998).

    It summarizes the rows as weighted subclusters, and clusters those. The rows may arrive in any
    order. `fit` reads X in blocks, and `partial_fit` continues the stream.

    Parameters
    ----------
    max_subclusters : int or None, default=None
        The capacity of the summary, at least 4 × `n_clusters`. None means 160 × `n_clusters`, and
        at least 2,048. A larger summary is slower and more accurate.
    discard_fraction : float, default=0.99
        Sets the Mahalanobis radius within which a row is merged at once: it holds this fraction
        of a Gaussian subcluster. Other rows are retained until the summary is full.
    compute_labels : bool, default=True
        Whether to read X a second time for `labels_` and `inertia_`.
    n_clusters, random_state, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    subcluster_centers_, subcluster_weights_ : ndarray
        The mean and the total weight of each subcluster, in float64.
    stream_inertia_ : float
        The inertia of all rows so far if each subcluster stays whole. Up to rounding, it is an
        upper bound on their inertia.
    n_samples_seen_ : int
        The number of rows so far.
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As in `KMeans`. After `partial_fit`, labels and inertia are those of its batch.

    Examples
    --------
    >>> model = BFR(2, random_state=0).partial_fit([[1]]).partial_fit([[2], [8], [10]])
    >>> sorted(model.cluster_centers_.tolist()), model.stream_inertia_
    ([[1.5], [9.0]], 2.5)
    """

    subcluster_centers_: FloatArray
    subcluster_weights_: FloatArray
    n_samples_seen_: int
    _subcluster_inertia: float
    _searched_inertia: float
    # With `n_samples_seen_`, it seeds the random draws of each call.
    _key: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        max_subclusters: int | None = None,
        discard_fraction: float = 0.99,
        compute_labels: bool = True,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.max_subclusters = max_subclusters
        self.discard_fraction = discard_fraction
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def partial_fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add the rows of X to the summary, and update the centers.

        Centers repeat until the stream has `n_clusters` distinct rows. If this fails, the model is
        unchanged.
        """
        is_update = hasattr(self, "n_samples_seen_")
        self._fit(X, sample_weight, partial(self._solve_batch, is_update), is_update=is_update)
        return self

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return the index of each row's nearest center."""
        self.fit(X, sample_weight=sample_weight)
        labels: Labels = self.labels_ if self.compute_labels else self.predict(X)
        return labels

    def _get_accepted_input(self) -> AcceptedInput:
        return AcceptedInput("blocks", checks_weight_range=True)

    def _solve(self, backend: LocalBackend, data: ValidatedInput[BlockRows]) -> Solution:
        """Summarize `data` as a new stream, and return the fitted attributes and warnings."""
        require_enough_rows(data.rows, k := validate_count("n_clusters", self.n_clusters))
        attributes = self._solve_batch(False, backend, data).attributes
        means = attributes["subcluster_centers_"]
        labels = backend.predict(means, attributes["cluster_centers_"])
        return Solution(attributes, diagnose_labels(backend, means, None, k, labels))

    def _solve_batch(
        self, is_update: bool, backend: LocalBackend, data: ValidatedInput[BlockRows]
    ) -> Solution:
        """Add `data` to the stream, which is new unless `is_update`. Return the attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        capacity = validate_optional_count(
            "max_subclusters", self.max_subclusters, minimum=COMPRESSION_RATIO * k
        ) or max(MIN_DEFAULT_SUBCLUSTERS, DEFAULT_SUBCLUSTERS_PER_CLUSTER * k)
        fraction = validate_number("discard_fraction", self.discard_fraction, 0, 1)
        computes_labels = validate_flag("compute_labels", self.compute_labels)
        squared_radius = float(chdtri(data.feature_count, 1 - fraction))
        if is_update:
            stored = self.subcluster_centers_, self.subcluster_weights_, self._subcluster_inertia
            summary, key, row_count = Summary(*stored), self._key, self.n_samples_seen_
            previous_centers, searched_inertia = self._get_centers(), self._searched_inertia
        else:
            summary = Summary(np.empty((0, data.feature_count)), np.empty(0))
            key, row_count = draw_key(resolve_generator(self.random_state)), 0
            previous_centers, searched_inertia = None, 0.0

        generator, block_rows = np.random.default_rng([key, row_count]), BLOCK_RATIO * capacity
        for block in data.rows.iterate_blocks(block_rows):
            data.rows.require_finite(block)
            dtype = get_center_dtype(block.values)
            for part in scratch.iterate_blocks(block.values.shape[:1], block_rows):
                weights = None if data.weights is None else data.weights[block.rows][part]
                options = capacity, k, squared_radius, generator
                summary = absorb_block(backend, summary, block.values[part], weights, *options)

        if previous_centers is not None:
            dtype = np.promote_types(dtype, previous_centers.dtype).type
            previous_centers = previous_centers if len(previous_centers) == k else None
        centers, searched_inertia = cluster_summary(
            backend, summary, k, previous_centers, searched_inertia, len(data.rows), generator
        )
        centers = centers.astype(dtype)
        labels = inertia = None
        if computes_labels:
            labels, inertia = evaluate_blocks(backend, data.rows, data.weights, centers)
        between_inertia = backend.compute_inertia(summary.means, summary.weights, centers)
        attributes = {
            "cluster_centers_": centers,
            "labels_": labels,
            "inertia_": inertia,
            "stream_inertia_": summary.inertia + between_inertia,
            "subcluster_centers_": summary.means,
            "subcluster_weights_": summary.weights,
            "n_samples_seen_": row_count + len(data.rows),
            "_subcluster_inertia": summary.inertia,
            "_searched_inertia": searched_inertia,
            "_key": key,
        }
        return Solution(attributes)


def evaluate_blocks(
    backend: LocalBackend, rows: BlockRows, weights: Weights, centers: Centers
) -> tuple[Labels, float]:
    """The index of each row's nearest center, and the sum of the inertias of the blocks."""
    labels, inertia = np.empty(len(rows), np.int32), 0.0
    for block in rows.iterate_blocks(len(centers)):
        labels[block.rows] = backend.predict(block.values, centers)
        block_weights = None if weights is None else weights[block.rows]
        if block_weights is None or block_weights.any():
            inertia += backend.compute_inertia(
                block.values, block_weights, centers, labels[block.rows]
            )
    return labels, inertia

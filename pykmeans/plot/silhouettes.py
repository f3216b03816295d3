"""The silhouettes of a sample of the rows, by the model's own distance."""

import numpy as np
from scipy import sparse

from pykmeans.algorithms.sampling import draw_unweighted_sample
from pykmeans.analysis.silhouette import silhouette_samples
from pykmeans.arrays.types import densify_rows
from pykmeans.arrays.weights import convert_to_counts
from pykmeans.plot.inputs import Array, PlotInput
from pykmeans.plot.points import encode_points
from pykmeans.segments.sampling import StratifiedSampler

# Larger samples would only cost time.
MAX_SILHOUETTE_ROWS = 5000
MAX_MINKOWSKI_SILHOUETTE_ROWS = 2000
MIN_CLUSTER_ROWS = 5


def draw_silhouette_sample(data: PlotInput, sampler: StratifiedSampler) -> Array:
    """Row indices that cover every cluster. A row is repeated in proportion to its weight."""
    is_minkowski = data.metric == "weighted Minkowski"
    sample_size = MAX_MINKOWSKI_SILHOUETTE_ROWS if is_minkowski else MAX_SILHOUETTE_ROWS
    indices, _ = sampler.draw_sample(sample_size, MIN_CLUSTER_ROWS)
    if data.weights is None:
        return indices
    counts = convert_to_counts(data.weights * (data.labels >= 0))
    repeated = draw_unweighted_sample(
        len(data.labels), counts, sample_size, np.random.default_rng(0)
    )
    drawn_sizes = np.bincount(data.labels[repeated], minlength=len(sampler.segment_weights))
    additions = np.setdiff1d(indices[drawn_sizes[data.labels[indices]] < 2], repeated)
    return np.concatenate([repeated, additions])


def compute_simplified_silhouettes(distances: Array, labels: Array) -> Array:
    """The silhouettes from each row's `distances` to the clusters, not from its mean distances."""
    is_own = labels[:, None] == np.arange(distances.shape[1])
    if is_own.any(axis=0).sum() < 2:
        raise ValueError("A silhouette needs at least 2 clusters, but all rows are in one.")
    own, other = distances[is_own], np.where(is_own, np.inf, distances).min(axis=1)
    widths: Array = (other - own) / np.maximum(np.maximum(own, other), np.finfo(float).tiny)
    return widths


def compute_sample_silhouettes(data: PlotInput, indices: Array) -> Array:
    """The silhouette of each of the rows `indices`, among those rows."""
    rows, labels, *_ = encode_points(data, indices, np.ones(len(indices)))
    metric = data.metric
    if metric == "row-to-flat" and data.segmenter:
        dense_rows = densify_rows(rows)
        return compute_simplified_silhouettes(data.segmenter._compute_distances(dense_rows), labels)
    if data.is_geographic:
        rows = np.radians(data.table.values[indices], dtype=np.float64)
    elif metric == "precomputed" and len(data.labels) == rows.shape[1]:
        rows = rows[:, indices]
    elif metric == "mismatch":
        metric = "sqeuclidean"
    elif metric == "cosine" and (is_zero := abs(rows).sum(axis=1) == 0).any():
        # A column of its own puts a row of zeros at distance 1 from all others, as in the model.
        rows = sparse.hstack([sparse.csr_array(rows), sparse.diags_array(is_zero * 1.0)], "csr")
    elif metric == "weighted Minkowski" and data.segmenter:
        # It is slow to import, and no other metric needs it.
        from scipy.spatial.distance import cdist

        # The distance to a row uses the feature weights of that row's cluster.
        model, distances = data.segmenter.model_, np.empty((len(rows), len(rows)))
        for label, weights in enumerate(model.feature_weights_[data.segmenter.order_]):
            members = labels == label
            weighted_rows = rows * weights
            distances[:, members] = cdist(
                weighted_rows, weighted_rows[members], "minkowski", p=model.p
            )
        rows, metric = distances, "precomputed"
    return silhouette_samples(rows, labels, metric=metric)

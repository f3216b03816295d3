"""Fits and scores k-means for several k, and recommends the number of separate groups."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.algorithms import criteria
from pykmeans.algorithms.cosine import normalize_input
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.groups.elbow import select_segment_count
from pykmeans.algorithms.groups.search import find_groups
from pykmeans.algorithms.means import compute_means
from pykmeans.algorithms.sampling import draw_unweighted_sample
from pykmeans.analysis.fit_series import FitSeries, SampleSizeRule
from pykmeans.analysis.gap import GapStatistic
from pykmeans.analysis.silhouette import SampleSilhouette
from pykmeans.arrays.distinct_rows import count_distinct_rows
from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.arrays.weights import convert_to_counts
from pykmeans.estimators.base import get_feature_attributes
from pykmeans.estimators.kmeans import KMeans
from pykmeans.estimators.spherical import SphericalKMeans
from pykmeans.validation.inputs import IN_RANGE_INPUT, require_enough_rows, validate_input
from pykmeans.validation.parameters import (
    raise_parameter_error,
    validate_backend,
    validate_count,
    validate_string_option,
)

SILHOUETTE_SAMPLE = SampleSizeRule(5_000, 20)
WIDE_SILHOUETTE_SAMPLE = SampleSizeRule(2_000, 20)
GAP_SAMPLE = SampleSizeRule(1_000, 30)
MAX_K_VALUE_COUNT = 10_000
# With more columns, distances take most of the time of a silhouette.
MAX_NARROW_COLUMNS = 100
SCORE_NAMES = "inertia", "silhouette", "calinski_harabasz", "davies_bouldin", "aic", "bic", "gap"


@dataclass(frozen=True, repr=False)
class Choice:
    """The result of `choose_k`. It prints as a table."""

    k: int
    """The recommended number of clusters: the value of `ks` nearest to `group_count`. If there
    are no separate groups, it is 1, or the value nearest to `segment_k` if `ks` lacks 1."""
    model: KMeans | SphericalKMeans
    """The fitted model for that k."""
    table: dict[str, NDArray[Any]]
    """Each score for each k. An undefined score, such as the silhouette for k = 1, is NaN."""
    has_clusters: bool
    """Whether the rows form two or more separate groups."""
    group_count: int | None = None
    """The number of separate groups, whatever `ks` is. It is None in a pickle of version 0.1."""
    segment_k: int | None = None
    """A k that is useful for segmenting: `group_count`, or more if one group has over 90% of the
    rows. It is None in a pickle of version 0.1."""

    def format_recommendation(self) -> str:
        """One line that states the recommended k, and any other k that is worth trying."""
        text = f"Recommended: k = {self.k}."
        if not self.has_clusters:
            text = "The data shows no clusters: its rows form no separate groups."
        elif self.group_count and self.group_count != self.k:
            direction = "larger" if self.group_count > self.k else "smaller"
            text += f" The data has {self.group_count} separate groups, so try a {direction} k too."
        if self.segment_k != self.group_count:
            text += f" To divide it into segments of useful size, use k = {self.segment_k}."
        return text

    def __repr__(self) -> str:
        def format_cell(value: float) -> str:
            return "-" if math.isnan(value) else f"{value:.6g}"

        columns = [[name, *map(format_cell, values)] for name, values in self.table.items()]
        padded = [[text.rjust(max(map(len, column))) for text in column] for column in columns]
        markers = ["", *("  <" if k == self.k else "" for k in self.table["k"])]
        lines = ["  ".join(row) + marker for *row, marker in zip(*padded, markers, strict=True)]
        return "\n".join([*lines, self.format_recommendation()])


def choose_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    metric: str = "euclidean",
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> Choice:
    """Fit k-means for each of `ks`, by default 1 to 10, and recommend one of them.

    The recommendation is the number of separate groups, which depends on neither `ks` nor
    `random_state`. The table has the columns "k", "inertia", "silhouette", "calinski_harabasz",
    "davies_bouldin", "aic", "bic" and "gap". The inertia never increases with k. The silhouette and
    the gap are computed on samples if there are many rows. In the table, a row of weight w counts
    as w rows; weights with a mean below 1 are first scaled to a mean of 1.

    With ``metric="cosine"`` it scales the rows to unit length, leaves out those that are all zeros,
    and fits `SphericalKMeans`. The inertia and the silhouette then use the cosine distance.

    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    >>> choice = choose_k(X, range(1, 7), random_state=0)
    >>> choice.k, choice.has_clusters, choice.model.cluster_centers_.shape
    (3, True, (3, 2))
    """
    is_cosine = validate_string_option("metric", metric, ("euclidean", "cosine")) == "cosine"
    local_backend = validate_backend(backend, n_threads)
    generator = resolve_generator(random_state, is_temporary=False)
    accepted = IN_RANGE_INPUT._replace(max_power=None) if is_cosine else IN_RANGE_INPUT
    data = validate_input(X, sample_weight, accepted, local_backend)
    rows, weights = data.rows, data.weights
    if is_cosine:
        rows, weights, *_ = normalize_input(local_backend, data)
    if weights is not None and not weights.all():
        if not weights.any():
            raise ValueError("Every row of X with positive weight is all zeros.")
        rows, weights = rows[weights > 0], weights[weights > 0]
    n, d = rows.shape
    k_values = validate_k_values(range(1, min(n, 10) + 1) if ks is None else ks)
    max_k = k_values[-1]
    require_enough_rows(rows, max_k)
    counts = convert_to_counts(weights)
    silhouette_indices, gap_indices = (
        draw_unweighted_sample(n, counts, rule.compute_size(max_k), generator)
        for rule in (
            WIDE_SILHOUETTE_SAMPLE if d > MAX_NARROW_COLUMNS else SILHOUETTE_SAMPLE,
            GAP_SAMPLE,
        )
    )
    silhouette = SampleSilhouette(local_backend, rows[silhouette_indices], metric)
    gap_statistic = GapStatistic(local_backend, rows[gap_indices], generator)
    distinct_count = count_distinct_rows(rows, None, max_k + 1)
    total_count = n if counts is None else float(counts.sum())
    counts_per_weight = 1 if weights is None else total_count / float(weights.sum())

    groups = find_groups(local_backend, rows, counts)
    group_count = len(groups.members)
    group_centers = groups.compute_centers(rows, group_count)
    segment_k = select_segment_count(local_backend, groups)
    target_k = segment_k if group_count == 1 < k_values[0] else group_count
    best_k = min(k_values, key=lambda k: abs(k - target_k))

    # The scores need the fit for k = 1, even if `ks` does not include it.
    options = {"n_threads": n_threads, "backend": backend}
    series = FitSeries(local_backend, rows, weights, is_cosine, generator, options)
    fits = series.iterate_fits(sorted({1, *k_values}), group_centers)
    models, inertias, score_rows = [], [], []
    for model, distances in fits:
        k, centers, labels = model.n_clusters, model.cluster_centers_, model.labels_
        # Labels for every k could take more memory than X. The selected model's are recomputed.
        del model.labels_
        models.append(model)
        inertia = model.inertia_
        if is_cosine:
            # The criteria are defined by the means of the clusters, which are inside the sphere.
            centers = compute_means(local_backend, rows, weights, labels, centers)
            inertia = local_backend.compute_inertia(rows, weights, centers, labels)
            distances = compute_residual_norms(rows, centers, labels)
        inertias.append(inertia)
        cluster_sizes = np.bincount(labels, counts, minlength=k).astype(np.float64)
        center_distances = local_backend.compute_distances(centers, centers, "euclidean")
        score_rows.append(
            (
                model.inertia_,
                silhouette.compute_mean(labels[silhouette_indices]),
                criteria.compute_calinski_harabasz(
                    total_count, min(k, distinct_count), inertia, inertias[0]
                ),
                criteria.compute_davies_bouldin(center_distances, labels, distances, weights),
                *criteria.compute_aic_bic(cluster_sizes, counts_per_weight * inertia, d),
                gap_statistic.compute_gap(centers),
            )
        )

    table: dict[str, NDArray[Any]] = {"k": np.array(k_values)}
    for name, column in zip(SCORE_NAMES, np.array(score_rows).T, strict=True):
        table[name] = column[-len(k_values) :]
    model = models[k_values.index(best_k) - len(k_values)]
    feature_attributes = get_feature_attributes(d, data.feature_names)
    model._commit({"labels_": model.predict(data.rows), **feature_attributes})
    return Choice(best_k, model, table, group_count > 1, group_count, segment_k)


def validate_k_values(ks: Any) -> list[int]:
    """Return the distinct values of the parameter `ks`, sorted."""
    values = list(islice(ks, MAX_K_VALUE_COUNT + 1)) if isinstance(ks, Iterable) else []
    if not 0 < len(values) <= MAX_K_VALUE_COUNT:
        expected = f"from 1 to {MAX_K_VALUE_COUNT} cluster counts, such as range(2, 11)"
        raise_parameter_error("ks", ks, expected)
    return sorted({validate_count("ks", k) for k in values})

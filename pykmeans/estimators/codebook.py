"""The function `train_codebook`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans import progress
from pykmeans.algorithms.codebook.levels import CodebookTrainer
from pykmeans.algorithms.codebook.nonempty import (
    fill_empty_clusters,
    iterate_new_rows,
    raise_too_few_rows,
)
from pykmeans.algorithms.codebook.outliers import add_outliers, find_outliers
from pykmeans.algorithms.codebook.plan import create_plan
from pykmeans.algorithms.codebook.sample import Sample, draw_sample_indices
from pykmeans.algorithms.generators import derive_generator
from pykmeans.arrays.shards import open_shards
from pykmeans.arrays.types import DenseRows
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import get_feature_attributes
from pykmeans.estimators.kmeans import KMeans
from pykmeans.estimators.spherical import SphericalKMeans
from pykmeans.validation.inputs import require_enough_rows
from pykmeans.validation.parameters import (
    validate_backend,
    validate_count,
    validate_positive,
    validate_string_option,
)
from pykmeans.validation.training_rows import TrainingRows


def train_codebook(
    X: Any,
    k: int,
    *,
    effort: float = 1.0,
    metric: str = "euclidean",
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> KMeans | SphericalKMeans:
    """A `KMeans` with k good centers and no labels, in a small part of the time of a full fit.

    It trains on a sample, in two levels. The time grows about in step with `effort`, which is any
    positive number, and the inertia falls toward that of a full fit. The centers are distinct, and
    each is the nearest of some row. With ``metric="cosine"`` the result is a `SphericalKMeans`.

    X may also be a Dask array, or a path as in `open_shards`. Only the sample is held at once.
    The other parameters are as in `KMeans`.

    >>> codebook = train_codebook([[0], [2], [10], [14]], 2, random_state=0)
    >>> sorted(codebook.cluster_centers_.tolist())
    [[1.0], [12.0]]
    """
    k, effort = validate_count("k", k), validate_positive("effort", effort)
    is_cosine = validate_string_option("metric", metric, ("euclidean", "cosine")) == "cosine"
    local_backend, generator = validate_backend(backend, n_threads), derive_generator(random_state)
    source = TrainingRows(open_shards(X) if isinstance(X, str) else X, sample_weight, local_backend)
    require_enough_rows(source.rows, k)
    plan = create_plan(len(source.rows), source.rows.shape[1], k, effort)

    def iterate_usable_blocks() -> Iterator[DenseRows]:
        for rows in source.iterate_weighted_blocks():
            yield normalize_sample(local_backend, Sample(rows, None)).rows if is_cosine else rows

    with progress.enter_stage("sampling", 0, 0.1):
        # Directions have no outliers.
        sample = draw_sample(source, plan.sample_size, 0 if is_cosine else k, generator)
        sample = normalize_sample(local_backend, sample) if is_cosine else sample
        if len(sample.rows) < k:
            rows = [
                row.copy() for row in islice(iterate_new_rows(iterate_usable_blocks(), set()), k)
            ]
            sample = Sample(np.array(rows), None) if len(rows) == k else raise_too_few_rows(k)
    with progress.enter_stage("clustering", 0.1, 0.8):
        trainer = CodebookTrainer(local_backend, sample, plan, is_cosine, generator)
        centers, labels = trainer.find_centers(k)
    with progress.enter_stage("checking for empty clusters", 0.8, 1):
        kernels = local_backend.get_codebook_backend()
        fill_empty_clusters(kernels, sample.rows, centers, labels, iterate_usable_blocks)

    model_class = SphericalKMeans if is_cosine else KMeans
    model = model_class(k, random_state=random_state, n_threads=n_threads, backend=backend)
    features = get_feature_attributes(centers.shape[1], source.feature_names)
    model._commit({"cluster_centers_": centers, **features})
    return model


def draw_sample(
    source: TrainingRows, size: int, max_outlier_count: int, generator: np.random.Generator
) -> Sample:
    """`size` random rows of `source`, and up to `max_outlier_count` of its most distant ones."""
    row_count = len(source.rows)
    indices, weights = draw_sample_indices(row_count, source.weights, size, generator)
    rows = source.gather_rows(indices)
    usable_count = row_count if source.weights is None else np.count_nonzero(source.weights)
    if indices is None or len(indices) == usable_count or not max_outlier_count:
        return Sample(rows, weights)
    outliers = find_outliers(rows, source.compute_distances, source.gather_rows, max_outlier_count)
    if not len(outliers):
        return Sample(rows, weights)
    del rows
    indices, weights = add_outliers(indices, weights, outliers, source.weights, row_count)
    return Sample(source.gather_rows(indices), weights)


def normalize_sample(backend: LocalBackend, sample: Sample) -> Sample:
    """`sample` with its rows scaled to unit length, and without those that are all zeros."""
    rows, zero_rows = backend.normalize_rows(sample.rows)
    if not zero_rows:
        return Sample(rows, sample.weights)
    weights = None if sample.weights is None else np.delete(sample.weights, zero_rows)
    return Sample(np.delete(rows, zero_rows, axis=0), weights)

"""The reasons to trust a segmentation, which --report adds to its summary."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pykmeans
from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Indices, Labels, Weights
from pykmeans.cli.study import Study
from pykmeans.segments.sampling import StratifiedSampler
from pykmeans.tables.schema import CodedTable

# The refits and the plots take about this many rows, or fewer of many columns.
MAX_SAMPLE_ROWS, MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS = 5000, 1000, 100_000
MIN_SEGMENT_SAMPLE_ROWS = 20
TYPICAL_ROW_COUNT = 3
MAX_COMPARED_K = 10
# They minimize the same cost as KMeans, and a refit could take minutes.
SLOW_ALGORITHMS = ("global", "optimal")


class Sample(NamedTuple):
    """Rows that represent a dataset, with a few from each segment."""

    table: CodedTable
    labels: Labels
    weights: Weights
    is_complete: bool
    """Whether these are all the rows."""


def draw_sample(study: Study) -> Sample:
    """Return all rows of `study` if they are few, and else a fixed, weighted sample of them."""
    table, weights = study.dataset.coded_table, study.dataset.weights
    size = np.clip(MAX_SAMPLE_CELLS // len(table.columns), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    if len(table.values) <= size:
        return Sample(table, study.model.labels_, weights, is_complete=True)
    sampler = StratifiedSampler(study.model.labels_, weights, len(study.summary.sizes))
    rows, weights = sampler.draw_sample(int(size), MIN_SEGMENT_SAMPLE_ROWS)
    return Sample(table.select_rows(rows), study.model.labels_[rows], weights, is_complete=False)


def measure_stability(study: Study, sample: Sample, seed: int) -> FloatArray:
    """Return the stability of each segment of `study` on `sample`, or NaN if it is undefined."""
    # A resample has other loads, for which size limits may be infeasible. Fixed medoids are indices
    # into the whole table.
    has_fixed_medoids = study.algorithm == "medoids" and study.summary.fixed_count
    if study.summary.size_limits or (has_fixed_medoids and not sample.is_complete):
        return np.full(len(study.summary.sizes), np.nan)
    rows: Any = sample.table
    model: Any = study.model
    if study.algorithm in SLOW_ALGORITHMS:
        rows, model = model.scaled(rows), pykmeans.KMeans.from_centers(model._get_centers())
    return pykmeans.compute_stability(rows, model, sample_weight=sample.weights, random_state=seed)


def compare_explained_variances(study: Study, sample: Sample, seed: int) -> dict[int, float]:
    """Return, by k, the fraction of the variance of `sample` that k-means explains.

    It is empty for coordinates, and for categories that have no indicators.
    """
    if study.summary.explained is None:
        return {}
    rows, k = study.model.scaled(sample.table), len(study.summary.sizes)
    k_values = sorted({*range(1, MAX_COMPARED_K + 1), k, k + 1, k + 2} & set(range(len(rows) + 1)))
    options: dict[str, Any] = {"n_init": 3, "missing": "keep", "random_state": seed}
    # Too few distinct rows already show as 100%.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        models = [pykmeans.KMeans(count, **options) for count in k_values]
        inertias = [model.fit(rows, sample_weight=sample.weights).inertia_ for model in models]
    fractions = 1 - np.array(inertias) / (inertias[0] or 1)
    return dict(zip(k_values, fractions.tolist(), strict=True))


def find_typical_rows(study: Study, clusters: range) -> list[Indices]:
    """Return, for each of `clusters`, its rows nearest to the center. Complete rows come first."""
    table, model = study.dataset.coded_table, study.model
    best: list[list[tuple[bool, float, int]]] = [[] for _ in clusters]
    for rows in scratch.iterate_blocks(table.values.shape, 1 << 20):
        block, labels = table.select_rows(rows), model.labels_[rows]
        distances = model.distances(block, labels)
        is_incomplete = np.isnan(block.values @ np.zeros(len(table.columns)))
        for cluster, candidates in zip(clusters, best, strict=True):
            members = np.flatnonzero(labels == cluster)
            for group in (members[~is_incomplete[members]], members[is_incomplete[members]]):
                nearest = group[select_smallest(distances[group], TYPICAL_ROW_COUNT)]
                candidates += [(is_incomplete[i], distances[i], rows.start + i) for i in nearest]
    return [
        np.array([row for *_, row in sorted(candidates)[:TYPICAL_ROW_COUNT]], np.intp)
        for candidates in best
    ]


def select_smallest(values: NDArray[Any], count: int) -> Indices:
    """Return the indices of the `count` smallest `values`. The lowest index wins a tie."""
    if len(values) <= count:
        return np.arange(len(values))
    indices = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return indices[np.argsort(values[indices], kind="stable")[:count]]
